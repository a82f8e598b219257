package server

import (
	_ "embed"
	"net/http"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/belay/belay/internal/jsonx"
)

// The document is kept as YAML, which people can read and edit.
//
//go:embed openapi.yaml
var openAPISource []byte

var openAPIDocument = sync.OnceValues(func() ([]byte, error) {
	var document any
	if err := yaml.Unmarshal(openAPISource, &document); err != nil {
		return nil, err
	}
	return jsonx.Marshal(document)
})

func (x *exchange) describe() error {
	document, err := openAPIDocument()
	if err == nil {
		x.replyJSON(http.StatusOK, document)
	}
	return err
}
