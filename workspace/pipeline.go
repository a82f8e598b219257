package workspace

import (
	"context"
	"crypto/rand"
	"io"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/internal/shellcmd"
)

// watchStages has bash report on the stages of a line's pipelines, whose exit
// codes are only those of their last. Pipefail would instead fail every "yes | head". It returns
// the line to run, and a function that gives the code of the first earlier stage that failed.
func (b *box) watchStages(ctx context.Context, program, line string) (string, func() int) {
	none := func() int { return 0 }
	if program != "bash" || !shellcmd.HasPipeline(line) {
		return line, none
	}
	view, err := b.View(ctx)
	if err != nil {
		return line, none
	}
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	name := "stages-" + rand.Text()
	// It keeps $_, and adds nothing to what "set -x" prints.
	report := `{ case "${PIPESTATUS[*]}" in *[1-9]*" "*) printf '%s\n%.0s' "${PIPESTATUS[*]}" "$_" >>` +
		quote(filepath.Join(view.Private, name)) + " || :; esac; } 2>/dev/null"
	when := " EXIT DEBUG; " // DEBUG is before each command
	if strings.Contains(line, "PIPESTATUS") {
		when = " EXIT; " // an old bash lets a trap change it
	}
	watched := "trap " + quote(report) + when + line // on one line, which keeps the numbers in errors
	if len(watched) > shellcmd.MaxLen {
		return line, none
	}
	return watched, func() int { return failedStage(takeFile(view.Private, name)) }
}

// takeFile reads the start of a file that a command wrote, and removes it.
func takeFile(folder, name string) string {
	dir, err := nofollow.Open(folder, folder, false)
	if err != nil {
		return ""
	}
	defer dir.Close()
	f, info, err := dir.Open(name)
	if err != nil {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(f, 4096))
	f.Close()
	_ = dir.Remove(info)
	return string(data)
}

func failedStage(statuses string) int {
	const brokenPipe = 128 + 13 // a later stage had read all that it wanted
	for pipeline := range strings.Lines(statuses) {
		fields := strings.Fields(pipeline)
		for _, field := range fields[:max(0, len(fields)-1)] {
			if code, _ := strconv.Atoi(field); code != 0 && code != brokenPipe {
				return code
			}
		}
	}
	return 0
}
