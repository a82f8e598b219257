package cli

import (
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/jsonx"
)

func printEvent(w io.Writer, e belay.Event) error {
	line, err := e.MarshalJSON()
	if err == nil {
		_, err = w.Write(append(line, '\n'))
	}
	return err
}

func printJSON[T any](v T) error {
	line, err := jsonx.Marshal(v)
	if err == nil {
		_, err = os.Stdout.Write(append(line, '\n'))
	}
	return err
}

func printTable(rows [][]string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		if _, err := io.WriteString(w, term.Safe(strings.Join(row, "\t"))+"\n"); err != nil {
			return err
		}
	}
	return w.Flush()
}
