package shellcmd

import (
	"slices"
	"strings"
)

// command adds a command, and those that it would run.
func (l *Line) command(words []Word) {
	if len(words) == 0 {
		return
	}
	l.depth++
	defer func() { l.depth-- }()
	l.words += len(words)
	if first := words[0].Text; l.depth > maxDepth || l.words > maxWords ||
		strings.HasPrefix(first, "~") && !strings.Contains(first, "/") { // ~, ~+ and ~- expand to variables
		l.unknown()
		return
	}
	c, at := Command{Words: words}, len(l.Commands)
	l.Commands = append(l.Commands, c)
	name := c.Name()
	// A program of the same name in some other folder may do anything.
	l.Commands[at].Wrapper = l.unwrap(name, words[1:]) && len(l.Commands) > at+1 && name == words[0].Text
}

// unwrap adds what the named program would run, and reports whether that is all
// that it does.
func (l *Line) unwrap(name string, args []Word) bool {
	switch name {
	case "bash":
		return l.shell(args)
	case "sh", "dash", "ash":
		was := l.posix
		l.posix = true
		defer func() { l.posix = was }()
		return l.shell(args)
	case "ksh", "zsh": // whose syntax has more than is read here
		l.shell(args)
	case "eval":
		if len(args) > 0 && args[0].Text == "--" {
			args = args[1:]
		}
		l.script(joined(args))
		return true
	case "source", ".":
		if len(args) > 0 && isStream(args[0]) {
			l.unknown()
		}
	case "trap":
		if _, rest, ok := options(args, "l p"); !ok {
			l.unknown()
		} else if len(rest) > 1 && rest[0].Text != "-" {
			l.script(rest[0])
		}
	case "alias", "hash", "enable": // each can make a name run something else
		if slices.ContainsFunc(args, func(w Word) bool { return w.MayBe("-p") || w.MayBe("-f") || strings.Contains(w.Text, "=") }) {
			l.unknown()
		}
	case "printf", "test", "[", "read", "unset", "wait":
		l.Evaluates = l.Evaluates || namesVariable(name, args)
	case "find":
		l.find(args)
	default:
		return l.prefix(name, args)
	}
	return false
}

// namesVariable reports whether a builtin may be given a variable that programs
// see, or an array's element, whose subscript bash evaluates.
func namesVariable(builtin string, args []Word) bool {
	mayBeElement := func(w Word) bool { return !w.Known || strings.Contains(w.Text, "[") }
	switch builtin {
	case "printf":
		return len(args) > 0 && (args[0].MayBe("-v") || strings.HasPrefix(args[0].Text, "-v"))
	case "test", "[":
		for i, w := range args {
			if w.Many || w.MayBe("-v") && i+1 < len(args) && mayBeElement(args[i+1]) {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(args, func(w Word) bool {
		return mayBeElement(w) || !strings.HasPrefix(w.Text, "-") && !private(w.Text)
	})
}

// A prefix is a program that runs the command that follows its own arguments.
type prefix struct {
	// options lists each without its dashes. One that ends in "=" takes a value,
	// and one that ends in "?" may have it attached.
	options  string
	operands int  // how many come before the command
	plain    bool // it has no effect of its own that a rule would care about
}

func prefixOf(name string) (p prefix, ok bool) {
	switch name {
	case "builtin", "nohup":
		return prefix{plain: true}, true
	case "command":
		return prefix{"p v V", 0, true}, true
	case "exec":
		return prefix{"c l a=", 0, true}, true
	case "env":
		return prefix{"i 0 v u= C= ignore-environment null debug unset= chdir=", 0, true}, true
	case "nice":
		return prefix{"n= adjustment= 0 1 2 3 4 5 6 7 8 9", 0, true}, true
	case "timeout":
		return prefix{"f p v k= s= foreground preserve-status verbose kill-after= signal=", 1, true}, true
	case "setsid":
		return prefix{"c f w ctty fork wait", 0, true}, true
	case "stdbuf":
		return prefix{"i= o= e= input= output= error=", 0, true}, true
	case "xargs":
		return prefix{"0 o p r t x a= d= E= I= L= n= P= s= e? i? l? null no-run-if-empty verbose exit " +
			"arg-file= delimiter= max-args= max-procs= max-chars= max-lines? replace? eof?", 0, true}, true
	case "time":
		return prefix{"a p q v f= o= append portability quiet verbose format= output=", 0, false}, true
	case "ionice":
		return prefix{"t c= n= ignore class= classdata=", 0, false}, true
	case "taskset":
		return prefix{"a c all-tasks cpu-list", 1, false}, true
	case "chroot":
		return prefix{"userspec= groups= skip-chdir", 1, false}, true
	case "flock":
		return prefix{"s x e u n o F w= E= shared exclusive nonblock close timeout=", 1, false}, true
	case "watch":
		return prefix{"b c e g p t w x d? n= exec interval= differences? no-title", 0, false}, true
	case "busybox":
		return prefix{}, true
	case "sudo", "doas":
		return prefix{"A b E H k n P S u= g= p= D= user= group= preserve-env? non-interactive", 0, false}, true
	}
	return p, false
}

func (l *Line) prefix(name string, args []Word) (plain bool) {
	p, ok := prefixOf(name)
	if !ok || len(args) == 1 && (args[0].Text == "--help" || args[0].Text == "--version") {
		return false
	}
	opts, rest, ok := options(args, p.options)
	if !ok {
		l.unknown()
		return false
	}
	rest = rest[min(p.operands, len(rest)):]
	has := func(names ...string) bool {
		return slices.ContainsFunc(opts, func(o option) bool { return slices.Contains(names, o.name) })
	}
	switch {
	case name == "command" && has("v", "V"):
		return false
	case name == "env" || name == "sudo":
		if len(rest) > 0 && rest[0] == (Word{Text: "-", Known: true}) {
			rest = rest[1:]
		}
		for len(rest) > 0 && strings.Contains(rest[0].Text, "=") && !rest[0].Many {
			l.Assigns, rest = append(l.Assigns, rest[0]), rest[1:]
		}
	case name == "xargs":
		rest = withInput(opts, rest)
	case name == "watch" && !has("x", "exec"):
		l.script(joined(rest))
		return false
	case name == "flock" && len(rest) > 1 && (rest[0].Text == "-c" || rest[0].Text == "--command"):
		l.script(rest[1])
		return false
	}
	l.command(rest)
	return p.plain && !has("C", "chdir")
}

type option struct {
	name  string
	value Word
}

// options reads leading options as getopt does. It fails at one that spec lacks,
// and wherever an unknown word leaves open where they end.
func options(args []Word, spec string) (opts []option, rest []Word, ok bool) {
	known := strings.Fields(spec)
	for len(args) > 0 {
		arg := args[0]
		if arg.Many || !arg.Known && (arg.Text == "" || arg.Text[0] == '-') {
			return nil, nil, false
		}
		if len(arg.Text) < 2 || arg.Text[0] != '-' {
			break
		}
		args = args[1:]
		if arg.Text == "--" {
			return opts, args, len(args) == 0 || !args[0].Many
		}
		for text := arg.Text[1:]; text != ""; {
			name, value := text[:1], text[1:]
			attached := value != ""
			text = value
			if name == "-" {
				name, value, attached = strings.Cut(value, "=")
				text = ""
			}
			switch needs := slices.Contains(known, name+"="); {
			case needs && !attached:
				if len(args) == 0 || args[0].Many {
					return nil, nil, false
				}
				opts, args = append(opts, option{name, args[0]}), args[1:]
			case needs || slices.Contains(known, name+"?"):
				opts, text = append(opts, option{name, Word{Text: value, Known: true}}), ""
			case slices.Contains(known, name):
				opts = append(opts, option{name: name})
			default:
				return nil, nil, false
			}
		}
	}
	return opts, args, true
}

// withInput returns the command of xargs, with what it reads as unknown words.
func withInput(opts []option, words []Word) []Word {
	if len(words) == 0 {
		words = []Word{{Text: "echo", Known: true}}
	}
	replaces := false
	for _, o := range opts {
		switch o.name {
		case "I", "i", "replace":
			if !o.value.Known {
				return []Word{anything}
			}
			if o.value.Text == "" {
				o.value.Text = "{}"
			}
			words, replaces = substituted(words, o.value.Text), true
		case "L", "l", "n", "max-args", "max-lines": // the last of these and -I wins
			replaces = false
		}
	}
	if replaces {
		return words
	}
	return append(slices.Clip(words), anything)
}

// substituted returns words, each unknown from where it has marker.
func substituted(words []Word, marker string) []Word {
	words = slices.Clone(words)
	for i, w := range words {
		if before, _, found := strings.Cut(w.Text, marker); found {
			words[i] = Word{Text: before, Many: w.Many}
		}
	}
	return words
}

func (l *Line) find(args []Word) {
	actions := []string{"-exec", "-execdir", "-ok", "-okdir"}
	lastEnd := -1
	for i, w := range args {
		if w.MayBe(";") || w.MayBe("+") {
			lastEnd = i
		}
	}
	for i, w := range args {
		if !slices.ContainsFunc(actions, w.MayBe) {
			continue
		}
		if l.words > maxWords || !w.Known && (w.Many || i+1 < lastEnd) {
			l.unknown()
			return
		}
		if !w.Known {
			continue
		}
		end := i + 1
		for end < len(args) && args[end] != (Word{Text: ";", Known: true}) &&
			(args[end] != Word{Text: "+", Known: true} || args[end-1].Text != "{}") {
			end++
		}
		l.command(substituted(args[i+1:end], "{}"))
	}
}

// shell reads the arguments of a shell, and reports whether it runs a string.
func (l *Line) shell(args []Word) bool {
	letters := ""
	for len(args) > 0 && args[0].Known && (strings.HasPrefix(args[0].Text, "-") || strings.HasPrefix(args[0].Text, "+")) {
		arg := args[0].Text
		args = args[1:]
		if arg == "-" || arg == "--" {
			break
		}
		switch arg {
		case "--version", "--help":
			return false
		case "--login", "--noprofile", "--norc", "--posix":
			continue
		}
		values := strings.Count(strings.ToLower(arg), "o") // as in -euo pipefail
		if strings.HasPrefix(arg, "--") || values > len(args) || slices.ContainsFunc(args[:values], func(w Word) bool { return w.Many }) {
			l.unknown()
			return false
		}
		// With -k, any argument of the form NAME=value is an assignment.
		l.Evaluates = l.Evaluates || strings.Contains(arg, "k") || slices.ContainsFunc(args[:values], func(w Word) bool { return w.MayBe("keyword") })
		letters, args = letters+arg, args[values:]
	}
	switch {
	case len(args) > 0 && strings.Contains(letters, "c"):
		l.script(args[0])
		return !strings.ContainsAny(letters, "il") // which read start-up files
	case len(args) == 0 || strings.Contains(letters, "s") || isStream(args[0]):
		l.unknown()
	}
	return false
}

// isStream reports whether a script may come from a pipe rather than a file.
func isStream(w Word) bool {
	return !w.Known && (w.Many || w.Text == "" || w.Text[0] == '-') ||
		strings.HasPrefix(w.Text, "/dev/") || strings.HasPrefix(w.Text, "/proc/")
}

func joined(words []Word) Word {
	texts := make([]string, len(words))
	for i, w := range words {
		if !w.Known {
			return anything
		}
		texts[i] = w.Text
	}
	return Word{Text: strings.Join(texts, " "), Known: true}
}
