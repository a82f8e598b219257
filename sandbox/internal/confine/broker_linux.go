//go:build amd64 || arm64

package confine

import (
	"errors"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A broker answers the system calls that Landlock cannot judge. It copies a call's
// arguments once, checks the copy, and makes the call itself. Should it die, those calls
// fail with ENOSYS.
//
// Each command installs the broker's filter for itself, and sends back the queue of its
// notifications. On the helper's forking thread, the filter would stop the helper too.
type broker struct {
	spec      *Spec
	filter    *unix.SockFprog
	files     *files
	fileCalls map[uint32]fileCall
	sockets   *socketTable
	loopback  *loopback
	// unixSockets is nil where Landlock judges those itself.
	unixSockets *unixSockets
	// Commands send their queues to outbox.
	inbox, outbox int
}

// A caller is one command, with all that it starts.
type caller struct {
	*files
	tag uint64
	// streams has the access with which it was given each of its standard streams.
	streams map[fileID]int
	// mask is the umask of the thread masked, for as long as no other calls. It is slow to read.
	mask   int
	masked uint32
	// blocked counts its calls that are answered later.
	blocked sync.WaitGroup
}

// newBroker fails where the kernel or a container does not allow one. The calling thread
// must have forgone new privileges.
func newBroker(spec *Spec, abi int) (_ *broker, err error) {
	b := &broker{spec: spec, sockets: &socketTable{idle: map[string]*heldSocket{}}, fileCalls: map[uint32]fileCall{}}
	for _, call := range slices.Concat(fileCalls(), olderFileCalls()) {
		b.fileCalls[call.number] = call
	}
	if b.filter, err = compile(brokerFilter(abi, slices.Sorted(maps.Keys(b.fileCalls)))); err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	b.inbox, b.outbox = pair[0], pair[1]
	if abi < ABIUnixSockets {
		b.unixSockets = newUnixSockets(b.sockets)
	}
	if err := b.probe(); err != nil {
		return nil, err
	}
	if b.files, err = newFiles(spec); err != nil {
		return nil, err
	}
	// A thread that waits for calls keeps its turn for up to 10 ms, which others must not wait for.
	runtime.GOMAXPROCS(4)
	b.loopback, err = newLoopback(b.sockets)
	return b, err
}

// probe tries the filter on a real child, and opens its memory, which Yama may forbid. The
// child is a second helper, and waits for its first open until it is killed.
func (b *broker) probe() error {
	argv, err := syscall.SlicePtrFromStrings([]string{"/proc/self/exe", helperName})
	if err != nil {
		return err
	}
	var s script
	header, sets := commandCapabilities(b.spec)
	s.add("drop capabilities", unix.SYS_CAPSET, address(&s, header), address(&s, sets))
	b.enrol(&s)
	s.add("start a trial process", unix.SYS_DUP3, uintptr(b.outbox), controlFD)
	s.add("start a trial process", unix.SYS_EXECVE, address(&s, argv[0]), address(&s, &argv[1]), address(&s, &argv[2]))
	pid, err := s.run()
	runtime.KeepAlive(argv)
	queue, ok := b.collect()
	if ok {
		defer closeAll(queue)
	}
	if err != nil {
		return err
	}
	defer func() {
		_ = unix.Kill(pid, unix.SIGKILL)
		_ = uninterrupted(func() error { _, err := unix.Wait4(pid, nil, 0, nil); return err })
	}()
	// Its first call shows that the exec is over, until which the child is as closed as the helper.
	const patience = 10_000 // ms
	_ = uninterrupted(func() error {
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(queue), Events: unix.POLLIN}}, patience)
		return err
	})
	return b.asCommand(func() error {
		memory, err := openMemory(pid)
		if err != nil {
			return failed("open a command's memory", err)
		}
		closeAll(memory)
		if err := readMemory(pid, 0, make([]byte, 1)); errors.Is(err, errUnreadable) {
			return err
		}
		return nil
	})
}

// asCommand runs a function on a thread with no more right to files than a command has.
func (b *broker) asCommand(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and so the thread ends with the goroutine
		header, sets := commandCapabilities(b.spec)
		err := unix.Capset(header, &sets[0])
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}

// enrol adds the calls that put a process under the broker.
func (b *broker) enrol(s *script) {
	// A script cannot pass on a result, so it frees the lowest number for the queue to take.
	const queue = controlFD
	rights := unix.UnixRights(queue)
	message := &unix.Msghdr{Iov: &unix.Iovec{Base: new(byte), Len: 1}, Iovlen: 1, Control: &rights[0], Controllen: uint64(len(rights))}
	s.add("free a descriptor", unix.SYS_CLOSE, queue)
	// If a signal could interrupt a call that the broker has begun, its restart would run it twice.
	s.add("listen to system calls", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER|unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, address(s, b.filter))
	s.add("hand over system calls", unix.SYS_SENDMSG, uintptr(b.outbox), address(s, message))
}

// collect returns the queue of the script that has just run, if it got as far as sending one.
func (b *broker) collect() (queue int, ok bool) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(b.inbox, make([]byte, 1), control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, false
	}
	messages, _ := unix.ParseSocketControlMessage(control[:size])
	if len(messages) == 0 {
		return 0, false
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	if len(fds) == 0 {
		return 0, false
	}
	return fds[0], true
}

// attend serves the command whose script has just run.
func (b *broker) attend(cmd *command) {
	queue, ok := b.collect()
	if !ok {
		return
	}
	c := &caller{files: b.files, tag: cmd.tag, streams: map[fileID]int{}}
	for _, fd := range cmd.received {
		var stat unix.Stat_t
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			c.streams[fileID{stat.Dev, stat.Ino}] = flags & unix.O_ACCMODE
		}
	}
	go func() {
		defer closeAll(queue)
		defer b.sockets.dropEnded(queue)
		defer c.blocked.Wait()
		_ = b.asCommand(func() error { // should that fail, so do the command's calls
			serveNotifications(queue, func(n *notification) {
				w := &walk{notification: n, caller: c}
				if r := b.answer(w); r != deferred {
					n.respond(r)
					w.close()
				}
			})
			return nil
		})
	}()
}

// deferred is the answer to a call that gets its response later.
var deferred = response{errno: 1}

// later answers a call that may block, without holding up the command's others.
func (w *walk) later(answer func() response) response {
	w.blocked.Go(func() {
		defer w.close()
		w.respond(answer())
	})
	return deferred
}

// longestPause is how often a call that is answered later looks whether it is [walk.interrupted].
const longestPause = 20 * time.Millisecond

// interrupted fails if the caller has gone, or has a signal to handle, which the kernel holds back
// until the call is answered. The error then has the kernel restart the call or report EINTR, as the
// handler asks. That is right only for a signal that no other thread could take.
func (w *walk) interrupted() error {
	const restart = unix.Errno(512) // ERESTARTSYS
	signals := func(name string) uint64 { set, _ := strconv.ParseUint(w.field(name), 16, 64); return set }
	w.status = ""
	pending := signals("SigPnd")
	if w.field("Threads") == "1" {
		pending |= signals("ShdPnd")
	}
	if pending&^signals("SigBlk") != 0 && w.field("SigIgn") != "" { // the last shows that the others were read whole
		return restart
	}
	return w.waiting()
}

func (b *broker) answer(w *walk) response {
	n := w.notification
	if n.tid != w.masked || n.call == unix.SYS_UMASK {
		w.masked = 0
	}
	if call, ok := b.fileCalls[n.call]; ok {
		if call.spread != nil {
			n.args = call.spread(n.args)
		}
		return call.answer(w)
	}
	switch n.call {
	case unix.SYS_UMASK:
		return proceed
	case unix.SYS_SOCKET:
		return b.sockets.socket(n)
	case unix.SYS_BIND, unix.SYS_CONNECT:
		return b.bindOrConnect(w)
	case unix.SYS_LISTEN:
		return b.listen(n)
	case unix.SYS_GETSOCKNAME:
		return b.loopback.name(n)
	case unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR:
		return judgeSignal(n.integer(0)) // all but kill fail by themselves for what would be a group
	case unix.SYS_SETPRIORITY:
		return judgePriority(n.integer(0), n.integer(1))
	case unix.SYS_IOPRIO_SET:
		return judgePriority(n.integer(0)-1, n.integer(1)) // it counts the kinds of target from one
	case unix.SYS_FCNTL:
		return judgeSignal(n.integer(2))
	}
	return result(unix.ENOSYS)
}

func notify() program { return action(unix.SECCOMP_RET_USER_NOTIF) }

// brokerFilter adds to [seccompFilter], whose refusals come first.
func brokerFilter(abi int, fileCalls []uint32) program {
	// This flag connects without a call to connect.
	noFastOpen := slices.Concat(when(bpf.JumpBitsSet, unix.MSG_FASTOPEN, refuse(unix.EOPNOTSUPP)), allow())
	socket := notify()
	if abi >= ABIUnixSockets {
		socket = slices.Concat(argument(0), is(unix.AF_UNIX, allow()), notify())
	}
	p := slices.Concat(
		load(offsetCall),
		metadataFilter(),
		openFilter(),
		priorityFilter(),
		among(append(fileCalls, unix.SYS_UMASK), notify()),
		// The broker would do for a process what that process's own Landlock rules forbid.
		is(unix.SYS_LANDLOCK_CREATE_RULESET, refuse(unix.EOPNOTSUPP)),
		is(unix.SYS_SOCKET, socket),
		among([]uint32{unix.SYS_BIND, unix.SYS_CONNECT, unix.SYS_LISTEN, unix.SYS_GETSOCKNAME}, notify()),
		among([]uint32{unix.SYS_SENDTO, unix.SYS_SENDMMSG}, argument(3), noFastOpen),
		is(unix.SYS_SENDMSG, argument(2), noFastOpen),
		// A process that outlived the broker could otherwise answer its own calls.
		is(unix.SYS_SECCOMP, argument(1), when(bpf.JumpBitsSet, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, refuse(unix.EBUSY)), allow()),
		// The broker could not read a process that is not dumpable, so the call only seems to work.
		is(unix.SYS_PRCTL, argument(0), is(unix.PR_SET_DUMPABLE, refuse(0)), allow()),
	)
	if abi < ABIScopes {
		p = slices.Concat(p, signalFilter())
	}
	return slices.Concat(p, allow())
}
