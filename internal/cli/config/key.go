package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/clip"
)

// A Key is one setting.
type Key struct {
	// Name is the flag's. Arg names its value, and is empty for a switch.
	Name, Arg, Usage string
	// Group is the heading that help shows it under.
	Group      string
	Repeatable bool
	// Confines marks the settings of the sandbox, which belay exec has too.
	Confines bool
	IsPath   bool

	// accumulates is set where each source adds to the others.
	accumulates bool
	// set reports false for a change that an untrusted file may not make.
	set  func(s *Settings, text string, c change) (bool, error)
	show func(s *Settings) string
	hide func(text string) string
}

type change struct {
	untrusted bool
	first     bool // of this key in its source
}

// FileKey is the key's name in a config file.
func (k *Key) FileKey() string { return strings.ReplaceAll(k.Name, "-", "_") }

// Variable is the key's name in the environment.
func (k *Key) Variable() string { return "BELAY_" + strings.ToUpper(k.FileKey()) }

func (k *Key) spelling(source string) string {
	switch source {
	case "flag":
		return "--" + k.Name
	case "environment":
		return k.Variable()
	}
	return k.FileKey() + " in " + source
}

func (k *Key) shown(text string) string {
	if k.hide != nil && text != "" {
		return k.hide(text)
	}
	return text
}

func lookup(name string) *Key {
	for _, key := range Keys() {
		if key.Name == name {
			return key
		}
	}
	return nil
}

// scalarKey makes a key with a single value. An untrusted file may set it only where
// mayChange, if there is one, says so.
func scalarKey[T comparable](k Key, field func(*Settings) *T, parse func(string) (T, error), mayChange func(s *Settings, from, to T) bool) *Key {
	k.set = func(s *Settings, text string, c change) (bool, error) {
		value, err := parse(strings.TrimSpace(text))
		if err != nil || c.untrusted && value != *field(s) && (mayChange == nil || !mayChange(s, *field(s), value)) {
			return false, err
		}
		*field(s) = value
		return true, nil
	}
	k.show = func(s *Settings) string {
		var zero T
		if *field(s) == zero {
			return ""
		}
		if p, ok := any(*field(s)).(*float64); ok {
			return fmt.Sprint(*p)
		}
		return k.shown(fmt.Sprint(*field(s)))
	}
	return &k
}

// Whether adding to a list narrows or widens what may happen.
const (
	narrows = true
	widens  = false
)

// appendKey makes a list to which every source adds.
func appendKey(k Key, field func(*Settings) *[]string, safe bool) *Key {
	k.accumulates = true
	k.set = func(s *Settings, text string, c change) (bool, error) {
		if strings.TrimSpace(text) == "" {
			return false, errors.New("it is empty")
		}
		if c.untrusted && !safe {
			return false, nil
		}
		if !slices.Contains(*field(s), text) {
			*field(s) = append(*field(s), text)
		}
		return true, nil
	}
	return listKey(k, field)
}

// replaceKey makes a list that comes whole from one source, which must be trusted.
func replaceKey(k Key, field func(*Settings) *[]string, parse func(string) (string, error)) *Key {
	k.set = func(s *Settings, text string, c change) (bool, error) {
		value, err := parse(strings.TrimSpace(text))
		if err != nil || c.untrusted {
			return false, err
		}
		if c.first {
			*field(s) = nil
		}
		*field(s) = append(*field(s), value)
		return true, nil
	}
	return listKey(k, field)
}

func listKey(k Key, field func(*Settings) *[]string) *Key {
	k.Repeatable = true
	k.show = func(s *Settings) string {
		var shown []string
		for _, text := range *field(s) {
			shown = append(shown, clip.Line(k.shown(text), 100))
		}
		return strings.Join(shown, ", ")
	}
	return &k
}

func always[T any](*Settings, T, T) bool { return true }

// lower lets an untrusted file lower a limit where zero means none.
func lower[T cmp.Ordered](_ *Settings, from, to T) bool {
	var none T
	return from == none || to < from
}

// lowerThanSet lets it lower only a limit that is set, since the default is not known here.
func lowerThanSet[T cmp.Ordered](_ *Settings, from, to T) bool { return to < from }

// stricter lets it move a value along order, which runs from the loosest to the strictest.
func stricter[T comparable](order ...T) func(*Settings, T, T) bool {
	return func(_ *Settings, from, to T) bool {
		return slices.Contains(order, from) && slices.Index(order, to) > slices.Index(order, from)
	}
}
