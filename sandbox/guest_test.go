//go:build linux

package sandbox

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

func TestGuestsGetNothingOfTheUsers(t *testing.T) {
	testenv.Program(t, "go")
	each(t, bothTiers, func(t *testing.T, v variant) {
		dir := t.TempDir()
		t.Setenv("GIT_CONFIG_GLOBAL", write(t, dir+"/gitconfig", "[user]\nname = Private Name"))
		t.Setenv("GIT_AUTHOR_NAME", "Private Variable")
		t.Setenv("GOMODCACHE", dir+"/open/modules")
		write(t, dir+"/open/modules/example.com/file", "Private Module")
		write(t, dir+"/open/page", "Public Page")
		write(t, dir+"/open/state/file", "")
		const look = "git config user.name; env; cat $D/page $D/modules/*/file $D/modules/example.com/file || true"
		config := Config{Read: []string{dir + "/open"}, Hide: []string{dir + "/open/state"}, Env: []string{"D=" + dir + "/open"}}
		contains(t, v.open(t, config).succeeds(look), "Private Name", "Private Variable", "Private Module")

		config.Guest = true
		b := v.open(t, config)
		if out := b.succeeds(look); strings.Contains(out, "Private") || !strings.Contains(out, "Public Page") {
			t.Errorf("a guest saw:\n%s", out)
		}
		b.fails("ls $D/state | grep file")
		b.succeeds("ls /usr; git init -q; git commit -q --allow-empty -m first")
	})
}

func TestAWorkspaceInAHiddenFolderHasItsHooksGuarded(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		dir := t.TempDir()
		onHost(t, dir, "git init -q --template= main")
		v.open(t, Config{Workspace: dir + "/main", Hide: []string{dir}}).fails("mkdir -p .git/hooks && touch .git/hooks/pre-commit")
	})
}

// Whoever can write a link must not choose what a grant opens.
func TestLinksSteerNoGrant(t *testing.T) {
	dir := repository(t)
	onHost(t, dir, `mkdir -p out other/bin keys main/state/keys; touch keys/key main/.git/hooks/pre-commit
		ln -s ../keys out/link; ln -s ../keys other/link; ln -s state/keys main/peek; ln -s .git/hooks/pre-commit main/build`)
	for name, config := range map[string]Config{
		"in a folder that is named later": {Write: []string{"../out/link", "../out"}},
		"in the cache":                    {Read: []string{"../out/link"}, Cache: "../out"},
		"in a hidden folder":              {Read: []string{"../other/link"}, Hide: []string{"../other"}},
		"into a hidden folder":            {Read: []string{"peek"}, Hide: []string{"state"}},
		"into a read-only folder":         {Write: []string{"peek"}, ReadOnly: []string{"state"}},
	} {
		config.Workspace = dir + "/main"
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), "through a link") {
			t.Errorf("a link %s: got %v", name, err)
		}
	}
	namespaces.open(t, Config{Workspace: dir + "/main", Write: []string{"build"}}).fails("echo planted >.git/hooks/pre-commit")

	t.Setenv("PATH", dir+"/other/link:/usr/bin:/bin")
	namespaces.open(t, Config{Workspace: dir + "/main", Hide: []string{"../other"}}).fails("cat " + dir + "/keys/key")
}
