//go:build linux

package sandbox

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

// newUser gives the test an empty home, and returns it with the configuration of a project beside it.
func newUser(t *testing.T, programs ...string) (home string, config Config) {
	for _, program := range programs {
		testenv.Program(t, program)
	}
	dir := repository(t)
	if rustup := filepath.Join(os.Getenv("HOME"), ".rustup"); os.Getenv("RUSTUP_HOME") == "" && exists(rustup) {
		t.Setenv("RUSTUP_HOME", rustup)
	}
	home = filepath.Dir(write(t, dir+"/home/.profile", ""))
	for _, name := range []string{"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "CARGO_HOME", "PNPM_HOME", "PRE_COMMIT_HOME", "PYTHONUSERBASE"} {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	t.Setenv("HOME", home)
	return home, Config{Workspace: dir + "/main", Cache: dir + "/cache"}
}

func TestDailyPnpm(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		home, config := newUser(t, "pnpm")
		onHost(t, config.Workspace, `mkdir app package; echo {} > app/package.json
			for p in a b c d; do echo '{"name":"'$p'","version":"1.0.0"}' > package/package.json; tar czf $p.tgz package; done`)
		const add = "cd app; pnpm add --offline --config.update-notifier=false ../"
		v.open(t, config).succeeds(add + "a.tgz")
		v.open(t, config).succeeds(add + "b.tgz")
		if exists(home + "/.local/share/pnpm/store") {
			t.Error("a command wrote to the user's store")
		}
		onHost(t, config.Workspace, add+"c.tgz")
		v.open(t, config).succeeds(add + "d.tgz; ls node_modules/{a,b,c,d}/package.json")
	})
}

func TestAJobDoesNotShutOutTheUsersPnpm(t *testing.T) {
	t.Parallel()
	b := namespaces.open(t, Config{})
	const users = "storeDir: /users/store/v10"
	record := write(t, b.workspace+"/node_modules/.modules.yaml", users)
	must(b.Start(t.Context(), b.command("sleep 600")))(t)
	contains(t, b.succeeds("cat "+record), "belay-pnpm-store/v10")
	eventually(t, "the record is the user's again", func() bool { return readSetting(record) == users })
}

func TestDailyPipUser(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		home, config := newUser(t, "/usr/bin/pip3")
		t.Setenv("PATH", home+"/.local/bin:"+os.Getenv("PATH"))
		onHost(t, t.TempDir(), `i=tool-1.dist-info; mkdir $i; echo 'def main(): print("ran")' > tool.py; touch $i/RECORD
			printf 'Metadata-Version: 2.1\nName: tool\nVersion: 1\n' > $i/METADATA
			printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $i/WHEEL
			printf '[console_scripts]\nusertool = tool:main\n' > $i/entry_points.txt
			/usr/bin/python3 -m zipfile -c tool-1-py3-none-any.whl tool.py $i
			PIP_BREAK_SYSTEM_PACKAGES=1 /usr/bin/pip3 install --user --no-index --disable-pip-version-check *.whl`)
		b := v.open(t, config)
		contains(t, b.succeeds("usertool"), "ran")
		b.fails("echo | tee " + home + "/.local/lib/*/site-packages/tool.py")
	})
}

func TestDailyPreCommit(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		home, config := newUser(t, "pre-commit")
		onHost(t, config.Workspace, `git init -q ../hooks; cd ../hooks; printf '#!/bin/sh\necho checked\n' > check; chmod +x check
			echo '[{id: check, name: check, entry: check, language: script, verbose: true}]' > .pre-commit-hooks.yaml
			git add .; git commit -qm hooks; git tag v1; cd ../main
			echo "repos: [{repo: $PWD/../hooks, rev: v1, hooks: [{id: check}]}]" > .pre-commit-config.yaml
			pre-commit install --install-hooks; touch ~/.cache/pre-commit/patch1`)
		b := v.open(t, config)
		contains(t, b.succeeds("git add .; git commit -m second"), "checked")
		b.fails("cat " + home + "/.cache/pre-commit/patch1")
	})
}

func TestDailyCargoOffline(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		home, config := newUser(t, "cargo")
		registry := t.TempDir()
		server := httptest.NewServer(http.FileServer(http.Dir(registry)))
		defer server.Close()
		onHost(t, registry, `crate() { mkdir -p $1/src; printf '[package]\nname = "%s"\nversion = "1.0.0"\n' $2 > $1/Cargo.toml; touch $1/src/lib.rs; }
			crate leaf-1.0.0 leaf; tar czf leaf.crate leaf-1.0.0; crate twig twig; mkdir -p index/le/af
			echo '{"dl":"`+server.URL+`/{crate}.crate"}' > index/config.json
			echo '{"name":"leaf","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sha256sum leaf.crate | cut -c-64)'"}' > index/le/af/leaf
			for r in index twig; do git -C $r init -q; git -C $r add .; git -C $r commit -qm all; done
			crate `+config.Workspace+` app
			printf '[dependencies]\nleaf = "1"\ntwig = { git = "file://%s/twig" }\n' $PWD >> `+config.Workspace+`/Cargo.toml`)
		index := "sparse+" + server.URL + "/index/"
		if strings.HasPrefix(onHost(t, "/", "cargo -V"), "cargo 1.6") { // too old for that protocol
			index = "file://" + registry + "/index"
		}
		write(t, home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = '"+index+"'\n[registry]\ntoken = 'hunter2'\n")
		onHost(t, config.Workspace, "cargo fetch")
		server.Close()
		b := v.open(t, config)
		b.succeeds("cargo build --offline")
		b.fails("grep -s hunter2 $CARGO_HOME/config.toml " + home + "/.cargo/config.toml")
	})
}

func TestDailySanitizer(t *testing.T) {
	testenv.Program(t, "gcc")
	each(t, bothTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		write(t, b.workspace+"/a.c", "#include <stdlib.h>\nint main(int n, char **v) { char *p = calloc(2, 1); n = p[n]; free(p); return n; }")
		b.succeeds("gcc -fsanitize=address a.c; ./a.out")
		contains(t, b.fails("./a.out overflow"), "heap-buffer-overflow")
		contains(t, b.noted("LSAN_OPTIONS=detect_leaks=1 ./a.out"), "ptrace")
	})
}

func TestDailyWhatIsUndoneGetsANote(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{Workspace: repository(t) + "/main"})
		onHost(t, b.workspace, "git init -q --bare remote; git remote add origin ./remote")
		contains(t, b.noted("nohup sleep 600 >/dev/null 2>&1 &"), "was killed")
		notes := b.noted("git push -u origin HEAD")
		if saved := onHost(t, b.workspace, "git config --get-regexp branch || true") != ""; saved == strings.Contains(notes, "upstream") {
			t.Errorf("saved is %v, and the notes are %q", saved, notes)
		}
		if p, out := b.sh("echo . > .git/commondir"); p.Succeeded() {
			contains(t, strings.Join(b.Hints(p, out), ""), "commondir.refused")
		}
	})
}

func TestDailyNpmDoesNotWaitForARefusedConnection(t *testing.T) {
	testenv.Program(t, "npm")
	each(t, bothTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		// Its own waits add up to 70 s.
		p, out := b.sh("timeout 60 npm install --registry http://127.0.0.1:9 left 2>&1 | tail -30")
		contains(t, out, "npm error")
		contains(t, strings.Join(b.Hints(p, out), ""), "--allow-net")
	})
}

func TestDailyPipGivesUpAtOnceWithANote(t *testing.T) {
	testenv.Program(t, "/usr/bin/pip3")
	each(t, bothTiers, func(t *testing.T, v variant) {
		index := httptest.NewServer(http.NotFoundHandler())
		defer index.Close()
		b := v.open(t, Config{})
		p, out := b.sh("/usr/bin/pip3 download --disable-pip-version-check --index-url " + index.URL + " left 2>&1 | tail")
		contains(t, strings.Join(b.Hints(p, out), ""), "--allow-net")
		if strings.Contains(out, "Retrying") {
			t.Error(out)
		}
		if notes := b.noted("echo 'npm error Could not resolve dependency: peer react'; exit 1"); notes != "" {
			t.Errorf("a conflict of versions got %q", notes)
		}
	})
}

func FuzzSettingsOfPackageManagers(f *testing.F) {
	f.Add("[source.a]\nregistry = 'https://me:pw@host'\ntoken = 'x'")
	f.Add("a: 1\n  \"storeDir\": \"/a/store/v10\",\n")
	f.Fuzz(func(t *testing.T, text string) {
		if got := cargoSources(text); strings.Contains(got, "@") || strings.Contains(got, "\ntoken") {
			t.Errorf("got %q", got)
		}
		if got := withStore(text, func(string) string { return "/s" }); strings.Count(got, "\n") != strings.Count(text, "\n") {
			t.Errorf("got %q", got)
		}
	})
}
