package textedit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/text/clip"
)

// A FilePatch is one file's part of a patch in the format of OpenAI's apply_patch.
type FilePatch struct {
	Action       Action
	Path, MoveTo string
	// Hunks has, for a new file, one hunk that only adds.
	Hunks []Hunk
}

// An Action is what a patch does to a file, as its heading says.
type Action string

// The actions.
const (
	Add    Action = "*** Add File:"
	Delete Action = "*** Delete File:"
	Update Action = "*** Update File:"
)

// A Hunk is a change that is found by its lines, and not by their numbers.
type Hunk struct {
	// Anchors are lines that come before it, such as a function's first.
	Anchors []string
	// Lines each start with a space, - or +.
	Lines []string
	AtEnd bool
}

// ParsePatch reads a whole patch.
func ParsePatch(text string) (files []FilePatch, _ error) {
	lines := strings.Split(strings.TrimSpace(toLF(text)), "\n")
	if strings.TrimSpace(lines[0]) != "*** Begin Patch" {
		return nil, errors.New(`its first line must be "*** Begin Patch"`)
	}
	if strings.TrimSpace(lines[len(lines)-1]) != "*** End Patch" {
		return nil, errors.New(`its last line must be "*** End Patch"; if it was cut off, send it in smaller parts`)
	}
	for i, line := range lines[1 : len(lines)-1] {
		var err error
		if file, ok := heading(line); ok {
			files = append(files, file)
		} else if files != nil {
			err = files[len(files)-1].take(line)
		} else if line != "" {
			err = fmt.Errorf("must start with %q, %q or %q", Add, Update, Delete)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d, %q, %w", i+2, clip.Chars(line, 80), err)
		}
	}
	for i := range files {
		if err := files[i].finish(); err != nil {
			return nil, err
		}
	}
	if files == nil {
		return nil, errors.New("it names no file")
	}
	return files, nil
}

func heading(line string) (FilePatch, bool) {
	for _, action := range []Action{Add, Delete, Update} {
		if path, ok := strings.CutPrefix(line, string(action)); ok {
			return FilePatch{Action: action, Path: strings.TrimSpace(path), Hunks: []Hunk{{}}}, true
		}
	}
	return FilePatch{}, false
}

func (f *FilePatch) take(line string) error {
	hunk := &f.Hunks[len(f.Hunks)-1]
	to, moves := strings.CutPrefix(line, "*** Move to:")
	switch {
	case line == "": // a line of context that has lost its space, or a gap that finish drops
		hunk.Lines = append(hunk.Lines, "")
	case f.Action == Delete:
		return errors.New("follows a deletion, which takes no lines")
	case strings.TrimSpace(line) == "*** End of File" && line[0] == '*':
		hunk.AtEnd = true
	case f.Action == Add && line[0] != '+':
		return errors.New("must start with +, as each line of a new file does")
	case moves && f.MoveTo == "" && strings.TrimSpace(to) != "":
		f.MoveTo = strings.TrimSpace(to)
	case strings.HasPrefix(line, "@@"):
		if len(hunk.Lines) > 0 {
			f.Hunks = append(f.Hunks, Hunk{})
			hunk = &f.Hunks[len(f.Hunks)-1]
		}
		// A unified diff's "@@ -1,2 +1,3 @@" names no line.
		if anchor := strings.TrimSpace(line[2:]); anchor != "" && anchor != "@@" && (anchor[0] != '-' || !strings.Contains(anchor, "@@")) {
			hunk.Anchors = append(hunk.Anchors, anchor)
		}
	case strings.ContainsRune(" -+", rune(line[0])):
		hunk.Lines = append(hunk.Lines, line)
	default:
		return errors.New("must start with a space, -, + or @@")
	}
	return nil
}

func (f *FilePatch) finish() error {
	var hunks []Hunk
	for _, hunk := range f.Hunks {
		for len(hunk.Lines) > 0 && hunk.Lines[len(hunk.Lines)-1] == "" {
			hunk.Lines = hunk.Lines[:len(hunk.Lines)-1]
		}
		for i, line := range hunk.Lines {
			if line == "" && f.Action == Add {
				hunk.Lines[i] = "+"
			} else if line == "" {
				hunk.Lines[i] = " "
			}
		}
		if len(hunk.Lines) > 0 {
			hunks = append(hunks, hunk)
		}
	}
	if f.Hunks = hunks; f.Action == Update && hunks == nil && f.MoveTo == "" {
		return fmt.Errorf("it changes nothing in %s", f.Path)
	}
	return nil
}
