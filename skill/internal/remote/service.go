package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill/internal/archive"
)

const (
	pageSize = 100
	maxPages = 100
)

// A Service speaks the plain mode of the skill service protocol.
type Service struct {
	URL, Token, AccountID string
	Client                *http.Client
}

// Spaces returns the ids of the spaces that the token can see. Like the other
// listings it returns what it has gathered, even with an error.
func (s Service) Spaces(ctx context.Context) (ids []string, err error) {
	id := func(o object) string { return o.text("skillspaceid", "spaceid") }
	spaces, err := s.pages(ctx, "ListSkillSpaces", url.Values{}, id, "skillspaces", "spaces", "items")
	for _, space := range spaces {
		if id(space) != "" {
			ids = append(ids, id(space))
		}
	}
	return ids, err
}

// Skills returns the active packages of a space.
func (s Service) Skills(ctx context.Context, space string) ([]Ref, error) {
	return s.refs(ctx, "ListSkillsBySpaceId", url.Values{"SpaceId": {space}})
}

// Public returns the active packages that the service offers to all.
func (s Service) Public(ctx context.Context) ([]Ref, error) {
	return s.refs(ctx, "ListAvailablePremadeSkills", url.Values{})
}

func (s Service) refs(ctx context.Context, action string, query url.Values) (refs []Ref, err error) {
	identity := func(o object) string {
		return o.text("skillid", "name") + "\x00" + o.text("versionid", "version", "contenthash")
	}
	items, err := s.pages(ctx, action, query, identity, "skills", "items")
	for _, o := range items {
		if !slices.Contains([]string{"", "active", "available", "enabled"}, strings.ToLower(o.text("status"))) {
			continue
		}
		id, version := o.text("skillid"), o.text("versionid")
		refs = append(refs, Ref{
			ID: id, VersionID: version, Version: o.text("version"), Name: o.text("name"), Description: o.text("description"),
			Hash: o.text("contenthash"), Aliases: o.list("aliases"), Tags: o.list("tags"), Examples: o.list("examples"),
			Download: func(ctx context.Context) ([]byte, error) { return s.download(ctx, id, version) },
		})
	}
	return refs, err
}

// pages gathers a listing from a service that may page it as asked, in pages of
// its own size, or not at all.
func (s Service) pages(ctx context.Context, action string, query url.Values, identity func(object) string, keys ...string) (all []object, _ error) {
	seen, total, listed := map[string]bool{}, -1, 0
	size, values := 0, 0 // the pages together have the limits of one answer
	incomplete := func(why string) ([]object, error) {
		return all, fmt.Errorf("%s: the listing ends early, at %d entries (%s)", action, len(all), why)
	}
	for number := 1; number <= maxPages; number++ {
		paged := maps.Clone(query)
		paged.Set("PageNumber", strconv.Itoa(number))
		paged.Set("PageSize", strconv.Itoa(pageSize))
		data, err := s.call(ctx, action, paged)
		if err != nil {
			return all, err
		}
		if asked, got := query.Get("SpaceId"), data.text("skillspaceid", "spaceid"); asked != "" && got != "" && got != asked {
			return nil, fmt.Errorf("%s: the answer is for space %q, not %q", action, clip.Line(got, 80), asked)
		}
		for _, member := range data {
			size, values = size+len(member), values+countValues(member)
		}
		if size > archive.MaxBytes || values > maxValues {
			return incomplete(fmt.Sprintf("it is over the limit of %d MiB or %d JSON values", archive.MaxBytes>>20, maxValues))
		}
		page, before := data.objects(keys...), len(all)
		for _, o := range page {
			if id := identity(o); !seen[id] {
				seen[id], all = true, append(all, o)
			}
		}
		listed += len(page)
		if number == 1 {
			total = data.total()
		}
		switch {
		case data.total() != total:
			return incomplete("directory_changed")
		case number > 1 && len(all)-before < len(page):
			return incomplete("pagination_repeated")
		case total < 0 && len(page) != pageSize, total >= 0 && listed >= total:
			return all, nil
		case len(page) == 0:
			return incomplete("directory_incomplete")
		}
	}
	return incomplete("page_budget_exhausted")
}

func (s Service) download(ctx context.Context, id, version string) ([]byte, error) {
	action, query := "GetSkillDownloadUrl", url.Values{"SkillId": {id}, "VersionId": {version}}
	if version == "" {
		action = "GetPremadeSkillDownloadUrl"
	}
	data, err := s.call(ctx, action, query)
	if err != nil {
		return nil, err
	}
	address := data.text("downloadurl")
	if address == "" {
		return nil, fmt.Errorf("%s: the answer has no DownloadUrl", action)
	}
	return getArchive(ctx, s.Client, address)
}

func getArchive(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	data, err := Get(ctx, client, address)
	if err == nil && !archive.Is(data) {
		err = archive.ErrFormat
	}
	if err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	return data, nil
}

// endpoint returns an action's URL. The service's URL may also be that of its documentation.
func (s Service) endpoint(action string, query url.Values) (string, error) {
	u, err := url.Parse(strings.TrimSpace(s.URL))
	if err != nil {
		return "", errors.New("the service's address is not a URL")
	}
	base := strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/openapi.json")
	if rest, ok := strings.CutSuffix(base, "/docs"); ok {
		base = rest + "/api/v1"
	}
	u.Path, u.RawPath, u.RawQuery, u.Fragment = base+"/"+action, "", query.Encode(), ""
	return u.String(), nil
}

// call returns the Data of a successful answer.
func (s Service) call(ctx context.Context, action string, query url.Values) (object, error) {
	address, err := s.endpoint(action, query)
	if err != nil {
		return nil, err
	}
	header := http.Header{"Accept": {"application/json"}, "Content-Type": {"application/json"}}
	if s.Token != "" {
		header.Set("Authorization", "Bearer "+s.Token)
	}
	if s.AccountID != "" {
		header.Set("X-Ksc-Account-Id", s.AccountID)
	}
	client := *cmp.Or(s.Client, http.DefaultClient)
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse } // credentials stay here
	body, _, err := get(ctx, &client, address, header)
	if status, ok := errors.AsType[*statusError](err); ok {
		body = status.body
	}
	envelope, malformed := parseObject(body)
	if err = cmp.Or(err, malformed); err == nil && !slices.Contains([]string{"", "0", "200"}, envelope.text("code")) {
		err = errors.New("refused")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w%s", action, err, s.details(envelope))
	}
	data, _ := parseObject(envelope["data"])
	return data, nil
}

func (s Service) details(envelope object) (text string) {
	for _, part := range [][2]string{{", code ", "code"}, {", request ", "requestid"}, {": ", "message"}} {
		if value := envelope.text(part[1]); value != "" {
			text += part[0] + value
		}
	}
	if s.Token != "" {
		text = strings.ReplaceAll(text, s.Token, "…")
	}
	return clip.Line(text, 500)
}
