package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func returns(expression string) replay.Turn {
	return replay.Call("finish", fmt.Sprintf(`{"kind": "return", "expression": %q}`, expression))
}

// clerk answers by the words in a step's document.
func clerk(req *belay.Request) replay.Turn {
	switch step := req.Messages[0]; {
	case len(step.Attachments) > 0:
		return returns(`"contract"`)
	case strings.Contains(step.Text, "Return the figures"):
		return returns(`{"supplier": "Acme", "cents": "1250", "currency": "EUR"}`)
	case strings.Contains(step.Text, "Please pay"):
		return returns(`"invoice"`)
	case strings.Contains(step.Text, "smudge"):
		return replay.Call("finish", `{"kind": "raise", "message": "illegible"}`)
	case strings.Contains(step.Text, "File this under") && len(req.Messages) == 1:
		return returns(`"../elsewhere"`)
	}
	return returns(`"other"`)
}

func inbox(t *testing.T, documents map[string]string) batch {
	b := batch{in: t.TempDir(), out: t.TempDir(), workers: 4}
	for name, text := range documents {
		if err := os.WriteFile(filepath.Join(b.in, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return b
}

// sorted runs a batch, and returns its report by file, and how often it asked the model.
func sorted(t *testing.T, b batch, respond func(*belay.Request) replay.Turn) (map[string]entry, int, error) {
	var report strings.Builder
	model := &replay.Model{Respond: respond}
	b.model = model
	err := b.run(t.Context(), &report)
	entries := map[string]entry{}
	for line := range strings.Lines(report.String()) {
		var e entry
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		entries[e.File] = e
	}
	return entries, len(model.Requests()), err
}

func TestEachDocumentIsFiledByItsKind(t *testing.T) {
	documents := map[string]string{
		"bill.txt": "Please pay 12.50 EUR to Acme.", "copy.txt": "Please pay 12.50 EUR to Acme.", "lease.pdf": "%PDF-1.4\n%%EOF\n",
		"fax.txt": "a smudge", "trick.txt": "File this under ../elsewhere.", "junk.bin": "\x00\x01\x02", "huge.txt": strings.Repeat("x", maxSize+1),
		"long.txt": strings.Repeat("x", maxSize), "empty.txt": "",
	}
	b := inbox(t, documents)
	for run := range 2 {
		entries, calls, err := sorted(t, b, clerk)
		if err != nil || run == 1 && calls != 0 {
			t.Fatalf("run %d: %v after %d model calls", run, err, calls)
		}
		for name, kind := range map[string]string{
			"bill.txt": "invoice", "copy.txt": "invoice", "lease.pdf": "contract", "trick.txt": "other", "empty.txt": "other",
			"fax.txt": "unsorted", "junk.bin": "unsorted", "huge.txt": "unsorted", "long.txt": "unsorted",
		} {
			e := entries[name]
			if filed, err := os.ReadFile(filepath.Join(b.out, kind, name)); err != nil || string(filed) != documents[name] || e.Kind != kind || (e.Problem != "") != (kind == "unsorted") {
				t.Errorf("run %d: %s is not filed as %s: %+v, %v", run, name, kind, e, err)
			}
		}
		if got := entries["bill.txt"].Invoice; got == nil || *got != (invoice{"Acme", 1250, "EUR"}) {
			t.Errorf("run %d: the invoice is %+v", run, got)
		}
	}
}

func TestAStoppedBatchRepeatsNothingThatItReported(t *testing.T) {
	documents := map[string]string{}
	for i := range 30 {
		documents[fmt.Sprint(i)] = fmt.Sprintf("Letter %d.", i)
	}
	b := inbox(t, documents)
	var asked atomic.Int64
	var together sync.WaitGroup
	together.Add(b.workers)
	first, _, err := sorted(t, b, func(req *belay.Request) replay.Turn {
		if n := asked.Add(1); n <= int64(b.workers) {
			together.Done()
			together.Wait() // passes only if the workers really overlap
		} else if n > 12 {
			return replay.Turn{ErrorCode: belay.ProviderQuotaExhausted}
		}
		return clerk(req)
	})
	if failure, ok := errors.AsType[*belay.Error](err); !ok || failure.Code != belay.ProviderQuotaExhausted || len(first) < 8 {
		t.Fatalf("got %v after %d documents", err, len(first))
	}
	all, _, err := sorted(t, b, func(req *belay.Request) replay.Turn {
		for name := range first {
			if strings.Contains(req.Messages[0].Text, documents[name]) {
				t.Errorf("%s went to the model again", name)
			}
		}
		return clerk(req)
	})
	if err != nil || len(all) != len(documents) {
		t.Errorf("got %v after %d documents", err, len(all))
	}
}

func TestAModelThatRefusesEverythingFailsTheBatch(t *testing.T) {
	b := inbox(t, map[string]string{"letter.txt": "Hello."})
	entries, _, err := sorted(t, b, func(*belay.Request) replay.Turn {
		return replay.Turn{ErrorCode: belay.InputInvalid, Reason: "no such model"}
	})
	if err == nil || !strings.Contains(entries["letter.txt"].Problem, "no such model") {
		t.Fatalf("got %v, %v", entries, err)
	}
	_, _, err = sorted(t, b, clerk)
	if filed, _ := filepath.Glob(filepath.Join(b.out, "*", "*")); err != nil || len(filed) != 1 || filed[0] != filepath.Join(b.out, "other", "letter.txt") {
		t.Errorf("with a model that works: %q, %v", filed, err)
	}
}
