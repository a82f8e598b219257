package browser

import (
	"context"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/inside"
	"github.com/belay/belay/internal/text/clip"
)

const maxURLSize = 16 << 10

type openArgs struct {
	URL        string `json:"url" jsonschema:"An http or https URL, or the path of a file in the workspace."`
	TimeoutSec int    `json:"timeout_sec,omitempty" jsonschema:"60 by default."`
}

// A destination is what to open. It has a path if it is a file.
type destination struct{ url, path string }

func (b *browser) locate(text string) (destination, error) {
	text = strings.TrimSpace(text)
	u, err := url.Parse(text)
	switch {
	case len(text) > maxURLSize:
		return destination{}, belay.CodeArgumentError.Errorf("A URL can have at most %d KiB.", maxURLSize>>10)
	case !strings.Contains(text, "://") && (err != nil || b.hasFile(text)): // a file's name may hold #, ?, % or a colon
		u = &url.URL{Path: text}
	case err != nil:
		return destination{}, belay.CodeArgumentError.Errorf("That is not a URL: %v.", errors.Unwrap(err))
	case (u.Scheme == "http" || u.Scheme == "https") && u.Host != "":
		return destination{url: u.String()}, nil
	case u.Scheme != "" && u.Scheme != "file" || u.Opaque != "":
		return destination{}, belay.CodeArgumentError.Errorf("Give a URL that starts with http:// or https://, or the path of a file in the workspace.")
	}
	path, err := b.file(u)
	if errors.Is(err, inside.ErrOutside) {
		return destination{}, belay.CodePathBlocked.Errorf("Cannot open %s: %v.", clip.Line(text, 200), err)
	} else if err != nil {
		return destination{}, belay.CodeArgumentError.Errorf("Cannot open %s: %v.", clip.Line(text, 200), err)
	}
	file := url.URL{Scheme: "file", Path: path, RawQuery: u.RawQuery, Fragment: u.Fragment}
	return destination{file.String(), path}, nil
}

func (b *browser) hasFile(name string) bool {
	path, err := b.workspace.Resolve(name)
	if err == nil {
		_, err = os.Stat(path)
	}
	return err == nil
}

// file returns the path in the workspace to which a file URL leads.
func (b *browser) file(u *url.URL) (string, error) {
	if u.Host != "" && u.Host != "localhost" {
		return "", inside.ErrOutside
	}
	return b.workspace.Resolve(u.Path)
}

func (b *browser) open(ctx context.Context, in openArgs) (action, error) {
	to, err := b.locate(in.URL)
	if err != nil {
		return nil, err
	}
	if to.path != "" {
		if !slices.Contains(belay.CallFrom(ctx).Access.Reads, to.path) {
			return nil, belay.CodePathBlocked.Errorf("That path now leads elsewhere than when the call was checked. Try again.")
		}
		if info, err := os.Stat(to.path); err != nil || !info.Mode().IsRegular() {
			return nil, belay.CodeToolError.Errorf("The workspace has no file %s. A web page's URL starts with http:// or https://.", clip.Line(in.URL, 200))
		}
	}
	return func(ctx context.Context, t *tab) (belay.Result, error) { return t.navigate(ctx, to.url) }, nil
}

func (t *tab) navigate(ctx context.Context, url string) (belay.Result, error) {
	started, err := chromedp.Call(ctx, page.Navigate, page.NavigateParams{URL: url})
	switch {
	case err != nil:
		return belay.Result{}, err
	case started.IsDownload:
		return belay.Result{Code: belay.CodeToolError, Text: "That is a download, and the browser saves none."}, nil
	}
	result, err := t.readWhenIdle(ctx)
	if started.ErrorText != "" && err == nil {
		result = belay.Result{Code: belay.CodeToolError, Text: "The page did not load: " + started.ErrorText}
	}
	return result, err
}
