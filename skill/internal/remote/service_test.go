package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func page(from, to int, total string) string {
	var items []string
	for i := from; i < to; i++ {
		items = append(items, fmt.Sprintf(`{"skill_id": %d, "name": "s%[1]d"}`, i))
	}
	return `{"code": "200", "data": {` + total + `"items": [` + strings.Join(items, ",") + `]}}`
}

func TestPaging(t *testing.T) {
	for name, c := range map[string]struct {
		page    func(n int) string
		want    int
		trouble string
	}{
		"as asked":          {func(n int) string { return page(n*100, min(n*100+100, 250), `"total_count": 250,`) }, 250, ""},
		"with no total":     {func(n int) string { return page(n*100, min(n*100+100, 200), "") }, 200, ""},
		"in smaller pages":  {func(n int) string { return page(n*20, min(n*20+20, 45), `"TotalCount": "45",`) }, 45, ""},
		"all at once":       {func(int) string { return page(0, 130, "") }, 130, ""},
		"always the first":  {func(int) string { return page(0, 100, `"TotalCount": 300,`) }, 100, "pagination_repeated"},
		"while it changes":  {func(n int) string { return page(n*100, n*100+100, fmt.Sprintf(`"TotalCount": %d,`, 300+n)) }, 200, "directory_changed"},
		"short of a total":  {func(n int) string { return page(n*100, min(n*100+100, 120), `"TotalCount": 300,`) }, 120, "directory_incomplete"},
		"without end":       {func(n int) string { return page(n, n+1, `"TotalCount": 999,`) }, maxPages, "page_budget_exhausted"},
		"for another space": {func(int) string { return page(0, 1, `"SkillSpaceId": "other",`) }, 0, `for space "other"`},
		"refused":           {func(int) string { return `{"Code": 403, "RequestId": "r1", "Message": "bad secret"}` }, 0, "ListSkillsBySpaceId: refused, code 403, request r1: bad …"},
		"not JSON":          {func(int) string { return "<html>" }, 0, "not a JSON object"},
	} {
		address := serve(t, func(w http.ResponseWriter, r *http.Request) {
			n, _ := strconv.Atoi(r.FormValue("PageNumber"))
			if r.URL.Path != "/api/v1/ListSkillsBySpaceId" || r.FormValue("SpaceId") != "mine" {
				t.Errorf("asked for %s", r.URL)
			}
			_, _ = io.WriteString(w, c.page(n-1))
		})
		refs, err := Service{URL: address + "/docs/?x=1#y", Token: "secret"}.Skills(t.Context(), "mine")
		if len(refs) != c.want || (err == nil) != (c.trouble == "") || !strings.Contains(fmt.Sprint(err), c.trouble) {
			t.Errorf("%s: got %d skills and %v, want %d and %q", name, len(refs), err, c.want, c.trouble)
		}
	}
}

func TestOnlyWhatMayPassIsRetried(t *testing.T) {
	for _, c := range []struct{ status, failures, want int }{{503, 1, 2}, {429, 2, 3}, {500, 9, attempts}, {401, 9, 1}, {0, 1, 2}} {
		asked := make(chan bool, 9)
		address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			asked <- true
			if len(asked) <= c.failures && c.status == 0 {
				w.Header().Set("Content-Length", "99") // cut off
			} else if len(asked) <= c.failures {
				w.WriteHeader(c.status)
			}
		})
		_, err := Get(t.Context(), nil, address+"/?signature=secret")
		if len(asked) != c.want || (err == nil) != (c.failures < c.want) || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%+v: asked %d times, and got %v", c, len(asked), err)
		}
	}
}

func TestCredentialsFollowNoRedirect(t *testing.T) {
	elsewhere := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("got %v", r.Header) })
	address := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere, http.StatusFound) })
	if _, err := (Service{URL: address, Token: "secret"}).Public(t.Context()); !strings.Contains(fmt.Sprint(err), "302") {
		t.Error(err)
	}
}

func TestADownloadIsBoundedAndItsAddressSecret(t *testing.T) {
	endless := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 1<<20))
		}
	})
	if _, err := Get(t.Context(), nil, endless); !strings.Contains(fmt.Sprint(err), "limit of 20 MiB") {
		t.Error(err)
	}
	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if _, err := Get(t.Context(), nil, hangsUp+"/secret?signature=secret"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Error(err)
	}
}

func FuzzObject(f *testing.F) {
	f.Add(page(0, 2, `"TotalCount": 2, "Tags": "a, b",`))
	f.Fuzz(func(t *testing.T, text string) {
		envelope, _ := parseObject([]byte(text))
		data, _ := parseObject(envelope["data"])
		for _, o := range append(data.objects("items"), data) {
			for _, tag := range o.list("tags") {
				if tag == "" || o.total() < -1 {
					t.Fatalf("%q gave an empty tag or a negative total", text)
				}
			}
		}
	})
}
