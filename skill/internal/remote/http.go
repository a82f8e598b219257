// Package remote lists and downloads packages: from a skill service, from a
// site's well-known index, and from git repositories.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/skill/internal/archive"
)

const (
	attempts       = 4
	firstWait      = 100 * time.Millisecond
	longestWait    = 5 * time.Second
	requestTimeout = 60 * time.Second
)

// A Ref is a package as a listing announces it.
type Ref struct {
	ID, VersionID, Version  string
	Name, Description       string
	Hash                    string // as announced, in any form
	Aliases, Tags, Examples []string
	// Download returns an archive, or the text of a SKILL.md.
	Download func(context.Context) ([]byte, error)
}

// A statusError is an answer other than success.
type statusError struct {
	code int
	wait time.Duration
	body []byte
}

func (e *statusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.code, http.StatusText(e.code)))
}

// A finalError is not retried, since it would only happen again.
type finalError struct{ error }

func retryable(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.code == http.StatusRequestTimeout || status.code == http.StatusTooManyRequests ||
			status.code >= 500 && status.code != http.StatusNotImplemented
	}
	_, final := errors.AsType[finalError](err)
	return !final
}

// Get downloads up to a package's limit, and retries transient failures. Its errors
// never hold the address, which may be signed.
func Get(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	data, _, err := get(ctx, client, address, nil)
	return data, err
}

// get also returns the address that answered, after redirects.
func get(ctx context.Context, client *http.Client, address string, header http.Header) ([]byte, *url.URL, error) {
	for attempt := 1; ; attempt++ {
		data, final, err := getOnce(ctx, cmp.Or(client, http.DefaultClient), address, header)
		if err == nil || attempt == attempts || !retryable(err) {
			return data, final, err
		}
		wait := firstWait << (attempt - 1)
		if status, ok := errors.AsType[*statusError](err); ok {
			wait = max(wait, status.wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, nil, err
		}
	}
}

func getOnce(ctx context.Context, client *http.Client, address string, header http.Header) ([]byte, *url.URL, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil || req.URL.Scheme != "http" && req.URL.Scheme != "https" || req.URL.Host == "" {
		return nil, nil, finalError{errors.New("the address is not an http or https URL")}
	}
	if header != nil {
		req.Header = header.Clone()
	}
	// Left to itself, the client would unpack a tar.gz that is served as an encoding, and spoil its hash.
	req.Header.Set("Accept-Encoding", "identity")
	resp, err := client.Do(req)
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if err != nil {
		return nil, nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 16<<10))
		return nil, nil, &statusError{resp.StatusCode, min(time.Duration(seconds)*time.Second, longestWait), body}
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, archive.MaxBytes+1))
	if len(data) > archive.MaxBytes {
		return nil, nil, finalError{fmt.Errorf("the answer is over the limit of %d MiB", archive.MaxBytes>>20)}
	}
	return data, resp.Request.URL, err
}

// Shown returns an address without the parts that may be secret.
func Shown(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		if strings.Contains(address, "://") && err != nil {
			return "the URL"
		}
		return address
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}
