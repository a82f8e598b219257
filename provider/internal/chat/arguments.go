package chat

import "github.com/belay/belay/provider/internal/rawjson"

// arguments are a call's, as far as they have come. Whether they are whole is asked
// between fragments, so each byte is scanned only once.
type arguments struct {
	data []byte

	scanned, depth    int
	inString, escaped bool
	closed, valid     bool // the outermost bracket has closed; and data is one object
}

// whole reports whether a is a JSON object that needs nothing more.
func (a *arguments) whole() bool {
	for ; a.scanned < len(a.data); a.scanned++ {
		switch c := a.data[a.scanned]; {
		case a.closed:
			a.valid = a.valid && (c == ' ' || c == '\t' || c == '\r' || c == '\n')
		case a.escaped:
			a.escaped = false
		case a.inString:
			a.inString, a.escaped = c != '"', c == '\\'
		case c == '"':
			a.inString = true
		case c == '{':
			a.depth++
		case c == '}':
			a.depth--
			a.closed = a.depth <= 0
			a.valid = a.closed && rawjson.IsObject(a.data[:a.scanned+1])
		}
	}
	return a.valid
}
