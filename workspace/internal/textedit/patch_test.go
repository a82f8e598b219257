package textedit

import (
	"fmt"
	"strings"
	"testing"
)

func patched(text, body string) (string, error) {
	files, err := ParsePatch("*** Begin Patch\n*** Update File: f\n" + body + "\n*** End Patch\n")
	if err != nil {
		return "", err
	}
	file, err := Decode([]byte(text)).Patch(files[0].Hunks)
	return string(file.Bytes()), err
}

func TestPatch(t *testing.T) {
	const twins = "func a() {\n\tx\n}\n\nfunc b() {\n\tx\n\ty\n}\n"
	for _, c := range []struct{ text, body, want string }{
		{"a\nb\nc\n", "@@\n a\n-b\n+B\n c", "a\nB\nc\n"},
		{"a\nb\nc\n", "-b\n+B\n", "a\nB\nc\n"},
		{"a\nb\nc\n", "@@ -1,2 +1,1 @@\n a\n-b", "a\nc\n"},
		{"\ufeffa \r\n\r\nb", " a\n\n-b\n+B\n+C", "\ufeffa \r\n\r\nB\r\nC"},
		{"a\n", "@@\n+end", "a\nend\n"},
		{"", "+a", "a\n"},
		{"x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"},
		{"x\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\n"},
		{"caf\xe9\nb\n", "-b\n+c", "caf\xe9\nc\n"},
		{twins, "@@ func b() {\n-\tx\n+\tz\n@@ func b() {\n-\ty", "func a() {\n\tx\n}\n\nfunc b() {\n\tz\n}\n"},
		{twins, "@@ func b() {\n func b() {\n-\tx", "func a() {\n\tx\n}\n\nfunc b() {\n\ty\n}\n"},
		{twins, "@@ func a() {\n+\tw", strings.Replace(twins, "\tx", "\tw\n\tx", 1)},
		{twins, "@@ func b\n-\tx", "func a() {\n\tx\n}\n\nfunc b() {\n\ty\n}\n"},
		{twins, "@@ func b() {\n-\tx\n@@ func b() {\n+\tw", "func a() {\n\tx\n}\n\nfunc b() {\n\tw\n\ty\n}\n"},

		{twins, "@@ func\n-\tx", "error: the lines of hunk 1 were not found"},
		{"a\nb\nc\n", "-c\n@@\n-a", "error: hunk 2 fits at line 1, which is too early"},
		{"a\nb\nc\n", "-a\n b\n@@\n b\n-c", "error: hunk 2 fits at line 2, which is too early"},
		{twins, "-\tx", "error: hunk 1 fits at both line 2 and line 6"},
		{twins, "@@ func c() {\n-\tx", "error: the lines of hunk 1 were not found"},
		{twins, "-y", "error: the lines of hunk 1 were not found"},
		{"caf\xe9\nb\n", "-b\n+é", "error: it is not UTF-8"},
		{"a\n", "a", `error: line 3, "a", must start with a space`},
		{"a\n", "@@", "error: it changes nothing in f"},
	} {
		got, err := patched(c.text, c.body)
		if err != nil && !strings.HasPrefix(fmt.Sprint("error: ", err), c.want) || err == nil && got != c.want {
			t.Errorf("%q on %q: got %q, %v, want %q", c.body, c.text, got, err, c.want)
		}
	}
	if _, err := ParsePatch("*** Begin Patch\n*** Add File: f\n+half"); err == nil {
		t.Error("a cut patch was taken")
	}
}

func FuzzPatch(f *testing.F) {
	f.Add("a\nb\n", "@@ a\n-b\n+c\n*** End of File")
	f.Add("a\r\nb", " a\n\n@@\n+x")
	f.Fuzz(func(t *testing.T, text, body string) {
		got, err := patched(text, body)
		if err == nil && !strings.ContainsAny(body, "+-") && got != text {
			t.Errorf("context alone made %q of %q", got, text)
		}
	})
}
