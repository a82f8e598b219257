package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/flood"
)

func TestLargeFileIsRefusedAtItsFirstFault(t *testing.T) {
	for _, c := range []struct{ head, line, want string }{
		{"", "k%d = 1", "line 1: k0 is not a setting"},
		{"", "[t%d]", "line 1: t0 is not a setting"},
		{"[policy]\n", "k%d = 1", "line 2: policy.k0 is not a setting"},
		{"", "agents.a%d = {k = 1}", "line 1: agents.a0.k is not a setting"},
		{"", "[agents.a%d]", "line 5001: the file has more than 10000 keys"},
		{"[providers.p.headers]\n", "k%d = ''", "line 9999: the file has more than 10000 keys"},
	} {
		data := []byte(c.head)
		for i := 0; len(data) < maxFileSize-100; i++ {
			data = fmt.Appendf(data, c.line+"\n", i)
		}
		flood.AllocatesAtMost(t, 24<<20, func() {
			if _, _, err := parseFile(data); !strings.HasPrefix(fmt.Sprint(err), c.want) {
				t.Errorf("%s: got %v, want %s", c.line, err, c.want)
			}
		})
	}
}
