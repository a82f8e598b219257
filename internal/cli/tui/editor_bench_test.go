package tui

import (
	"fmt"
	"strings"
	"testing"

	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"
)

// BenchmarkEditor compares the editor with a bubbles textarea. Each presses one key and
// redraws, after a paste of the most that stays text and of the most that Tab opens.
func BenchmarkEditor(b *testing.B) {
	const prose, json = "the quick brown fox jumps over a dog\n", `{"a":1,"b":[2,3]},`
	const width, height = 98, 12
	for _, test := range []struct {
		name, piece string
		size        int
		key         tea.KeyPressMsg
	}{
		{"prose", prose, maxOpenBytes, tea.KeyPressMsg{Code: tea.KeyLeft}},
		{"prose", prose, maxOpenedBytes, tea.KeyPressMsg{Code: tea.KeyLeft}},
		{"JSON", json, maxOpenedBytes, tea.KeyPressMsg{Code: tea.KeyLeft}},
		{"word", "x", maxOpenBytes, tea.KeyPressMsg{Code: 'b', Mod: tea.ModAlt}},
	} {
		name := fmt.Sprint(test.name, "/", test.size, "/", test.key.Keystroke())
		text := strings.Repeat(test.piece, test.size/len(test.piece))
		b.Run(name+"/editor", func(b *testing.B) {
			var e editor
			e.insert(text)
			for b.Loop() {
				e.cursor = len(e.cells)
				e.edit(test.key.Keystroke())
				e.view(width, height)
			}
		})
		b.Run(name+"/textarea", func(b *testing.B) {
			area := textarea.New()
			area.Prompt, area.ShowLineNumbers = "", false
			area.MaxHeight = 0 // which would also limit its cache of wrapped lines
			area.SetStyles(textarea.Styles{})
			area.SetVirtualCursor(false)
			area.SetWidth(width)
			area.SetHeight(height)
			area.SetValue(text)
			area.Focus()
			for b.Loop() {
				area.MoveToEnd()
				area, _ = area.Update(test.key)
				area.View()
			}
		})
	}
}
