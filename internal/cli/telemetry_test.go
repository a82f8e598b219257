//go:build linux

package cli

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	metricpb "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

const callersTrace, callersSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

// A collector receives OTLP over HTTP.
type collector struct {
	*httptest.Server
	mu      sync.Mutex
	raw     string // every request's headers and body
	spans   []*tracepb.Span
	metrics []string
	// instances has the service.instance.id of each export of metrics.
	instances []string
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	c.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.raw += fmt.Sprint(r.Header, string(body))
		var traces tracepb.TracesData // these two have the wire form of the requests
		var metrics metricpb.MetricsData
		switch {
		case err != nil:
		case r.URL.Path == "/v1/traces":
			err = proto.Unmarshal(body, &traces)
		case r.URL.Path == "/v1/metrics":
			err = proto.Unmarshal(body, &metrics)
		default:
			t.Errorf("a request for %s", r.URL)
		}
		if err != nil {
			t.Error(err)
		}
		for _, of := range traces.ResourceSpans {
			c.spans = append(c.spans, of.ScopeSpans[0].Spans...)
		}
		for _, of := range metrics.ResourceMetrics {
			for _, a := range of.Resource.Attributes {
				if a.Key == "service.instance.id" {
					c.instances = append(c.instances, a.Value.GetStringValue())
				}
			}
			for _, scope := range of.ScopeMetrics {
				for _, m := range scope.Metrics {
					c.metrics = append(c.metrics, m.Name)
				}
			}
		}
	}))
	t.Cleanup(c.Close)
	return c
}

// env has a long timeout, so that a busy machine loses nothing.
func (c *collector) env() []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + c.URL, "OTEL_EXPORTER_OTLP_TIMEOUT=60000"}
}

// under returns the paths of the spans that descend from one of the caller's trace.
func (c *collector) under(parent string) (paths []string) {
	for _, s := range c.spans {
		if hex.EncodeToString(s.TraceId) == callersTrace && hex.EncodeToString(s.ParentSpanId) == parent {
			paths = append(paths, s.Name)
			for _, inner := range c.under(hex.EncodeToString(s.SpanId)) {
				paths = append(paths, s.Name+" > "+inner)
			}
		}
	}
	return paths
}

func TestARunIsExportedUnderTheCallersTrace(t *testing.T) {
	d, c := newDesk(t), newCollector(t)
	d.script("echo private-output; env > env.txt")
	d.env = append(append(d.env, c.env()...), "TRACEPARENT=00-"+callersTrace+"-"+callersSpan+"-01", "OTEL_SERVICE_NAME=nightly-job", "OTEL_EXPORTER_OTLP_HEADERS=x-key=collectors-key")
	if _, stderr := d.exits(0, "run", "private-prompt"); strings.Contains(stderr, "telemetry") {
		t.Error(stderr)
	}
	c.Close()

	const attempt = "invoke_agent > attempt"
	want := []string{"invoke_agent", attempt, attempt + " > chat turns.jsonl", attempt + " > execute_tool shell", attempt + " > chat turns.jsonl"}
	if got := c.under(callersSpan); !slices.Equal(got, want) {
		t.Errorf("the spans are %q", got)
	}
	if !slices.Contains(c.metrics, "gen_ai.client.operation.duration") || !slices.Contains(c.metrics, "gen_ai.execute_tool.duration") {
		t.Errorf("the metrics are %q", c.metrics)
	}
	if !strings.Contains(c.raw, "nightly-job") || !strings.Contains(c.raw, "collectors-key") || strings.Contains(c.raw, "private-") {
		t.Errorf("the collector got %q", c.raw)
	}
	if env := d.read("env.txt"); !strings.Contains(env, "PATH=") || strings.Contains(env, "collectors-key") {
		t.Errorf("the command's environment is %s", env)
	}
}

func TestEachProcessHasMetricsOfItsOwn(t *testing.T) {
	d, c := newDesk(t), newCollector(t)
	d.script()
	d.env = append(d.env, c.env()...)
	d.exits(0, "run", "Go")
	d.exits(0, "run", "Go")
	c.Close()
	if len(c.instances) != 2 || c.instances[0] == c.instances[1] {
		t.Errorf("the instances are %q", c.instances)
	}
}

func TestACollectorInTroubleCostsARunOneWarning(t *testing.T) {
	release := make(chan struct{})
	hanging := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer hanging.Close()
	defer close(release)
	dying := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dying.Close()
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer busy.Close()

	// The exporters would wait for an hour, and spans overflow their queue meanwhile.
	patient := []string{"OTEL_EXPORTER_OTLP_TRACES_TIMEOUT=3600000", "OTEL_EXPORTER_OTLP_METRICS_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000",
		"OTEL_METRIC_EXPORT_TIMEOUT=3600000", "OTEL_BSP_MAX_QUEUE_SIZE=1", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE=1"}
	for _, server := range []*httptest.Server{hanging, dying, busy} {
		d := newDesk(t)
		d.script("echo 1", "echo 2")
		d.env = append(append(d.env, patient...), "OTEL_EXPORTER_OTLP_ENDPOINT="+server.URL)
		if stdout, stderr := d.exits(0, "run", "Go"); stdout != "done\n" || strings.Count(stderr, "telemetry is not sent") != 1 {
			t.Errorf("got %q and %q", stdout, stderr)
		}
	}
}

func TestGRPCIsRefusedAndTheRunGoesOn(t *testing.T) {
	d, c := newDesk(t), newCollector(t)
	d.script()
	d.env = append(append(d.env, c.env()...), "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	_, stderr := d.exits(0, "run", "Go")
	c.Close()
	if c.raw != "" || strings.Count(stderr, "OTEL_EXPORTER_OTLP_PROTOCOL is grpc") != 1 || !strings.Contains(stderr, "http/protobuf") {
		t.Errorf("the collector got %q, and the user %q", c.raw, stderr)
	}
}

func TestAScriptIsTracedWithItsContentIfAsked(t *testing.T) {
	d, c := newDesk(t), newCollector(t)
	d.script()
	d.write(filepath.Join(d.dir, "job.star"), `print("hello")`)
	d.env = append(append(d.env, c.env()...), "OTEL_METRICS_EXPORTER=none", "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true")
	d.exits(0, "script", "job.star", "an-argument")
	c.Close()
	if len(c.spans) != 2 || c.metrics != nil || !strings.Contains(c.raw, "an-argument") {
		t.Errorf("the collector got %q", c.raw)
	}
}

func TestAServersRunIsUnderItsRequestsTrace(t *testing.T) {
	d, c := newDesk(t), newCollector(t)
	d.script()
	const token = "a-token-that-is-long-enough-to-serve"
	d.env = append(append(d.env, c.env()...), "BELAY_TOKEN="+token, "TRACEPARENT=00-"+strings.Repeat("1", 32)+"-"+callersSpan+"-01")
	cmd := d.command("serve", "--addr", "127.0.0.1:0")
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	var origin string
	if _, err := fmt.Fscanf(stdout, "Listening on %s", &origin); err != nil {
		t.Fatal(err)
	}
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, origin+"/v1/chat/completions",
		strings.NewReader(`{"model": "belay", "messages": [{"role": "user", "content": "Go"}]}`))
	request.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Traceparent": {"00-" + callersTrace + "-" + callersSpan + "-01"},
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	answer, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close(), cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
		t.Fatal(err)
	}
	c.Close()
	if len(c.spans) != 3 || len(c.under(callersSpan)) != 3 {
		t.Errorf("the answer is %s, and the spans are %v", answer, c.spans)
	}
}
