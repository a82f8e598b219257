package skill_test

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/skill"
)

func sum(data string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(data))) }

func pack(t *testing.T, f files) string {
	data, hash, err := skill.Pack(tree(t, f))
	must(t, err)
	same(t, hash, sum(string(data)))
	return string(data)
}

// A site serves files, in which {{url}} stands for its own address.
type site struct {
	url       string
	downloads atomic.Int32
}

func serve(t *testing.T, f files) *site {
	s := &site{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		text, ok := f[r.URL.Path+"?"+r.FormValue("SkillId")]
		if !ok {
			text, ok = f[r.URL.Path]
		}
		api := strings.HasPrefix(r.URL.Path, "/api/")
		same(t, r.Header.Get("Authorization") == "Bearer token", api)
		if !api && !strings.HasSuffix(r.URL.Path, ".json") {
			s.downloads.Add(1)
		}
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = fmt.Fprint(w, strings.ReplaceAll(text, "{{url}}", "http://"+r.Host))
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// service lists the skill a, with a hash that is right unless one is given.
func service(t *testing.T, hash string) (*site, skill.Service) {
	zip := pack(t, files{"SKILL.md": md("a"), "notes.txt": "notes"})
	s := serve(t, files{
		"/api/ListSkillSpaces": `{"Data": {"SkillSpaces": [{"SkillSpaceId": "mine"}]}}`,
		"/api/ListSkillsBySpaceId": `{"Code": 0, "Data": {"Skills": [
			{"SkillId": "id-a", "VersionId": "v1", "Name": "a", "Description": "Listed", "Status": "Active", "Tags": "x, y", "ContentHash": "` + cmp.Or(hash, strings.ToUpper(sum(zip)[7:])) + `"},
			{"SkillId": "id-off", "Name": "off", "Status": "deleted"}, {"SkillId": "id-md5", "Name": "md5", "ContentHash": "md5:00"},
			{"SkillId": "id-lost", "VersionId": "v1", "Name": "lost"}]}}`,
		"/api/ListAvailablePremadeSkills":      `{"data": {"items": [{"skill_id": "id-p", "name": "p"}]}}`,
		"/api/GetSkillDownloadUrl?id-a":        `{"Data": {"DownloadUrl": "{{url}}/a.zip?signature=secret"}}`,
		"/api/GetSkillDownloadUrl?id-lost":     `{"Data": {"DownloadUrl": "{{url}}/lost.zip?signature=secret"}}`,
		"/api/GetPremadeSkillDownloadUrl?id-p": `{"data": {"download_url": "{{url}}/p.zip"}}`,
		"/a.zip":                               zip,
		"/p.zip":                               zipOf(t, entry{name: "p/z/SKILL.md", text: md("z")}, entry{name: "p/SKILL.md", text: md("p")}),
	})
	return s, skill.Service{URL: s.url + "/api", Token: "token"}
}

func TestAServiceIsAskedOnlyForWhatIsUsed(t *testing.T) {
	site, service := service(t, "")
	cache := newCache(t)
	set := service.Skills(t.Context(), cache)
	same(t, names(set), "a lost")
	holds(t, problems(set), `skill "md5": the hash "md5:00" is not sha256`)
	same(t, site.downloads.Load(), 0)

	events, _ := play(t, offered(set, skill.Config{}), load("a"), load("lost"), load("A"))
	same(t, events.codes(), "ok tool_error ok")
	holds(t, events.results()[0].Text, "Body of a", "notes.txt")
	holds(t, events.results()[1].Text, "HTTP 404", "!secret")
	const loaded = "load.started manifest.parsed load.completed "
	same(t, events.story(t), "package.downloaded package.hash_verified package.extracted "+loaded+"load.started load.failed:load_failed package.cache_hit "+loaded)

	service.Spaces, service.Public = []string{"mine"}, true
	set = service.Skills(t.Context(), cache)
	events, _ = play(t, offered(set, skill.Config{}), load("a"), load("p"), load("P"))
	same(t, site.downloads.Load(), 3) // a, lost and p
	holds(t, fmt.Sprint(events.results()[1]), "Body of p", "without a hash")
	cache.RequireHash = true
	same(t, names(service.Skills(t.Context(), cache)), "a")
}

func TestAWrongHashIsRefusedOrKeptApart(t *testing.T) {
	_, service := service(t, sum("other"))
	cache := newCache(t)
	events, _ := play(t, offered(service.Skills(t.Context(), cache), skill.Config{}), load("a"))
	holds(t, events.results()[0].Text, "does not have the expected hash", "!Body of a")
	holds(t, events.story(t), "package.hash_verified:hash_verification_failed")
	kept, _ := filepath.Glob(cache.Dir + "/[^.]*")
	same(t, len(kept), 0)

	cache.AllowHashMismatch = true
	set := service.Skills(t.Context(), cache)
	holds(t, problems(set), "md5:00")
	events, _ = play(t, offered(set, skill.Config{}), load("a"))
	holds(t, fmt.Sprint(events.results()[0]), "Body of a", "/unverified-", "used unverified")
	planned, err := set.Planned(skill.Plan{Invocations: []skill.Invocation{{SkillID: "id-a", VersionID: "v1", Hash: sum("other")}}})
	must(t, err)
	cache.AllowHashMismatch = false
	for _, set := range []skill.Set{planned, service.Skills(t.Context(), cache)} {
		_, err := get(t, set, "a").Fetch(t.Context())
		same(t, errors.Is(err, skill.ErrHashMismatch), true)
	}
}

func TestTheWellKnownIndex(t *testing.T) {
	tgz, shy := tarOf(t, entry{name: "./SKILL.md", text: md("tar")}), "---\nname: shy\ndisable-model-invocation: true\n---\nBody of shy."
	site := serve(t, files{
		"/.well-known/agent-skills/index.json": `{"$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", "skills": [
			{"name": "text", "type": "skill-md", "url": "text/SKILL.md", "digest": "` + sum(md("text")) + `"},
			{"name": "shy", "type": "skill-md", "url": "/shy", "digest": "` + sum(shy) + `"},
			{"name": "tar", "type": "archive", "url": "{{url}}/t", "digest": "` + sum(tgz) + `"},
			{"name": "bare", "type": "archive", "url": "/t"}, {"name": "odd", "type": "oci", "url": "/t", "digest": "x"}]}`,
		"/.well-known/agent-skills/text/SKILL.md": md("text"), "/t": tgz, "/shy": shy,
		"/old/.well-known/skills/index.json":   `{"skills": [{"name": "old", "files": ["SKILL.md", "a/b"]}, {"name": "up", "files": ["../x"]}]}`,
		"/old/.well-known/skills/old/SKILL.md": md("old"), "/old/.well-known/skills/old/a/b": "",
		"/next.json": `{"$schema": "9", "skills": []}`,
	})
	cache := newCache(t)
	set := skill.Join(skill.Index(t.Context(), site.url, cache), skill.Index(t.Context(), site.url+"/old", cache), skill.Index(t.Context(), site.url+"/next.json", cache))
	holds(t, problems(set), `"bare" has no digest`, `"odd" has the unknown type`, `the schema "9"`)
	events, _ := play(t, offered(set, skill.Config{}), load("text"), load("tar"), load("old"), load("up"), load("shy"))
	same(t, events.codes(), "ok ok ok tool_error tool_error")
	for i, want := range []string{"Body of text", "Body of tar", "It holds: a/b", "plain relative paths", "only a user"} {
		holds(t, events.results()[i].Text, want)
	}
}

func TestPinsAndPlans(t *testing.T) {
	a, b := pack(t, files{"SKILL.md": md("a")}), pack(t, files{"SKILL.md": md("b")})
	dir, cache := tree(t, files{"a.zip": a, "b.zip": b, "link.zip": "-> a.zip"}), newCache(t)
	pinA, pinB := skill.Pin{ID: "id-a", VersionID: "v1", Name: "a", Hash: sum(a), Path: dir + "/a.zip"}, skill.Pin{ID: "id-b", VersionID: "v1", Name: "b", Hash: sum(b), Path: dir + "/b.zip"}
	set, err := skill.Pinned(t.Context(), cache, pinA, pinB)
	must(t, err)
	cache.AllowHashMismatch = true
	for want, spoil := range map[string]func(*skill.Pin){
		"expected hash": func(p *skill.Pin) { p.Path = pinB.Path }, "is a link": func(p *skill.Pin) { p.Path = dir + "/link.zip" },
		`names it "a"`: func(p *skill.Pin) { p.Name = "c" }, "another has its id": func(p *skill.Pin) { p.Name = "B" }, "needs an id": func(p *skill.Pin) { p.VersionID = "" },
	} {
		pin := pinA
		spoil(&pin)
		_, err := skill.Pinned(t.Context(), cache, pinB, pin)
		holds(t, fmt.Sprint(err), want)
	}

	set = skill.Join(set, inline("local"))
	good := skill.Invocation{SkillID: "id-a", VersionID: "v1", Hash: sum(a), ID: "skill_inv_1"}
	for want, invocations := range map[string][]skill.Invocation{
		`the plan has version "v2"`: {{SkillID: "id-a", VersionID: "v2", Hash: sum(a)}}, "with " + sum(b): {{SkillID: "id-a", VersionID: "v1", Hash: sum(b)}},
		"no package has that id": {{SkillID: "", Hash: sum(a)}}, "repeats": {good, good},
	} {
		_, err := set.Planned(skill.Plan{Invocations: invocations})
		holds(t, fmt.Sprint(err), want)
	}
	planned, err := set.Planned(skill.Plan{RunID: "run-1", AgentStepID: "step", Invocations: []skill.Invocation{good}})
	must(t, err)
	must(t, os.RemoveAll(cache.Dir))
	events, _ := play(t, offered(planned, skill.Config{}), load("a"), load("b"), load("local"), replay.Call("run_skill", `{"name": "a", "prompt": ""}`))
	same(t, events.codes(), "ok argument_error argument_error ok")
	holds(t, events.story(t), "candidates.resolved selection.completed package.downloaded", "completed package.cache_hit", "execution.completed result.consumed")
	for _, e := range events {
		if strings.HasPrefix(string(e.Type), "skill.load") || strings.HasPrefix(string(e.Type), "skill.execution") {
			var body struct {
				Invocation string `json:"skill_invocation_id"`
				Run        string `json:"run_id"`
				Ref        struct {
					Hash string `json:"content_hash"`
				} `json:"skill_ref"`
			}
			must(t, json.Unmarshal(e.Data, &body))
			same(t, fmt.Sprint(body), "{skill_inv_1 run-1 {"+sum(a)+"}}")
		}
	}
}
