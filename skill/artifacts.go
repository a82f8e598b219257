package skill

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
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill/internal/archive"
)

const (
	maxArtifacts     = 100
	maxArtifactSize  = 20 << 20
	maxArtifactBytes = 100 << 20
	maxArtifactName  = 512
	// maxCandidates bounds the names that are looked at, most of which may be left out.
	maxCandidates = 2000
)

// artifactLines finds the artifact= lines as a stream is written, since a report keeps only its ends.
type artifactLines struct {
	names []string
	line  []byte
}

func (a *artifactLines) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		a.line = append(a.line, piece[:min(len(piece), 8<<10-len(a.line))]...)
		if piece[len(piece)-1] == '\n' {
			a.endLine()
		}
	}
	return len(p), nil
}

func (a *artifactLines) endLine() {
	if name, ok := bytes.CutPrefix(a.line, []byte("artifact=")); ok && len(a.names) < maxCandidates {
		if name := string(bytes.TrimSpace(name)); name != "" && !slices.Contains(a.names, name) {
			a.names = append(a.names, name)
		}
	}
	a.line = a.line[:0]
}

// collect delivers what the scripts made, however they ended.
func (e *execution) collect(ctx context.Context, s *runDir) {
	names := []string{s.bundle}
	if s.bundle == "" {
		names = slices.Concat(s.named.names, listOutputs(s.work))
	}
	seen := map[string]bool{}
	var total int64
	for _, given := range names {
		name, size, err := s.checkArtifact(given)
		switch {
		case err != nil:
		case seen[name]:
			continue
		case len(e.artifacts) == maxArtifacts:
			err = fmt.Errorf("a run delivers at most %d files", maxArtifacts)
		case size > maxArtifactSize || total+size > maxArtifactBytes:
			err = fmt.Errorf("a run delivers at most %d MiB in a file, and %d MiB in all", maxArtifactSize>>20, maxArtifactBytes>>20)
		default:
			if err = e.deliver(ctx, s, name, size); err == nil {
				total += size
			}
		}
		seen[name] = true
		if err != nil {
			e.warn("The artifact %q is left out: %v.", clip.Chars(given, 200), withoutPath(err))
		}
	}
	if s.bundle != "" && e.artifacts == nil {
		e.fail(belay.CodeArtifactError, "", bundleScript+" did not make "+bundleFile)
	}
	e.report.OutputText, e.report.OutputTextTruncated = outputText(e.report.OutputFiles, min(max(cmp.Or(e.MaxOutputText, 64<<10), 0), 1<<20))
}

// listOutputs returns all but the folders under the output folder, in order.
func listOutputs(work string) (names []string) {
	visited := 0
	_ = filepath.WalkDir(filepath.Join(work, outputFolder), func(path string, entry fs.DirEntry, err error) error {
		visited++
		if visited > maxCandidates {
			return fs.SkipAll
		}
		if entry != nil && (err != nil || !entry.IsDir()) {
			names = append(names, path[len(work)+1:])
		}
		return nil
	})
	return names
}

// checkArtifact returns the name in the work folder of a regular file that no link leads to.
func (s *runDir) checkArtifact(given string) (name string, size int64, err error) {
	path := filepath.Clean(given)
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.work, path)
	}
	if !fspath.Within(s.work, path) {
		return "", 0, errors.New("it lies outside the work folder")
	}
	name, _ = filepath.Rel(s.work, path)
	if len(name) > maxArtifactName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", 0, fmt.Errorf("its name is not one line of at most %d bytes", maxArtifactName)
	}
	var info fs.FileInfo
	path = s.work
	for _, part := range fspath.Names(name) {
		path = filepath.Join(path, part)
		if info, err = os.Lstat(path); err != nil {
			return "", 0, err
		} else if info.Mode()&fs.ModeSymlink != 0 {
			return "", 0, errors.New("it is a link, or lies behind one")
		}
	}
	if info == nil || !info.Mode().IsRegular() {
		return "", 0, errors.New("it is not a regular file")
	}
	return name, info.Size(), nil
}

// deliver copies a file to the session's output folder, and keeps it with the session.
func (e *execution) deliver(ctx context.Context, s *runDir, name string, size int64) error {
	call := belay.CallFrom(ctx)
	// Calls with no session id must not share a folder, so each gets its own.
	owner := archive.Sum([]byte(call.Caller.Tenant + "\x00" + cmp.Or(call.Session, s.dir)))
	outputs := filepath.Join(s.state, "output", sessionPrefix+owner[len(owner)-16:])
	target := filepath.Join(outputs, filepath.Base(s.dir), name)

	from, err := os.OpenInRoot(s.work, name)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	if err := writeNew(target, io.NewSectionReader(from, 0, size), 0o600); err != nil {
		return err
	}
	artifact, err := belay.CallFrom(ctx).SaveArtifact(ctx, filepath.ToSlash(name), io.NewSectionReader(from, 0, size))
	if err == nil {
		err = grant{Path: outputs}.record(ctx)
	}
	if err == nil {
		e.artifacts, e.report.OutputFiles = append(e.artifacts, artifact), append(e.report.OutputFiles, target)
	}
	return err
}

// outputText joins the files that are text within a budget of bytes, under their
// names if there are several.
func outputText(files []string, budget int) (text string, truncated bool) {
	files = slices.DeleteFunc(slices.Clone(files), func(path string) bool {
		return !slices.Contains([]string{".csv", ".json", ".jsonl", ".log", ".md", ".rst", ".tsv", ".txt", ".xml", ".yaml", ".yml"}, key(filepath.Ext(path)))
	})
	var all bytes.Buffer
	for i, path := range files {
		if i > 0 && !bytes.HasSuffix(all.Bytes(), []byte("\n")) {
			all.WriteByte('\n')
		}
		if i > 0 {
			all.WriteByte('\n')
		}
		if len(files) > 1 {
			fmt.Fprintf(&all, "--- %s ---\n", filepath.Base(path))
		}
		if f, err := os.Open(path); err == nil {
			// A little more than fits, so that a character at the cut is whole.
			_, _ = all.ReadFrom(io.LimitReader(f, int64(budget+utf8.UTFMax-all.Len())))
			f.Close()
		}
	}
	text = strings.ReplaceAll(strings.ToValidUTF8(all.String(), "\uFFFD"), "\x00", "\uFFFD")
	return clip.Head(text, budget), all.Len() > budget || len(text) > budget
}
