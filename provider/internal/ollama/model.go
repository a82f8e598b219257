package ollama

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// A Model is what shapes the requests for one model. A zero field is unknown.
type Model struct {
	// Window is the context length to ask for, and MaxWindow the most that can be had.
	Window, MaxWindow int
	NoVision          bool
	NoThinking        bool
	// Remote reports that the model runs on Ollama's servers, whose memory is no concern.
	Remote bool
}

// ReadModel reads the answer to [ShowPath], and reports whether it is one. Window is the
// Modelfile's.
func ReadModel(body []byte) (Model, bool) {
	var shown struct {
		Parameters   string
		Capabilities []string
		RemoteHost   string                     `json:"remote_host"`
		Info         map[string]json.RawMessage `json:"model_info"`
		Details      *struct{}
	}
	if json.Unmarshal(body, &shown) != nil || shown.Details == nil && shown.Info == nil {
		return Model{}, false
	}
	lacks := func(capability string) bool {
		return len(shown.Capabilities) > 0 && !slices.Contains(shown.Capabilities, capability)
	}
	architecture := strings.Trim(string(shown.Info["general.architecture"]), `"`)
	m := Model{
		MaxWindow:  Tokens(string(shown.Info[architecture+".context_length"])),
		NoVision:   lacks("vision"),
		NoThinking: lacks("thinking"),
		Remote:     shown.RemoteHost != "",
	}
	for line := range strings.Lines(shown.Parameters) {
		if value, ok := strings.CutPrefix(line, "num_ctx "); ok {
			m.Window = Tokens(value)
		}
	}
	return m, true
}

// Tokens reads a context length, or returns zero. The server prints a large one as 1e+06.
func Tokens(text string) int {
	n, err := strconv.ParseFloat(strings.Trim(text, " \t\r\n\"'"), 64)
	if err == nil && 1 <= n && n < 1<<31 {
		return int(n)
	}
	return 0
}
