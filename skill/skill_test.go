package skill_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"
	"unicode/utf16"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/skill"
)

func parse(text string) skill.Set {
	return skill.FS(fstest.MapFS{"folder/SKILL.md": {Data: []byte(text)}}, skill.Cache{})
}

func TestPublishedSkillsLoadHoweverTheyAreSaved(t *testing.T) {
	dir := testenv.Shared(t, "skills")
	data, err := os.ReadFile(filepath.Join(dir, "expected.json"))
	must(t, err)
	var expected map[string]struct{ Description, Folder string }
	must(t, json.Unmarshal(data, &expected))
	all := skill.Path(dir)
	same(t, len(all.All()), len(expected))
	same(t, problems(all), "")
	for name, want := range expected {
		s := get(t, all, name)
		same(t, s.Path, filepath.Join(dir, want.Folder, "SKILL.md"))
		data, err := os.ReadFile(s.Path)
		must(t, err)
		lf := strings.ReplaceAll(string(data), "\r\n", "\n")
		crlf, wide := strings.ReplaceAll(lf, "\n", "\r\n"), []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(crlf)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for _, text := range []string{lf, crlf, "\ufeff" + lf, "\n" + lf, "\ufeff\r\n" + crlf, string(wide)} {
			got := get(t, parse(text), name)
			same(t, got.Name, name)
			same(t, got.Description, want.Description)
			same(t, got.Body, s.Body)
		}
	}
}

func TestDeviationsLoad(t *testing.T) {
	long := strings.Repeat("x", 1025)
	for _, c := range []struct{ header, name, description, warning string }{
		{"name: folder\ndescription: Use when: x", "folder", "Use when: x", "not YAML (line 3"},
		{"name: folder\ndescription: Use when: x\n  and: y", "folder", "Use when: x and: y", "not YAML"},
		{"name: folder\nargument-hint: [a] [b]\ndescription: >-\n  One\n  two", "folder", "One two", "not YAML"},
		{"name: folder\ndescription: \"Say \"hi\" twice\"", "folder", `Say "hi" twice`, "not YAML"},
		{"name: folder\ndescription: `x` is good", "folder", "`x` is good", "not YAML"},
		{"name:folder\ndescription:tight", "folder", "tight", "not YAML"},
		{"name: folder\ndescription: |\n  One\n\n  ---\n  two", "folder", "One --- two", ""},
		{"name: folder\ndescription:\n  On the next line", "folder", "On the next line", ""},
		{"name: folder\ndescription: [draft, rough]", "folder", "[draft, rough]", ""},
		{"Name: folder\nDescription: 'It''s so'", "folder", "It's so", ""},
		{"name: folder\ndescription: d\nmetadata:\n  name: inner\n  n: 1\n  list: [1]", "folder", "d", ""},
		{"name: other\ndescription: d", "other", "d", "differs from that of its folder"},
		{"name: PDF Tools\ndescription: d", "PDF Tools", "d", "lower-case"},
		{"name: \"a\\e[2Jb\"\ndescription: d", "folder", "d", "visible characters"},
		{"description: d", "folder", "d", "no name"},
		{"name: folder", "folder", "", "no description"},
		{"name: folder\ndescription: " + long, "folder", long, "1025 characters"},
	} {
		for _, body := range []string{"", "\nA\n---\nname: no\n---\nB"} {
			s := get(t, parse("---\n"+c.header+"\n---"+body), c.name)
			same(t, s.Description, c.description)
			same(t, s.Body, strings.TrimSpace(body))
			same(t, s.Warnings == nil, c.warning == "")
			holds(t, fmt.Sprint(s.Warnings), c.warning)
		}
	}
	same(t, get(t, parse("<!-- A\nlicence -->\n\n"+md("a")), "a").Description, "About a.")
	same(t, get(t, parse("# Plain\nNo front matter."), "folder").Body, "# Plain\nNo front matter.")
}

func TestOtherKeysAreKept(t *testing.T) {
	for _, tools := range []string{"Read Bash(git commit:*) Bash(a, b)", "Read, Bash(git commit:*), Bash(a, b)", "\n  - Read\n  - Bash(git commit:*)\n  - Bash(a, b)"} {
		s := get(t, parse("---\nversion: 1.10\nuser-invocable: true\nmetadata: {tags: [a, b]}\nallowed-tools: "+tools+"\n---"), "folder")
		same(t, strings.Join(s.AllowedTools, "|"), "Read|Bash(git commit:*)|Bash(a, b)")
		same(t, fmt.Sprintf("%s %v %v", s.Version, s.Tags, s.Header["user-invocable"]), "1.10 [a b] true")
	}
}

func TestABadSkillIsNamedAndStopsNoOther(t *testing.T) {
	set := skill.Path(tree(t, files{
		"good/SKILL.md": md("good"), "open/SKILL.md": "---\nname: open\n", "yaml/SKILL.md": "---\nname: [x\n---\nBody",
		"binary/SKILL.md": "a\x00b", "empty/SKILL.md": "", "huge/SKILL.md": md("huge") + strings.Repeat("x", 512<<10), "dangling": "-> nowhere",
		"key/SKILL.md": "-> ../id_rsa", "id_rsa": "A secret.", "gbk/SKILL.md": "---\nname: gbk\ndescription: \xc4\xe3\xba\xc3\n---",
	}))
	same(t, names(set), "good")
	holds(t, problems(set), "open/SKILL.md: its front matter never ends", "yaml/SKILL.md: its front matter is not YAML",
		"binary/SKILL.md: it is not text", "empty/SKILL.md: it is empty", "huge/SKILL.md: it is over the limit of 512 KiB", "dangling: no such file",
		"key/SKILL.md: it is a link to a file that has no front matter", "gbk/SKILL.md: it is not UTF-8 at line 3")
	holds(t, problems(skill.Path(filepath.Join(t.TempDir(), "typo"))), "typo: no such file")
}

func TestSearchingAFolder(t *testing.T) {
	elsewhere := tree(t, files{"linked/SKILL.md": md("linked"), "text.md": md("by-file")})
	dir := tree(t, files{
		"outer/SKILL.md": md("outer"), "outer/inner/SKILL.md": md("inner"), "outer/assets/SKILL.md": md("sample"),
		".curated/dotted/SKILL.md": md("dotted"), "lower/skill.md": md("lower"), "flat.md": md("flat"), "README.md": "# Skills",
		"node_modules/x/SKILL.md": md("vendored"), ".git/x/SKILL.md": md("git"), "1/2/3/4/5/6/7/SKILL.md": md("deep"),
		"linked": "-> " + elsewhere + "/linked", "again": "-> outer", "loop": "-> .", "by-file/SKILL.md": "-> " + elsewhere + "/text.md",
		"a/b/SKILL.md": md("OUTER"),
	})
	set := skill.Path(dir)
	same(t, names(set), "by-file dotted flat inner linked lower outer")
	same(t, len(set.Problems()), 1)
	holds(t, problems(set), "a/b/SKILL.md: it is shadowed")
	same(t, get(t, set, "linked").Dir, elsewhere+"/linked")
	same(t, get(t, set, "flat").Dir, "")
	same(t, get(t, skill.Path(dir+"/outer/SKILL.md"), "outer").Dir, dir+"/outer")
	same(t, names(skill.Path(dir+"/flat.md")), "flat")

	t.Setenv("HOME", dir+"/outer/inner")
	same(t, get(t, skill.Path(dir+"/outer"), "outer").Dir, "")
}

func TestAProjectIsNotTrusted(t *testing.T) {
	outside := tree(t, files{"x/SKILL.md": md("outside"), "secret": "a key"})
	set := skill.Project(tree(t, files{
		".belay/skills/one/SKILL.md": md("one"), ".agents/skills/one/SKILL.md": md("one") + "More.", "docs/two/SKILL.md": md("two"),
		".agents/skills/two": "-> ../../docs/two", ".agents/skills/x": "-> " + outside + "/x",
		".agents/skills/key/SKILL.md": "-> " + outside + "/secret", ".claude": "-> " + outside,
	}))
	same(t, names(set), "one two")
	holds(t, problems(set), ".agents/skills/one/SKILL.md: it is shadowed", "skills/x: it is a link out of the workspace", "key/SKILL.md: it is a link out")

	heavy := files{}
	for i := range 100 {
		heavy[fmt.Sprintf(".agents/skills/s%d/SKILL.md", i)] = "-> ../../../big"
	}
	heavy["big"] = strings.Repeat("x", 500<<10)
	set = skill.Project(tree(t, heavy))
	holds(t, problems(set), "the search ended early")
	same(t, len(set.All()) < 80, true)
}

func TestMatch(t *testing.T) {
	set := skill.Of(
		skill.Skill{Name: "pdf-tools", Description: "Fill in the forms of a document", Aliases: []string{"acrobat"}, Tags: []string{"print shop"}},
		skill.Skill{Name: "art", Description: "Draw a chart for the user", Examples: []string{"plot monthly sales"}},
		skill.Skill{Name: "周报", Description: "生成项目进度总结"},
	)
	for prompt, want := range map[string]string{
		"PDF-Tools":                       "[{pdf-tools 100 exact_name}]",
		"Use pdf tools, then art.":        "[{art 90 name} {pdf-tools 90 name}]",
		"open it in Acrobat":              "[{pdf-tools 80 alias}]",
		"plot sales for the print shop":   "[{pdf-tools 65 tag} {art 40 metadata}]",
		"draw a monthly chart plot sales": "[{art 55 metadata}]",
		"start the document for the user": "[]",
		"请写一份周报吧":                         "[{周报 90 name}]",
		"看看项目进度":                          "[{周报 50 metadata}]",
		"":                                "[]",
	} {
		same(t, fmt.Sprint(set.Match(prompt)), want)
	}
}

// BenchmarkList reports the time to list 1,000 skills as a multiple of the time
// to read their files. Its headers are in the forms that published skills have,
// a fifth of them with some that only the YAML parser reads.
func BenchmarkList(b *testing.B) {
	f := files{}
	about := strings.Repeat("Does one thing, and says when to use it. ", 6)
	for i := range 1000 {
		header := []string{
			"description: " + about, "description: '" + about + "'\nlicense: MIT", "description: \"" + about + "\"",
			"description: >\n  " + about + "\nmetadata:\n  version: \"1.0\"", "description: " + about + "\nallowed-tools: [Read, Bash]",
		}[i%5]
		f[fmt.Sprintf("skill-%d/SKILL.md", i)] = fmt.Sprintf("---\nname: skill-%d\n%s\n---\n", i, header) + strings.Repeat("A line of the instructions, of a usual length — or so.\n", 120)
	}
	dir := tree(b, f)
	var reading, listing time.Duration
	for b.Loop() {
		began := time.Now()
		for name := range f {
			if _, err := os.ReadFile(filepath.Join(dir, name)); err != nil {
				b.Fatal(err)
			}
		}
		read := time.Now()
		same(b, len(skill.Path(dir).All()), len(f))
		reading, listing = reading+read.Sub(began), listing+time.Since(read)
	}
	b.ReportMetric(float64(listing)/float64(b.N), "ns/op")
	b.ReportMetric(float64(listing)/float64(reading), "x-reading")
}
