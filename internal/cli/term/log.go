package term

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
)

// Logger returns a logger of warnings and errors that writes to c's stream: in
// sentences to a terminal, and otherwise as keys and values.
func (c *Console) Logger() *slog.Logger {
	if c.terminal {
		return PlainLogger(c.w)
	}
	return slog.New(slog.NewTextHandler(c.w, &slog.HandlerOptions{
		Level: slog.LevelWarn,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
}

// PlainLogger writes each warning or error as one line for a person.
func PlainLogger(w io.Writer) *slog.Logger { return slog.New(plainHandler{w: w}) }

type plainHandler struct {
	w     io.Writer
	attrs []slog.Attr
}

func (plainHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (h plainHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return plainHandler{h.w, slices.Concat(h.attrs, attrs)}
}

func (h plainHandler) WithGroup(string) slog.Handler { return h }

func (h plainHandler) Handle(_ context.Context, r slog.Record) error {
	line, details := "belay: "+strings.TrimPrefix(r.Message, "belay: "), []string(nil)
	r = r.Clone()
	r.AddAttrs(h.attrs...)
	for a := range r.Attrs {
		if a.Key == "error" || a.Key == "reason" {
			line += fmt.Sprint(": ", a.Value.Resolve())
		} else {
			details = append(details, fmt.Sprint(a.Key, " ", a.Value.Resolve()))
		}
	}
	if details != nil {
		line += " (" + strings.Join(details, ", ") + ")"
	}
	_, err := io.WriteString(h.w, strings.ReplaceAll(Safe(line), "\n", `\n`)+"\n")
	return err
}
