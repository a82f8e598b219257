package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/media"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/text/textfile"
)

type inputOptions struct {
	attach   []string
	schema   string
	language string
	noStdin  bool
}

const maxPipedSize = 8 << 20

// input reads the prompt and its files, any of which may be a pipe that never ends. So
// the wait has the run's limit of time, if any, and its whole seconds are taken from that.
func (o *inputOptions) input(ctx context.Context, p process, args []string, budget *belay.Budget) (belay.Input, error) {
	began, limit := time.Now(), budget.Time
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	in, err := term.Interruptibly(ctx, func() (belay.Input, error) { return o.read(p, args) })
	if errors.Is(err, context.DeadlineExceeded) {
		return in, &exitError{exitFailed, &belay.Error{Code: belay.BudgetExceeded, Reason: fmt.Sprintf(
			"the input did not end within --max-time %v: if nothing is piped in, add --no-stdin", limit)}}
	}
	if limit > 0 {
		budget.Time = max(limit-time.Since(began).Truncate(time.Second), time.Nanosecond) // zero would be no limit
	}
	return in, err
}

func (o *inputOptions) read(p process, args []string) (in belay.Input, err error) {
	in.Language = o.language
	if len(o.attach) > media.MaxCount {
		return in, fmt.Errorf("there are %d attachments, and the limit is %d", len(o.attach), media.MaxCount)
	}
	for _, path := range o.attach {
		data, err := readAttachment(path)
		if err != nil {
			return in, fmt.Errorf("--attach: %w", err)
		}
		in.Attachments = append(in.Attachments, belay.Attachment{Name: filepath.Base(path), Data: data})
	}
	if o.schema != "" {
		if in.Schema, err = readSchema(o.schema); err != nil {
			return in, fmt.Errorf("--schema: %w", err)
		}
	}
	var piped string
	if !o.noStdin {
		if piped, err = p.readPiped(); err != nil {
			return in, err
		}
	}
	in.Text = strings.Join(args, " ")
	if in.Text == "" || in.Text == "-" {
		in.Text = piped
	} else if strings.TrimSpace(piped) != "" {
		in.Text += "\n\n" + piped
	}
	if strings.TrimSpace(in.Text) == "" && in.Attachments == nil {
		return in, errors.New(`there is no prompt: give one as in belay run "Explain this project", or pipe it in`)
	}
	return in, nil
}

func readSchema(path string) ([]byte, error) {
	data, err := textfile.Read(path, schema.MaxSize)
	if err != nil {
		return nil, err
	}
	if _, err := schema.Compile(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, jsonx.Explain(data, err))
	}
	return data, nil
}

// readAttachment reads just enough past the limit for the agent to refuse the file.
func readAttachment(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, media.MaxSize+1))
}

// readPiped reads standard input, unless that is a terminal.
func (p process) readPiped() (string, error) {
	if info, err := p.stdin.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
		return "", nil
	}
	slow := time.AfterFunc(3*time.Second, func() {
		p.note(term.Dim, "belay: waiting for the end of standard input; if there is none, add --no-stdin")
	})
	defer slow.Stop()
	data, err := textfile.ReadFrom(p.stdin, "the piped input", maxPipedSize)
	if err != nil {
		return "", fmt.Errorf("%w: put it in the workspace for the model to read, or use --attach", err)
	}
	return string(data), nil
}
