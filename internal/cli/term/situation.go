package term

import (
	"strings"

	"github.com/belay/belay"
)

// SituationPrefix starts the notice that tells the model the date and the like.
const SituationPrefix = "The situation: "

// IsSituation reports whether an event is that notice, which is no news to the user.
func IsSituation(e belay.Event) bool {
	return e.Type == belay.EventNotice && e.Turn == "" && strings.HasPrefix(e.Text, SituationPrefix)
}
