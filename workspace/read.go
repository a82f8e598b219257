package workspace

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/workspace/internal/textedit"
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"first line, from 1"`
	Limit  int    `json:"limit,omitempty" jsonschema:"most lines to return"`
}

func (w *workspace) readTool() *belay.Tool {
	t := newTool("read", "Read a text file, an image or a PDF, or list a folder. Long files come in pages. Paths are relative to the workspace.", w.read)
	t.ReadOnly = true
	t.Access = withArgs(func(ctx context.Context, in readArgs) belay.Access {
		return w.forPath(ctx, in.Path, reading).access(in.Path, reading)
	})
	return t
}

func (w *workspace) read(ctx context.Context, in readArgs) (belay.Result, error) {
	if in.Offset < 0 || in.Limit < 0 {
		return belay.Result{}, belay.CodeArgumentError.Errorf("offset and limit cannot be negative. The first line is 1.")
	}
	w = w.forPath(ctx, in.Path, reading)
	path, err := w.locate(ctx, in.Path, reading)
	if err != nil {
		return belay.Result{}, err
	}
	result, err := w.readFile(ctx, path, in)
	if errors.Is(err, nofollow.ErrFolder) {
		result, err = w.readDir(ctx, path, in)
	}
	if err != nil {
		return belay.Result{}, w.failedToFind("read", in.Path, path, err)
	}
	return result, nil
}

func (w *workspace) readFile(ctx context.Context, path string, in readArgs) (belay.Result, error) {
	f, info, err := w.open(path)
	if err != nil {
		return belay.Result{}, err
	}
	defer f.Close()
	if info.Size() > textedit.MaxSize {
		r := bufio.NewReaderSize(f, textedit.SniffLen)
		head, _ := r.Peek(textedit.SniffLen)
		if kind := attachmentKind(head); kind != "" {
			return belay.Result{}, fmt.Errorf("this %s has %d bytes, and the limit is 16 MiB", kind, info.Size())
		}
		if textedit.Binary(head) {
			return belay.Result{}, errBinary(info.Size())
		}
		_, _ = r.Discard(len(head) - len(textfile.TrimBOM(head)))
		p, err := readPage(ctx, w.secrets.forFile(&w.zones, path).Reader(r), in, false)
		return p.Result, err
	}
	data, err := readAll(f, info)
	if err != nil {
		return belay.Result{}, err
	}
	v := version{info, data, w.secrets.forFile(&w.zones, path)}
	if kind := attachmentKind(data); kind != "" {
		return belay.Result{
			Text:        fmt.Sprintf("%s (%s, %d bytes) is attached.", w.show(path), kind, len(data)),
			Attachments: []belay.Attachment{{Name: filepath.Base(path), Data: data}},
		}, w.record(ctx, path, sight{Digest: v.digest(), Whole: true})
	}
	file := textedit.Decode(data)
	if file.Binary() {
		return belay.Result{}, errBinary(info.Size())
	}
	text := v.masker.Mask(file.Text)
	p, err := readPage(ctx, strings.NewReader(text), in, true)
	if err != nil {
		return belay.Result{}, err
	}
	return p.Result, w.record(ctx, path, w.lastSight(ctx, path).after(digestOf(text), p))
}

func errBinary(size int64) error {
	return fmt.Errorf("it is a binary file of %d bytes; inspect it in the shell, with od or file", size)
}

// readAll reads a file of at most [textedit.MaxSize] bytes.
func readAll(r io.Reader, info fs.FileInfo) ([]byte, error) {
	if info.Size() > textedit.MaxSize {
		return nil, textedit.ErrTooLarge
	}
	buf := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(r, textedit.MaxSize+1)); err != nil {
		return nil, err
	}
	if buf.Len() > textedit.MaxSize { // it grew meanwhile
		return nil, textedit.ErrTooLarge
	}
	return buf.Bytes(), nil
}

// attachmentKind names what a model can see but not read as text. It goes by
// contents, since a name may lie.
func attachmentKind(data []byte) string {
	head := string(data[:min(len(data), 16)])
	switch {
	case strings.HasPrefix(head, "\x89PNG\r\n\x1a\n"):
		return "PNG image"
	case strings.HasPrefix(head, "\xff\xd8\xff"):
		return "JPEG image"
	case (strings.HasPrefix(head, "GIF87a") || strings.HasPrefix(head, "GIF89a")) && textedit.Binary(data):
		return "GIF image"
	case strings.HasPrefix(head, "RIFF") && len(head) == 16 && head[8:14] == "WEBPVP":
		return "WebP image"
	case strings.HasPrefix(head, "%PDF-"):
		return "PDF"
	}
	return ""
}

func (w *workspace) readDir(ctx context.Context, path string, in readArgs) (belay.Result, error) {
	dir, err := w.openDir(path)
	if err != nil {
		return belay.Result{}, err
	}
	defer dir.Close()
	entries, err := dir.List()
	if err != nil {
		return belay.Result{}, err
	}
	var lines []string
	for _, entry := range entries {
		switch {
		case w.hides(filepath.Join(path, entry.Name())):
		case entry.IsDir():
			lines = append(lines, oneLine(entry.Name())+"/\n")
		default:
			lines = append(lines, oneLine(entry.Name())+"\n")
		}
	}
	if lines == nil {
		return belay.Result{Notes: []string{"The folder is empty."}}, nil
	}
	slices.Sort(lines)
	p, err := readPage(ctx, strings.NewReader(strings.Join(lines, "")), in, true)
	return p.Result, err
}
