package workspace_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

func inBothTiers(t *testing.T, test func(*testing.T, sandbox.Config)) {
	for _, tier := range []sandbox.Tier{sandbox.Namespaces, sandbox.Landlock} {
		t.Run(string(tier), func(t *testing.T) {
			needTier(t, tier)
			test(t, sandbox.Config{Tier: tier})
		})
	}
}

func TestFileToolsReachWhatCommandsReach(t *testing.T) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	must(t, err)
	inBothTiers(t, func(t *testing.T, config sandbox.Config) {
		dir := folder(t, files{"../key": "SECRET"})
		r := start(t, workspace.Config{Dir: dir, Sandbox: config})
		source := strings.TrimSpace(string(goroot)) + "/src/io"
		r.call("grep", args{"pattern": "^var ErrShortWrite", "path": source}).is(belay.CodeOK, "short write")
		r.call("write", write(source+"/new.go")).is(belay.CodePathBlocked)
		r.call("read", args{"path": "/etc/shadow"}).without("root:")

		folders := []string{strings.TrimSpace(r.sh("echo $TMPDIR").Text)}
		if config.Tier == sandbox.Namespaces {
			folders = append(folders, "/tmp")
		} else {
			r.call("write", write("/tmp/fix.diff")).is(belay.CodePathBlocked, folders[0])
		}
		for _, tmp := range folders {
			r.sh("echo patch >" + tmp + "/fix.diff; ln -s " + dir + "/../key " + tmp + "/link").ok()
			r.call("read", args{"path": tmp + "/fix.diff"}).ok().says("patch\n")
			r.call("edit", args{"path": tmp + "/fix.diff", "old_text": "patch", "new_text": "edited"}).ok()
			r.sh("cat " + tmp + "/fix.diff").says("edited\n")
			r.call("glob", args{"pattern": tmp + "/*.diff"}).says(tmp + "/fix.diff\n")
			r.call("read", args{"path": tmp + "/link"}).without("SECRET")
		}
	})
}

func TestFileToolsInASubfolder(t *testing.T) {
	top := folder(t, files{".git/HEAD": "ref: refs/heads/main", ".gitignore": "*.log", ".env": "API_TOKEN=k8Jq2mZx7Lw4\n", "lib/a": "shared", "web/a": "found", "web/a.log": "found"})
	r := start(t, workspace.Config{Dir: top + "/web"})
	r.call("grep", grep("found")).ok().without("a.log")
	r.call("read", args{"path": "../lib/a"}).says("shared")
	r.sh("cat ../.env").is(belay.CodeOK, "API_TOKEN").without("k8Jq2mZx7Lw4")
	r.call("write", write("../lib/b")).is(belay.CodePathBlocked)
}

func TestAFailedStageIsAFact(t *testing.T) {
	inBothTiers(t, func(t *testing.T, config sandbox.Config) {
		r := start(t, workspace.Config{Dir: folder(t, nil), Sandbox: config})
		for line, want := range map[string]int{
			"sh -c 'exit 3' 2>&1 | tail":                        3,
			"cd . && true | (exit 4) | cat # ok":                4,
			"set -eu\nfalse | cat":                              1,
			"(exit 5) | tail && echo next":                      5,
			"yes | head -1; (exit 6) | cat; true | cat":         6,
			"for i in 7; do (exit $i) | cat; done; trap : EXIT": 7,
			"false; true | cat":                                 0,
			"yes | head -1":                                     0,
			"echo 3 0 | cat":                                    0,
		} {
			if got := r.sh(line).ok().Process.StageExitCode; got != want {
				t.Errorf("%s: got %d, want %d", line, got, want)
			}
		}
		if got := r.sh(`false | (exit 2); echo $? a; echo $_; set -x; false | cat; :`).ok().Text; !strings.HasPrefix(got, "2 a\na\n") || strings.Count(got, "\n") != 5 {
			t.Errorf("the watch shows in %q", got)
		}
		r.sh("true | false").is(belay.CodeNonZeroExit)
	})
}

// Root and other users take different paths through the kernel's checks.
func TestDailyWorkAsOrdinaryUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("this run is already an ordinary user's")
	}
	const user = 54321
	home, err := os.MkdirTemp("", "user")
	must(t, err)
	defer os.RemoveAll(home)
	if err := os.Chown(home, user, user); err != nil {
		testenv.Skip(t, "root cannot act as another user here: %v", err)
	}
	binary, err := os.ReadFile("/proc/self/exe")
	must(t, err)
	must(t, os.WriteFile(home+"/test", binary, 0o755))
	cmd := exec.Command(home+"/test", "-test.v", "-test.run=^Test(FileToolsReach|FileToolsInASubfolder|AFailedStage)")
	cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "CI=" + os.Getenv("CI")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestAFailedStage") {
		t.Fatalf("%v\n%s", err, out)
	}
}
