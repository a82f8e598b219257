//go:build linux

package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestFacts(t *testing.T) {
	each(t, allTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		if p, _ := b.sh("sleep 0.02; exit 3"); *p.ExitCode != 3 || p.Signal != "" || p.DurationMS < 20 || p.Sandbox != string(v.tier) || p.KilledByHost {
			t.Errorf("exit: %+v", p)
		}
		if p, _ := b.sh("kill -TERM $$"); *p.ExitCode != -15 || p.Signal != "SIGTERM" || p.KilledByHost {
			t.Errorf("signal: %+v", p)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		if p, _ := b.Run(ctx, b.command("sleep 100")); !p.TimedOut {
			t.Errorf("deadline: %+v", p)
		}
		if p, err := b.Run(ctx, b.command("touch late")); !errors.Is(err, context.DeadlineExceeded) || p.PreExecFailure == "" || exists(b.workspace+"/late") {
			t.Errorf("after the deadline: %+v, %v", p, err)
		}
	})
}

func TestCommandsThatCannotStart(t *testing.T) {
	each(t, allTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		onHost(t, b.workspace, "touch plain")
		for _, row := range []struct {
			command Command
			is      error
			want    string
		}{
			{Command{Args: []string{"no-such-program"}}, fs.ErrNotExist, "no-such-program: not found on the sandbox's PATH"},
			{Command{Args: []string{"./plain"}}, fs.ErrPermission, "./plain: permission denied"},
			{Command{Args: []string{"true"}, Dir: "absent"}, fs.ErrNotExist, "/absent"},
			{Command{}, nil, "no program"},
			{Command{Args: []string{"echo", "a\x00b"}}, nil, "NUL"},
			{Command{Args: []string{"true"}, Env: []string{"=x"}}, nil, "NAME=VALUE"},
			{Command{Args: []string{"echo", strings.Repeat("x", 1<<20)}}, nil, "argument list too long"},
			{Command{Args: []string{"echo", strings.Repeat("x", 17<<20)}}, nil, "16 MiB"},
		} {
			p, err := b.Run(t.Context(), row.command)
			if err == nil || row.is != nil && !errors.Is(err, row.is) || errors.Is(err, ErrUnavailable) || p.ExitCode != nil {
				t.Errorf("%s: got %+v, %v", row.want, p, err)
			}
			contains(t, p.PreExecFailure, row.want)
		}
		b.succeeds("true")
	})
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

func TestStreams(t *testing.T) {
	each(t, []variant{namespaces, landlock, landlockHiding, off}, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		run := func(script string, in io.Reader, out, errs io.Writer) int {
			t.Helper()
			c := b.command(script)
			c.Stdin, c.Stdout, c.Stderr = in, out, errs
			return *must(b.Run(t.Context(), c))(t).ExitCode
		}
		if got := b.succeeds("for i in {1..200}; do echo -n a; echo -n b >&2; done"); got != strings.Repeat("ab", 200) {
			t.Errorf("order: %s", got)
		}
		b.fails("read line")
		b.fails(": < /dev/tty")

		var out, errs bytes.Buffer
		data := bytes.Repeat([]byte("\x00\xff\n"), 300_000)
		run("cat; printf '\xfe' >&2", bytes.NewReader(data), &out, &errs)
		if !bytes.Equal(out.Bytes(), data) || errs.String() != "\xfe" {
			t.Errorf("got %d bytes and %q", out.Len(), errs.String())
		}

		silent, stop := io.Pipe()
		defer stop.Close()
		run("true", silent, nil, nil)

		total := 0
		slow := writerFunc(func(data []byte) (int, error) { time.Sleep(2 * drainQuiet); total += len(data); return len(data), nil })
		run("head -c 60000 /dev/zero", nil, slow, slow)
		if total != 60000 {
			t.Errorf("a slow writer got %d bytes", total)
		}
		if code := run("exec yes", nil, writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe }), nil); code != -13 {
			t.Errorf("a broken writer gave exit code %d", code)
		}

		dir := t.TempDir()
		input, log := must(os.Open(write(t, dir+"/in", "kept")))(t), must(os.Create(dir+"/log"))(t)
		defer input.Close()
		defer log.Close()
		run("test -f /dev/stdout; cat /dev/stdin > /dev/stdout", input, log, nil)
		if v.tier != Off {
			run("echo lost > /dev/stdin", input, nil, nil)
		}
		if got := onHost(t, dir, "cat in log"); got != "keptkept" {
			t.Errorf("files: %q", got)
		}
	})
}

func TestAPipeHeldElsewhereDoesNotHangTheCall(t *testing.T) {
	b := off.open(t, Config{})
	var out strings.Builder
	c := b.command("echo $$ > pid.new; mv pid.new pid; until test -e held; do sleep 0.01; done; echo end")
	c.Stdout = &out
	job := must(b.Start(t.Context(), c))(t)
	eventually(t, "it has started", func() bool { return exists(b.workspace + "/pid") })
	pipe := must(os.OpenFile("/proc/"+onHost(t, b.workspace, "cat pid")+"/fd/1", os.O_WRONLY, 0))(t)
	defer pipe.Close()
	write(t, b.workspace+"/held", "")
	job.Wait()
	if out.String() != "end\n" {
		t.Errorf("got %q", out.String())
	}
}

func TestConcurrentUseLeaksNothing(t *testing.T) {
	each(t, allTiers, func(t *testing.T, v variant) {
		v.require(t)
		defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
		descriptors := func() int { return len(must(os.ReadDir("/proc/self/fd"))(t)) }
		before := descriptors()
		s := must(New(Config{Tier: v.tier, Workspace: t.TempDir()}))(t)
		var group sync.WaitGroup
		for i := range 64 {
			group.Go(func() {
				var out strings.Builder
				p, err := s.Run(t.Context(), Command{Args: []string{"sh", "-c", fmt.Sprint("sleep 100 & cat; exit ", i)}, Stdin: strings.NewReader(fmt.Sprint(i)), Stdout: &out})
				if err != nil || *p.ExitCode != i || out.String() != fmt.Sprint(i) {
					t.Errorf("command %d: %+v, %q, %v", i, p, out.String(), err)
				}
			})
		}
		group.Wait()
		// Close now races with commands that are starting.
		for range 16 {
			group.Go(func() { _, _ = s.Run(t.Context(), Command{Args: []string{"sleep", "100"}, Stdout: io.Discard}) })
		}
		time.Sleep(3 * time.Millisecond)
		if err := s.Close(); err != nil {
			t.Error(err)
		}
		group.Wait()
		eventually(t, "the descriptors are closed", func() bool { return descriptors() <= before })
	})
}

func TestBadConfigurations(t *testing.T) {
	dir := t.TempDir()
	onHost(t, dir, "touch file; ln -s /usr planted; ln -s loop loop")
	for _, row := range []struct {
		config Config
		want   string
	}{
		{Config{Tier: "docker"}, "use auto, namespaces"},
		{Config{Workspace: dir + "/absent"}, "Config.Workspace"},
		{Config{Workspace: dir + "/file"}, "not a folder"},
		{Config{Workspace: "/"}, "nothing to protect"},
		{Config{Workspace: dir, Read: []string{"absent"}}, "Config.Read absent: it does not exist"},
		{Config{Workspace: dir, Read: []string{"loop"}}, "does not exist"},
		{Config{Workspace: dir, Read: []string{"/proc/self"}}, "/proc of its own"},
		{Config{Workspace: dir, Write: []string{""}}, "not a path"},
		{Config{Workspace: dir, Write: []string{"planted"}}, "leads to /usr through a link"},
		{Config{Workspace: dir, Cache: "planted/share"}, "through a link"},
		{Config{Workspace: dir, Cache: "file/cache"}, "the cache folder"},
		{Config{Workspace: dir, Hide: []string{dir}}, "Config.Hide"},
		{Config{Net: []string{"https://example.com"}}, "no scheme"},
		{Config{Env: []string{"A B=hunter2"}}, `Env "A B":`},
	} {
		if _, err := New(row.config); err == nil || !strings.Contains(err.Error(), row.want) || strings.Contains(err.Error(), " --") {
			t.Errorf("%+v: got %v, want %q", row.config, err, row.want)
		}
	}
}

func TestAClosedSandboxSaysSo(t *testing.T) {
	s := must(New(Config{Workspace: t.TempDir()}))(t)
	if err := errors.Join(s.Close(), s.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := s.Run(t.Context(), Command{Args: []string{"true"}}); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
