package step

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/belay/belay/natural/internal/prose"
)

const maxChoices = 1000

func (r *Run) addChoices(c prose.Choice) error {
	t := r.typeOf(c.Target.Text)
	if t == nil {
		return errors.New("the step cannot return")
	}
	var given []starlark.Value
	for _, v := range c.Values {
		given = append(given, literal(v))
	}
	if c.From != "" {
		from, ok := r.shown(r.byName[c.From]).(starlark.Iterable)
		if !ok {
			return fmt.Errorf("%s is not a variable that holds a list", c.From)
		}
		for v := range starlark.Elements(from) {
			given = append(given, v)
			if len(given) > maxChoices {
				break
			}
		}
	}
	if len(given) == 0 || len(given) > maxChoices {
		return fmt.Errorf("there must be from 1 to %d", maxChoices)
	}
	for _, v := range given {
		v, err := t.Coerce(v)
		if err != nil {
			return err
		}
		r.choices[c.Target.Text] = append(r.choices[c.Target.Text], v)
	}
	return nil
}

func literal(v any) starlark.Value {
	switch v := v.(type) {
	case string:
		return starlark.String(v)
	case int:
		return starlark.MakeInt(v)
	case float64:
		return starlark.Float(v)
	case bool:
		return starlark.Bool(v)
	}
	return starlark.None
}
