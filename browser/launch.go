package browser

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/belay/belay/internal/runbox"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/sandbox"
)

// launcher moves the standard streams to descriptors 3 and 4, on which Chromium speaks its
// protocol, so that it needs no port: none could be reached from outside the sandbox, and
// any page could reach one inside. Chromium is also told of the sandbox's proxy, since left
// to itself it never asks a proxy for a loopback address.
const launcher = `profile=$(mktemp -d "${TMPDIR:-/tmp}/chromium.XXXXXX") || exit
if [ -n "$HTTP_PROXY" ]; then set -- "$@" "--proxy-server=$HTTP_PROXY" "--proxy-bypass-list=<-loopback>,${NO_PROXY:+$NO_PROXY,[::1]}"; fi
exec "$@" "--user-data-dir=$profile" about:blank 3<&0 4>&1 </dev/null >&2`

func arguments(program string, tier sandbox.Tier) []string {
	args := []string{
		"sh", "-c", launcher, "sh", program, "--remote-debugging-pipe", "--headless", "--window-size=1280,900", "--disable-gpu", "--mute-audio",
		"--no-first-run", "--no-default-browser-check", "--password-store=basic", "--use-mock-keychain", "--disable-dev-shm-usage",
		// Chromium must make no request that the model did not ask for.
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic", "--disable-extensions",
		"--disable-default-apps", "--disable-component-extensions-with-background-pages", "--disable-breakpad", "--disable-domain-reliability", "--no-pings", "--disable-auto-reload",
		"--component-updater=url-source=about:blank", // some components are fetched in spite of the flag above
		"--disable-features=Translate,MediaRouter,OptimizationHints,AutofillServerCommunication,NetworkTimeServiceQuerying,HttpsUpgrades,PreconnectToSearch",
	}
	// Its own sandbox needs namespaces, which ours refuses, and it will not start one as root.
	if tier != sandbox.Off || os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	return args
}

// launch starts a browser, which outlives ctx.
func (b *browser) launch(ctx context.Context) (*tab, error) {
	box, err := runbox.Get(ctx, b.sandbox)
	if err != nil {
		return nil, err
	}
	if b.granted {
		runbox.AllowHosts(ctx, box) // one that it cannot take is refused, with a note, when a page needs it
	}
	report, err := box.Check(ctx)
	if err != nil {
		return nil, err
	}
	t := &tab{browser: b, box: box, tier: report.Tier, online: len(report.Net) > 0, noted: time.Now()}
	life, end := context.WithCancel(context.Background())
	conn, err := t.start(life)
	if err != nil {
		end()
		return nil, fmt.Errorf("the browser did not start: %w", err)
	}
	life, _ = chromedp.NewAllocatorContext(life, pipeAllocator{conn})
	quiet := func(string, ...any) {} // chromedp logs every event that it does not know
	t.life, _ = chromedp.NewContext(life, chromedp.WithLogf(quiet), chromedp.WithErrorf(quiet))
	t.end = func() { end(); conn.Close() }
	go func() { <-t.job.Done(); t.end() }()

	defer context.AfterFunc(ctx, t.end)()
	if err := t.watch(); err != nil {
		t.close()
		if lost(err) {
			err = errors.New(t.program + " ended before it answered")
		}
		return nil, errors.New(strings.TrimSpace(fmt.Sprintf("the browser did not start: %v\n%s", cmp.Or(ctx.Err(), err), t.stderrTail())))
	}
	return t, nil
}

// outdated reports whether commands have moved to another sandbox, or have got a proxy.
func (t *tab) outdated(ctx context.Context) bool {
	if box, err := runbox.Get(ctx, t.sandbox); err != nil || box != t.box {
		return err == nil
	}
	report, _ := t.box.Check(ctx)
	return !t.online && len(report.Net) > 0
}

func (t *tab) start(life context.Context) (*chromedp.PipeConn, error) {
	theirInput, commands, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirInput.Close()
	replies, theirOutput, err := os.Pipe()
	if err != nil {
		commands.Close()
		return nil, err
	}
	defer theirOutput.Close()
	conn := chromedp.NewPipeConn(&boundedMessages{ReadCloser: replies}, commands)
	t.job, err = t.box.Start(life, sandbox.Command{Args: arguments(t.program, t.tier), Stdin: theirInput, Stdout: theirOutput, Stderr: &t.stderr})
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// close returns when Chromium and all that it started are dead.
func (t *tab) close() {
	t.end()
	t.job.Wait()
}

// lost reports whether err is chromedp's for a connection that has ended.
func lost(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, chromedp.ErrTargetDetached)
}

// stderrTail returns the end of a closed browser's error output, which may say why it
// ended.
func (t *tab) stderrTail() string {
	var said string
	for line := range strings.Lines(t.stderr.String()) {
		if !strings.Contains(line, "dbus/") { // Chromium always complains that there is no D-Bus
			said += line
		}
	}
	said = strings.TrimSpace(clip.Tail(said, 1500))
	return strings.TrimSpace(strings.Join(append([]string{said}, t.box.Hints(t.job.Wait(), said)...), "\n"))
}

// A pipeAllocator gives chromedp the browser that the sandbox has started.
type pipeAllocator struct{ conn *chromedp.PipeConn }

func (a pipeAllocator) Allocate(ctx context.Context, options ...chromedp.BrowserOption) (*chromedp.Browser, error) {
	return chromedp.NewBrowserTransport(ctx, a.conn, options...)
}

func (pipeAllocator) Wait() {}

const maxMessageSize = 64 << 20

// boundedMessages ends the connection at a message that is too long, since a page has a
// say in their size and they are held whole on this side of the sandbox.
type boundedMessages struct {
	io.ReadCloser
	unended int
}

func (b *boundedMessages) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if i := bytes.LastIndexByte(p[:n], 0); i >= 0 {
		b.unended = n - i
		return n, err
	}
	b.unended += n
	if b.unended > maxMessageSize {
		return 0, errors.New("a message is over the limit of 64 MiB")
	}
	return n, err
}
