package cli

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestTheSchemaIsTheFirstOfTheSearchPath(t *testing.T) {
	for path, want := range map[string]string{"": "belay", "app": "app", " App , public": "app", `"My, ""App""",public`: `My, "App"`} {
		if got := firstSchema(path); got != want {
			t.Errorf("%q: got %q, want %q", path, got, want)
		}
	}
}

func FuzzFirstSchema(f *testing.F) {
	f.Add(`"a", b"`)
	f.Fuzz(func(t *testing.T, name string) {
		path := pgx.Identifier{name}.Sanitize() + ", public"
		if got := firstSchema(path); got != name && !strings.Contains(name, "\x00") {
			t.Errorf("%s: got %q", path, got)
		}
	})
}
