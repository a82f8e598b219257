package cli

import (
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/jsonx"
)

// A process is what [Main] gives every command: the standard streams and the
// environment. Commands use it in place of package os.
type process struct {
	stdin, stdout, stderr *os.File
	env                   config.Env
	telemetry             *exporter
}

// say writes a line for people on stdout.
func (p process) say(format string, args ...any) {
	term.New(p.stdout).Line(term.Plain, format, args...)
}

// note writes a line on stderr, so that it stays out of a command's result.
func (p process) note(style term.Style, format string, args ...any) {
	term.New(p.stderr).Line(style, format, args...)
}

func (p process) warn(format string, args ...any) { p.note(term.Yellow, "belay: "+format, args...) }

func (p process) printJSON(v any) error {
	line, err := jsonx.Marshal(v)
	if err != nil {
		return err
	}
	_, err = p.stdout.Write(append(line, '\n'))
	return err
}

func (p process) printTable(rows [][]string) error { return writeTable(p.stdout, rows) }

func writeTable(to io.Writer, rows [][]string) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if _, err := io.WriteString(w, term.Safe(strings.Join(row, "\t"))+"\n"); err != nil {
			return err
		}
	}
	return w.Flush()
}

func printEvent(w io.Writer, e belay.Event) error {
	line, err := e.MarshalJSON()
	if err != nil {
		return err
	}
	_, err = w.Write(append(line, '\n'))
	return err
}
