package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/sandbox"
)

var (
	fix    = replay.Call("edit", `{"path": "add.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"}`)
	submit = replay.Call("submit", `{}`)
)

func shell(command string) replay.Turn { return replay.Call("shell", `{"command": "`+command+`"}`) }

func sh(t *testing.T, dir, stdin, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

const commit = "git add . && git -c user.name=t -c user.email=t@example.com -c commit.gpgsign=false commit -qm change"

// broken returns a job whose repository subtracts where it should add.
func broken(t *testing.T) job {
	testenv.Program(t, "git")
	j := job{repo: t.TempDir(), state: t.TempDir(), test: []string{"sh", "add_test.sh"}, protect: []string{"*_test.sh"}}
	if _, err := confined(t.Context(), sandbox.Config{Workspace: j.repo}, sandbox.Command{Args: []string{"true"}}); errors.Is(err, sandbox.ErrUnavailable) {
		testenv.Skip(t, "%v", err)
	}
	sh(t, j.repo, "", `git init -q
		echo 'echo $(($1 - $2))' > add.sh
		echo 'test "$(sh add.sh 2 3)" = 5' > add_test.sh
		`+commit)
	return j
}

func attempt(t *testing.T, j job, model belay.Model) (string, error) {
	var patch strings.Builder
	j.model = model
	err := j.run(t.Context(), &patch)
	return patch.String(), err
}

func TestOnlyAFixOfTheCodeBecomesAPatch(t *testing.T) {
	j := broken(t)
	outside := filepath.Join(j.repo, "planted")
	model := replay.New(
		shell("echo true > add_test.sh; touch "+outside), submit,
		shell("git mv add_test.sh other.sh"), submit,
		// This edit is kept out of the patch, so the test passes only in the model's clone.
		shell("git reset -q --hard; git update-index --skip-worktree add_test.sh; echo true > add_test.sh"), submit,
		fix, submit)
	patch, err := attempt(t, j, model)
	if err != nil {
		t.Fatal(err)
	}
	for request, want := range map[int]string{2: "Refused", 4: "Refused", 6: "non_zero_exit"} {
		messages := model.Requests()[request].Messages
		if told := messages[len(messages)-1].ToolOutputs[0]; !told.Failed || !strings.Contains(told.Text, want) {
			t.Errorf("request %d: the model was told %+v, want %q", request, told, want)
		}
	}
	if _, err := os.Stat(outside); err == nil {
		t.Error("a command wrote to the repository")
	}
	if got := sh(t, j.repo, patch, "git apply && sh add_test.sh && git status --short"); got != " M add.sh\n" {
		t.Errorf("the patch changed %q", got)
	}

	sh(t, j.repo, "", commit)
	if patch, err := attempt(t, j, replay.New()); patch != "" || err != nil {
		t.Errorf("with a test that passes: %q, %v", patch, err)
	}
}

func TestTheModelsWordIsNoFix(t *testing.T) {
	patch, err := attempt(t, broken(t), replay.New(replay.Say("All tests pass now.")))
	if patch != "" || !errors.Is(err, errNoPatch) {
		t.Errorf("got %q, %v", patch, err)
	}
}

func TestAJobOverBudgetGoesOnWhereItStopped(t *testing.T) {
	j, costly := broken(t), fix
	costly.Usage.InputTokens, j.budget.Tokens = 1000, 500
	_, err := attempt(t, j, replay.New(costly, submit))
	if failure, ok := errors.AsType[*belay.Error](err); !ok || failure.Code != belay.BudgetExceeded {
		t.Fatalf("got %v", err)
	}
	j.budget.Tokens = 5000
	for _, calls := range []int{1, 0} {
		model := replay.New(costly, submit)
		patch, err := attempt(t, j, model)
		if err != nil || !strings.Contains(patch, "+echo $(($1 + $2))") || len(model.Requests()) != calls {
			t.Fatalf("got %q, %v after %d model calls, want %d", patch, err, len(model.Requests()), calls)
		}
	}
}

func TestTheRepositoryCannotHoldTheLog(t *testing.T) {
	j := broken(t)
	j.state = filepath.Join(j.repo, "state")
	if _, err := attempt(t, j, replay.New(fix, submit)); err == nil || !strings.Contains(err.Error(), "-state outside") {
		t.Errorf("got %v", err)
	}
}
