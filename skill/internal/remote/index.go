package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill/internal/archive"
)

const indexSchema = "https://schemas.agentskills.io/discovery/0.2."

// maxFaults is how many faulty entries an error names.
const maxFaults = 20

// Index returns the packages of a site's well-known index. Address is the site,
// or the index itself. The error may come with the entries that are sound.
func Index(ctx context.Context, client *http.Client, address string) (refs []Ref, _ error) {
	data, base, err := getIndex(ctx, client, address)
	if err != nil {
		return nil, err
	}
	index, err := parseObject(data)
	switch schema := index.text("$schema"); {
	case err != nil:
		return nil, err
	case schema != "" && !strings.HasPrefix(schema, indexSchema):
		return nil, fmt.Errorf("the index has the schema %q, and only versions 0.1 and 0.2 are known", clip.Line(schema, 200))
	case index["skills"] == nil:
		return nil, errors.New("the index has no list of skills")
	}
	var errs []error
	for _, o := range index.objects("skills") {
		ref := Ref{Name: o.text("name"), Description: o.text("description"), Hash: o.text("digest")}
		ref.ID = ref.Name
		ref.Download, err = downloader(client, base, o)
		switch {
		case err == nil:
			refs = append(refs, ref)
		case len(errs) < maxFaults:
			errs = append(errs, fmt.Errorf("%q %w", clip.Line(ref.Name, 80), err))
		case len(errs) == maxFaults:
			errs = append(errs, errors.New("more entries have faults"))
		}
	}
	return refs, errors.Join(errs...)
}

func getIndex(ctx context.Context, client *http.Client, address string) ([]byte, *url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || strings.HasSuffix(u.Path, ".json") {
		return get(ctx, client, address, nil)
	}
	data, base, err := get(ctx, client, u.JoinPath(".well-known/agent-skills/index.json").String(), nil)
	if status, ok := errors.AsType[*statusError](err); ok && status.code == http.StatusNotFound {
		return get(ctx, client, u.JoinPath(".well-known/skills/index.json").String(), nil)
	}
	return data, base, err
}

func downloader(client *http.Client, base *url.URL, entry object) (func(context.Context) ([]byte, error), error) {
	kind, files := entry.text("type"), entry.list("files")
	if kind == "" && len(files) > 0 {
		return func(ctx context.Context) ([]byte, error) {
			return getFiles(ctx, client, base.JoinPath("..", entry.text("name")), files)
		}, nil
	}
	target, err := base.Parse(entry.text("url"))
	switch {
	case err != nil || entry.text("url") == "":
		return nil, errors.New("has no valid url")
	case entry.text("digest") == "":
		return nil, errors.New("has no digest")
	case kind == "archive":
		return func(ctx context.Context) ([]byte, error) { return getArchive(ctx, client, target.String()) }, nil
	case kind == "skill-md":
		return func(ctx context.Context) ([]byte, error) { return Get(ctx, client, target.String()) }, nil
	}
	return nil, fmt.Errorf("has the unknown type %q", clip.Line(kind, 40))
}

// getFiles packs a skill of version 0.1, which lists its files and has no digest.
func getFiles(ctx context.Context, client *http.Client, folder *url.URL, names []string) ([]byte, error) {
	files, total := map[string][]byte{}, 0
	for _, name := range names {
		if !fs.ValidPath(name) || len(names) > archive.MaxMembers {
			return nil, fmt.Errorf("its files must be at most %d plain relative paths", archive.MaxMembers)
		}
		data, err := Get(ctx, client, folder.JoinPath(name).String())
		total += len(data)
		if total > archive.MaxBytes {
			err = cmp.Or(err, fmt.Errorf("the files are over the limit of %d MiB", archive.MaxBytes>>20))
		}
		if err != nil {
			return nil, fmt.Errorf("download of %q: %w", name, err)
		}
		files[name] = data
	}
	return archive.Of(files).Zip()
}
