package term

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
)

// Brief returns the gist of a call's arguments, in one line of at most n characters.
func Brief(args json.RawMessage, n int) string {
	var a struct{ Command, Pattern, Path, Input string }
	_ = json.Unmarshal(args, &a) // other arguments are shown as they are
	gist := cmp.Or(strings.TrimSpace(a.Command+" "+a.Pattern+" "+a.Path), patchedFiles(a.Input))
	if gist == "" {
		gist = string(jsonx.Compact(args))
	}
	return clip.Line(gist, n)
}

// patchedFiles lists the headings of an apply_patch, if text is one.
func patchedFiles(text string) string {
	var files []string
	for line := range strings.Lines(text) {
		if action, path, ok := strings.Cut(line, " File:"); ok && strings.HasPrefix(action, "*** ") {
			files = append(files, action[4:]+" "+strings.TrimSpace(path))
		}
	}
	return strings.Join(files, ", ")
}

// Duration rounds d to what a person cares about.
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}

func facts(r *belay.Result) []string {
	p := r.Process
	if p == nil {
		return nil
	}
	var facts []string
	if p.Signal != "" {
		facts = append(facts, p.Signal)
	} else if p.ExitCode != nil && *p.ExitCode != 0 {
		facts = append(facts, fmt.Sprint("exit ", *p.ExitCode))
	}
	if p.StageExitCode != 0 {
		facts = append(facts, fmt.Sprint("earlier stage: exit ", p.StageExitCode))
	}
	if p.ResourceLimit != "" {
		facts = append(facts, "hit the "+p.ResourceLimit+" limit")
	}
	if p.Sandbox != "" {
		facts = append(facts, "sandbox: "+p.Sandbox)
	}
	return facts
}

// Approval shows all that an approval would cover.
func (c *Console) Approval(a belay.Approval) {
	c.EndLine().Write(Yellow, "? "+a.Tool).Write(Dim, " ("+a.CallID+"): "+a.Reason).EndLine()
	shown := a.Preview
	if shown == "" {
		shown = string(a.Args)
	}
	isDiff := strings.HasPrefix(shown, "--- ") || strings.Contains(shown, "\n@@ ")
	for line := range strings.Lines(shown) {
		style := Plain
		if isDiff {
			style = diffStyle(line)
		}
		c.quote("  ", style, line)
	}
}

func diffStyle(line string) Style {
	return map[byte]Style{'+': Green, '-': Red, '@': Cyan}[line[0]]
}

// Patch shows one of git's, without the data of its binary files.
func (c *Console) Patch(patch string) {
	binary := false
	for line := range strings.Lines(patch) {
		style := diffStyle(line)
		if strings.HasPrefix(line, "diff --git ") {
			style, binary = Bold, false
		}
		if !binary {
			c.Write(style, strings.TrimRight(line, "\r\n")).EndLine()
		}
		binary = binary || line == "GIT binary patch\n"
	}
}

// Quote returns word as a POSIX shell would need it, for commands to be pasted.
func Quote(word string) string {
	if word != "" && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:=@+") == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
