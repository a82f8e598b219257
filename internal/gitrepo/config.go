package gitrepo

import "strings"

// A setting's key is "section.name" or "section.subsection.name", with all but the
// subsection in lower case.
type setting struct{ Key, Value string }

// parseConfig reads git's configuration format, passing over what is malformed.
func parseConfig(text string) (settings []setting) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n") + "\n"
	var section string
	for {
		text = strings.TrimLeft(text, " \t\n")
		if text == "" {
			return settings
		}
		end := strings.IndexFunc(text, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-'
		})
		switch {
		case text[0] == '[':
			section, text = parseSection(text[1:])
		case end <= 0:
			_, text, _ = strings.Cut(text, "\n")
		default:
			s := setting{Key: section + "." + strings.ToLower(text[:end]), Value: "true"}
			text = strings.TrimLeft(text[end:], " \t")
			if strings.HasPrefix(text, "=") {
				s.Value, text = parseValue(text[1:])
			}
			settings = append(settings, s)
		}
	}
}

func parseSection(text string) (section, rest string) {
	end := strings.IndexAny(text, "]\"\n")
	if end < 0 {
		return "", ""
	}
	name := []byte(strings.ToLower(strings.TrimSpace(text[:end])))
	if text[end] == '"' {
		name = append(name, '.')
		for end++; end < len(text) && text[end] != '"' && text[end] != '\n'; end++ {
			if text[end] == '\\' && end+1 < len(text) {
				end++
			}
			name = append(name, text[end])
		}
	}
	return string(name), strings.TrimPrefix(strings.TrimPrefix(text[end:], `"`), "]")
}

func parseValue(text string) (value, rest string) {
	var out []byte
	kept, quoted := 0, false // kept leaves out trailing spaces
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n' || !quoted && (c == '#' || c == ';'):
			return string(out[:kept]), text[i:]
		case c == '"':
			quoted, kept = !quoted, len(out)
		case c == '\\' && i+1 < len(text):
			i++
			if n := strings.IndexByte("ntb", text[i]); n >= 0 {
				out = append(out, "\n\t\b"[n])
			} else if text[i] != '\n' {
				out = append(out, text[i])
			}
			kept = len(out)
		case !quoted && (c == ' ' || c == '\t'):
			if len(out) > 0 {
				out = append(out, c)
			}
		default:
			out = append(out, c)
			kept = len(out)
		}
	}
	return string(out[:kept]), ""
}

func quote(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value) + `"`
}
