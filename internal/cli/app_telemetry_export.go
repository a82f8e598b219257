package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/time/rate"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/telemetry"
)

// An export sends the process's telemetry to a collector, in the background.
type export struct {
	telemetry.Config
	// instance keeps this process's running totals apart from those of other workers.
	instance  string
	shutdowns []func(context.Context) error
	warnings  rate.Sometimes
}

// An exporter starts the process's one export, however many agents it assembles.
type exporter struct {
	env    config.Env
	once   sync.Once
	export *export
}

// start returns nil unless the environment asks for telemetry. Bad variables are
// only a warning, since they may have been set for other programs.
func (e *exporter) start() *export {
	e.once.Do(func() {
		x := &export{instance: rand.Text(), warnings: rate.Sometimes{Interval: time.Minute}}
		tracesErr := x.addSignal(e.env, "TRACES", x.addTraces)
		if err := cmp.Or(tracesErr, x.addSignal(e.env, "METRICS", x.addMetrics)); err != nil {
			x.warn(err)
		}
		if len(x.shutdowns) > 0 {
			e.export = x
		}
	})
	return e.export
}

func (x *export) warn(err error) {
	x.warnings.Do(func() { slog.Warn("belay: telemetry is not sent", "error", err) })
}

func (x *export) addSignal(env config.Env, signal string, add func(r *resource.Resource, local bool) error) error {
	on, local, err := readSignal(signal, env)
	if !on {
		return err
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(x.warn))
	// A provider lets the environment add to this resource, but not overrule it.
	r, err := resource.New(context.Background(), resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "belay"), attribute.String("service.version", release()),
			attribute.String("service.instance.id", x.instance)), resource.WithFromEnv())
	return errors.Join(err, add(r, local))
}

// readSignal reports whether the environment asks for a signal, and whether it leaves
// the collector at its usual place on this machine. The exporters read the rest.
func readSignal(signal string, env config.Env) (on, local bool, _ error) {
	word := func(name string) string { return strings.ToLower(strings.TrimSpace(env.Get(name))) }
	otlp := func(setting string) string {
		if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + setting; word(own) != "" {
			return own
		}
		return "OTEL_EXPORTER_OTLP_" + setting
	}
	exporter, endpoint, protocol := "OTEL_"+signal+"_EXPORTER", otlp("ENDPOINT"), otlp("PROTOCOL")
	if word("OTEL_SDK_DISABLED") == "true" || word(exporter) == "none" || word(exporter)+word(endpoint) == "" {
		return false, false, nil
	}
	if e := word(exporter); e != "" && !strings.Contains(","+strings.ReplaceAll(e, " ", "")+",", ",otlp,") {
		return false, false, fmt.Errorf("%s is %s: Belay has only otlp and none", exporter, e)
	}
	if p := word(protocol); p != "" && p != "http/protobuf" && p != "http/json" {
		return false, false, fmt.Errorf("%s is %s, which Belay does not speak: set it to http/protobuf, and the endpoint to the collector's HTTP port, usually 4318", protocol, p)
	}
	if word(endpoint) == "" {
		return true, true, nil
	}
	// An exporter would ignore a bad URL, and send to its default.
	if u, err := url.Parse(word(endpoint)); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return false, false, fmt.Errorf("%s is not a URL such as http://collector:4318", endpoint)
	}
	return true, false, nil
}

func (x *export) addTraces(r *resource.Resource, local bool) error {
	var options []otlptracehttp.Option
	if local {
		options = append(options, otlptracehttp.WithInsecure()) // the specification's default, though not this exporter's
	}
	exporter, err := otlptracehttp.New(context.Background(), options...)
	if err == nil {
		p := sdktrace.NewTracerProvider(sdktrace.WithResource(r), sdktrace.WithBatcher(exporter))
		x.TracerProvider, x.shutdowns = p, append(x.shutdowns, p.Shutdown)
	}
	return err
}

func (x *export) addMetrics(r *resource.Resource, local bool) error {
	var options []otlpmetrichttp.Option
	if local {
		options = append(options, otlpmetrichttp.WithInsecure())
	}
	exporter, err := otlpmetrichttp.New(context.Background(), options...)
	if err == nil {
		p := sdkmetric.NewMeterProvider(sdkmetric.WithResource(r), sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
		x.MeterProvider, x.shutdowns = p, append(x.shutdowns, p.Shutdown)
	}
	return err
}

// flushWait is long enough for a nearby collector, and short in case it hangs.
const flushWait = 300 * time.Millisecond

// flush sends what is left, as the process ends.
func (e *exporter) flush() {
	e.once.Do(func() {}) // waits for a start in progress, and prevents a later one
	x := e.export
	if x == nil {
		return
	}
	wait := flushWait
	if ms, err := strconv.ParseInt(strings.TrimSpace(e.env.Get("OTEL_EXPORTER_OTLP_TIMEOUT")), 10, 32); err == nil && ms > 0 {
		wait = time.Duration(ms) * time.Millisecond
	}
	// A timer bounds the wait, since an exporter in the middle of a request can outlast its context.
	ended := make(chan error, len(x.shutdowns))
	for _, shutdown := range x.shutdowns {
		go func() { ended <- shutdown(context.Background()) }()
	}
	deadline := time.After(wait)
	for range x.shutdowns {
		select {
		case err := <-ended:
			if err != nil {
				x.warn(err)
			}
		case <-deadline:
			x.warn(fmt.Errorf("the collector did not take it within %v: set OTEL_EXPORTER_OTLP_TIMEOUT, in milliseconds, to wait longer", wait))
			return
		}
	}
}
