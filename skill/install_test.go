package skill_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/skill"
)

func git(t *testing.T, dir string, args ...string) string {
	cmd := exec.Command(testenv.Program(t, "git"), append([]string{"-C", dir, "-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return strings.TrimSpace(string(out))
}

func commit(t *testing.T, dir string, f files) string {
	f.write(t, dir)
	git(t, dir, "init", "-q")
	git(t, dir, "add", "-A")
	git(t, dir, "commit", "-qm", "Change")
	return git(t, dir, "rev-parse", "HEAD")
}

func installer(t *testing.T, project string) skill.Installer {
	return skill.Installer{Dir: project + "/.belay", Cache: newCache(t)}
}

func install(t *testing.T, in skill.Installer, address string, only ...string) []skill.Installed {
	t.Helper()
	installed, _, err := in.Install(t.Context(), skill.Source{Address: address, Only: only})
	must(t, err)
	return installed
}

func TestPackingIsRepeatableAndLeavesSecretsOut(t *testing.T) {
	plain := pack(t, files{"SKILL.md": md("a"), "copy": md("a")})
	same(t, pack(t, files{"SKILL.md": md("a"), "copy": "-> SKILL.md", ".env": "KEY=1", ".env.local": "KEY=2", ".belay/skills.lock": "", ".git/config": "", "x/__pycache__/y": ""}) == plain, true)
	for want, f := range map[string]files{
		`"key" is a link`: {"SKILL.md": md("a"), "key": "-> " + tree(t, files{"key": ""}) + "/key"}, "never ends": {"SKILL.md": "---\n"}, "is not a folder with": {"x/SKILL.md": md("x")},
		`link to ".env"`:        {"SKILL.md": md("a"), ".env": "KEY=1", "a": "-> b", "b": "-> .env"},
		`link to ".git/config"`: {"SKILL.md": md("a"), ".git/config": "token", "notes": "-> .git/config"},
	} {
		_, _, err := skill.Pack(tree(t, f))
		holds(t, fmt.Sprint(err), want)
	}
}

func TestEverySourceGivesTheSameFilesAndCanBeRestored(t *testing.T) {
	own := files{"SKILL.md": md("a"), "scripts/x.sh": "true"}
	zip, tgz := pack(t, own), tarOf(t, entry{name: "a-1.0/SKILL.md", text: md("a")}, entry{name: "a-1.0/scripts/x.sh", text: "true"})
	disk, repository := tree(t, files{"a.zip": zip, "a.tgz": tgz}), t.TempDir()
	commit(t, repository, files{"skills/a/SKILL.md": md("a"), "skills/a/scripts/x.sh": "true", "skills/b/SKILL.md": md("b"), "CLAUDE.md": "-> AGENTS.md"})
	git(t, repository, "tag", "v1")
	site := serve(t, files{"/get": zip, "/.well-known/agent-skills/index.json": `{"skills": [{"name": "a", "type": "archive", "url": "/get", "digest": "` + sum(zip) + `"}]}`})
	var want string
	for _, address := range []string{tree(t, own), disk + "/a.zip", disk + "/a.tgz", site.url + "/get", site.url, "file://" + repository, "git+" + repository + "#v1"} {
		project := t.TempDir()
		in := installer(t, project)
		installed := install(t, in, address, "a")
		if want == "" {
			want = installed[0].Hash
		}
		same(t, installed[0].Hash, want)
		restored, err := in.Restore(t.Context())
		same(t, fmt.Sprint(restored, err), "[] <nil>")
		must(t, os.RemoveAll(in.Dir+"/skills"))
		restored, err = in.Restore(t.Context())
		same(t, fmt.Sprint(restored, err), fmt.Sprint(installed, nil))
		same(t, names(skill.Project(project)), "a")
	}
}

func TestTheLockFileHoldsASourceToWhatItWas(t *testing.T) {
	repository := t.TempDir()
	first := commit(t, repository, files{"SKILL.md": md("pinned")})
	project := tree(t, files{"vendor/loose/SKILL.md": md("loose")})
	same(t, install(t, installer(t, project), "git+file://"+repository)[0].Source, "git+file://"+repository+"#"+first)
	install(t, installer(t, project), project+"/vendor")
	commit(t, repository, files{"SKILL.md": md("pinned") + "Changed."})
	lock, err := os.ReadFile(project + "/.belay/skills.lock")
	must(t, err)

	saved := "\ufeff" + strings.ReplaceAll(string(lock), "\n", "\r\n")
	for text, want := range map[string]string{md("loose"): "loose pinned", md("loose") + "Changed.": "pinned"} {
		clone := tree(t, files{".belay/skills.lock": saved, "vendor/loose/SKILL.md": text})
		_, err = installer(t, clone).Restore(t.Context())
		same(t, errors.Is(err, skill.ErrHashMismatch), want == "pinned")
		same(t, names(skill.Project(clone)), want)
		same(t, get(t, skill.Project(clone), "pinned").Body, "Body of pinned.")
	}
}

func TestARepositoryOverHTTP(t *testing.T) {
	repository := t.TempDir()
	commit(t, repository, files{"a/SKILL.md": md("a"), "a/.gitattributes": "* text eol=crlf\nSKILL.md export-ignore\n", "b/SKILL.md": md("b"), "c/SKILL.md": md("c"), "c/link": "-> /etc"})
	git(t, repository, "update-server-info")
	smart := &cgi.Handler{Path: testenv.Program(t, "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + repository, "GIT_HTTP_EXPORT_ALL=1"}}
	for _, handler := range []http.Handler{smart, http.FileServer(http.Dir(repository))} {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		in := installer(t, t.TempDir())
		installed, problems, err := in.Install(t.Context(), skill.Source{Address: strings.Replace(server.URL, "//", "//me:secret@", 1) + "/.git"})
		must(t, err)
		holds(t, fmt.Sprint(len(installed), installed, problems), "2 [{a git+http://127.0.0.1", `"link" is a link`, "!secret")
		must(t, os.RemoveAll(in.Dir+"/skills"))
		git(t, repository, "commit", "--allow-empty", "-qm", "Move on")
		git(t, repository, "update-server-info")
		restored, err := in.Restore(t.Context())
		same(t, fmt.Sprint(restored, err), fmt.Sprint(installed, nil))
		text, _ := os.ReadFile(in.Dir + "/skills/a/SKILL.md")
		same(t, string(text), md("a"))
	}
}

func TestInstallingLosesNothing(t *testing.T) {
	project := tree(t, files{".belay/skills/mine/SKILL.md": "My own."})
	in := installer(t, project)
	_, _, err := in.Install(t.Context(), skill.Source{Address: tree(t, files{"a/SKILL.md": md("a"), "mine/SKILL.md": md("mine")})})
	holds(t, fmt.Sprint(err), "pass --force")
	same(t, names(skill.Project(project)), "mine")

	install(t, in, tree(t, files{"SKILL.md": md("a"), "old": ""}))
	install(t, in, tree(t, files{"SKILL.md": md("a")}))
	_, err = os.Stat(in.Dir + "/skills/a/old")
	same(t, os.IsNotExist(err), true)
	files{"skills/a/notes": "Mine."}.write(t, in.Dir)
	_, err = in.Restore(t.Context())
	holds(t, fmt.Sprint(err), "pass --force")
	holds(t, fmt.Sprint(in.Remove(t.Context(), "a")), "pass --force")
	in.Force = true
	must(t, in.Remove(t.Context(), "A"))
	holds(t, fmt.Sprint(in.Remove(t.Context(), "mine")), "lists no skill")
	same(t, get(t, skill.Project(project), "mine").Body+names(skill.Project(project)), "My own.mine")
}

func TestInstallsAtOnceAreAllRecorded(t *testing.T) {
	in := installer(t, t.TempDir())
	var installs sync.WaitGroup
	for i := range 8 {
		source := skill.Source{Address: tree(t, files{"SKILL.md": md(fmt.Sprint("s", i))})}
		installs.Go(func() {
			_, _, err := in.Install(t.Context(), source)
			same(t, err, nil)
		})
	}
	installs.Wait()
	lock, _ := os.ReadFile(in.Dir + "/skills.lock")
	same(t, strings.Count(string(lock), `"hash"`), 8)
}

func TestAStrangersNamesAndLinksLeadNowhere(t *testing.T) {
	project, elsewhere := t.TempDir(), t.TempDir()
	source := tree(t, files{"SKILL.md": md("../../up")})
	install(t, installer(t, project), source)
	holds(t, get(t, skill.Project(project), "../../up").Dir, "/.belay/skills/up-")
	for _, link := range []string{".belay", ".belay/skills", ".belay/skills.lock"} {
		_, _, err := installer(t, tree(t, files{link: "-> " + elsewhere})).Install(t.Context(), skill.Source{Address: source})
		holds(t, fmt.Sprint(err), "is a link")
	}
	for source, want := range map[string]string{"git+ext::touch " + elsewhere + "/ran": "not allowed", "git+--upload-pack=touch " + elsewhere + "/ran": "not a repository"} {
		lock := fmt.Sprintf(`{"version": 1, "skills": [{"name": "a", "source": %q, "hash": %q}]}`, source, sum(""))
		_, err := installer(t, tree(t, files{".belay/skills.lock": lock})).Restore(t.Context())
		holds(t, fmt.Sprint(err), want)
	}
	left, _ := os.ReadDir(elsewhere)
	same(t, len(left), 0)
}

func TestWhatAHashLeavesOutIsNotLost(t *testing.T) {
	for _, name := range []string{".env", "scripts/.env", ".git/HEAD"} {
		in, source := installer(t, t.TempDir()), tree(t, files{"SKILL.md": md("a"), ".env": "THEIRS=1"})
		install(t, in, source)
		install(t, in, source)
		files{name: "Mine."}.write(t, in.Dir+"/skills/a")
		_, _, err := in.Install(t.Context(), skill.Source{Address: source})
		holds(t, fmt.Sprint(err), "pass --force")
		holds(t, fmt.Sprint(in.Remove(t.Context(), "a")), "pass --force")
		_, err = os.Stat(in.Dir + "/skills/a/" + name)
		must(t, err)
	}
}

func TestASkillCanBeInstalledInItsOwnFolderAgain(t *testing.T) {
	project := tree(t, files{"SKILL.md": md("a")})
	same(t, install(t, installer(t, project), project)[0], install(t, installer(t, project), project)[0])
}

func TestARepositoryWithAnAbsoluteName(t *testing.T) {
	repository := t.TempDir()
	commit(t, repository, files{"SKILL.md": md("a")})
	blob, err := hex.DecodeString(git(t, repository, "rev-parse", "HEAD:SKILL.md"))
	must(t, err)
	files{"tree": "100644 /a/SKILL.md\x00" + string(blob)}.write(t, repository)
	id := git(t, repository, "hash-object", "-w", "-t", "tree", "--literally", "tree")
	git(t, repository, "update-ref", "HEAD", git(t, repository, "commit-tree", "-m", "Change", id))
	if _, _, err = installer(t, t.TempDir()).Install(t.Context(), skill.Source{Address: "git+" + repository}); err == nil {
		t.Error("it was installed")
	}
}

func TestGitGetsNoModelsKey(t *testing.T) {
	bin := tree(t, files{"git": "#!/bin/sh\necho \"[$OPENAI_API_KEY$BELAY_SKILL_SERVICE_TOKEN$GH_TOKEN]\" >&2; exit 1"})
	must(t, os.Chmod(bin+"/git", 0o700))
	for name, value := range map[string]string{"PATH": bin, "OPENAI_API_KEY": "key", "BELAY_SKILL_SERVICE_TOKEN": "token", "GH_TOKEN": "forge"} {
		t.Setenv(name, value)
	}
	_, _, err := installer(t, t.TempDir()).Install(t.Context(), skill.Source{Address: "git+" + t.TempDir()})
	holds(t, fmt.Sprint(err), "[forge]")
}

func TestACredentialIsNeitherPackedNorCopiedToAProject(t *testing.T) {
	for name, text := range map[string]string{
		".env.production": "KEY=1", "scripts/.npmrc": "token", "id_ed25519": "key", "assets/deploy.pem": "-----BEGIN EC PRIVATE KEY-----\n",
	} {
		dir := tree(t, files{"SKILL.md": md("a"), name: text})
		_, _, err := skill.Pack(dir)
		holds(t, fmt.Sprint(err), name, "looks like a credential")
		_, _, err = installer(t, t.TempDir()).Install(t.Context(), skill.Source{Address: dir})
		holds(t, fmt.Sprint(err), name, "looks like a credential")
	}
	pack(t, files{"SKILL.md": md("a"), ".env.example": "KEY=", "ca.pem": "-----BEGIN CERTIFICATE-----\n"})
}

func TestTheLockFileHoldsNoQuery(t *testing.T) {
	site, in := serve(t, files{"/get": pack(t, files{"SKILL.md": md("a")})}), installer(t, t.TempDir())
	_, problems, err := in.Install(t.Context(), skill.Source{Address: site.url + "/get?token=hunter2"})
	must(t, err)
	lock, err := os.ReadFile(in.Dir + "/skills.lock")
	must(t, err)
	same(t, strings.Contains(string(lock)+fmt.Sprint(problems), "hunter2"), false)
	holds(t, string(lock), site.url+`/get"`)
	holds(t, fmt.Sprint(problems), "query")
}

func TestASkillThatGitGivesInPartIsRefused(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90000\n"
	repository := t.TempDir()
	head := commit(t, repository, files{"a/SKILL.md": md("a"), "a/rates.csv": pointer, "b/SKILL.md": md("b"), "c/SKILL.md": md("c")})
	git(t, repository, "update-index", "--add", "--cacheinfo", "160000,"+head+",b/lib")
	git(t, repository, "commit", "-qm", "Add a submodule")
	in := installer(t, t.TempDir())
	installed, problems, err := in.Install(t.Context(), skill.Source{Address: "git+" + repository})
	must(t, err)
	same(t, len(installed), 1)
	holds(t, fmt.Sprint(problems), "rates.csv", "Git LFS", "lib", "submodule")
}
