// Repair is a CI job that has a model fix a failing test in a repository that nobody
// has vetted, and prints the fix as a patch.
//
//	export ANTHROPIC_API_KEY=...
//	repair -model anthropic/claude-sonnet-5 -repo ./project -state ./state go test ./... > fix.patch
//
// The model works on a clone of HEAD, and every command, git included, runs in the
// sandbox with no network: fetch the dependencies first. Its word counts for nothing.
// A patch is printed only once it has been applied to a fresh clone, touches no
// protected file, and the command has exited with 0 there. Code can still be written
// to fool its tests, so review the patch like any stranger's.
//
// Keep the -state folder between attempts. A job that was killed, or ran out of budget,
// then goes on where it stopped, and one that has finished prints its patch again.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider"
	"github.com/belay/belay/store/sqlite"
	"github.com/belay/belay/workspace"
)

// A job is one repair.
type job struct {
	model   belay.Model
	budget  belay.Budget
	repo    string
	state   string
	test    []string
	protect []string

	// commit is what the patch applies to.
	commit string
}

func main() {
	var j job
	model := flag.String("model", "", "the model, as PROVIDER/NAME")
	protect := flag.String("protect", "*_test.go,*testdata/*,*go.mod,*go.work", "git pathspecs of the files that a fix may not touch")
	flag.StringVar(&j.repo, "repo", ".", "the top folder of the repository, which is only read")
	flag.StringVar(&j.state, "state", "", "the folder for the log and the model's clone, outside the repository")
	flag.IntVar(&j.budget.Tokens, "tokens", 2_000_000, "the most tokens to spend, in all attempts together")
	flag.DurationVar(&j.budget.Time, "time", 20*time.Minute, "the most time to spend in this attempt")
	flag.Parse()
	j.test, j.protect = flag.Args(), strings.Split(*protect, ",")
	if len(j.test) == 0 || j.state == "" {
		log.Fatal("usage: repair -model PROVIDER/NAME -state DIR [flags] TEST-COMMAND...")
	}
	var err error
	if j.model, err = provider.Open(*model); err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = j.run(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run writes a verified patch to out, or nothing if the test passes as it is.
func (j job) run(ctx context.Context, out io.Writer) (err error) {
	if j.repo, err = filepath.Abs(j.repo); err != nil {
		return err
	}
	if j.state, err = filepath.Abs(j.state); err != nil {
		return err
	}
	if rel, _ := filepath.Rel(j.repo, j.state); filepath.IsLocal(rel) {
		return errors.New("the repository could supply a forged log: put -state outside it")
	}
	if j.commit, err = j.head(ctx); err != nil {
		return err
	}
	if before, err := j.verify(ctx, ""); err != nil || before.Code == belay.CodeOK {
		return err
	}

	store, err := sqlite.Open(filepath.Join(j.state, "log.db"))
	if err != nil {
		return err
	}
	defer store.Close()
	// The same job has the same id, and so finds its clone and its log again.
	id := fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s %q %q", j.commit, j.test, j.protect)))
	dir, err := j.keptClone(ctx, id)
	if err != nil {
		return err
	}
	tools, err := workspace.Tools(workspace.Config{Dir: dir})
	if err != nil {
		return err
	}
	agent, err := belay.New(belay.Config{Model: j.model, Tools: append(tools, j.submitTool(dir)), Store: store, Budget: j.budget})
	if err != nil {
		return err
	}

	session := agent.Session(id)
	prompt := fmt.Sprintf("The command %q fails in this repository. Find the fault in the code and fix it, then call submit. "+
		"Change no file that matches %q.", j.test, j.protect)
	// With a key, sending the prompt again resumes its turn.
	outcome, err := session.Run(ctx, belay.Input{Text: prompt, Key: "repair"})
	log.Printf("session %s: %d tokens in, %d out", id, outcome.Usage.InputTokens, outcome.Usage.OutputTokens)
	if err != nil {
		return err
	}
	if err = writePatch(ctx, session, out); errors.Is(err, errNoPatch) {
		return fmt.Errorf("%w, and said: %q", err, outcome.Text)
	}
	return err
}

// submitTool returns the tool that ends the turn, if the changes in dir are a fix.
func (j job) submitTool(dir string) *belay.Tool {
	tool := belay.NewTool("submit", "Hand in your changes. They are tested in a fresh clone.",
		func(ctx context.Context, _ struct{}) (belay.Result, error) {
			patch, err := j.diff(ctx, dir)
			if err != nil {
				return belay.Result{}, err
			}
			result, err := j.verify(ctx, patch)
			if err != nil || result.Code != belay.CodeOK {
				return result, err
			}
			kept, err := belay.CallFrom(ctx).SaveArtifact(ctx, "fix.patch", strings.NewReader(patch))
			result.Artifacts = []belay.Artifact{kept}
			return result, err
		})
	tool.Final, tool.Repeatable, tool.Timeout = true, true, j.budget.Time
	return tool
}

var errNoPatch = errors.New("the model handed in no fix")

// writePatch takes the patch from the log, where only submit can have put it.
func writePatch(ctx context.Context, session *belay.Session, out io.Writer) error {
	for e, err := range session.Events(ctx, 0) {
		if err != nil {
			return err
		}
		if e.Type == belay.EventToolResult && e.Call.Name == "submit" && e.Result.Code == belay.CodeOK {
			log.Printf("verified: exit code %d, sandbox %s", *e.Result.Process.ExitCode, e.Result.Process.Sandbox)
			patch, err := session.Open(ctx, e.Result.Artifacts[0].SHA256)
			if err != nil {
				return err
			}
			defer patch.Close()
			_, err = io.Copy(out, patch)
			return err
		}
	}
	return errNoPatch
}
