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
	maxGrepNames = 3        // of the files that a note is about
	grepChunk    = 64 << 10 // small enough to stay in the processor's cache
)

type grepArgs struct {
	Pattern    string `json:"pattern" jsonschema:"RE2 regular expression"`
	Path       string `json:"path,omitempty" jsonschema:"file or folder to search; default: the workspace"`
	Glob       string `json:"glob,omitempty" jsonschema:"such as *.{js,ts} or !vendor"`
	Context    int    `json:"context,omitempty" jsonschema:"lines around each match"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	FilesOnly  bool   `json:"files_only,omitempty"`
	Limit      int    `json:"limit,omitempty"`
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
	if in.Context < 0 || in.Limit < 0 {
		return belay.Result{}, belay.CodeArgumentError.Errorf("The context and the limit cannot be negative.")
	}
	size := pageSize(ctx)
	s, err := newSearch(in, size)
	if err != nil {
		return belay.Result{}, belay.CodeArgumentError.Errorf("Bad pattern: %v. The syntax is RE2: put a backslash before any of ( ) [ { . * + ? | that is meant literally.", err)
	}
	name := cmp.Or(in.Path, ".")
	w = w.forPath(ctx, name, reading)
	root, err := w.locate(ctx, name, reading)
	if err != nil {
		return belay.Result{}, err
	}
	filter, err := newFileFilter(in.Glob, root, w.dir)
	if err != nil {
		return belay.Result{}, err
	}
	s.masker = func(path string) *credential.Masker { return w.secrets.forFile(&w.zones, filepath.FromSlash(path)) }
	s.show = func(path string) string { return w.show(filepath.FromSlash(path)) }
	k := walk{enter: filter.wantsFolder}
	k.visit = func(dir nofollow.Dir, path string, entry fs.FileInfo) {
		if !entry.Mode().IsRegular() || !filter.wantsFile(path) {
			return
		}
		f, err := dir.OpenEntry(entry)
		if err == nil {
			err = s.file(ctx, path, f, entry)
		}
		if errors.Is(err, errUTF16) {
			s.name(&s.utf16, path)
		} else if err != nil && !errors.Is(err, errNotText) {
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
	result := s.result(size)
	if in.Glob != "" && !s.searched.Load() {
		result.Text = "No file matches the glob."
	}
	if in.Context > s.context && s.found.total > 0 && !s.filesOnly {
		result.Notes = append(result.Notes, fmt.Sprintf("The context is at most %d lines. Use read for more.", s.context))
	}
	result.Notes = append(k.notes(s.found.total == 0), result.Notes...)
	return result, nil
}

func (s *search) result(size int) belay.Result {
	heading := func(path string) string { return oneLine(s.show(path)) + "\n" }
	what := "matching lines, which are in " + count(s.found.files, "file")
	if s.filesOnly {
		heading, what = func(string) string { return "" }, "files"
	}
	text, shown := s.found.text(size, heading)
	result := belay.Result{Text: text}
	note := func(format string, args ...any) { result.Notes = append(result.Notes, fmt.Sprintf(format, args...)) }
	switch {
	case s.found.total == 0:
		result.Code, result.Text = belay.CodeNoMatch, "No lines match."
	case shown < s.found.total:
		remedy := "Narrow the pattern or the path"
		if shown == s.found.limit && shown < maxGrepLines {
			remedy = "Raise the limit"
		} else if shown < s.found.limit && s.context > 0 && !s.filesOnly {
			remedy = "Ask for less context"
		}
		note("The first %d of %d %s. %s to see the rest.", shown, s.found.total, what, remedy)
	}
	if s.cut.Load() {
		note("A file has a line of more than 16 MiB, and was searched only up to that.")
	}
	if s.utf16.total > 0 {
		note("Not searched, being %s: %s. Use iconv and grep in the shell.", unreadUTF16, s.utf16.names())
	}
	if s.notUTF8.total > 0 {
		note("Not UTF-8, so the pattern's non-ASCII text may have been missed: %s. Use iconv and grep in the shell.", s.notUTF8.names())
	}
	return result
}

const unreadUTF16 = "UTF-16 that has no byte order mark, is damaged or is over 16 MiB"

var (
	errNotText = errors.New("it is a binary file; use grep -a in the shell")
	errUTF16   = errors.New("it is " + unreadUTF16 + "; use iconv and grep in the shell")
)

// A search is one call of grep.
type search struct {
	context   int
	filesOnly bool
	scanners  sync.Pool
	// locator finds where in a long line the match is, which a Matcher cannot say.
	locator *regexp.Regexp
	show    func(path string) string
	masker  func(path string) *credential.Masker
	// forMask is set if the pattern may match only once a file is masked.
	forMask bool
	// nonASCII is set if the pattern has text that another encoding spells otherwise.
	nonASCII bool

	found          listing
	utf16, notUTF8 listing // the files whose encoding was in the way
	searched, cut  atomic.Bool
}

// A scanner is what one goroutine needs to search files.
type scanner struct {
	*linematch.Matcher
	buf []byte
}

func newSearch(in grepArgs, size int) (*search, error) {
	expr := in.Pattern
	if expr == "" || len(expr) > maxPattern {
		return nil, fmt.Errorf("it must have 1 to %d bytes", maxPattern)
	}
	if in.IgnoreCase {
		expr = "(?i)" + expr
	}
	pattern, err := linematch.Compile(expr)
	if err != nil {
		return nil, err
	}
	s := &search{
		context:   min(in.Context, size/(maxGrepWidth+80)/2), // so that one match with its context fits a page
		filesOnly: in.FilesOnly,
		forMask:   strings.Contains(expr, "masked:"),
		nonASCII:  strings.ContainsFunc(expr, func(r rune) bool { return r >= utf8.RuneSelf }),
		found:     listing{limit: min(cmp.Or(in.Limit, maxGrepLines), maxGrepLines)},
		utf16:     listing{limit: maxGrepNames},
		notUTF8:   listing{limit: maxGrepNames},
	}
	s.scanners.New = func() any { return &scanner{pattern.Matcher(), make([]byte, grepChunk)} }
	s.locator, err = regexp.Compile(expr)
	return s, err
}

// file searches f, and closes it.
func (s *search) file(ctx context.Context, path string, f *os.File, info fs.FileInfo) error {
	defer f.Close()
	sc := s.scanners.Get().(*scanner)
	defer s.scanners.Put(sc)
	s.searched.Store(true)
	m, notUTF8 := fileMatches{search: s, path: path}, false
	err := sc.chunks(ctx, f, info, func(chunk []byte, last bool) bool {
		notUTF8 = notUTF8 || s.nonASCII && !utf8.Valid(chunk) && bytes.IndexByte(chunk, 0) < 0
		return m.scan(sc, chunk, last)
	})
	if m.total > 0 && s.filesOnly {
		s.found.add(path, []string{oneLine(s.show(path))}, 1)
	} else if m.total > 0 {
		s.found.add(path, m.entries, m.total)
	}
	if notUTF8 {
		s.name(&s.notUTF8, path)
	}
	if errors.Is(err, textedit.ErrTooLarge) {
		s.cut.Store(true)
		return nil
	}
	return err
}

// name lists a file for a note. The quotes keep its name from passing for the note's own words.
func (s *search) name(in *listing, path string) {
	in.add(path, []string{strconv.Quote(s.show(path))}, 1)
}

func (sc *scanner) matches(chunk []byte) bool {
	for range sc.Lines(chunk) {
		return true
	}
	return false
}

// chunks passes the text of f to each, in pieces that are whole lines, until it returns false.
func (sc *scanner) chunks(ctx context.Context, f *os.File, info fs.FileInfo, each func(chunk []byte, last bool) bool) error {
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
			switch binary := textedit.Binary(text); {
			case binary && textfile.LooksUTF16(text), !binary && textfile.UTF16(text):
				return errUTF16
			case binary:
				return errNotText
			}
		}
		if last {
			each(text, true)
			return nil
		}
		end := bytes.LastIndexByte(text, '\n') + 1
		if end > 0 && !each(text[:end], false) {
			return nil
		}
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
