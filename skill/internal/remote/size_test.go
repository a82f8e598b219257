package remote

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/flood"
)

func TestIndexOfTinyEntries(t *testing.T) {
	for entries, want := range map[int]string{6_000_000: "limit of 500000 JSON values", 50_000: "more entries have faults"} {
		body := []byte(`{"skills":[` + strings.Repeat("{},", entries) + `{}]}`)
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
		defer s.Close()
		flood.AllocatesAtMost(t, 80<<20, func() {
			_, err := Index(t.Context(), s.Client(), s.URL)
			if got := fmt.Sprint(err); !strings.Contains(got, want) || len(got) > 2000 {
				t.Errorf("%d entries: got %.3000s, want %s", entries, got, want)
			}
		})
	}
}

func TestPagesShareOneLimit(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"Data":{"Total":1000,"Skills":[{"SkillId":%q,"Description":"%s"}]}}`, r.FormValue("PageNumber"), strings.Repeat("x", 6<<20))
	}))
	defer s.Close()
	refs, err := Service{URL: s.URL, Client: s.Client()}.Public(t.Context())
	if len(refs) != 3 || !strings.Contains(fmt.Sprint(err), "limit of 20 MiB") {
		t.Errorf("got %d pages of 6 MiB, want 3: %v", len(refs), err)
	}
}
