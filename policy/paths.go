package policy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/pathglob"
	"github.com/belay/belay/internal/shellcmd"
)

type pathRules struct {
	dir, home                      string
	workdirs                       []string
	protected                      []pathglob.Glob
	zoned                          bool
	read, write, askRead, askWrite []string
}

func compilePaths(r Rules, bad *mistakes) (p pathRules) {
	p.home, _ = os.UserHomeDir() // without one, "~" is an ordinary name
	dir, err := filepath.Abs(r.Workspace)
	if err == nil {
		p.dir, err = fspath.Resolve(dir, dir)
	}
	if err != nil {
		*bad = append(*bad, fmt.Errorf("policy: cannot use the folder %q: %w", r.Workspace, err))
	}
	resolved := func(list string, names []string) []string {
		paths := slices.Clone(names)
		for i, name := range names {
			if name == "" || strings.Contains(name, "*") {
				bad.add(list, name, "give a file or a folder, which includes all below it, and no glob")
			} else if paths[i], err = p.resolve(p.dir, name); err != nil {
				bad.add(list, name, err.Error())
			}
		}
		return paths
	}
	p.workdirs = resolved("workdirs", r.Workdirs)
	p.zoned = r.Read != nil || r.Write != nil || r.AskRead != nil || r.AskWrite != nil
	p.write, p.askWrite = resolved("write", r.Write), resolved("ask_write", r.AskWrite)
	p.read, p.askRead = append(resolved("read", r.Read), p.write...), append(resolved("ask_read", r.AskRead), p.askWrite...)
	for _, glob := range r.Protect {
		parsed, err := pathglob.Parse(glob)
		if err != nil {
			bad.add("protect", glob, err.Error())
		}
		p.protected = append(p.protected, parsed)
	}
	return p
}

func (p *pathRules) resolve(dir, name string) (string, error) {
	return fspath.Resolve(dir, fspath.ExpandHome(p.home, name))
}

// judge resolves every path again, since a tool may have declared one carelessly.
func (p *pathRules) judge(access belay.Access) belay.Verdict {
	var verdicts []belay.Verdict
	if p.workdirs != nil && (access.Command != "" || access.Dir != "") {
		if dir, err := p.resolve(p.dir, access.Dir); err != nil || !fspath.WithinAny(p.workdirs, dir) {
			return block(belay.CodeWorkdirBlocked, "Commands may not start in %s, only within %q.", cmp.Or(dir, access.Dir), p.workdirs)
		}
	}
	for _, name := range access.Writes {
		verdicts = append(verdicts, p.protects(p.dir, name), p.zone(name, "write", p.write, p.askWrite))
	}
	for _, name := range access.Reads {
		if !slices.Contains(access.Writes, name) {
			verdicts = append(verdicts, p.zone(name, "read", p.read, p.askRead))
		}
	}
	return strictest(verdicts...)
}

func (p *pathRules) zone(name, verb string, trusted, wider []string) belay.Verdict {
	if !p.zoned {
		return belay.Verdict{}
	}
	switch file, err := p.resolve(p.dir, name); {
	case err != nil:
		return block(belay.CodePathBlocked, "The policy cannot tell where %s leads: %v.", name, err)
	case fspath.WithinAny(trusted, file):
		return belay.Verdict{}
	case fspath.WithinAny(wider, file):
		return ask("it would %s %s", verb, file)
	default:
		return block(belay.CodePathBlocked, "The policy lets no tool %s %s. The user can add it to the policy's %s list.", verb, file, verb)
	}
}

// redirections catches the plainest way round a protected path, which is a shell's
// ">". Only the sandbox can stop them all.
func (p *pathRules) redirections(dir string, line shellcmd.Line) belay.Verdict {
	for _, target := range line.Writes {
		if target.Known {
			if v := p.protects(cmp.Or(dir, p.dir), target.Text); v.Code != "" {
				return v
			}
		}
	}
	return belay.Verdict{}
}

func (p *pathRules) protects(dir, name string) belay.Verdict {
	if p.protected == nil {
		return belay.Verdict{}
	}
	file, err := p.resolve(dir, name)
	if err != nil {
		return block(belay.CodePathBlocked, "The policy cannot tell where %s leads: %v.", name, err)
	}
	for _, glob := range p.protected {
		// It is anchored now, since its base may be a link, or have become one.
		if glob.In(p.dir, p.home).Covers(file) {
			return block(belay.CodePathProtected, "The policy protects %s, by its rule %q.", file, glob.Text)
		}
	}
	return belay.Verdict{}
}
