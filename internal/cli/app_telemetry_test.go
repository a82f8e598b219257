package cli

import (
	"strings"
	"testing"
)

func TestOnlyAnEndpointOrAnExporterTurnsTelemetryOn(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=https://collector.test "
	for env, want := range map[string]string{
		"":                                      "off",
		"OTEL_SERVICE_NAME=x TRACEPARENT=y":     "off",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc":      "off",
		"OTEL_METRICS_EXPORTER=otlp":            "off",
		endpoint + "OTEL_SDK_DISABLED=TRUE":     "off",
		endpoint + "OTEL_TRACES_EXPORTER=none":  "off",
		endpoint:                                "on",
		"OTEL_TRACES_EXPORTER=console,OTLP":     "local",
		"OTEL_TRACES_EXPORTER=zipkin":           "OTEL_TRACES_EXPORTER is zipkin",
		"OTEL_EXPORTER_OTLP_ENDPOINT=host:4318": "OTEL_EXPORTER_OTLP_ENDPOINT is not a URL",

		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://collector.test/v1/traces":                       "on",
		endpoint + "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=grpc":                                       "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL is grpc",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/json": "on",
	} {
		got := "off"
		on, local, err := readSignal("TRACES", strings.Fields(env))
		switch {
		case on && local:
			got = "local"
		case on:
			got = "on"
		case err != nil:
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", env, got, want)
		}
	}
}
