package sandbox_test

import (
	"strings"
	"testing"

	"github.com/belay/belay/sandbox"
)

func TestEachConfigChoosesHowItsErrorsNameASetting(t *testing.T) {
	for _, c := range []struct {
		config      sandbox.Config
		field, flag string
	}{
		{sandbox.Config{Workspace: "absent"}, "Config.Workspace", "--workspace"},
		{sandbox.Config{Read: []string{"absent"}}, "Config.Read", "--allow-read"},
		{sandbox.Config{Write: []string{"absent"}}, "Config.Write", "--allow-write"},
		{sandbox.Config{Net: []string{"a b"}}, "Config.Net", "--allow-net"},
		{sandbox.Config{Env: []string{"a b"}}, "Env", "--env"},
		{sandbox.Config{Hide: []string{"."}}, "Config.Hide", "BELAY_HOME"},
	} {
		for nameFlags, names := range map[bool][2]string{false: {c.field, c.flag}, true: {c.flag, c.field}} {
			c.config.NameFlags = nameFlags
			_, err := sandbox.New(c.config)
			if err == nil || !strings.Contains(err.Error(), names[0]) || strings.Contains(err.Error(), names[1]) {
				t.Errorf("got %v, want %s and not %s", err, names[0], names[1])
			}
		}
	}
}
