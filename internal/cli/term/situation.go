package term

import (
	"encoding/json"

	"github.com/belay/belay"
)

// IsSituation reports whether a notice has the date and the like, which is no news to the user.
func IsSituation(notice belay.Event) bool {
	var body struct{ Kind string }
	return json.Unmarshal(notice.Data, &body) == nil && body.Kind == "situation"
}
