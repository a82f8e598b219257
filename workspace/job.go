package workspace

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/sandbox"
)

const (
	maxJobs      = 16
	maxJobOutput = 1 << 20 // held between two polls
	maxJobWait   = 300 * time.Second
	// jobGrace is how long a new job is watched, so that one that fails at once
	// does not cost the model another round.
	jobGrace = 250 * time.Millisecond
)

// A job is a command in the background. It is forgotten once its end is reported.
type job struct {
	*sandbox.Job
	box   *box
	out   *credential.Output
	began time.Time
}

type jobArgs struct {
	ID      int     `json:"id"`
	WaitSec float64 `json:"wait_sec,omitempty" jsonschema:"first wait up to this long for the job to end"`
	Stop    bool    `json:"stop,omitempty"`
}

func (w *workspace) jobTool() *belay.Tool {
	t := newTool("job", "Get the new output of a background job, or stop it.", w.job)
	t.Access = func(context.Context, json.RawMessage) belay.Access { return belay.Access{Dir: w.dir} }
	return t
}

func (r *runner) startJob(ctx context.Context, b *box, args []string, dir string, out *credential.Output) belay.Result {
	r.mu.Lock()
	if len(r.jobs) == maxJobs {
		defer r.mu.Unlock()
		return belay.Result{Code: belay.CodeToolError, Text: fmt.Sprintf("There are %d jobs already. Stop one first. %s", maxJobs, r.listJobs())}
	}
	notes := r.publish(ctx, b)
	// The job outlives this call. Closing the sandbox ends it.
	started, err := b.Start(context.WithoutCancel(ctx), sandbox.Command{Args: args, Dir: dir, Stdout: out, Stderr: out})
	if err != nil {
		r.mu.Unlock()
		return b.notStarted(ctx, belay.Process{}, err)
	}
	r.lastID++
	id, j := r.lastID, &job{started, b, out, time.Now()}
	r.jobs[id] = j
	r.mu.Unlock()
	j.wait(ctx, jobGrace)
	result := r.report(id, j)
	result.Notes = append(result.Notes, notes...)
	return result
}

func (w *workspace) job(ctx context.Context, in jobArgs) (belay.Result, error) {
	r, err := w.runner(ctx)
	if err != nil {
		return belay.Result{}, belay.CodeToolUnavailable.Errorf("There are no jobs: %v", err)
	}
	r.mu.Lock()
	j, others := r.jobs[in.ID], r.listJobs()
	r.mu.Unlock()
	if j == nil {
		return belay.Result{}, belay.CodeArgumentError.Errorf("There is no job %d. Jobs end with the run or the chat that started them. %s", in.ID, others)
	}
	j.wait(ctx, time.Duration(min(max(in.WaitSec, 0), maxJobWait.Seconds())*float64(time.Second)))
	if in.Stop {
		j.Kill()
		j.wait(ctx, maxJobWait)
	}
	result := r.report(in.ID, j)
	if in.Stop && result.Code == belay.CodeInterrupted {
		result.Code = belay.CodeOK // that is what was asked for
	}
	if in.WaitSec > 0 && result.Process == nil && result.Text == "" {
		// The time makes each result differ, so that the agent does not take waiting for a loop.
		result.Text = fmt.Sprintf("(no new output, %v after its start)", time.Since(j.began).Round(time.Millisecond))
	}
	return result, nil
}

func (j *job) wait(ctx context.Context, limit time.Duration) {
	select {
	case <-j.Done():
	case <-ctx.Done():
	case <-time.After(limit):
	}
}

// report returns a job's new output, and its facts if it has ended.
func (r *runner) report(id int, j *job) belay.Result {
	select {
	case <-j.Done():
		r.mu.Lock()
		delete(r.jobs, id)
		r.mu.Unlock()
		result := j.box.ended(j.Wait(), j.out)
		result.Notes = append(result.Notes, fmt.Sprintf("Job %d has ended.", id))
		return result
	default:
		text, notes := j.out.Take(true)
		return belay.Result{Code: belay.CodeOK, Text: text, Notes: append(notes, fmt.Sprintf("Job %d is running. Use the job tool to poll or stop it.", id))}
	}
}

// listJobs needs r.mu.
func (r *runner) listJobs() string {
	if len(r.jobs) == 0 {
		return "None is running."
	}
	return fmt.Sprintf("The jobs are %v.", slices.Sorted(maps.Keys(r.jobs)))
}
