package skill

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay/internal/safefs"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/sandbox"
)

const (
	inputFolder  = "inputs"
	outputFolder = "artifacts"
	// retention is how long delivered files stay, and the work folders of a host that was killed.
	retention = 7 * 24 * time.Hour
)

// A runDir is the folders and the sandbox of one execution.
type runDir struct {
	// state is [Config.Dir], and dir the execution's folder within it.
	state, dir string
	// work is writable, and root is the skill's folder as its scripts see it.
	work, root string
	box        *sandbox.Sandbox
	created    bool
	closeErr   error

	// named has the files that scripts named in artifact= lines, and bundle the file that a builder made.
	named  artifactLines
	bundle string
}

func (s *runDir) env(prompt string) []string {
	env := []string{"CI=1"}
	for _, prefix := range []string{"KSADK_", "BELAY_"} {
		env = append(env, prefix+"WORKFLOW_PROMPT="+prompt, prefix+"SKILL_WORKDIR="+s.work, prefix+"SKILL_ROOT_DIR="+s.root,
			prefix+"SKILL_OUTPUT_DIR="+filepath.Join(s.work, outputFolder), prefix+"SKILL_INPUT_DIR="+filepath.Join(s.work, inputFolder))
	}
	return env
}

// prepare makes the folders and the sandbox. A runDir that is not nil needs cleanUp, even with an error.
func (e *execution) prepare(ctx context.Context, o *opened) (*runDir, error) {
	s := &runDir{root: o.Dir}
	if err := s.makeFolders(e.Dir); err != nil {
		return nil, fmt.Errorf("no work folder can be made: %w", err)
	}
	if err := e.copyInputs(ctx, filepath.Join(s.work, inputFolder)); err != nil {
		return s, err
	}
	config := e.Sandbox
	for _, list := range []*[]string{&config.Read, &config.Write, &config.ReadOnly, &config.Hide} {
		*list = e.resolvePaths(*list...)
	}
	// Where commands can write, they could put a link in the folder's place just as
	// it is being opened to the skill. So such a skill runs from a copy.
	zone := outermost(append(e.resolvePaths("."), config.Write...), o.Dir)
	if zone != "" && o.pkg == nil || len(crlfScripts(o.Dir)) > 0 {
		if err := s.copySkill(&copier{ctx: ctx, hidden: config.Hide}, cmp.Or(zone, o.Dir)); err != nil {
			return s, fmt.Errorf("the skill's folder: %w", err)
		}
	}
	// Every sandbox can read the system's folders, and containers often keep the project there.
	if workspace := e.resolvePaths(".")[0]; fspath.WithinAny([]string{"/usr", "/opt"}, filepath.Dir(workspace)) && outermost(slices.Concat(config.Read, config.Write), workspace) == "" {
		config.Hide = append(config.Hide, workspace)
	}
	config.Workspace, config.Read, config.ReadOnly = s.work, append(config.Read, s.root), append(config.ReadOnly, s.root)
	var err error
	if s.box, err = sandbox.New(config); err != nil {
		return s, err
	}
	report, err := s.box.Check(ctx)
	s.created = err == nil
	if s.created {
		e.trace.common.RuntimeID = filepath.Base(s.dir)
		e.trace.emit("sandbox.session.created", event{Attributes: attributes{Backend: string(report.Tier)}})
	}
	return s, err
}

// copySkill moves root to a copy, whose scripts have the line endings that bash can read.
func (s *runDir) copySkill(c *copier, zone string) error {
	original := s.root
	s.root = filepath.Join(s.dir, "skill", filepath.Base(original))
	if err := errors.Join(os.Mkdir(filepath.Dir(s.root), 0o700), c.copy(zone, original, s.root)); err != nil {
		return err
	}
	root, err := os.OpenRoot(s.root)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, text := range crlfScripts(s.root) {
		err = errors.Join(err, root.WriteFile(name, bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), 0o600))
	}
	return err
}

// crlfScripts returns the scripts/*.sh that were saved on Windows, by name.
func crlfScripts(dir string) map[string][]byte {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	scripts := map[string][]byte{}
	names, _ := fs.Glob(root.FS(), "scripts/*.sh")
	for _, name := range names[:min(len(names), 100)] {
		f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() <= maxFileSize {
			text, err := io.ReadAll(io.LimitReader(f, maxFileSize))
			if first, _, _ := bytes.Cut(text, []byte("\n")); err == nil && bytes.HasSuffix(first, []byte("\r")) {
				scripts[name] = bytes.TrimPrefix(text, []byte("\ufeff"))
			}
		}
		f.Close()
	}
	return scripts
}

func (s *runDir) makeFolders(given string) (err error) {
	if s.state, err = stateDir(given, "runs"); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(s.state, "work"), 0o700); err != nil {
		return err
	}
	if s.state, err = resolve(s.state); err != nil {
		return err
	}
	sweep(filepath.Join(s.state, "work"))
	sweep(filepath.Join(s.state, "output"))
	s.dir = filepath.Join(s.state, "work", newID(runPrefix)[:len(runPrefix)+12])
	s.work = filepath.Join(s.dir, "work")
	return errors.Join(os.Mkdir(s.dir, 0o700), os.Mkdir(s.work, 0o700))
}

const (
	runPrefix     = "run-"
	sessionPrefix = "session-"
)

func sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		ours := strings.HasPrefix(entry.Name(), runPrefix) || strings.HasPrefix(entry.Name(), sessionPrefix)
		if info, err := entry.Info(); ours && err == nil && time.Since(info.ModTime()) > retention {
			_ = safefs.RemoveAll(filepath.Join(dir, entry.Name())) // the next run tries again
		}
	}
}

func (e *execution) cleanUp(s *runDir) {
	if s.box != nil {
		_ = s.box.Close() // for a sandbox that ran nothing
	}
	if err := errors.Join(s.closeErr, safefs.RemoveAll(s.dir)); err != nil {
		e.warn("The work folder was not removed: %v", err)
		e.trace.emit("sandbox.session.cleanup_failed", event{Status: "failed", Category: "cleanup_failed"})
	} else if s.created {
		e.trace.emit("sandbox.session.cleaned_up", event{})
	}
}

// resolvePaths returns where paths of the configuration lead.
func (r *runner) resolvePaths(names ...string) (paths []string) {
	for _, name := range names {
		path, err := r.locate(name)
		if err != nil {
			path = name // the sandbox says what is wrong with it
		}
		paths = append(paths, path)
	}
	return paths
}

func (r *runner) locate(name string) (string, error) {
	workspace, err := resolve(cmp.Or(r.Workspace, r.Sandbox.Workspace))
	if err != nil {
		return "", fmt.Errorf("the workspace: %w", err)
	}
	home, _ := os.UserHomeDir()
	return fspath.Resolve(workspace, fspath.ExpandHome(home, name))
}

// outermost returns the widest of the zones that hold path, or "".
func outermost(zones []string, path string) string {
	zones = slices.DeleteFunc(slices.Clone(zones), func(zone string) bool { return !fspath.Within(zone, path) })
	if len(zones) == 0 {
		return ""
	}
	return slices.Min(zones)
}
