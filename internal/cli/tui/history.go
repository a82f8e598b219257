package tui

import (
	"bytes"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
)

// A history is what was entered before. Its file has one JSON string a line, and
// each chat appends to it, so that several can be open.
type history struct {
	path    string
	entries []string
	// at is the entry in the editor. Past the last one, it is the draft.
	at    int
	draft []cell
	// query is what a search looks for.
	query string
}

const (
	maxHistorySize = 1 << 20
	maxEntrySize   = 32 << 10
)

// loadHistory reads the last maxHistorySize of the file, and trims a file of over twice that.
func loadHistory(path string) *history {
	h := &history{path: path}
	f, err := os.Open(path)
	if err != nil {
		return h
	}
	dropped, _ := f.Seek(-maxHistorySize, io.SeekEnd) // a shorter file is read from its start
	data, err := io.ReadAll(io.LimitReader(f, maxHistorySize))
	f.Close()
	if dropped > 0 {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	if dropped > maxHistorySize && err == nil && os.WriteFile(path+".new", data, 0o600) == nil {
		_ = os.Rename(path+".new", path) // or else the next start tries again
	}
	for line := range bytes.Lines(data) {
		var entry string
		if json.Unmarshal(line, &entry) == nil && entry != "" {
			h.entries = append(h.entries, entry)
		}
	}
	h.at = len(h.entries)
	return h
}

// add keeps an entry for this chat, and for later ones if it is to be stored. As in a
// shell, one that starts with a space is not.
func (h *history) add(entry string, store bool) {
	if n := len(h.entries); n == 0 || h.entries[n-1] != entry {
		h.entries = append(h.entries, entry)
		if store && h.path != "" && len(entry) <= maxEntrySize && !strings.HasPrefix(entry, " ") {
			if err := appendEntry(h.path, entry); err != nil {
				h.path = ""
				go slog.Warn("belay: what is typed will not be kept", "error", err) // a log line is sent to Update, which is running
			}
		}
	}
	h.at, h.draft = len(h.entries), nil
}

func appendEntry(path, entry string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	return json.NewEncoder(f).Encode(entry)
}

// recall puts in the editor the nearest entry that contains query, going back or forward by step.
func (h *history) recall(e *editor, step int, query string) bool {
	now, query := e.text(), strings.ToLower(query)
	for at := h.at + step; at >= 0 && at <= len(h.entries); at += step {
		switch {
		case at == len(h.entries):
			e.set("")
			e.replace(0, 0, h.draft...)
		case h.entries[at] == now || !strings.Contains(strings.ToLower(h.entries[at]), query):
			continue
		default:
			if h.at == len(h.entries) {
				h.draft = slices.Clone(e.cells)
			}
			e.set(h.entries[at])
		}
		h.at = at
		return true
	}
	return false
}
