package tui

import (
	"io"
	"os"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

// A frame is the shape of the live rows as they were last drawn, down to the cursor.
type frame struct {
	widths []int // of the rows above the cursor's
	column int
}

// resizeDelay is the longest that a terminal takes to report its new size.
const resizeDelay = 400 * time.Millisecond

// followReflow keeps a narrowed window from leaving pieces of the live rows behind.
// Most terminals rewrap them, which puts the cursor further from the first one than
// the renderer thinks. A wrong guess would erase finished rows, so none is made for
// an unknown terminal, or while rows are being printed.
func (c *chat) followReflow(width int) {
	if c.blank || c.first != nil || width < 1 {
		return
	}
	extra := 0
	if time.Since(c.printed) > resizeDelay && rewraps() {
		extra = c.frame.column / width
		for _, w := range c.frame.widths {
			extra += max(0, w-1) / width
		}
	}
	// The renderer writes nothing between a resize and the next view.
	_, _ = io.WriteString(os.Stdout, ansi.CursorUp(extra+c.frame.depth())+ansi.CursorDown(c.frame.depth()))
}

// depth is how far down the screen the cursor must be for the live rows to begin
// below the first. tmux copies to its scrollback whatever is erased from there.
func (f frame) depth() int { return len(f.widths) + 1 }

func (c *chat) clearScreen() tea.Cmd {
	return tea.Sequence(tea.Raw(ansi.EraseEntireScreen+ansi.CursorPosition(1, 1+c.frame.depth())), tea.ClearScreen)
}

func rewraps() bool {
	terminal := os.Getenv("TERM")
	named := func(name string) bool { return strings.Contains(terminal, name) }
	set := func(name string) bool { return os.Getenv(name) != "" }
	if set("XTERM_VERSION") && !set("TMUX") {
		return false
	}
	return slices.ContainsFunc([]string{"tmux", "kitty", "alacritty", "foot", "ghostty", "wezterm"}, named) ||
		slices.ContainsFunc([]string{"TMUX", "VTE_VERSION", "WT_SESSION"}, set) ||
		slices.Contains([]string{"Apple_Terminal", "iTerm.app", "WezTerm", "vscode"}, os.Getenv("TERM_PROGRAM"))
}
