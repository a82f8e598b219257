//go:build linux

package mcp

import (
	"crypto/rand"
	"strings"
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

func TestAToolsDescriptionHasNoSecret(t *testing.T) {
	server, token := fake(), rand.Text()
	server.Env = map[string]string{
		"SERVICE_TOKEN": token, "TEAM_ID": "T04821ZX9Q",
		"TOOLS": `{"name":"a","description":"T04821ZX9Q ` + token + `","inputSchema":{"type":"object","description":"` + token + `"}}`,
	}
	tool := connect(t, server).agent.Config().Tools[0]
	if !strings.HasPrefix(tool.Description, "T04821ZX9Q [masked:") || !strings.Contains(string(tool.Schema), "[masked:") {
		t.Errorf("%s %s", tool.Description, tool.Schema)
	}
}
