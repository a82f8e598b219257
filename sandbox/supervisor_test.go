//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/testing/testenv"
)

var localhost = [4]byte{127, 0, 0, 1}

func probeSupervisor(name string, args []string) error {
	port, _ := strconv.Atoi(args[0])
	switch name {
	case "signal": // WAY PID
		pid, _ := strconv.Atoi(args[1])
		return signalBy(args[0], pid)
	case "race-path": // PATH
		return racePath(args[0])
	case "bind": // PATH
		_, err := net.Listen("unix", args[0])
		return err
	case "fastopen":
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(fd, []byte("x"), unix.MSG_FASTOPEN, &unix.SockaddrInet4{Port: port, Addr: localhost})
	case "mapped":
		fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		return unix.Connect(fd, &unix.SockaddrInet6{Port: port, Addr: [16]byte{10: 0xff, 11: 0xff, 12: 127, 15: 1}})
	case "race":
		return race(port)
	}
	return probeFiles(name, args)
}

// signalBy sends SIGCONT, which does a running process no harm.
func signalBy(way string, pid int) error {
	switch way {
	case "tgkill":
		return unix.Tgkill(pid, pid, unix.SIGCONT)
	case "queue":
		const queued = -1 // SI_QUEUE
		info := unix.Siginfo{Signo: int32(unix.SIGCONT), Code: queued}
		if _, _, errno := unix.Syscall(unix.SYS_RT_SIGQUEUEINFO, uintptr(pid), uintptr(unix.SIGCONT), uintptr(unsafe.Pointer(&info))); errno != 0 {
			return errno
		}
		return nil
	case "owner":
		_, err := unix.FcntlInt(0, unix.F_SETOWN, pid)
		return err
	}
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	return unix.PidfdSendSignal(fd, unix.SIGCONT, nil, 0)
}

// race connects while another thread changes the address: between a listener of its own,
// a Unix socket and the test's port outside.
func race(outside int) error {
	own, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	go serveEcho(own)
	address := &struct {
		head atomic.Uint32 // the family and the port
		host [4]byte
		_    [8]byte
	}{host: localhost}
	head := func(family, port int) uint32 { return uint32(family | port>>8<<16 | port&0xff<<24) }
	heads := []uint32{head(unix.AF_INET, own.Addr().(*net.TCPAddr).Port), head(unix.AF_INET, outside), head(unix.AF_UNIX, outside)}
	go func() {
		for i := 0; ; i++ {
			address.head.Store(heads[i%len(heads)])
		}
	}()
	// This goes on past the number of idle sockets that the supervisor keeps.
	connected, refused := 0, 0
	for connected < 100 || refused < 1200 {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err != nil {
			return err
		}
		if _, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(address)), unix.SizeofSockaddrInet4); errno == 0 {
			connected++
		} else {
			refused++
		}
		unix.Close(fd)
	}
	return nil
}

// racePath connects through a link that another thread points at a socket of its own, and
// at the test's socket outside.
func racePath(outside string) error {
	own, err := net.Listen("unix", "own")
	if err != nil {
		return err
	}
	go serveEcho(own)
	if err := errors.Join(os.Symlink("own", "door"), os.Symlink(outside, "spare")); err != nil {
		return err
	}
	go func() {
		for {
			_ = unix.Renameat2(unix.AT_FDCWD, "door", unix.AT_FDCWD, "spare", unix.RENAME_EXCHANGE)
		}
	}()
	for inside, other := 0, 0; inside < 200 || other < 200; {
		conn, err := net.Dial("unix", "door")
		if err == nil && conn.RemoteAddr().String() == "own" {
			inside++
		} else {
			other++
		}
		if err == nil {
			conn.Close()
		}
	}
	return nil
}

// countConnections closes the listener when the test ends.
func countConnections(t *testing.T, l net.Listener) *atomic.Int64 {
	t.Cleanup(func() { l.Close() })
	hits := new(atomic.Int64)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			hits.Add(1)
			conn.Close()
		}
	}()
	return hits
}

func TestSupervisorAgainstAChangingPath(t *testing.T) {
	each(t, append([]variant{off}, supervised...), func(t *testing.T, v variant) {
		dir := must(os.MkdirTemp("", "out"))(t) // short, for the socket's sake
		t.Cleanup(func() { os.RemoveAll(dir) })
		hits := countConnections(t, must(net.Listen("unix", dir+"/socket"))(t))
		v.open(t, Config{Read: []string{dir}}).succeeds("probe race-path " + dir + "/socket")
		if reached := hits.Load() > 0; reached != (v == off) {
			t.Errorf("%d connections reached the socket outside", hits.Load())
		}
	})
}

func TestSupervisorsUnixSockets(t *testing.T) {
	testenv.Program(t, "python3")
	script := write(t, t.TempDir()+"/sockets.py", `
import os, signal
from socket import *
for kind in SOCK_STREAM, SOCK_SEQPACKET:
    for name in "relative%d" % kind, "@at%d" % kind, "\0abstract%d-%d" % (kind, os.getpid()), "":
        server, client = socket(AF_UNIX, kind), socket(AF_UNIX, kind)
        server.bind(name)
        server.listen()
        assert client.connect_ex("absent") == 2
        client.connect(name or server.getsockname())
        peer = server.accept()[0]
        client.send(b"x")
        client.close()
        assert peer.recv(2) == b"x" and peer.recv(1) == b""
os.chmod("relative1", 0)
assert socket(AF_UNIX).connect_ex("relative1") == 13

lock = "\0lock%d" % os.getpid()
for _ in range(2):
    with socket(AF_UNIX) as held:
        held.bind(lock)
        try:
            socket(AF_UNIX).bind(lock)
            assert False
        except OSError as e:
            assert e.errno == 98

full, client = socket(AF_UNIX), socket(AF_UNIX)
full.bind("full")
full.listen(0)
socket(AF_UNIX).connect("full")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.05)
try:
    client.connect("full")
    assert False
except KeyboardInterrupt:
    full.accept()
client.connect("full")
assert not any(client.getsockopt(SOL_SOCKET, SO_SNDTIMEO, 16))
`)
	each(t, append([]variant{namespaces}, supervised...), func(t *testing.T, v variant) {
		v.open(t, Config{Read: []string{script}}).succeeds("python3 " + script)
	})
}

func TestSupervisorAgainstAChangingAddress(t *testing.T) {
	each(t, append([]variant{off}, supervised...), func(t *testing.T, v variant) {
		l := must(net.Listen("tcp4", "127.0.0.1:0"))(t)
		hits := countConnections(t, l)
		v.open(t, Config{}).succeeds(fmt.Sprint("probe race ", l.Addr().(*net.TCPAddr).Port))
		if reached := hits.Load() > 0; reached != (v == off) {
			t.Errorf("%d connections reached the listener outside", hits.Load())
		}
	})
}

// The namespaces tier shows that these are what the kernel itself does.
func TestSupervisorsLoopback(t *testing.T) {
	testenv.Program(t, "python3")
	host := must(net.Listen("tcp4", "127.0.0.1:0"))(t)
	defer host.Close()
	script := write(t, t.TempDir()+"/loopback.py", `
import errno, sys
from socket import *
port = int(sys.argv[1]) # which the host uses too

def fails(code, call, *args):
    try:
        call(*args)
    except OSError as e:
        assert e.errno == code, e
    else:
        assert False, args

def talk(server, host):
    client = create_connection((host, port), 30)
    peer = server.accept()[0]
    client.send(b"x")
    client.close()
    assert peer.recv(2) == b"x" and peer.recv(1) == b""
    peer.close()

early = socket()
fails(errno.ECONNREFUSED, early.connect, ("127.0.0.1", port))
with create_server(("127.0.0.1", port)) as server:
    assert server.getsockname() == ("127.0.0.1", port)
    fails(errno.EADDRINUSE, socket().bind, ("0.0.0.0", port))
    fails(errno.ECONNREFUSED, socket(AF_INET6).connect, ("::1", port))
    server.listen(5)
    talk(server, "127.0.0.1")
    early.connect(("127.0.0.1", port))
    server.shutdown(SHUT_RDWR)
    fails(errno.ECONNREFUSED, socket().connect, ("127.0.0.1", port))
with create_server(("::", port), family=AF_INET6, dualstack_ipv6=True) as server:
    talk(server, "::1")
    talk(server, "127.0.0.1")
with create_server(("::", port), family=AF_INET6) as six, create_server(("", port)) as four:
    talk(six, "::1")
    talk(four, "127.0.0.1")
fails(errno.ECONNREFUSED, socket().connect, ("127.0.0.1", port))
with create_server(("", port), reuse_port=True) as first, create_server(("", port), reuse_port=True) as second:
    fails(errno.EADDRINUSE, socket().bind, ("", port))
    first.close()
    talk(second, "127.0.0.1")
with socket() as server:
    server.listen()
    port = server.getsockname()[1]
    talk(server, "127.0.0.1")
`)
	each(t, append([]variant{namespaces}, supervised...), func(t *testing.T, v variant) {
		v.open(t, Config{Read: []string{script}}).succeeds(fmt.Sprint("python3 ", script, " ", host.Addr().(*net.TCPAddr).Port))
	})
}

func TestSupervisorSharesPortsOnlyWithinASandbox(t *testing.T) {
	each(t, supervised, func(t *testing.T, v variant) {
		free := must(net.Listen("tcp4", "127.0.0.1:0"))(t)
		defer free.Close()
		address := free.Addr().String()
		b := v.open(t, Config{})
		must(b.Start(t.Context(), b.command("probe serve "+address+" > log")))(t)
		eventually(t, "it listens", func() bool { log, _ := os.ReadFile(b.workspace + "/log"); return len(log) > 0 })
		b.succeeds("probe echo tcp " + address)
		contains(t, v.open(t, Config{}).fails("probe echo tcp "+address), "connection refused")
	})
}

func TestSupervisorsSignals(t *testing.T) {
	each(t, supervised[1:], func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		b.succeeds(`sleep 600 & for way in tgkill queue owner; do probe signal $way $!; done; kill $!; wait $! || test $? = 143`)
		b.succeeds(`kill $(sleep 600 > /dev/null & echo $!)`)                 // an orphan
		b.succeeds(`set -m; (sleep 600 &) & wait $!; kill -- -$!; kill -0 0`) // a group whose leader has gone
		for _, script := range []string{"kill -0 $PPID", "kill -0 -- -$PPID", "kill -0 -- -1", "probe signal owner $PPID"} {
			contains(t, b.fails(script), "not permitted")
		}
		b.succeeds("ls /proc/$PPID/task; for task in /proc/$PPID/task/*; do if kill -0 ${task##*/}; then exit 1; fi; done")
	})
}

// Where Landlock has no scope for signals, a job can stop a process that the helper is still starting.
func TestSupervisorKeepsGoingAfterAStoppedStart(t *testing.T) {
	each(t, []variant{{"namespaces-abi4", Namespaces, 4}, landlockABI4}, func(t *testing.T, v variant) {
		b := v.open(t, Config{})
		onHost(t, b.workspace, "echo '#!/bin/sh' > slow; chmod +x slow")
		slow := must(os.Open(b.workspace + "/slow"))(t)
		defer slow.Close()
		must(unix.FcntlInt(slow.Fd(), unix.F_SETLEASE, unix.F_WRLCK))(t) // which holds up the exec
		input, tell, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer input.Close()
		defer tell.Close()
		stopper := b.command(": > ready; read -r pid; kill -STOP $pid # " + b.workspace)
		stopper.Stdin = input
		must(b.Start(t.Context(), stopper))(t)
		eventually(t, "the job runs", func() bool { return exists(b.workspace + "/ready") })

		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		ended := make(chan error, 1)
		go func() { _, err := b.Run(ctx, Command{Args: []string{"./slow"}}); ended <- err }()
		var pid string
		eventually(t, "the start has begun", func() bool { pid = siblingOf(b.workspace); return pid != "" })
		fmt.Fprintln(tell, pid)
		if err := <-ended; err != nil {
			t.Fatal(err)
		}
		b.succeeds("true")
	})
}

// siblingOf finds the helper's child whose command line has a mark, and returns the id that the
// helper's other child has inside the sandbox.
func siblingOf(mark string) string {
	read := func(pid, name string) string {
		data, _ := os.ReadFile("/proc/" + pid + "/" + name)
		return string(data)
	}
	field := func(pid, name string) string { // its last value
		_, line, _ := strings.Cut(read(pid, "status"), "\n"+name+":")
		line, _, _ = strings.Cut(line, "\n")
		return line[strings.LastIndexByte(line, '\t')+1:]
	}
	entries, _ := os.ReadDir("/proc")
	for _, job := range entries {
		if !strings.Contains(read(job.Name(), "cmdline"), "# "+mark) {
			continue
		}
		helper := field(job.Name(), "PPid")
		for _, other := range entries {
			if other != job && field(other.Name(), "PPid") == helper {
				return field(other.Name(), "NSpid")
			}
		}
	}
	return ""
}

func TestSupervisorThatCannotStart(t *testing.T) {
	landlock.require(t)
	s := must(New(Config{Tier: Landlock, Workspace: t.TempDir()}))(t)
	defer s.Close()
	s.withholdBroker = true
	_, err := s.Check(t.Context())
	if !errors.Is(err, ErrUnavailable) {
		t.Fatalf("got %v", err)
	}
	contains(t, err.Error(), "its supervisor cannot run", "\nThe supervisor needs Linux 5.19", "LandlockOnly")
}
