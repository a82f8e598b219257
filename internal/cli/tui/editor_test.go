package tui

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestEditingKeys(t *testing.T) {
	for keys, want := range map[string]string{
		"backspace":                    "one two\nsrc/日本 |",
		"left left backspace":          "one two\nsrc/日| e\u0301",
		"ctrl+w ctrl+w":                "one two\n|",
		"alt+b alt+backspace":          "one two\nsrc/|e\u0301",
		"ctrl+u ctrl+u":                "one two|",
		"ctrl+u left ctrl+a ctrl+y":    "src/日本 e\u0301|one two\n",
		"home left home alt+f ctrl+k":  "one|\nsrc/日本 e\u0301",
		"home left home alt+d end end": " two|\nsrc/日本 e\u0301",
	} {
		var e editor
		for _, r := range "one two\nsrc/日本 e\u0301" {
			e.insert(string(r))
		}
		for key := range strings.FieldsSeq(keys) {
			e.edit(key)
		}
		if got := join(e.cells[:e.cursor]) + "|" + join(e.cells[e.cursor:]); got != want {
			t.Errorf("%s: got %q, want %q", keys, got, want)
		}
	}
}

func TestALongPasteIsOneCharacter(t *testing.T) {
	var e editor
	e.insert("see ")
	e.paste(strings.Repeat("a\tb\r", 500))
	if rows, _, _ := e.view(40, 5); len(rows) != 1 || rows[0].String() != "see [pasted 500 lines]" || e.text() != "see "+strings.Repeat("a\tb\n", 500) {
		t.Errorf("%q is shown for %.40q", rows, e.text())
	}
	e.edit("backspace")
	if e.text() != "see " {
		t.Errorf("%.40q is left", e.text())
	}
}

func TestTheEditorShowsAllAndKeepsItsCursorInside(t *testing.T) {
	steps := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "word", " ", "\n", "日", "\u0301", "left", "home", "backspace", "ctrl+w", "ctrl+y", "up", "down"}), 0, 80)
	rapid.Check(t, func(t *rapid.T) {
		var e editor
		width := rapid.IntRange(4, 20).Draw(t, "width")
		for _, step := range steps.Draw(t, "steps") {
			_, from, _ := e.view(width, 1000)
			switch move := map[string]int{"up": -1, "down": 1}[step]; {
			case move != 0:
				if e.moveRow(width, move) && e.row(e.starts(width)) != from+move {
					t.Fatalf("%s led from row %d to %d", step, from, e.row(e.starts(width)))
				}
			case len(step) < 4 || step == "word":
				e.insert(step)
			default:
				e.edit(step)
			}
		}
		rows, _, before := e.view(width, 1000)
		var shown string
		for _, row := range rows {
			shown += row.String()
		}
		if shown != strings.ReplaceAll(e.text(), "\n", "") || before.Width() >= width {
			t.Fatalf("%q is shown as %q, with the cursor after %q", e.text(), rows, before)
		}
	})
}

func TestHistoryIsKeptAndBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	if err := os.WriteFile(path, []byte(strings.Repeat(`"old"`+"\n", maxHistorySize/2)+"damaged\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	first := loadHistory(path)
	for _, entry := range []string{"Two\nlines", "last", "last", " secret", strings.Repeat("x", maxEntrySize+1)} {
		first.add(entry, "s")
	}
	if info, err := os.Stat(path); err != nil || info.Size() > maxHistorySize+100 {
		t.Errorf("%v, %v", info, err)
	}

	var e editor
	e.insert("draft")
	h := loadHistory(path)
	for i, step := range []struct {
		step        int
		query, want string
	}{{-1, "", "last"}, {+1, "", "draft"}, {-1, "two", "Two\nlines"}, {-1, "", "old"}, {-1, "absent", "old"}} {
		h.recall(&e, step.step, step.query)
		if e.text() != step.want {
			t.Errorf("step %d: got %.40q, want %q", i, e.text(), step.want)
		}
	}
}

func TestOnlyADeletedSessionsHistoryIsForgotten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	h := loadHistory(path)
	for _, r := range []record{{"<a>", "private\none"}, {"<a>b", "kept"}, {"<a>", "private two"}} {
		h.add(r.Text, r.Session)
	}
	if err := ForgetHistory(path, "<a>"); err != nil {
		t.Fatal(err)
	}
	h.add("later", "c")
	data, _ := os.ReadFile(path)
	if got := loadHistory(path).entries; !slices.Equal(got, []string{"kept", "later"}) || strings.Contains(string(data), "private") {
		t.Errorf("got %q from %q", got, data)
	}
}
