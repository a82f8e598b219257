// Triage sorts a folder of scanned mail into a folder for each kind, and reads the
// figures off the invoices. The control flow is Go, and the judgement is prose.
//
//	export ANTHROPIC_API_KEY=...
//	triage -model anthropic/claude-sonnet-5 -in inbox -out sorted > report.jsonl
//
// It takes text, PDFs and images of up to 4 MiB, copies them, and prints a line of JSON
// for each. A document cannot talk the model into much: the steps have no tools, and can
// only return a value of the type that is asked for.
//
// Each step is logged in the -out folder. Run the batch again after a crash, or when
// more mail has come, and only what is unfinished or new costs a model call.
package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/natural"
	"github.com/belay/belay/provider"
	"github.com/belay/belay/store/sqlite"
)

// The step that every document takes, and the one that invoices take next.
const (
	classify = `---
deny: [pass]
choices: {return: [invoice, contract, complaint, other]}
whole: [document]
---
Return what kind of mail <document> is. Raise if it cannot be read.`

	extract = `---
deny: [pass]
whole: [document]
---
Return the figures of the invoice <document>, with the total in cents and the currency
as its ISO 4217 code. Raise if one of them is missing.`
)

type invoice struct {
	Supplier string `json:"supplier"`
	Cents    int64  `json:"cents"`
	Currency string `json:"currency"`
}

// An entry is a line of the report.
type entry struct {
	File    string   `json:"file"`
	Kind    string   `json:"kind"`
	Invoice *invoice `json:"invoice,omitempty"`
	// Problem is why its kind is "unsorted".
	Problem string `json:"problem,omitempty"`
}

type batch struct {
	model   belay.Model
	budget  belay.Budget
	in, out string
	workers int
}

func main() {
	var b batch
	model := flag.String("model", "", "the model, as PROVIDER/NAME")
	flag.StringVar(&b.in, "in", "inbox", "the folder of documents, which is only read")
	flag.StringVar(&b.out, "out", "sorted", "the folder for the sorted copies and the log")
	flag.IntVar(&b.workers, "workers", 8, "how many documents to work on at once")
	flag.IntVar(&b.budget.Tokens, "tokens", 5_000_000, "start no step once this run has spent so many tokens")
	flag.Parse()
	var err error
	if b.model, err = provider.Open(*model); err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = b.run(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (b batch) run(ctx context.Context, report io.Writer) error {
	files, err := os.ReadDir(b.in)
	if err != nil {
		return err
	}
	store, err := sqlite.Open(filepath.Join(b.out, "log.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	agent, err := belay.New(belay.Config{Model: b.model, Store: store, MaxRounds: 10})
	if err != nil {
		return err
	}
	scope := natural.New(agent, natural.Config{Name: "triage", Budget: b.budget})

	var mu sync.Mutex
	kinds := map[string]int{}
	lines := json.NewEncoder(report)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(max(b.workers, 1))
	for _, file := range files {
		if !file.Type().IsRegular() {
			continue
		}
		group.Go(func() error {
			e, err := b.sort(ctx, scope, file.Name())
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			kinds[e.Kind]++
			return lines.Encode(e)
		})
	}
	err = group.Wait()
	log.Printf("%v: %d tokens in, %d out", kinds, scope.Usage().InputTokens, scope.Usage().OutputTokens)
	if err == nil && len(kinds) == 1 && kinds["unsorted"] > 0 {
		return errors.New("no document could be sorted: the report says why")
	}
	return err
}

const maxSize = 4 << 20

// sort files one document. Its error stops the batch.
func (b batch) sort(ctx context.Context, scope *natural.Scope, name string) (entry, error) {
	if err := ctx.Err(); err != nil {
		return entry{}, err
	}
	file, err := os.Open(filepath.Join(b.in, name))
	if err != nil {
		return entry{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSize+1))
	if err != nil {
		return entry{}, err
	}
	e := entry{File: name, Kind: "unsorted", Problem: "it is larger than 4 MiB"}
	if len(data) <= maxSize {
		if e, err = judge(ctx, scope, name, data); needsAPerson(err) {
			e = entry{File: name, Kind: "unsorted", Problem: err.Error()}
		} else if err != nil {
			return e, err
		}
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return e, err
	}
	// An earlier run may have given up on it.
	if err := os.RemoveAll(filepath.Join(b.out, "unsorted", name)); err != nil {
		return e, err
	}
	// The kind is one of the step's choices, so no document can name a path.
	return e, save(filepath.Join(b.out, e.Kind, name), file)
}

func judge(ctx context.Context, scope *natural.Scope, name string, data []byte) (entry, error) {
	vars := natural.Vars{"document": belay.Attachment{Name: name, Data: data}}
	if strings.HasPrefix(http.DetectContentType(data), "text/") && utf8.Valid(data) {
		vars["document"] = string(data)
	}
	do := func(text string, result any) error {
		// A session is named after all that its step depends on, so a changed document
		// or a reworded step is done afresh, and any other is replayed.
		id := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %s", text, name, data)))
		_, err := scope.Do(ctx, natural.Step{Text: text, Vars: vars, Result: result, Session: id})
		return err
	}
	e := entry{File: name}
	if err := do(classify, &e.Kind); err != nil || e.Kind != "invoice" {
		return e, err
	}
	e.Invoice = new(invoice)
	return e, do(extract, e.Invoice)
}

// needsAPerson tells a fault of one document from one that all the rest would meet too,
// such as a wrong key, an outage or a spent budget.
func needsAPerson(err error) bool {
	if failure, ok := errors.AsType[*belay.Error](err); ok {
		return slices.Contains([]belay.ErrorCode{
			belay.InputInvalid, belay.ContentFiltered, belay.ContextOverflow, belay.ToolLoopGuard, belay.ToolExecutionFailed,
		}, failure.Code)
	}
	_, raised := errors.AsType[*natural.RaiseError](err)
	return raised
}

func save(path string, r io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, r)
	return errors.Join(err, file.Close())
}
