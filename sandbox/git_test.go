//go:build linux

package sandbox

import (
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

func repository(t *testing.T) string {
	testenv.Program(t, "git")
	dir := t.TempDir()
	onHost(t, dir, "git init -q main; git -C main commit -q --allow-empty -m first")
	return dir
}

func TestGitCommitsAsTheUser(t *testing.T) {
	each(t, allTiers, func(t *testing.T, v variant) {
		dir, home := repository(t), t.TempDir()
		t.Setenv("HOME", home)
		t.Setenv("XDG_CONFIG_HOME", "")
		write(t, home+"/.gitconfig", "[user]\nname = A User\nemail = user@example.com\n[commit]\ngpgsign = true\n[http]\nextraHeader = hunter2\n")
		write(t, home+"/.config/git/ignore", ".env\n")
		b := v.open(t, Config{Workspace: dir + "/main"})
		got := b.succeeds("touch .env kept; git add -A; git commit -qm second; git show --name-only --format='%an <%ae>'")
		if got != "A User <user@example.com>\n\nkept" {
			t.Errorf("got %q", got)
		}
		b.fails("git config --list | grep hunter2")
	})
}

func TestGitInALinkedWorktree(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		dir := repository(t)
		onHost(t, dir+"/main", "git worktree add -q ../mine; git worktree add -q ../other; echo secret > untracked")
		b := v.open(t, Config{Workspace: dir + "/mine"})
		b.succeeds("touch a; git add a; git commit -qm second; git branch x; git pack-refs --all; git branch -D x")
		contains(t, onHost(t, dir+"/main", "git log mine"), "second")
		b.fails("cat ../main/untracked")
		for _, path := range []string{".git", "../main/.git/hooks/x", "../main/.git/config", "../main/.git/worktrees/mine/commondir", "../main/.git/worktrees/other/commondir"} {
			b.fails("echo x >> " + path)
		}
		b.sh("git worktree prune")
		onHost(t, dir+"/other", "git status")
	})
}

func TestGitFileCannotOpenAnotherRepository(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		dir := repository(t)
		onHost(t, dir+"/main", "git worktree add -q ../other; mkdir -p .git/worktrees/planted")
		for workspace, script := range map[string]string{
			"direct":                      "echo 'gitdir: ../main/.git' > .git",
			"borrowed":                    "cp ../other/.git .git",
			"link":                        "ln -s ../main/.git .git",
			"fake":                        "mkdir -p x/worktrees/y; echo 'gitdir: x/worktrees/y' > .git; echo $PWD/.git > x/worktrees/y/gitdir; echo $PWD/../main/.git > x/worktrees/y/commondir",
			"main/.git/worktrees/planted": "echo 'gitdir: .' > .git; echo $PWD/.git > gitdir",
			"project file":                "ln -s ../main/.git/HEAD belay.toml; ln -s ../main/.git .belay",
		} {
			onHost(t, dir, "mkdir -p '"+workspace+"'; cd '"+workspace+"'; "+script)
			b := v.open(t, Config{Workspace: dir + "/" + workspace})
			b.fails("cat " + dir + "/main/.git/HEAD || cat belay.toml || cat .belay/HEAD")
		}
	})
}

func TestGitIsGuarded(t *testing.T) { each(t, bothTiers, testGitIsGuarded) }

func testGitIsGuarded(t *testing.T, v variant) {
	t.Run("where the hooks were missing", func(t *testing.T) {
		dir := repository(t) + "/main"
		onHost(t, dir, "rm -r .git/hooks")
		v.open(t, Config{Workspace: dir}).fails("mkdir -p .git/hooks; echo x > .git/hooks/pre-commit")
	})
	t.Run("after the user saves a file", func(t *testing.T) {
		b := v.open(t, Config{Workspace: repository(t) + "/main"})
		onHost(t, b.workspace, "git config user.name Changed; touch belay.toml")
		b.fails("echo x >> .git/config")
		b.fails("echo x >> belay.toml")
		contains(t, b.succeeds("git config user.name"), "Changed")
	})
	t.Run("behind a link", func(t *testing.T) {
		dir := repository(t) + "/main"
		onHost(t, dir, "mkdir -p tools/hooks; rm -r .git/hooks; ln -s ../tools/hooks .git/hooks")
		b := v.open(t, Config{Workspace: dir})
		b.fails("touch tools/hooks/pre-commit")
		b.fails("rm .git/hooks")
		b.fails("mv tools old")
	})
	t.Run("where the config points", func(t *testing.T) {
		dir := repository(t) + "/main"
		onHost(t, dir, `mkdir hooks; touch shared
			git config core.hooksPath hooks; git config include.path ../shared; git config extensions.worktreeConfig true`)
		b := v.open(t, Config{Workspace: dir})
		b.fails("touch hooks/pre-commit")
		b.fails("echo x > shared")
		b.sh("git config --worktree core.fsmonitor planted")
		onHost(t, dir, "test -z $(git config core.fsmonitor)")
	})
	t.Run("in submodules", func(t *testing.T) {
		dir := repository(t)
		onHost(t, dir, "git init -q top; cd top; git -c protocol.file.allow=always submodule -q add ../main deps/lib")
		b := v.open(t, Config{Workspace: dir + "/top"})
		b.succeeds("git -C deps/lib commit -q --allow-empty -m second")
		b.fails("git -C deps/lib config core.fsmonitor x")
		b.fails("touch .git/modules/deps/lib/hooks/pre-commit")
		b.fails("mv .git/modules/deps .git/modules/old")
		v.open(t, Config{Workspace: dir + "/top/deps/lib"}).succeeds("git commit -q --allow-empty -m third")
	})
	t.Run("from a planted commondir", func(t *testing.T) {
		b := v.open(t, Config{Workspace: repository(t) + "/main"})
		for _, after := range []string{"", "chmod 500 .git", "chmod 0 .git"} {
			b.succeeds("echo ../evil > .git/commondir; " + after)
			onHost(t, b.workspace, "chmod 755 .git; test ! -e .git/commondir; git status")
		}
	})
	t.Run("without leaving anything in the workspace", func(t *testing.T) {
		b := v.open(t, Config{Workspace: repository(t) + "/main", ReadOnly: []string{"absent"}, Hide: []string{"a/b"}})
		if got := b.succeeds("ls -A") + onHost(t, b.workspace, "ls -A"); got != ".git.git" {
			t.Errorf("got %q", got)
		}
	})
}
