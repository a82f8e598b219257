package gitrepo

import (
	"slices"
	"strings"
)

// inertKeys are the settings that name no program and no file to take settings from, with
// "*" for a subsection. Git keeps adding settings that do, so whatever is not listed counts as one.
const inertKeys = ` core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase
 core.precomposeunicode core.symlinks core.autocrlf core.safecrlf core.eol core.quotepath core.longpaths
 core.sparsecheckout core.sparsecheckoutcone core.sharedrepository core.untrackedcache index.sparse index.version
 extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees
 user.name user.email init.defaultbranch commit.gpgsign tag.gpgsign gc.auto maintenance.auto lfs.repositoryformatversion
 pull.rebase pull.ff merge.ff merge.conflictstyle push.default push.autosetupremote fetch.prune rerere.enabled
 receive.denynonfastforwards advice.detachedhead color.ui
 remote.*.url remote.*.pushurl remote.*.fetch remote.*.push remote.*.mirror remote.*.tagopt remote.*.prune
 remote.*.promisor remote.*.partialclonefilter remote.*.gh-resolved
 branch.*.remote branch.*.pushremote branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base
 submodule.active submodule.*.url submodule.*.active submodule.*.branch `

// split returns the parts of a key. A subsection may hold dots.
func (s setting) split() (section, subsection, name string) {
	first, last := strings.Index(s.Key, "."), strings.LastIndex(s.Key, ".")
	if first < last {
		subsection = s.Key[first+1 : last]
	}
	return s.Key[:first], subsection, s.Key[last+1:]
}

// inert reports whether a setting cannot make git run a program.
func (s setting) inert() bool {
	section, subsection, name := s.split()
	key := s.Key
	if subsection != "" {
		key = section + ".*." + name
	}
	transport, _, viaHelper := strings.Cut(s.Value, "::") // as in "ext::sh -c ..."
	return slices.Contains(strings.Fields(inertKeys), key) && (!viaHelper || strings.Contains(transport, "[")) &&
		!strings.ContainsAny(s.Key+s.Value, "\x00\r")
}

// formatConfig writes settings in git's format.
func formatConfig(settings []setting) string {
	var out strings.Builder
	var previous string
	for _, s := range settings {
		header, subsection, name := s.split()
		if subsection != "" {
			header += " " + quote(subsection)
		}
		if header != previous {
			out.WriteString("[" + header + "]\n")
		}
		previous = header
		out.WriteString("\t" + name + " = " + quote(s.Value) + "\n")
	}
	return out.String()
}

// isPlain reports whether each line is one whole header, setting or comment. Only of such
// a text is it certain that git reads what parseConfig reads.
func isPlain(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
	if len(text) >= maxFileSize || strings.ContainsAny(text, "\x00\r") {
		return false
	}
	for line := range strings.Lines(text) {
		line = strings.Trim(line, " \t\n")
		header, isHeader := strings.CutPrefix(line, "[")
		rest := strings.TrimLeft(header, letters)
		subsection, quoted := strings.CutPrefix(rest, ` "`)
		subsection, closed := strings.CutSuffix(subsection, `"]`)
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case isHeader && (rest == "]" || quoted && closed && !strings.ContainsAny(subsection, `"\`)):
		case !isHeader && rest != line && strings.HasPrefix(strings.TrimLeft(rest, " \t"), "=") && !strings.HasSuffix(line, `\`):
		default:
			return false
		}
	}
	return true
}
