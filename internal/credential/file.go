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
	case ext == ".pub" || sample().MatchString(name) || ordinaryData().MatchString(dir+name):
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
	sample = lazy(`(?:^|[._-])(?:example|sample|template|dist)(?:\.env)?$|\.(?:example|sample|template)\.(?:json|ya?ml|toml|ini|tfvars)$`)
	// ordinaryData matches translations and workflows, which are often named auth.json or secrets.yml.
	ordinaryData = lazy(`(?:^|/)(?:locales?|i18n|l10n|langs?|languages|translations|messages|\.github/workflows)/(?:[^/]+/)?[^/]+\.(?:json|ya?ml|properties)$`)
	escaped      = lazy(`\\([^\w\n])`)
	secretFile   = lazy(`(?:^|[._-])(?:secrets?|credentials)$|^secrets\.(?:local|dev|prod)|^client_secret|^service[_-]?account[_-]?key$|firebase-adminsdk`)
	assignment   = lazy(`^(?:[#;]\s*)?(?:(?:export|set|readonly|declare -\w+|-)\s+|\$[Ee]nv:)?(?://\S*:)?["']?([\w.-]+)["']?[ \t]*[=:][ \t]*`)
	quotedText   = lazy("^(?:\"(?:[^\"\\\\]|\\\\(?s:.))*\"|'[^']*'|`[^`]*`)")
	comment      = lazy(`\s+#.*`)
	netrcField   = lazy(`\b(password|account)\s+(\S+)`)
	bareBase64   = lazy(`^[A-Za-z\d+/_-]{16,}=+$`)
)

// AddFile keeps the secrets in the text of a file. It reads JSON, and else takes the
// lines of dotenv, INI, TOML and YAML alike, since a file's name says little about its form.
func (v Values) AddFile(file, text string) {
	name := filepath.Base(file)
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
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
	case isOneValue(file, strings.TrimSpace(text)):
		v.Add(name, strings.TrimSpace(text))
	default:
		settings = lineSettings(text)
	}
	// A password that is also the name of the user, the database or the project's folder is in plain sight.
	public := map[string]bool{}
	for folder := range strings.SplitSeq(filepath.ToSlash(filepath.Dir(file)), "/") {
		public[folder] = true
	}
	found := Values{}
	for _, s := range settings {
		public[s.value] = public[s.value] || kindOf(s.name) == settingName && !opaque(s.value)
	}
	for _, s := range settings {
		clear(found)
		found.AddSetting(s.name, s.value)
		for _, key := range slices.Sorted(maps.Keys(found)) {
			if !public[found[key]] {
				v.Add(s.name, found[key])
			}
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

// isOneValue reports whether a file holds nothing but a secret, as Docker's and Rails's do.
func isOneValue(file, text string) bool {
	named := kindOf(filepath.Base(file)) == secretName || strings.TrimPrefix(filepath.Base(filepath.Dir(file)), ".") == "secrets" &&
		kindOf(strings.TrimSuffix(filepath.Base(file), ".txt")) == otherName
	return named && !strings.Contains(text, "\n") && !strings.HasPrefix(text, "#") && !unset(text) && !urlStart().MatchString(text) &&
		(!assignment().MatchString(text) || bareBase64().MatchString(text))
}

func lineSettings(text string) (settings []setting) {
	text = strings.TrimSpace(text)
	// block is the name of the YAML block that the bare lines belong to.
	for block := ""; text != ""; text = strings.TrimSpace(text) {
		line, rest, _ := strings.Cut(text, "\n")
		line = strings.TrimSpace(line)
		match := assignment().FindStringSubmatch(line)
		if match == nil || urlStart().MatchString(line) && !strings.Contains(match[0], "=") || bareBase64().MatchString(line) && kindOf(match[1]) != secretName {
			if !strings.ContainsAny(line[:1], "#;[") && !strings.HasPrefix(line, "---") {
				settings = append(settings, setting{cmp.Or(block, "value"), strings.Trim(line, `"',`)})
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
		if unescaped := escaped().ReplaceAllString(value, "$1"); unescaped != value { // as a shell reads it
			settings = append(settings, setting{name, unescaped})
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
