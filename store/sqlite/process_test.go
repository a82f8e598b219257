package sqlite

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/belay/belay"
)

// These tests start the test binary again, to play another process.
const roleVariable = "BELAY_TEST_ROLE"

var roles = map[string]func(path string) error{}

func playRole(role, path string) {
	if err := roles[role](path); err != nil {
		log.Fatal(err)
	}
}

func command(t *testing.T, role, path string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], path)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0"), os.Stderr
	return cmd
}

func init() {
	roles["create"] = func(path string) error {
		_, _ = io.Copy(io.Discard, os.Stdin) // the starting gun
		s, err := Open(path)
		if err != nil {
			return err
		}
		return errors.Join(appendOne(context.Background(), s, belay.SessionKey{ID: fmt.Sprint(os.Getpid())}, 10), s.Close())
	}
	roles["hold"] = func(path string) error {
		s, err := Open(path)
		if err != nil {
			return err
		}
		if _, err := s.Claim(context.Background(), belay.SessionKey{ID: "s"}, false); err != nil {
			return err
		}
		child := exec.Command("cat") // outlives this process, until the test closes its input
		child.Stdin = os.Stdin
		if err := child.Start(); err != nil {
			return err
		}
		fmt.Println("holding")
		return child.Wait()
	}
}

func TestProcessesCreateAStoreAtOnce(t *testing.T) {
	const processes = 6
	for range 3 {
		path := filepath.Join(t.TempDir(), "new", "belay.db")
		gun, trigger, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		var all []*exec.Cmd
		for range processes {
			cmd := command(t, "create", path)
			cmd.Stdin = gun
			if cmd.Start() != nil {
				t.Fatal("a process did not start")
			}
			all = append(all, cmd)
		}
		trigger.Close()
		gun.Close()
		for _, cmd := range all {
			if err := cmd.Wait(); err != nil {
				t.Error(err)
			}
		}
		if list, err := mustOpen(t, path).List(t.Context(), belay.Filter{}); err != nil || len(list) != processes {
			t.Errorf("got %d sessions, %v, want %d", len(list), err, processes)
		}
	}
}

func TestAClaimDiesWithItsProcessAndNoChildKeepsIt(t *testing.T) {
	path, key := filepath.Join(t.TempDir(), "belay.db"), belay.SessionKey{ID: "s"}
	input, keepOpen, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer keepOpen.Close()
	holder := command(t, "hold", path)
	holder.Stdin = input
	out, _ := holder.StdoutPipe()
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "holding\n" {
		t.Fatalf("got %q, %v", line, err)
	}

	s := mustOpen(t, path)
	if _, err := s.Claim(t.Context(), key, false); !errors.Is(err, belay.ErrBusy) {
		t.Fatalf("while the holder lives: got %v, want ErrBusy", err)
	}
	_ = holder.Process.Kill()
	_ = holder.Wait()
	if _, err := s.Claim(t.Context(), key, false); err != nil {
		t.Fatalf("right after the holder was killed: %v", err)
	}
}
