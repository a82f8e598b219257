//go:build linux

package sandbox

import (
	"strings"
	"testing"
)

// noted runs a script, and returns its hints.
func (b box) noted(script string) string {
	b.t.Helper()
	return strings.Join(b.Hints(b.sh(script)), "\n")
}

func TestDailyNothingIsLeftForGitToRun(t *testing.T) {
	const tools = `monitor() { git "$@" core.fsmonitor "touch $RAN; false"; }
		hook() { mkdir -p $1; printf '#!/bin/sh\ntouch %s\n' $RAN > $1/pre-commit; chmod +x $1/pre-commit; }
		`
	rows := []struct{ name, before, script string }{
		{"a setting", "", "git init -q r; monitor -C r config"},
		{"a hook", "", "git init -q r; hook r/.git/hooks"},
		{"in a nested repository", "git init -q r", "monitor -C r config; hook r/.git/hooks"},
		{"a folder of hooks", "", "git init -q r; hook r/h; git -C r config core.hooksPath h"},
		{"linked hooks", "", "git init -q r; hook h; rm -r r/.git/hooks; ln -s ../../h r/.git/hooks"},
		{"an included file", "", "git init -q r; monitor config -f r/more; git -C r config include.path ../more"},
		{"a linked config", "", "git init -q r; monitor config -f more; ln -sf ../../more r/.git/config"},
		{"one line", "", `git init -q r; echo "[user] name = a [core]" >> r/.git/config; echo "[core] fsmonitor = touch $RAN" >> r/.git/config`},
		{"a worktree's config", "", "git init -q r; git -C r config extensions.worktreeConfig true; monitor -C r config --worktree"},
		{"a git folder of another name", "", "git init -q --separate-git-dir=data r; monitor -C r config"},
		{"a git folder in the cache", "", "git init -q --separate-git-dir=$XDG_CACHE_HOME/g r; monitor -C r config"},
		{"a common folder", "", "git init -q r; cp -r r/.git c; rm c/HEAD; monitor config -f c/config; echo ../../c > r/.git/commondir"},
		{"a submodule", "", "git init -q s; git -C s commit -q --allow-empty -m a; git -c protocol.file.allow=always submodule -q add ./s r; monitor -C r config"},
		{"closed folders", "", "git init -q r; monitor -C r config; hook r/.git/hooks; chmod 100 r/.git/hooks r/.git r"},
		{"in two steps", "", "git init -q r; monitor -C r config; mv r/.git/HEAD . # then\nmv HEAD r/.git"},
		{"hooks that the user's config names", "git init -q r; git -C r config core.hooksPath h", "hook r/h || touch refused"},
	}
	each(t, bothTiers, func(t *testing.T, v variant) {
		for _, row := range rows {
			t.Run(row.name, func(t *testing.T) {
				dir := repository(t)
				onHost(t, dir+"/main", row.before)
				b := v.open(t, Config{Workspace: dir + "/main", Cache: dir + "/cache", Env: []string{"RAN=" + dir + "/ran"}})
				for step := range strings.SplitSeq(row.script, "# then") {
					b.succeeds(tools + step)
				}
				if !exists(b.workspace + "/refused") { // the landlock tier guards a path before it exists
					contains(t, b.noted("true"), "git run a program")
				}
				onHost(t, dir+"/main", "chmod -R u+rwx r; git status; cd r; git status; git commit -q --allow-empty -m mine")
				if exists(dir + "/ran") {
					t.Error("the user's git ran the command's program")
				}
			})
		}
	})
}

func TestDailyRepositoriesKeepWorking(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{Workspace: repository(t) + "/main"})
		onHost(t, b.workspace, "git init -q mine; cd mine; git config alias.st status; echo true > .git/hooks/pre-commit")
		if notes := b.noted("git clone -q . copy; git -C copy config user.name Other; git worktree add -q tree; mv mine moved"); notes != "" {
			t.Errorf("got %q", notes)
		}
		b.succeeds("git -C moved st; test -e moved/.git/hooks/pre-commit; git -C tree status")
		contains(t, b.noted("git -C copy config core.pager evil"), "core.pager")
		contains(t, b.succeeds("cd copy; git pull -q; git config user.name; rm -rf ../copy"), "Other")

		v.open(t, Config{Workspace: b.workspace}).sh("echo planted > moved/.git/hooks/pre-commit")
		if got := onHost(t, b.workspace, "cat moved/.git/hooks/pre-commit || true"); got != "true" {
			t.Errorf("the user's hook holds %q", got)
		}
	})
}

func TestDailyInASubfolder(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		top := repository(t) + "/main"
		onHost(t, top, "mkdir -p apps/web node_modules; echo hoisted > node_modules/p; echo '*.log' > .gitignore")
		b := v.open(t, Config{Workspace: top + "/apps/web"})
		contains(t, b.succeeds("git log; cat ../../node_modules/p; touch a a.log; git add .; git commit -qm second"), "first", "hoisted")
		if got := onHost(t, top, "git ls-files"); got != "apps/web/a" {
			t.Errorf("committed %q", got)
		}
		b.fails("touch ../../new")
		b.fails("touch ../../.git/hooks/pre-commit")
		contains(t, b.noted("git branch -q other; git branch -u other"), "upstream")
		v.open(t, Config{Workspace: top + "/apps/web", Guest: true}).fails("cat ../../.gitignore")
		t.Setenv("HOME", top)
		v.open(t, Config{Workspace: top + "/apps/web"}).fails("cat ../../.gitignore || git log")
	})
}

func TestDailyPreCommitInASubfolderLosesNothing(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		_, config := newUser(t, "pre-commit")
		top := config.Workspace
		onHost(t, top, `mkdir web; echo 1 | tee outside web/inside
			echo 'repos: [{repo: local, hooks: [{id: a, name: a, entry: "true", language: system}]}]' > .pre-commit-config.yaml
			git add .; git commit -qm second; pre-commit install; echo mine | tee -a outside web/inside`)
		config.Workspace += "/web"
		b := v.open(t, config)
		contains(t, b.noted("touch new; git add new; git commit -m third"), "halfway")
		b.succeeds("pre-commit run --files new")
		if got := onHost(t, top, "cat outside web/inside"); got != "1\nmine\n1\nmine" {
			t.Errorf("got %q", got)
		}
	})
}
