package wire

import (
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/rawjson"
)

// BoundedID returns id, or a stand-in if it is empty or longer than limit. Like
// the other stand-ins it depends on id alone, so a call and its result agree,
// in this request and in every later one.
func BoundedID(id string, limit int) string {
	if id == "" || len(id) > limit {
		return "call_" + Digest(id, 24)
	}
	return id
}

// WordID is [BoundedID] for a wire that takes only letters, digits, _ and -.
func WordID(id string, limit int) string {
	if strings.ContainsFunc(id, func(r rune) bool { return !isWord(r) }) {
		limit = 0
	}
	return BoundedID(id, limit)
}

// ShortID returns id, or a stand-in if it is not nine letters and digits.
func ShortID(id string) string {
	if len(id) != 9 || strings.ContainsFunc(id, func(r rune) bool { return !isAlphanumeric(r) }) {
		return Digest(id, 9)
	}
	return id
}

// Args returns the very bytes of a call's arguments if they are an object.
// Anything else would make the server refuse every later request, and is sent
// as {}: the call's result tells the model what was wrong.
func Args(call *belay.ToolCall) []byte {
	if !rawjson.IsObject(call.Args) {
		return []byte("{}")
	}
	return rawjson.ToValidUTF8(call.Args)
}
