package tomlscan

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func TestLimits(t *testing.T) {
	const many, deep = "line 2: the file has more than 10000", "line 2: tables and lists are nested more than 100"
	for _, c := range []struct {
		document func(n int) string
		most     int
		want     string
	}{
		{func(n int) string { return "a = [" + strings.Repeat("1,", n) + "]" }, 9999, many},
		{func(n int) string { return "a = [" + strings.Repeat("{b=1},", n) + "]" }, 4999, many},
		{func(n int) string { return strings.Repeat("a.", n) + "a = 1" }, 99, deep},
		{func(n int) string { return "[" + strings.Repeat("a.", n) + "a]" }, 99, deep},
		{func(n int) string { return "a = " + strings.Repeat("[", n) + "1" + strings.Repeat("]", n) }, 99, deep},
		{func(n int) string { return "a = " + strings.Repeat("{a=", n) + "1" + strings.Repeat("}", n) }, 99, deep},
	} {
		check := func(n int) error { return Check([]byte("\n"+c.document(n)), func([]string) error { return nil }) }
		if err := check(c.most); err != nil {
			t.Errorf("%s at the limit: %v", c.document(2), err)
		}
		if err := check(c.most + 1); !strings.HasPrefix(fmt.Sprint(err), c.want) {
			t.Errorf("%s past the limit: got %v, want %s", c.document(2), err, c.want)
		}
	}
}

// No value reaches the decoder under a path that was not visited.
func FuzzCheck(f *testing.F) {
	f.Add("a.b = 1\n[c.'d e']\nf = [{g = {h = 1}}, [2, {i = 3}]]\n# note\n[[j]]\nk = 1\n[j.l]\nm = 2")
	f.Fuzz(func(t *testing.T, document string) {
		visited := map[string]bool{}
		err := Check([]byte(document), func(path []string) error {
			visited[fmt.Sprintf("%q", path)] = true
			return nil
		})
		var top map[string]any
		if err != nil || toml.Unmarshal([]byte(document), &top) != nil {
			return
		}
		var walk func(value any, path []string)
		walk = func(value any, path []string) {
			switch value := value.(type) {
			case map[string]any:
				for key, member := range value {
					walk(member, append(path, key))
				}
			case []any:
				for _, item := range value {
					walk(item, path)
				}
			default:
				if !visited[fmt.Sprintf("%q", path)] {
					t.Errorf("%q was not visited", path)
				}
			}
		}
		walk(top, nil)
	})
}
