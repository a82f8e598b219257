package server

import (
	"fmt"
	"net/http"
	"strings"
)

// origins decides which other sites' pages may use the API.
type origins struct {
	allowed map[string]bool
	// A bearer token needs no such guard, but a user's Authenticate may go by a cookie.
	forgery *http.CrossOriginProtection
}

func newOrigins(list []string) (*origins, error) {
	o := &origins{map[string]bool{}, http.NewCrossOriginProtection()}
	for _, given := range list {
		origin := strings.ToLower(strings.TrimSuffix(given, "/"))
		if o.forgery.AddTrustedOrigin(origin) != nil || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("%q is not an origin: give a scheme and a host, such as https://chat.example.com", given)
		}
		o.allowed[origin] = true
	}
	return o, nil
}

// preflight sets the CORS headers, and reports whether the request asked for no more.
func (o *origins) preflight(w http.ResponseWriter, r *http.Request) bool {
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if !o.allowed[origin] {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Retry-After, X-Should-Retry, "+sessionHeader)
	if r.Method != http.MethodOptions {
		return false
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

func (o *origins) check(r *http.Request) error {
	if o.forgery.Check(r) != nil {
		return refuse(http.StatusForbidden, "forbidden", "the server does not allow pages of the origin %q", r.Header.Get("Origin"))
	}
	return nil
}
