package skill

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/frontmatter"
	"github.com/belay/belay/internal/text/textfile"
)

const (
	skillFile   = "SKILL.md"
	maxFileSize = 512 << 10
	maxName     = 256
)

// A Skill is a named piece of instructions, and perhaps a folder of files. Its
// slices and its Header are shared with its set, so treat them as read-only.
type Skill struct {
	Name string `json:"name"`
	// Description is one line, by which a model chooses the skill.
	Description string `json:"description"`
	// Path is the skill's SKILL.md, or the address that lists it.
	Path string `json:"path"`
	// Dir is its folder, with links resolved, if it has one. For a package, Dir is
	// empty until [Skill.Fetch], and for a remote one so is Body.
	Dir  string `json:"dir,omitempty"`
	Body string `json:"body,omitempty"`

	Version string `json:"version,omitempty"`
	// ID, VersionID and Hash identify a package. Hash is "sha256:" and hex.
	ID        string `json:"skill_id,omitempty"`
	VersionID string `json:"version_id,omitempty"`
	Hash      string `json:"content_hash,omitempty"`

	// These help [Set.Match] and the model's search.
	Aliases  []string `json:"aliases,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	Examples []string `json:"examples,omitempty"`

	// AllowedTools is what the author would have approved in advance. Nothing acts on it.
	AllowedTools []string `json:"allowed_tools,omitempty"`
	// Hidden, from disable-model-invocation, keeps it from a model unless it is activated.
	Hidden bool `json:"hidden,omitempty"`
	// Header is all of the front matter, with each scalar as a string.
	Header map[string]any `json:"header,omitempty"`
	// Warnings say where it departs from the specification, or was not verified.
	Warnings []string `json:"warnings,omitempty"`

	// defined is set by [Of]. The host's Hidden then overrides the package's own.
	active, defined bool
	pkg             *packaged
	plan            *Plan
	// within is the untrusted folder in which it was found, if any.
	within string
}

// key is the name as it is compared.
func key(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// parse reads a skill's file. Its name defaults to that of its folder.
func parse(data []byte, folder string) (*Skill, error) {
	text, err := textfile.Decode(data, "it")
	if err != nil {
		return nil, err
	}
	doc, err := frontmatter.Parse(string(text))
	if err != nil {
		return nil, err
	}
	metadata, _ := doc.Value("metadata").(map[string]any)
	either := func(name string) any {
		if value := doc.Value(name); value != nil {
			return value
		}
		return metadata[name]
	}
	s := &Skill{
		Name: doc.Text("name"), Description: doc.Text("description"), Body: doc.Body, Header: doc.Header,
		Aliases: words(either("aliases"), ","), Tags: words(either("tags"), ","), Examples: words(either("examples"), ","),
		AllowedTools: words(doc.Value("allowed-tools"), ", \t\n"),
		Hidden:       slices.Contains([]string{"true", "yes", "on", "1"}, key(doc.Text("disable-model-invocation"))),
	}
	s.Version, _ = either("version").(string)
	switch {
	case doc.Invalid != nil && s.Description == "":
		return nil, fmt.Errorf("its front matter is not YAML (%w), and has no description that can be read", doc.Invalid)
	case doc.Header == nil && s.Body == "":
		return nil, errors.New("it is empty")
	case doc.Invalid != nil:
		s.warn("its front matter is not YAML (%v), so it was read line by line: quote values that hold a colon or a bracket", doc.Invalid)
	}
	s.check(folder)
	return s, checkName(s.Name)
}

// check warns of what the specification forbids, and mends the name if it must.
func (s *Skill) check(folder string) {
	switch err := checkName(s.Name); {
	case err != nil:
		s.warn("%v, so its folder's is used", err)
		s.Name = folder
	case !followsSpec(s.Name):
		s.warn("its name should be at most 64 lower-case letters, digits and single inner hyphens")
	case s.Name != folder && folder != "":
		s.warn("its name differs from that of its folder, %s", folder)
	}
	if s.Description == "" {
		s.warn("it has no description, by which a model could choose it")
	} else if n := utf8.RuneCountInString(s.Description); n > 1024 {
		s.warn("its description has %d characters, and should have at most 1024", n)
	}
	if text, _ := s.Header["compatibility"].(string); utf8.RuneCountInString(text) > 500 {
		s.warn("its compatibility should have at most 500 characters")
	}
	if n := strings.Count(s.Body, "\n") + 1; n > 500 {
		s.warn("its body has %d lines: move what is over 500 to other files", n)
	}
}

func (s *Skill) warn(format string, args ...any) {
	s.Warnings = append(slices.Clip(s.Warnings), fmt.Sprintf(format, args...))
}

// checkName refuses only what could not be typed or shown.
func checkName(name string) error {
	switch {
	case strings.TrimSpace(name) == "":
		return errors.New("it has no name")
	case utf8.RuneCountInString(name) > maxName || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return fmt.Errorf("its name is not one line of at most %d visible characters", maxName)
	}
	return nil
}

func followsSpec(name string) bool {
	invalid := func(r rune) bool {
		return r != '-' && !unicode.IsDigit(r) && (!unicode.IsLetter(r) || unicode.IsUpper(r))
	}
	return utf8.RuneCountInString(name) <= 64 && !strings.ContainsFunc(name, invalid) && !strings.Contains("-"+name+"-", "--")
}

// words reads a list, or a string that is split at separators outside parentheses.
func words(value any, separators string) (all []string) {
	add := func(word string) {
		word = strings.TrimSpace(word)
		if word != "" {
			all = append(all, word)
		}
	}
	items, _ := value.([]any)
	for _, item := range items {
		text, _ := item.(string)
		add(text)
	}
	text, _ := value.(string)
	depth, start := 0, 0
	for i, r := range text {
		switch {
		case r == '(':
			depth++
		case r == ')':
			depth = max(depth-1, 0)
		case depth == 0 && strings.ContainsRune(separators, r):
			add(text[start:i])
			start = i + 1
		}
	}
	add(text[start:])
	return all
}

// summary is the description, or failing that the start of the body.
func (s *Skill) summary(chars int) string {
	return clip.Line(cmp.Or(s.Description, clip.Head(s.Body, 200)), chars)
}

// A Problem is why a skill, or a whole source, is missing from a [Set].
type Problem struct {
	Path string
	Err  error
}

func (p Problem) Error() string { return p.Path + ": " + p.Err.Error() }

func (p Problem) Unwrap() error { return p.Err }
