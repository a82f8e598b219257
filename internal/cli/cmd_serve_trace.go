package cli

import (
	"maps"
	"net/http"

	"go.opentelemetry.io/otel/propagation"

	"github.com/belay/belay"
)

// withRequestTrace puts the runs that a request starts under its traceparent header.
func withRequestTrace(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
	})
}

// withStoredTrace stores a request's trace with its caller, for the runs that go on later or elsewhere.
func withStoredTrace(authenticate func(*http.Request) (belay.Caller, error)) func(*http.Request) (belay.Caller, error) {
	return func(r *http.Request) (belay.Caller, error) {
		caller, err := authenticate(r)
		parent := propagation.MapCarrier{}
		propagation.TraceContext{}.Inject(r.Context(), parent)
		if len(parent) > 0 {
			maps.Copy(parent, caller.Metadata)
			caller.Metadata = parent
		}
		return caller, err
	}
}
