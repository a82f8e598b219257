//go:build linux

// Package packaging_test installs Belay in each way that the manual gives, from a
// fresh clone, and uses what it has installed.
package packaging_test

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
)

const tag = "v0.9.1"

// TestInstall has one clone for all three ways, since Go compiles a package again for each folder that it is in.
func TestInstall(t *testing.T) {
	clone := freshClone(t)
	t.Run("from a git URL", func(t *testing.T) {
		bin := t.TempDir()
		run(t, clone, append(buildEnv(), "GOBIN="+bin), "go", "install", "./cmd/belay")
		doTheMainJob(t, filepath.Join(bin, "belay"))
	})
	t.Run("from a deb", func(t *testing.T) { installDeb(t, buildDeb(t, clone)) })
	t.Run("as a library", func(t *testing.T) { runReadmeExample(t, clone) })
}

// freshClone commits the working tree to a repository of its own, tags it, and clones that.
func freshClone(t *testing.T) string {
	dir := t.TempDir()
	origin := filepath.Join(dir, "origin.git")
	run(t, dir, buildEnv(), "git", "init", "--bare", origin)
	env := append(buildEnv(), "GIT_DIR="+origin, "GIT_WORK_TREE=.")
	run(t, "..", env, "git", "add", "--all")
	run(t, "..", env, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", "The working tree")
	run(t, "..", env, "git", "tag", tag)
	run(t, dir, buildEnv(), "git", "clone", "file://"+origin, "belay")
	return filepath.Join(dir, "belay")
}

// buildEnv builds as the tests of internal/cli do, so that no dependency is compiled again. It fetches nothing.
func buildEnv() (env []string) {
	for _, pair := range os.Environ() {
		if !strings.HasPrefix(pair, "GIT_") { // as in a hook, where they name the real repository
			env = append(env, pair)
		}
	}
	return append(env, "CGO_ENABLED=0", "GOFLAGS=-buildvcs=true", "GOPROXY=off", "GOWORK=", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
}

// buildDeb runs the real configuration, but for the host alone, and without
// -trimpath, which would share nothing with the build cache.
func buildDeb(t *testing.T, clone string) string {
	run(t, clone, buildEnv(), "goreleaser", "check")
	var config map[string]any
	must(t, yaml.Unmarshal([]byte(read(t, clone, ".goreleaser.yaml")), &config))
	build, dir := config["builds"].([]any)[0].(map[string]any), t.TempDir()
	if flags := fmt.Sprint(build["flags"]); flags != "[-trimpath]" {
		t.Fatalf("the build's flags are %s, and this test would drop them all", flags)
	}
	build["targets"], build["flags"], config["dist"] = []string{"linux_" + runtime.GOARCH}, nil, filepath.Join(dir, "dist")
	changed, err := yaml.Marshal(config)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, "host.yaml"), changed, 0o600))
	run(t, clone, buildEnv(), "goreleaser", "release", "--config", filepath.Join(dir, "host.yaml"), "--skip=publish,archive")
	return filepath.Join(dir, "dist", "belay_"+tag[1:]+"_"+runtime.GOARCH+".deb")
}

func installDeb(t *testing.T, deb string) {
	root := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg"), 0o755))
	dpkg := func(args ...string) {
		// A container's dpkg is often told to leave documents out.
		run(t, root, os.Environ(), "dpkg", append([]string{"--root=" + root, "--log=" + os.DevNull, "--force-not-root", "--force-bad-path", "--path-include=*"}, args...)...)
	}
	dpkg("--install", deb)
	binary := filepath.Join(root, "usr/bin/belay")
	doTheMainJob(t, binary)

	for name, part := range map[string]string{
		"doc/belay/copyright": "MIT License", "doc/belay/LICENSE": "MIT License", "doc/belay/README.md": "# Belay", "doc/belay/docs/guide/install.md": "# Install",
		"apparmor/extra-profiles/belay": "userns", "zsh/vendor-completions/_belay": "#compdef belay", "fish/vendor_completions.d/belay.fish": "completion fish",
	} {
		wantPart(t, read(t, root, "usr/share", name), part)
	}
	env := []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")}
	wantPart(t, run(t, root, env, "bash", "-c", ". usr/share/bash-completion/completions/belay && complete -p belay"), "-F __start_belay belay")

	dpkg("--purge", "belay")
	if _, err := os.Stat(filepath.Join(root, "usr")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("removing the package leaves files behind: %v", err)
	}
}

// doTheMainJob has a model use the shell, as a user with no Go and no clone would.
func doTheMainJob(t *testing.T, binary string) {
	program, err := elf.Open(binary)
	must(t, err)
	defer program.Close()
	if program.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
	workspace, home := t.TempDir(), t.TempDir()
	env := []string{"PATH=/usr/bin:/bin", "HOME=" + home, "ANTHROPIC_API_KEY=the-key"}
	wantPart(t, run(t, workspace, env, binary, "version"), "belay "+tag+" ")

	secret := filepath.Join(home, "secret")
	must(t, os.WriteFile(secret, []byte("private"), 0o600))
	model := mockllm.New(t, mockllm.Use("shell", fmt.Sprintf(`{"command": "echo made > out; cat '%s' >> out || echo confined >> out"}`, secret)), mockllm.Say("All done."))
	wantPart(t, run(t, workspace, env, binary, "run", "--model", "anthropic/m", "--base-url", model.Start(), "Make a file"), "All done.")
	if got := read(t, workspace, "out"); got != "made\nconfined\n" {
		t.Errorf("the command wrote %q", got)
	}
}

// runReadmeExample changes nothing in the example but the model's address.
func runReadmeExample(t *testing.T, clone string) {
	find := func(pattern string) string {
		match := regexp.MustCompile(pattern).FindStringSubmatch(read(t, clone, "README.md"))
		if match == nil {
			t.Fatalf("the README has nothing like %s", pattern)
		}
		return match[1]
	}
	model := mockllm.New(t, mockllm.Use("weather", `{"City": "Oslo"}`), mockllm.Say("Take a coat."))
	before, after, ok := strings.Cut(find("(?s)```go\n(package main\n.*?)```"), `provider.Open("anthropic/`)
	if !ok {
		t.Fatal("the example's model is not one that this test can point at its mock")
	}
	source := fmt.Sprintf(`%sprovider.Config{BaseURL: %q}.Open("anthropic/%s`, before, model.Start(), after)

	app, env := filepath.Join(filepath.Dir(clone), "app"), append(buildEnv(), "ANTHROPIC_API_KEY=the-key")
	must(t, os.Mkdir(app, 0o755))
	must(t, os.WriteFile(filepath.Join(app, "main.go"), []byte(source), 0o600))
	run(t, app, env, "go", "mod", "init", "example.com/app")
	run(t, app, env, "go", strings.Fields(find("go (work init [^`#\n]+)"))...)
	wantPart(t, run(t, app, env, "go", "run", "-buildvcs=false", "."), "Take a coat.")
	wantPart(t, string(model.Requests()[1].Body), "raining in Oslo")
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func wantPart(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is missing from:\n%s", part, text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
