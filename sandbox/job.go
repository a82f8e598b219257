package sandbox

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox/internal/confine"
)

// A Command is a program to run.
type Command struct {
	// Args holds the program, which is looked up on the sandbox's PATH, and its arguments.
	Args []string
	// Dir is the working folder. A relative one starts at the workspace.
	Dir string
	// Env adds to [Config.Env], in the same form.
	Env []string
	// A nil stream is the null device, and an [*os.File] is handed to the command
	// itself. If Stdout and Stderr are the same writer, their order is kept. The
	// command's end does not wait for a read of Stdin that blocks.
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// awaited is set by Run.
	awaited bool
}

func (c Command) request(workspace string) (*confine.Request, error) {
	if len(c.Args) == 0 || c.Args[0] == "" {
		return nil, errors.New("the command names no program")
	}
	if strings.Contains(c.Dir, "\x00") || slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return nil, errors.New("the command holds a NUL byte, which no argument can: pass such data on standard input")
	}
	env, err := expandEnv(c.Env)
	if !filepath.IsAbs(c.Dir) {
		c.Dir = filepath.Join(workspace, c.Dir)
	}
	return &confine.Request{Args: c.Args, Env: env, Dir: c.Dir}, err
}

// A Job is a command that has started.
type Job struct {
	terminate, kill func()
	done            chan struct{}
	process         belay.Process
}

// Wait waits for the job's end and returns its facts.
func (j *Job) Wait() belay.Process {
	<-j.done
	return j.process
}

// Done is closed when the job has ended and its output has been written.
func (j *Job) Done() <-chan struct{} { return j.done }

// Terminate sends SIGTERM to the job's process group. It does not wait. On Windows it kills.
func (j *Job) Terminate() { j.terminate() }

// Kill ends the job and all that it started. It does not wait.
func (j *Job) Kill() { j.kill() }

func (s *Sandbox) startJob(ctx context.Context, in *instance, request *confine.Request, c Command) (*Job, error) {
	streams, err := openStreams(c)
	if err != nil {
		return nil, err
	}
	ctx, kill := context.WithCancel(ctx)
	detach := context.AfterFunc(s.life, kill)
	cleanUp := in.cleanup.begin(!c.awaited)
	began := time.Now()
	process, err := in.helper.Start(ctx, request, streams.files)
	if err != nil {
		cleanUp()
		streams.abandon()
		detach()
		kill()
		return nil, err
	}
	streams.pump()

	job := &Job{terminate: process.Terminate, kill: kill, done: make(chan struct{})}
	stop := context.AfterFunc(ctx, process.Kill)
	go func() {
		defer s.jobs.Done()
		exit, err := process.Wait()
		stop()
		p := belay.Process{Sandbox: string(in.tier), DurationMS: time.Since(began).Milliseconds()}
		if err != nil { // the helper was killed, and nobody saw how the command ended
			p.KilledByHost = ctx.Err() != nil
		} else {
			p.ExitCode, p.Signal, p.KilledByHost, p.ResourceLimit = &exit.Code, exit.Signal, exit.Killed, exit.Limit
			p.OrphansKilled = exit.Orphans && !exit.Killed
		}
		p.TimedOut = p.KilledByHost && p.ResourceLimit == "" && errors.Is(ctx.Err(), context.DeadlineExceeded)
		if p.ResourceLimit == "" && !p.KilledByHost && s.hitFileSizeLimit(in, exit, began, streams) {
			p.ResourceLimit = confine.LimitFileSize
		}
		detach()
		kill()
		cleanUp()
		streams.drain()
		job.process = p
		close(job.done)
	}()
	return job, nil
}

// hitFileSizeLimit reports whether a failed command grew a file to the limit. SIGXFSZ does
// not prove it: a shell turns the signal into an exit code, Python and Go ignore it, and
// anyone can send it. So when the limit is a likely cause, this looks for the file.
func (s *Sandbox) hitFileSizeLimit(in *instance, exit confine.Exit, began time.Time, streams *streams) bool {
	const sigXFSZ, maxEntries = 25, 50_000
	limit := s.limits.FileSize
	if limit == 0 || exit.Code == 0 || exit.Code != -sigXFSZ && exit.Code != 128+sigXFSZ && exit.Written < limit/2 {
		return false
	}
	full := func(info fs.FileInfo, err error) bool {
		// A file's time is taken from a coarser clock.
		return err == nil && info.Mode().IsRegular() && info.Size() == limit && began.Sub(info.ModTime()) < 20*time.Millisecond
	}
	found := full(streams.files[1].Stat()) || full(streams.files[2].Stat())
	roots := []string{in.scratch.path}
	for _, r := range in.rules {
		if r.Access == confine.Write {
			roots = append(roots, r.Path)
		}
	}
	for _, root := range roots {
		entries := 0
		_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
			entries++
			if found || entries > maxEntries {
				return fs.SkipAll
			}
			found = err == nil && full(entry.Info())
			return nil
		})
	}
	return found
}
