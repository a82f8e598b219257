package value

import (
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
)

// secretEndings end the names of secrets. A space stands for any way to join words.
var secretEndings = [...]string{
	"password", "passwords", "passwd", "passphrase", "secret", "secrets", "token", "auth", "authorization", "bearer",
	"cookie", "cookies", "credential", "credentials", "api key", "api keys", "access key", "private key", "secret key", "signing key",
}

// IsSecretName reports whether a name's last words are those of a secret, as in
// GITHUB_TOKEN and apiKey but not max_tokens or author.
func IsSecretName(name string) bool {
	for _, ending := range secretEndings {
		i, j := len(name), len(ending)
		for ; j > 0 && i > 0; j-- {
			c := name[i-1]
			if ending[j-1] == ' ' {
				if strings.IndexByte("_- .", c) >= 0 {
					i--
				}
				continue
			}
			if c|0x20 != ending[j-1] {
				break
			}
			i--
		}
		if j == 0 {
			return true
		}
	}
	return false
}

// Conceal returns v as a [Secret] if its name says that it is one.
func Conceal(name string, v starlark.Value) starlark.Value {
	switch v.(type) {
	case nil, starlark.NoneType, starlark.Bool, starlark.Callable, *Secret, *Handle:
		return v
	}
	if IsSecretName(name) {
		return &Secret{Inner: v, byName: true}
	}
	return v
}

// concealEntry is Conceal for an entry of a dict. Numbers stay, since a dict of
// counts has all manner of words for keys.
func concealEntry(key, v starlark.Value) starlark.Value {
	switch v.(type) {
	case starlark.Int, starlark.Float:
		return v
	}
	if name, ok := key.(starlark.String); ok {
		return Conceal(string(name), v)
	}
	return v
}

func hides(key, v starlark.Value) bool {
	_, before := v.(*Secret)
	_, after := concealEntry(key, v).(*Secret)
	return after && !before
}

// A Mask hides the secret entries of values, for the length of one expression. A
// value that has any is replaced by a stand-in: a copy that has a [Secret] in their
// place. No operation can leak what is not there.
type Mask struct {
	standIns, originals map[starlark.Value]starlark.Value
}

// Hide returns v, or its stand-in.
func (m *Mask) Hide(v starlark.Value) starlark.Value {
	if !holdsSecret(v) {
		return v
	}
	if m.standIns == nil {
		m.standIns, m.originals = map[starlark.Value]starlark.Value{}, map[starlark.Value]starlark.Value{}
	}
	return m.copy(v)
}

func holdsSecret(v starlark.Value) (found bool) {
	var look func(starlark.Value) bool
	look = func(v starlark.Value) bool {
		for key, item := range Parts(v) {
			found = found || key != nil && hides(key, item)
			if found {
				break
			}
			if IsCompound(item) && !IsContainer(item) {
				look(item)
			}
		}
		return !found
	}
	if IsContainer(v) || look(v) {
		Containers(v, look)
	}
	return found
}

func (m *Mask) copy(v starlark.Value) starlark.Value {
	entry := func(key, item starlark.Value) starlark.Value { return m.copy(concealEntry(key, item)) }
	var standIn starlark.Value
	switch v.(type) {
	case *starlark.List:
		standIn = new(starlark.List)
	case *starlark.Dict:
		standIn = new(starlark.Dict)
	case starlark.Tuple:
		return starlark.Tuple(mapParts(v, entry))
	case *starlarkstruct.Struct:
		fields := starlark.StringDict{}
		for key, item := range Parts(v) {
			fields[string(key.(starlark.String))] = entry(key, item)
		}
		return starlarkstruct.FromStringDict(starlarkstruct.Default, fields)
	default:
		return v
	}
	if known := m.standIns[v]; known != nil {
		return known
	}
	m.standIns[v], m.originals[standIn] = standIn, v
	_ = fill(standIn, mapParts(v, entry)) // a new container takes anything
	return standIn
}

// Original returns what v stands in for, or else v.
func (m *Mask) Original(v starlark.Value) starlark.Value {
	if IsContainer(v) && m.originals[v] != nil {
		return m.originals[v]
	}
	return v
}

// Lift carries what the pending changes did to stand-ins over to their originals,
// and returns v. Where either holds a stand-in, it then holds the original.
func (m *Mask) Lift(v starlark.Value, undo *Undo) (_ starlark.Value, err error) {
	if len(m.originals) == 0 {
		return v, nil
	}
	entry := func(key, item starlark.Value) starlark.Value {
		if s, ok := item.(*Secret); ok && s.byName && hides(key, s.Inner) {
			return s.Inner
		}
		return m.Original(item)
	}
	lift := func(c starlark.Value) {
		if to, parts := m.Original(c), mapParts(c, entry); err == nil && !holds(to, parts) {
			undo.Save(to)
			err = fill(to, parts)
		}
	}
	for _, c := range undo.Pending() {
		if m.originals[c] != nil {
			lift(c)
		}
	}
	Containers(append(starlark.Tuple{v}, undo.Pending()...), func(c starlark.Value) bool {
		if m.originals[c] == nil {
			lift(c)
		}
		return true
	})
	return m.Original(v), err
}
