package gitignore

import "strings"

// Git's globs are not those of path.Match or doublestar: they match bytes, know
// classes such as [:digit:], and take braces literally.

// A segment matches one name or, if it is deep, any number of them.
type segment struct {
	atoms []atom
	deep  bool
}

// An atom matches one byte of its set or, if it is a star, any number of bytes.
type atom struct {
	set  byteSet
	star bool
}

type byteSet [4]uint64

func (s *byteSet) add(lo, hi byte) {
	for b := int(lo); b <= int(hi); b++ {
		s[b/64] |= 1 << (b % 64)
	}
}

func (s *byteSet) has(b byte) bool { return s[b/64]&(1<<(b%64)) != 0 }

// compile fails for a malformed glob, which in git matches nothing.
func compile(glob string) (segments []segment, ok bool) {
	var atoms []atom
	stars := 0
	end := func() {
		segments = append(segments, segment{atoms, stars > 1 && stars == len(atoms)})
		atoms, stars = nil, 0
	}
	for glob != "" {
		var a atom
		c, rest := glob[0], glob[1:]
		switch c {
		case '*':
			a.star = true
			stars++
		case '?':
			a.set.add(0, 255)
		case '[':
			if a.set, rest, ok = bracket(rest); !ok {
				return nil, false
			}
		default:
			if c, rest, ok = literal(glob); !ok {
				return nil, false
			}
			a.set.add(c, c)
		}
		glob = rest
		if c == '/' {
			end()
		} else {
			atoms = append(atoms, a)
		}
	}
	end()
	if last := len(segments) - 1; last > 0 && segments[last].deep {
		// "a/**" is what lies in a, and not a itself.
		segments = append(segments, segment{atoms: []atom{{star: true}}})
	}
	return segments, true
}

// literal takes one byte, which a backslash may precede.
func literal(s string) (c byte, rest string, ok bool) {
	s = strings.TrimPrefix(s, `\`)
	if s == "" {
		return 0, "", false
	}
	return s[0], s[1:], true
}

// bracket reads what follows a "[".
func bracket(s string) (set byteSet, rest string, ok bool) {
	negated := s != "" && (s[0] == '!' || s[0] == '^')
	if negated {
		s = s[1:]
	}
	for first := true; first || !strings.HasPrefix(s, "]"); first = false {
		if inside, after, closed := strings.Cut(s, "]"); closed && len(inside) > 2 &&
			strings.HasPrefix(inside, "[:") && strings.HasSuffix(inside, ":") {
			ranges := class(inside[2 : len(inside)-1])
			if ranges == "" {
				return set, "", false
			}
			for ; ranges != ""; ranges = ranges[2:] {
				set.add(ranges[0], ranges[1])
			}
			s = after
			continue
		}
		var lo, hi byte
		if lo, s, ok = literal(s); !ok {
			return set, "", false
		}
		set.add(lo, lo)
		if len(s) > 1 && s[0] == '-' && s[1] != ']' {
			if hi, s, ok = literal(s[1:]); !ok {
				return set, "", false
			}
			set.add(lo, hi)
		}
	}
	if negated {
		for i := range set {
			set[i] = ^set[i]
		}
	}
	return set, s[1:], true
}

// class returns the first and last byte of each range in a POSIX class.
func class(name string) string {
	switch name {
	case "alnum":
		return "09AZaz"
	case "alpha":
		return "AZaz"
	case "blank":
		return "\t\t  "
	case "cntrl":
		return "\x00\x1f\x7f\x7f"
	case "digit":
		return "09"
	case "graph":
		return "!~"
	case "lower":
		return "az"
	case "print":
		return " ~"
	case "punct":
		return "!/:@[`{~"
	case "space":
		return "\t\n\r\r  "
	case "upper":
		return "AZ"
	case "xdigit":
		return "09AFaf"
	}
	return ""
}

// match, like matchPath, goes back only to the last star, which is enough, and
// keeps a hostile pattern from taking exponential time.
func (s *segment) match(name string) bool {
	next, star, retry := 0, -1, 0
	for i := 0; i < len(name); {
		switch {
		case next < len(s.atoms) && s.atoms[next].star:
			star, retry = next, i
			next++
		case next < len(s.atoms) && s.atoms[next].set.has(name[i]):
			next++
			i++
		case star >= 0:
			retry++
			next, i = star+1, retry
		default:
			return false
		}
	}
	for next < len(s.atoms) && s.atoms[next].star {
		next++
	}
	return next == len(s.atoms)
}

func matchPath(segments []segment, path string) bool {
	next, deep, retry := 0, -1, ""
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case next < len(segments) && segments[next].deep:
			deep, retry = next, path
			next++
		case next < len(segments) && segments[next].match(name):
			next++
			path = rest
		case deep >= 0:
			_, retry, _ = strings.Cut(retry, "/")
			next, path = deep+1, retry
		default:
			return false
		}
	}
	for next < len(segments) && segments[next].deep {
		next++
	}
	return next == len(segments)
}
