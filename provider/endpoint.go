package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/belay/belay/provider/internal/wire"
)

// An endpoint is the URL that requests go to, and all that goes with each.
type endpoint struct {
	route   wire.Route
	client  *http.Client
	request *http.Request // the pattern of every request
	keys    *keyring
	sign    func(context.Context, *http.Request, [][]byte) error // if set, the key is not sent
	secrets []Secret                                             // besides the key
	display string                                               // the URL without what could be secret
	urlNote string                                               // names the variable that it is from, which the user may have forgotten
}

// newEndpoint takes the name of the variable that the base URL is from, if any, for its errors.
func newEndpoint(c Config, format wire.Format, model, urlEnv string) (*endpoint, error) {
	if c.BaseURL == "" {
		return nil, errors.New("no base URL: give the server's, such as http://localhost:8000/v1")
	}
	source := cmp.Or(urlEnv, "the base URL")
	// The URL may hold a key, so no error repeats it.
	u, err := url.Parse(strings.TrimSpace(c.BaseURL))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("%s is not valid: it must look like https://HOST/PATH or http://HOST:PORT/PATH", source)
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the query of %s is not valid: escape its values", source)
	}
	maps.Copy(query, c.Query)
	e := &endpoint{
		route:   format.Route(strings.TrimRight(u.EscapedPath(), "/"), model),
		secrets: findSecrets(u, query, c.Header),
	}
	e.route.KeyHeader = http.CanonicalHeaderKey(cmp.Or(c.KeyHeader, e.route.KeyHeader))
	setPath(u, e.route.Path)
	u.Fragment = ""
	u.RawQuery = strings.Trim(e.route.Query+"&"+query.Encode(), "&")
	e.display = u.Scheme + "://" + u.Host + redact(u.Path, e.secrets)
	if urlEnv != "" {
		e.urlNote = ", from " + urlEnv
	}

	header := http.Header{
		"Content-Type": {"application/json"},
		"Accept":       {"text/event-stream, application/json"},
		"User-Agent":   {"belay"},
	}
	maps.Copy(header, e.route.Header)
	for name, values := range c.Header.Clone() {
		if !isHeaderName(name) || strings.ContainsAny(strings.Join(values, ""), "\r\n\x00") {
			return nil, errors.New("a header is not valid: a name has only letters, digits, - and _, and a value is one line")
		}
		header[http.CanonicalHeaderKey(name)] = values
	}
	if !isHeaderName(e.route.KeyHeader) {
		return nil, errors.New(`the key header must be the name of a header, such as "api-key"`)
	}
	e.request = &http.Request{Method: http.MethodPost, URL: u, Host: cmp.Or(header.Get("Host"), u.Host), Header: header}
	e.client, err = newClient(c)
	return e, err
}

func isHeaderName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool { return !isWordRune(r) && r != '-' && r != '.' })
}

// hasCredential reports whether the user has put a key in by hand.
func (e *endpoint) hasCredential() bool {
	r := e.request
	return e.sign != nil || r.Header.Get(e.route.KeyHeader) != "" || r.Header.Get("Authorization") != "" ||
		r.Header.Get("Api-Key") != "" || r.URL.User != nil || r.URL.Query().Has("key")
}

// A server can close a kept connection just as a request goes out on it, and
// llama-server does so after every stream. That is no failure of the model, so
// the request moves to another connection, this many times at most.
const maxStale = 2

// post sends a body made of pieces, which it does not copy. The user's headers win over header.
func (e *endpoint) post(ctx context.Context, key *Secret, header http.Header, pieces [][]byte, tail []byte) (*http.Response, error) {
	var reused atomic.Bool
	r := e.request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(conn httptrace.GotConnInfo) { reused.Store(conn.Reused) },
	}))
	r.Header = r.Header.Clone()
	for name, values := range header {
		if r.Header[name] == nil {
			r.Header[name] = values
		}
	}
	if value := key.value(); value != "" && e.sign == nil && r.Header[e.route.KeyHeader] == nil {
		if e.route.KeyHeader == "Authorization" {
			value = "Bearer " + value
		}
		r.Header[e.route.KeyHeader] = []string{value}
	}
	r.ContentLength = int64(len(tail))
	for _, piece := range pieces {
		r.ContentLength += int64(len(piece))
	}
	if e.sign != nil {
		r.URL = new(*r.URL) // the signer rewrites the query
		if err := e.sign(ctx, r, append(slices.Clip(pieces), tail)); err != nil {
			return nil, fmt.Errorf("signing the request: %w", err)
		}
	}
	r.GetBody = func() (io.ReadCloser, error) { return &pieceReader{pieces: pieces, tail: tail}, nil }
	for stale := 0; ; stale++ {
		try := *r
		try.Body, _ = r.GetBody()
		resp, err := e.client.Do(&try)
		withURL, failed := errors.AsType[*url.Error](err)
		if !failed {
			return resp, err
		}
		if !reused.Swap(false) || stale == maxStale || withURL.Timeout() || ctx.Err() != nil {
			return nil, fmt.Errorf("POST %s%s: %w", e.display, e.urlNote, withURL.Err)
		}
	}
}
