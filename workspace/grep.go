package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/workspace/internal/linematch"
	"github.com/belay/belay/workspace/internal/textedit"
)

const (
	maxGrepLines = 200
	maxGrepWidth = 300      // bytes shown of a line
	grepChunk    = 64 << 10 // small enough to stay in the processor's cache
)

type grepArgs struct {
	Pattern string `json:"pattern" jsonschema:"RE2 regular expression; start with (?i) to ignore case"`
	Path    string `json:"path,omitempty" jsonschema:"file or folder to search; default: the workspace"`
}

func (w *workspace) grepTool() *belay.Tool {
	t := newTool("grep", "Find the lines that match a pattern. Returns LINE:TEXT under each file's path. Honours .gitignore and skips binary files.", w.grep)
	t.ReadOnly = true
	t.Access = withArgs(func(ctx context.Context, in grepArgs) belay.Access {
		name := cmp.Or(in.Path, ".")
		return w.forPath(ctx, name, reading).access(name, reading)
	})
	return t
}

func (w *workspace) grep(ctx context.Context, in grepArgs) (belay.Result, error) {
	s, err := newSearch(in.Pattern)
	if err != nil {
		return belay.Result{}, belay.CodeArgumentError.Errorf("Bad pattern: %v. The syntax is RE2: put a backslash before any of ( ) [ { . * + ? | that is meant literally.", err)
	}
	name := cmp.Or(in.Path, ".")
	w = w.forPath(ctx, name, reading)
	root, err := w.locate(ctx, name, reading)
	if err != nil {
		return belay.Result{}, err
	}
	s.masker = func(path string) *credential.Masker { return w.secrets.forFile(&w.zones, filepath.FromSlash(path)) }
	var k walk
	k.visit = func(dir nofollow.Dir, path string, entry fs.FileInfo) {
		if !entry.Mode().IsRegular() {
			return
		}
		f, err := dir.OpenEntry(entry)
		if err == nil {
			err = s.file(ctx, path, f, entry)
		}
		if err != nil && !errors.Is(err, errNotText) {
			k.skipped.Add(1)
		}
	}
	f, info, err := w.open(root)
	if err == nil {
		err = s.file(ctx, root, f, info)
	} else if errors.Is(err, nofollow.ErrFolder) {
		err = k.run(ctx, &w.zones, root)
	}
	if err != nil {
		return belay.Result{}, w.failedToFind("search", name, root, err)
	}

	text, shown := s.found.text(pageSize(ctx), func(path string) string { return oneLine(w.show(filepath.FromSlash(path))) + "\n" })
	result := belay.Result{Text: text, Notes: k.notes(shown == 0)}
	switch {
	case s.found.total == 0:
		result.Code, result.Text = belay.CodeNoMatch, "No lines match."
	case shown < s.found.total:
		result.Notes = append(result.Notes, fmt.Sprintf("The first %d of %d matching lines, which are in %s. Narrow the pattern or the path to see the rest.", shown, s.found.total, count(s.found.files, "file")))
	}
	if s.cut.Load() {
		result.Notes = append(result.Notes, "A file has a line of more than 16 MiB, and was searched only up to that.")
	}
	return result, nil
}

var errNotText = errors.New("it is a binary file; use grep -a in the shell")

// A search is one call of grep.
type search struct {
	found    listing
	scanners sync.Pool
	// locator finds where in a long line the match is, which a Matcher cannot say.
	locator *regexp.Regexp
	cut     atomic.Bool
	masker  func(path string) *credential.Masker
	// forMask is set if the pattern may match only once a file is masked.
	forMask bool
}

// A scanner is what one goroutine needs to search files.
type scanner struct {
	*linematch.Matcher
	buf []byte
}

func newSearch(expr string) (*search, error) {
	if expr == "" || len(expr) > maxPattern {
		return nil, fmt.Errorf("it must have 1 to %d bytes", maxPattern)
	}
	pattern, err := linematch.Compile(expr)
	if err != nil {
		return nil, err
	}
	s := &search{found: listing{limit: maxGrepLines}, forMask: strings.Contains(expr, "masked:")}
	s.scanners.New = func() any { return &scanner{pattern.Matcher(), make([]byte, grepChunk)} }
	s.locator, err = regexp.Compile(expr)
	return s, err
}

// file searches f, and closes it.
func (s *search) file(ctx context.Context, path string, f *os.File, info fs.FileInfo) error {
	defer f.Close()
	sc := s.scanners.Get().(*scanner)
	defer s.scanners.Put(sc)
	var (
		lines   []string
		matches int
		wanted  = true
		number  = 1
	)
	err := sc.chunks(ctx, f, info, func(chunk []byte, last bool) {
		if wanted && s.found.wants(path) && (s.forMask || sc.matches(chunk)) {
			// Before a line is cut, which could leave half of a secret.
			chunk = []byte(s.masker(path).Mask(string(chunk)))
		}
		counted := 0
		for offset, line := range sc.Lines(chunk) {
			matches++
			wanted = wanted && len(lines) < maxGrepLines && s.found.wants(path)
			if wanted {
				number += bytes.Count(chunk[counted:offset], []byte("\n"))
				counted = offset
				lines = append(lines, strconv.Itoa(number)+":"+s.excerpt(line))
			}
		}
		if wanted && !last {
			number += bytes.Count(chunk[counted:], []byte("\n"))
		}
	})
	if matches > 0 {
		s.found.add(path, lines, matches)
	}
	if errors.Is(err, textedit.ErrTooLarge) {
		s.cut.Store(true)
		return nil
	}
	return err
}

func (sc *scanner) matches(chunk []byte) bool {
	for range sc.Lines(chunk) {
		return true
	}
	return false
}

// chunks passes the text of f to each, in pieces that are whole lines.
func (sc *scanner) chunks(ctx context.Context, f *os.File, info fs.FileInfo, each func(chunk []byte, last bool)) error {
	held, read := 0, int64(0)
	for first := true; ctx.Err() == nil; first = false {
		n, err := f.Read(sc.buf[held:])
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		held, read = held+n, read+int64(n)
		last := n == 0 || read == info.Size() // which saves asking again
		text := sc.buf[:held]
		if first {
			if textfile.UTF16(text) && info.Size() <= textedit.MaxSize {
				data, err := readAll(io.MultiReader(bytes.NewReader(text), f), info)
				if err != nil {
					return err
				}
				text, last = []byte(textedit.Decode(data).Text), true
			}
			text = textfile.TrimBOM(text)
			if textedit.Binary(text) {
				return errNotText
			}
		}
		if last {
			each(text, true)
			return nil
		}
		end := bytes.LastIndexByte(text, '\n') + 1
		each(text[:end], false)
		held = copy(sc.buf, text[end:])
		if held == len(sc.buf) {
			if held >= textedit.MaxSize {
				return textedit.ErrTooLarge
			}
			sc.buf = append(sc.buf, make([]byte, held)...)
		}
	}
	return ctx.Err()
}

// excerpt returns a line, or of a long one the part around the match.
func (s *search) excerpt(line []byte) string {
	if len(line) <= maxGrepWidth {
		return textedit.Clean(string(line))
	}
	start, before, after := 0, "", ""
	if match := s.locator.FindIndex(line); match != nil && match[1] > maxGrepWidth {
		start = max(match[0]-maxGrepWidth/3, 0)
	}
	for i := 1; i < utf8.UTFMax && start > 0 && !utf8.RuneStart(line[start]); i++ {
		start--
	}
	if start > 0 {
		before = "..."
	}
	text := clip.Head(string(line[start:min(start+maxGrepWidth+1, len(line))]), maxGrepWidth)
	if start+len(text) < len(line) {
		after = "..."
	}
	return before + textedit.Clean(text) + after
}
