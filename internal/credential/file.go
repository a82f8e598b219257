package credential

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Source reports whether a file is one to take secrets from with [Values.AddFile].
func Source(file string) bool {
	dir, name := path.Split(strings.ToLower(filepath.ToSlash(file)))
	ext := path.Ext(name)
	switch {
	case slices.Contains([]string{".example", ".sample", ".template", ".dist", ".pub"}, ext):
		return false
	case slices.Contains([]string{".envrc", ".flaskenv", ".tfvars", ".pem", ".secret", ".secrets", ".s3cfg"}, ext),
		slices.Contains([]string{".dev.vars", ".mcp.json", "mcp.json", "kubeconfig", "_netrc", "auth.json", "local.settings.json"}, name),
		strings.HasPrefix(name, ".env-"), strings.HasPrefix(name, ".env_"),
		ext == "" && (strings.HasPrefix(name, "id_") || strings.HasSuffix(name, "_key") || strings.HasSuffix(name, "_rsa")):
		return true
	case slices.Contains([]string{"", ".txt", ".json", ".yaml", ".yml", ".toml", ".ini", ".properties"}, ext) &&
		(secretFile().MatchString(strings.TrimSuffix(name, ext)) || strings.TrimPrefix(path.Base(dir), ".") == "secrets" && (ext == "" || ext == ".txt")):
		return true
	case name == "config" || name == "config.json":
		return slices.Contains([]string{".aws", ".kube", ".docker"}, path.Base(dir))
	}
	return Named(name)
}

type setting struct{ name, value string }

var (
	secretFile = lazy(`(?:^|[._-])(?:secrets?|credentials)$|^secrets\.(?:local|dev|prod)|^client_secret|^service[_-]?account[_-]?key$|firebase-adminsdk`)
	assignment = lazy(`^(?:[#;]\s*)?(?:export\s+|-\s+)?(?://\S*:)?["']?([\w.-]+)["']?[ \t]*[=:][ \t]*`)
	quotedText = lazy("^(?:\"(?:[^\"\\\\]|\\\\(?s:.))*\"|'[^']*'|`[^`]*`)")
	comment    = lazy(`\s+#.*`)
	netrcField = lazy(`\b(password|account)\s+(\S+)`)
	bareBase64 = lazy(`^[A-Za-z\d+/_-]{16,}=+$`)
)

// AddFile keeps the secrets in the text of a file. It reads JSON, and else takes the
// lines of dotenv, INI, TOML and YAML alike, since a file's name says little about its form.
func (v Values) AddFile(file, text string) {
	name := filepath.Base(file)
	var settings []setting
	var tree any
	switch {
	case strings.HasSuffix(name, "netrc"):
		for _, field := range netrcField().FindAllStringSubmatch(text, -1) {
			settings = append(settings, setting{field[1], field[2]})
		}
	case name == ".pgpass":
		for line := range strings.Lines(text) {
			if fields := strings.SplitN(line, ":", 5); len(fields) == 5 {
				settings = append(settings, setting{"password", fields[4]})
			}
		}
	case strings.HasPrefix(strings.TrimSpace(text), "{") && json.Unmarshal([]byte(text), &tree) == nil:
		settings = jsonSettings(name, tree)
	case strings.HasPrefix(strings.TrimSpace(text), "-----BEGIN ") || strings.HasSuffix(name, ".pem"):
		// Only the keys below: a certificate is public.
	default:
		settings = lineSettings(name, text)
	}
	// A password that is also the user's or the database's name is in plain sight.
	public := map[string]bool{}
	for _, s := range settings {
		public[s.value] = public[s.value] || kindOf(s.name) == settingName && !opaque(s.value)
	}
	for _, s := range settings {
		if !public[s.value] || urlStart().MatchString(s.value) || pairs().MatchString(s.value) {
			v.AddSetting(s.name, s.value)
		}
	}
	var key []string
	for _, header := range keyWords().FindAllStringIndex(text, -1) {
		for _, line := range findKey(text, header[0]) {
			key = append(key, text[line.start:line.end])
		}
	}
	v.Add(name, strings.Join(key, "\n"))
}

var keyWords = lazy(`PRIVATE KEY`)

func jsonSettings(name string, tree any) (settings []setting) {
	switch tree := tree.(type) {
	case string:
		return []setting{{name, tree}}
	case []any:
		for _, item := range tree {
			if name != "args" { // a program's, which name its package
				settings = append(settings, jsonSettings(name, item)...)
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(tree)) {
			settings = append(settings, jsonSettings(key, tree[key])...)
		}
	}
	return settings
}

func lineSettings(file, text string) (settings []setting) {
	text = strings.TrimSpace(text)
	if !strings.ContainsAny(text, "\n=:#") && kindOf(file) == secretName {
		return []setting{{file, text}}
	}
	// block is the name of the YAML block that the bare lines belong to.
	for block := ""; text != ""; text = strings.TrimSpace(text) {
		line, rest, _ := strings.Cut(text, "\n")
		line = strings.TrimSpace(line)
		match := assignment().FindStringSubmatch(line)
		if match == nil || urlStart().MatchString(line) && !strings.Contains(match[0], "=") || bareBase64().MatchString(line) && kindOf(match[1]) != secretName {
			if !strings.ContainsAny(line[:1], "#;[") && !strings.HasPrefix(line, "---") && (block != "" || opaque(line) || urlStart().MatchString(line)) {
				settings = append(settings, setting{cmp.Or(block, "value"), line})
			}
			text = rest
			continue
		}
		name, value := match[1], comment().ReplaceAllString(line[len(match[0]):], "")
		if quoted := quotedText().FindString(text[len(match[0]):]); quoted != "" && closesLine(text[len(match[0])+len(quoted):]) {
			value = quoted[1 : len(quoted)-1]
			_, rest, _ = strings.Cut(text[len(match[0])+len(quoted):], "\n")
			if unquoted, err := strconv.Unquote(quoted); err == nil && unquoted != value {
				settings = append(settings, setting{name, unquoted})
			}
		}
		block = ""
		if strings.HasPrefix(value, "|") || strings.HasPrefix(value, ">") {
			block = name
		}
		settings, text = append(settings, setting{name, value}), rest
	}
	return settings
}

// closesLine keeps a stray quote from swallowing the settings up to the next one.
func closesLine(rest string) bool {
	rest = strings.TrimLeft(rest, " \t\r,;")
	return rest == "" || rest[0] == '\n' || rest[0] == '#'
}
