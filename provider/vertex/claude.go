package vertex

import (
	"encoding/json"
	"net/url"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/provider/internal/anthropic"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// claude is Anthropic's wire, with the model in the path and the version in the body.
type claude struct{ anthropic.Format }

func (c claude) Route(base, model string) wire.Route {
	route := c.Format.Route(base, model)
	route.Path = base + "/models/" + url.PathEscape(model) + ":streamRawPredict"
	return route
}

func (c claude) Settings(s wire.Settings) any {
	settings := c.Format.Settings(s)
	encoded, err := jsonx.Marshal(settings)
	if err != nil {
		return settings // the caller meets the same error, and reports it
	}
	return json.RawMessage(rawjson.Merge(encoded, []byte(`{"model":null,"anthropic_version":"vertex-2023-10-16"}`)))
}
