package tui

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
)

// A history is what was entered before. Its file has one record a line, and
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

// A record is an entry as it is stored. It names its session, so as to be deleted with it.
type record struct {
	Session string `json:"session"`
	Text    string `json:"text"`
}

// parseRecord also takes a bare string, which is how the first release stored an entry.
func parseRecord(line []byte) (r record) {
	if json.Unmarshal(line, &r) != nil {
		_ = json.Unmarshal(line, &r.Text) // a damaged line gives no text
	}
	return r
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
		if r := parseRecord(line); r.Text != "" {
			h.entries = append(h.entries, r.Text)
		}
	}
	h.at = len(h.entries)
	return h
}

// add keeps an entry for this chat, and for later ones if it has a session to be stored
// under. As in a shell, one that starts with a space is not stored.
func (h *history) add(entry, session string) {
	if n := len(h.entries); n == 0 || h.entries[n-1] != entry {
		h.entries = append(h.entries, entry)
		if session != "" && h.path != "" && len(entry) <= maxEntrySize && !strings.HasPrefix(entry, " ") {
			if err := appendRecord(h.path, record{session, entry}); err != nil {
				h.path = ""
				go slog.Warn("belay: what is typed will not be kept", "error", err) // a log line is sent to Update, which is running
			}
		}
	}
	h.at, h.draft = len(h.entries), nil
}

func appendRecord(path string, r record) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	return json.NewEncoder(f).Encode(r)
}

// ForgetHistory blanks what was typed in a session. It writes in place, which needs
// no room on a full disk, and loses nothing that an open chat appends meanwhile.
func ForgetHistory(path, session string) error {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil {
		return err
	}
	quoted, _ := json.Marshal(session)
	prefix, offset := slices.Concat([]byte(`{"session":`), quoted), int64(0)
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(line, prefix) {
			if _, err := f.WriteAt(bytes.Repeat([]byte(" "), len(line)-1), offset); err != nil {
				return err
			}
		}
		offset += int64(len(line))
	}
	return nil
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
