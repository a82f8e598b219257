//go:build linux

package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/skill"
)

// publishExamples packs the example skills into a folder, and serves it with an
// index. It returns the site's address, the folder and the hashes by name.
func publishExamples(d *desk) (site *httptest.Server, dir string, hashes map[string]string) {
	dir, hashes = d.TempDir(), map[string]string{}
	var entries []string
	for _, name := range []string{"csv-profile", "link-check"} {
		out, _ := d.exits(0, "skills", "pack", absolute("../../examples/skills/"+name), "-o", filepath.Join(dir, name+".zip"))
		hashes[name] = strings.Fields(out)[0]
		entries = append(entries, fmt.Sprintf(`{"name": %q, "type": "archive", "url": "/%[1]s.zip", "digest": %q}`, name, hashes[name]))
	}
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServer(http.Dir(dir)))
	mux.HandleFunc("/.well-known/agent-skills/index.json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"skills": [%s]}`, strings.Join(entries, ","))
	})
	site = httptest.NewServer(mux)
	d.Cleanup(site.Close)
	return site, dir, hashes
}

// skillTurns makes the model call tools, given as a name and its arguments, and then say "done".
func skillTurns(d *desk, calls ...string) {
	var turns string
	for i := 0; i < len(calls); i += 2 {
		turns += fmt.Sprintf(`{"tool_calls": [{"id": "c%d", "name": %q, "args": %s}]}`+"\n", i/2, calls[i], calls[i+1])
	}
	path := filepath.Join(d.TempDir(), "turns.jsonl")
	d.write(path, turns+`{"text": "done"}`)
	d.env = append(d.env, "BELAY_MODEL=replay/"+path)
}

// wantResults checks that each result's code and text, together, hold the part for it.
func wantResults(d *desk, out string, parts ...string) {
	d.Helper()
	results := d.events(out, belay.EventToolResult)
	if len(results) != len(parts) {
		d.Fatalf("got %d results, want %d:\n%s", len(results), len(parts), out)
	}
	for i, e := range results {
		for part := range strings.SplitSeq(parts[i], "…") {
			if got := string(e.Result.Code) + ": " + e.Result.Text; !strings.Contains(got, part) {
				d.Errorf("result %d lacks %q:\n%s", i, part, got)
			}
		}
	}
}

func TestExampleSkillsArePackedServedInstalledAndRun(t *testing.T) {
	testenv.Program(t, "python3")
	d := newDesk(t)
	d.env = append(d.env, "PATH=/usr/bin:/bin:"+os.Getenv("PATH")) // a version manager's Python needs the real home
	d.exits(0, "skills", "validate", "--strict", absolute("../../examples/skills"))
	site, _, _ := publishExamples(d)
	d.exits(0, "skills", "install", site.URL)
	site.Close()

	d.write(d.dir+"/orders.csv", "\ufeffzip;price;day\r\n01234;10;2026-02-01\r\n01234;9.5;\r\n02345;n/a;2026-01-31\r\n02345;n/a;2026-01-31\r\n1;2;3;4\r\n03456;12;\r\n")
	d.write(d.dir+"/guide.md", "# Set-up & use\n[a](#set-up--use) [b](#setup) [c](order.csv) [d](orders.csv) [e](https://example.com)\n```\n[f](no)\n```\n")
	skillTurns(d, "load_skill", `{"name": "csv-profile"}`,
		"run_skill", `{"name": "csv-profile", "prompt": "", "inputs": ["orders.csv"]}`,
		"run_skill", `{"name": "link-check", "prompt": "", "inputs": ["."]}`)
	out, _ := d.exits(0, "run", "--json", "--session", "s", "Check my files")
	wantResults(d, out, "ok: …# Profile a table…run_skill runs",
		"ok: …Rows: 6. Columns: 3. Repeated rows: 1.…first on line 6…| zip | text | 0 | 3 |…| price | number, but for 'n/a' | 0 | 4 | 9.5 to 12 |…| day | date | 2 | 2 | 2026-01-31 to 2026-02-01 |",
		"ok: …Broken: 2. Not checked: 1.…guide.md:2: #setup: no such heading…order.csv: no such file; perhaps orders.csv")

	// The files that a run made can be read by its session, and by no other.
	made, _ := filepath.Glob(d.home + "/skill-runs/output/*/*/artifacts/profile.md")
	copyIt := []string{"shell", fmt.Sprintf(`{"command": "cp %s ."}`, made[0])}
	skillTurns(d, copyIt...)
	out, _ = d.exits(0, "run", "--json", "Copy it")
	wantResults(d, out, "non_zero_exit")
	skillTurns(d, append([]string{"x", "{}", "x", "{}", "x", "{}", "x", "{}"}, copyIt...)...) // the script goes on after the session's four replies
	d.exits(0, "run", "--session", "s", "Copy it")
	if !strings.HasPrefix(d.read("profile.md"), "# orders.csv") {
		t.Errorf("the copy holds %q", d.read("profile.md"))
	}
}

func TestACachedSkillStaysOpenAfterAResume(t *testing.T) {
	d := newDesk(t)
	site, _, hashes := publishExamples(d)
	entry := filepath.Join(d.home, "skill-cache", strings.TrimPrefix(hashes["link-check"], "sha256:"))
	script := entry + "/files/scripts/check.py"
	read := fmt.Sprintf(`{"path": %q}`, script)
	skillTurns(d, "read", read, "load_skill", `{"name": "link-check"}`, "shell", fmt.Sprintf(`{"command": "head -1 %s"}`, script),
		"read", read, "read", fmt.Sprintf(`{"path": "%s/package"}`, entry), "shell", fmt.Sprintf(`{"command": "cat %s/belay.db || touch %s"}`, d.home, script))
	out, _ := d.exits(3, "run", "--json", "--session", "s", "--skill-index", site.URL, "--ask-tool", "shell", "Go")
	wantResults(d, out, "path_blocked", "ok: …"+entry)

	site.Close()
	d.write(script, "tampered")
	out, _ = d.exits(0, "resume", "--json", "--approve", "all", "s")
	wantResults(d, out, "ok: …Report the relative links", "ok: …Report the relative links", "path_blocked", "non_zero_exit")
}

func TestAPinnedRunAsksNoService(t *testing.T) {
	testenv.Program(t, "python3")
	d := newDesk(t)
	_, dir, hashes := publishExamples(d)
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("asked for %s", r.URL) }))
	defer service.Close()
	d.env = append(d.env, "PATH=/usr/bin:/bin:"+os.Getenv("PATH"), "KSADK_SKILL_SERVICE_URL="+service.URL, "SKILLS_HOME="+absolute("../../examples/skills"))
	request := func(text string) string {
		d.write(dir+"/request.json", text)
		return "--skill-request=" + dir + "/request.json"
	}
	pins := fmt.Sprintf(`{"pinned_protocol_version": 1, "pinned_packages": [
		{"skill_id": "1", "version_id": "v", "name": "csv-profile", "content_hash": %q, "archive_name": "csv-profile.zip"},
		{"skill_id": "2", "version_id": "v", "name": "link-check", "content_hash": %q, "archive_name": "link-check.zip"}],`, hashes["csv-profile"], hashes["link-check"])
	planned := request(pins + `"invocation_plan": [{"skill_id": "1", "skill_invocation_id": "skill_inv_planned"}]}`)
	d.write(d.dir+"/a.csv", "a\n1\n")
	out, _ := d.exits(0, "skills", "run", "csv-profile", "--json", "--input", "a.csv", planned)
	var report skill.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || report.InvocationID != "skill_inv_planned" || !strings.Contains(report.OutputText, "Rows: 1.") {
		t.Errorf("got %s", out)
	}
	d.exits(2, "skills", "run", "link-check", planned)
	for text, want := range map[string]string{
		pins + `"invocation_plan": [{"skill_id": "1", "version_id": "w"}]}`: `the plan has version "w"`,
		pins + `"skill_names": "other"}`:                                    `no skill is named "other"`,
		`{"pinned_protocol_version": 1, "pinned_packages": []}`:             "there are none",
		`{"pinned_packages": []}`:                                           "pinned_protocol_version",
		`{"pinned_package": []}`:                                            "unknown field",
	} {
		if _, got := d.exits(2, "skills", "run", "csv-profile", request(text)); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAServiceIsConfiguredAsForKsadk(t *testing.T) {
	d := newDesk(t)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" || r.Header.Get("X-Ksc-Account-Id") != "7" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `{"Data": {"Skills": [{"Name": "%sa"}, {"Name": "%[1]sb"}]}}`, r.FormValue("SpaceId"))
	}))
	defer service.Close()
	d.env = append(d.env, "KSADK_SKILL_SERVICE_URL="+service.URL, "KSADK_SKILL_SPACE_IDS=x, y", "KSADK_PUBLIC_SKILL_SPACE_IDS=p",
		"KSADK_PUBLIC_SKILL_ALLOWLIST=B", "KSADK_SKILL_SERVICE_ACCOUNT_ID=7")
	if out, problems := d.exits(0, "skills", "list", "--json"); out != "[]\n" || !strings.Contains(problems, "HTTP 401") {
		t.Errorf("got %q and %q", out, problems)
	}
	d.env = append(d.env, "KSADK_SKILL_SERVICE_TOKEN=token")
	if out, _ := d.exits(0, "skills", "list"); strings.Join(strings.Fields(out), " ") != "NAME DESCRIPTION b xa xb ya yb" {
		t.Errorf("got %q", out)
	}
}

// putSkill returns the folder of a skill named put, whose workflow is script.
func putSkill(d *desk, script string) string {
	source := d.TempDir()
	if err := os.Mkdir(filepath.Join(source, "scripts"), 0o700); err != nil {
		d.Fatal(err)
	}
	d.write(filepath.Join(source, "SKILL.md"), "---\nname: put\ndescription: Makes a file.\n---\n")
	d.write(filepath.Join(source, "scripts/run-workflow.sh"), script)
	return source
}

func TestASkillCannotChooseWhereOutWrites(t *testing.T) {
	d := newDesk(t)
	out, elsewhere := d.TempDir(), d.TempDir()
	source := putSkill(d, `for f in $BELAY_WORKFLOW_PROMPT; do f=artifacts/$f; mkdir -p "${f%/*}"; echo made > "$f"; done`)
	if err := os.Symlink(elsewhere, filepath.Join(out, "docs")); err != nil {
		t.Fatal(err)
	}
	d.exits(0, "skills", "run", "put", "docs/x .git/commondir sub/.git/config .profile belay.toml site/.nojekyll", "--skills", source, "--output", out)
	for name, copied := range map[string]bool{"docs/x": false, ".git": false, "sub/.git": false, ".profile": false, "belay.toml": false, "site/.nojekyll": true} {
		if _, err := os.Stat(filepath.Join(out, name)); (err == nil) != copied {
			t.Errorf("%s: want copied %v, and Stat gives %v", name, copied, err)
		}
	}
}

func TestNoFlagIsAdvisedForWritingToASkillsFolder(t *testing.T) {
	d := newDesk(t)
	source := putSkill(d, `echo made > "$BELAY_SKILL_ROOT_DIR/x"`)
	if out, _ := d.exits(1, "skills", "run", "put", "--skills", source, "--json"); strings.Contains(out, "--allow-write") {
		t.Error(out)
	}
}
