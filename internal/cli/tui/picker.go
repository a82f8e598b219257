package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/cli/tui/styled"
)

// A picker offers the choices whose titles or ids have what is in the editor.
type picker struct {
	// verb says what Enter does.
	verb    string
	choices []choice
	chosen  int
}

type choice struct {
	time               time.Time
	title, warning, id string
	take               func(*chat)
}

func (p *picker) matches(filter string) []choice {
	list := slices.DeleteFunc(slices.Clone(p.choices), func(c choice) bool {
		return !strings.Contains(strings.ToLower(c.title+" "+c.id), strings.ToLower(strings.TrimSpace(filter)))
	})
	p.chosen = max(0, min(p.chosen, len(list)-1))
	return list
}

// pick reports whether the key was for the picker.
func (c *chat) pick(key string) bool {
	p := c.picker
	switch key {
	case "up", "ctrl+p":
		p.chosen--
	case "down", "ctrl+n", "tab":
		p.chosen++
	case "enter":
		list := p.matches(c.editor.text())
		if len(list) == 0 || c.job != nil {
			break
		}
		list[p.chosen].take(c)
		fallthrough
	case "esc", "ctrl+c":
		c.picker, c.pressed = nil, ""
		c.editor.set("")
	default:
		return false
	}
	return true
}

func (p *picker) view(filter string, height int) (rows []styled.Line) {
	list := p.matches(filter)
	top := max(0, min(p.chosen-height/2, len(list)-height))
	for i, c := range list[top:min(len(list), top+height)] {
		mark, style := "  ", styled.Plain
		if top+i == p.chosen {
			mark, style = "→ ", styled.Cyan|styled.Bold
		}
		row := styled.Text(style, mark).Add(styled.Dim, fmt.Sprintf("%-8s ", age(c.time))).Add(style, c.title)
		if c.warning != "" {
			row = row.Add(styled.Yellow, " · "+c.warning)
		}
		if c.id != "" {
			row = row.Add(styled.Dim, " · "+c.id)
		}
		rows = append(rows, row)
	}
	return rows
}

func age(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%dm ago", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh ago", int(d.Hours()))
	default:
		return fmt.Sprintf("%dd ago", int(d.Hours()/24))
	}
}
