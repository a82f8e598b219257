//go:build linux

package mcp

import (
	"crypto/rand"
	"testing"

	"github.com/belay/belay"
)

func TestASuccessfulResultHasNoSecret(t *testing.T) {
	server := fake()
	server.Env = map[string]string{"SERVICE_TOKEN": rand.Text(), "REGION": "eu-west-1"}
	r := connect(t, server)
	r.expect("s__env", "{}", belay.CodeOK, "SERVICE_TOKEN=[masked:SERVICE_TOKEN]", "REGION=eu-west-1")
	r.expect("s__echo", `{"text":"[masked:SERVICE_TOKEN]"}`, belay.CodeArgumentError, "is a mask")
}
