package runbox

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox"
)

// EventGranted has a [Grant] as its body.
const EventGranted belay.EventType = "access.granted"

// A Grant opens a host or a resolved path to one session.
type Grant struct {
	Host  string `json:"host,omitempty"`
	Path  string `json:"path,omitempty"`
	Write bool   `json:"write,omitempty"`
}

// Grants returns what the call's session, and each that it is a child of, has been granted.
func Grants(ctx context.Context) (grants []Grant) {
	for call := belay.CallFrom(ctx); call.Session != ""; call = call.Parent() {
		for _, e := range call.Emitted(EventGranted) {
			var g Grant
			if json.Unmarshal(e.Data, &g) == nil {
				grants = append(grants, g)
			}
		}
	}
	return grants
}

// AllowHosts gives a sandbox the hosts of [Grants], and returns a note for each that it cannot take.
func AllowHosts(ctx context.Context, box *sandbox.Sandbox) (notes []string) {
	for _, g := range Grants(ctx) {
		if g.Host == "" {
			continue
		}
		if err := box.Allow(ctx, g.Host); err != nil && ctx.Err() == nil {
			notes = append(notes, fmt.Sprintf("The sandbox %v.", err))
		}
	}
	return notes
}
