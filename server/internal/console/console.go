// Package console serves the web console: static files that hold no data, and
// that reach the API with the token of whoever signs in.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed assets
var assets embed.FS

const page = "index.html"

// policy lets the page run its own files and call its own server. Trusted Types with no policy turn
// every way from a string to markup into an error.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at "/" and its files under "/console/". The page
// uses only relative URLs, so it also works behind [http.StripPrefix].
func Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { serve(w, r, page) })
	mux.HandleFunc("GET /console/{file}", func(w http.ResponseWriter, r *http.Request) {
		if name := r.PathValue("file"); name != page {
			serve(w, r, name)
		} else {
			http.NotFound(w, r) // its relative URLs would lead nowhere from here
		}
	})
	return mux
}

func serve(w http.ResponseWriter, r *http.Request, name string) {
	data, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	h := w.Header()
	h.Set("Content-Type", contentType(name))
	h.Set("Content-Security-Policy", policy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-DNS-Prefetch-Control", "off") // or a link in a reply is looked up unclicked
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	// Browsers ask again each time, so an upgraded server never runs beside an older page's files.
	h.Set("Cache-Control", "no-cache")
	h.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
}

// contentType does not ask the system, whose table may call JavaScript plain text.
func contentType(name string) string {
	switch ext := strings.TrimPrefix(path.Ext(name), "."); ext {
	case "js":
		return "text/javascript; charset=utf-8"
	case "svg":
		return "image/svg+xml"
	default:
		return "text/" + ext + "; charset=utf-8"
	}
}
