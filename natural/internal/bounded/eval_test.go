package bounded

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
	"pgregory.net/rapid"
)

// openHost has one function, and lets anything change.
func openHost() Host {
	echo := starlark.NewBuiltin("len", nil) // only its name is the language's
	return Host{
		Lookup: func(name string) starlark.Value { return starlark.StringDict{"echo": echo}[name] },
		Change: func(starlark.Value) error { return nil },
		Call: func(_ starlark.Callable, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
			return args, nil
		},
		Size: func() int64 { return 0 },
	}
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		`  sum([1, 2.5, True])`:                                         `4.5`,
		`round(2.5), round(2.675, ndigits=1), round(3)`:                 `(2, 2.7, 3)`,
		`json.decode(json.encode({"a": [1, None]}))`:                    `{"a": [1, None]}`,
		`[d.items for d in [{"items": 1}]]`:                             `[1]`,
		`{"items": 1}.items()`:                                          `[("items", 1)]`,
		`sorted([[2, 1], [1]], key=len, reverse=False)`:                 `[[1], [2, 1]]`,
		`max(["a", "bb"], key=lambda s, k=-1: k * len(s))`:              `"a"`,
		`echo(1, *[2], **{})`:                                           `(1, 2)`,
		`list(zip(range(1000000000000), "a b".split()))`:                `[(0, "a"), (1, "b")]`,
		`len(range(1000000000)), 5 in range(1000000000)`:                `(1000000000, True)`,
		`len(sorted([(str(i), i) for i in range(20000)]))`:              `20000`,
		`[s == s | s for s in [set(range(0, 3000 << 10, 1 << 10))]]`:    `[True]`,
		`len({i: {"n": i} for i in range(20000)})`:                      `20000`,
		`dict([(1, 2)], a=3), set([1]).union([2]), set([1]) | set([3])`: `({1: 2, "a": 3}, set([1, 2]), set([1, 3]))`,
	} {
		if v, _, err := Eval(t.Context(), source, openHost(), Limits{Time: time.Hour}); err != nil || v.String() != want {
			t.Errorf("%s = %v, %v; want %s", source, v, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		`x = 1`:                               "Give one Starlark expression",
		`sum(x for x in [1])`:                 "generator",
		`billing`:                             "A string needs quotes",
		`[0 for d in [{}] for d["k"] in [1]]`: "only assign to names",
		`echo([lambda: 1])`:                   "a lambda cannot",
		`(lambda f: f(f))(lambda f: f(f))`:    "recursively",
		`print(1)`:                            "not needed",
		strings.Repeat("1+", 1000) + "1":      "nested too deeply",
		strings.Repeat(" ", MaxSource) + "1":  "over the limit",
	} {
		if _, _, err := Eval(t.Context(), source, openHost(), Limits{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: %v, want %s", source, err, want)
		}
	}
}

func TestEachLimitStops(t *testing.T) {
	const endless = `[0 for i in range(1000000000) for j in range(1000000000) if False]`
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Eval(cancelled, endless, openHost(), Limits{Operations: 1 << 60, Time: time.Hour}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	for want, limits := range map[string]Limits{"its 1000 operations": {Operations: 1000}, "its 1ms": {Operations: 1 << 60, Time: time.Millisecond}} {
		if _, _, err := Eval(t.Context(), endless, openHost(), limits); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestTheHostsTimeIsNotCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := openHost()
		host.Call = func(starlark.Callable, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
			time.Sleep(time.Hour)
			return starlark.None, nil
		}
		if _, _, err := Eval(t.Context(), "[echo(), echo()]", host, Limits{}); err != nil {
			t.Error(err)
		}
	})
}

func unmetered(source string) (_ starlark.Value, err error) {
	defer func() {
		if p := recover(); p != nil { // as set().difference() does
			err = fmt.Errorf("%v", p)
		}
	}()
	return starlark.EvalOptions(&syntax.FileOptions{Set: true}, new(starlark.Thread), "", source, nil)
}

// methods lists every method of the language, with a receiver for it.
func methods() (all []string) {
	for _, receiver := range []string{`"a b"`, `b"a"`, `[1]`, `{1: 2}`, `set([1])`} {
		v, _ := unmetered(receiver)
		for _, name := range v.(starlark.HasAttrs).AttrNames() {
			all = append(all, receiver+"."+name)
		}
	}
	return all
}

// A new version of the language must not add anything that is refused or free.
func TestEverythingHasAPrice(t *testing.T) {
	for _, callee := range append(methods(), starlark.Universe.Keys()...) {
		if _, _, err := Eval(t.Context(), callee+"()", openHost(), Limits{}); err != nil && strings.Contains(err.Error(), "not available") {
			t.Error(err)
		}
	}
}

func TestEveryChangeIsAskedAbout(t *testing.T) {
	for _, method := range methods() {
		for _, args := range []string{"", "1", "3", "0, 3", "[3]", "{3: 4}"} {
			receiver, name, _ := strings.Cut(method, ".")
			host := openHost()
			host.Change = func(starlark.Value) error { return errors.New("no") }
			source := fmt.Sprintf("[(getattr(v, %q)(%s), v == %s)[1] for v in [%[3]s]]", name, args, receiver)
			if v, _, err := Eval(t.Context(), source, host, Limits{}); err == nil && v.String() != "[True]" {
				t.Errorf("%s(%s) made a change unasked", method, args)
			}
		}
	}
}

// expressions draws from the whole language, with leaves for its smallest parts.
func expressions(leaves ...string) *rapid.Generator[string] {
	var callees []string
	for _, name := range starlark.Universe.Keys() {
		if name != "print" {
			callees = append(callees, name)
		}
	}
	known := methods()
	var draw func(t *rapid.T, depth int) string
	draw = func(t *rapid.T, depth int) string {
		pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
		if depth == 0 {
			return pick(leaves...)
		}
		form := pick("@", "(@ OP @)", "(@ OP @)", "FN(@)", "FN(@)", "FN(@, @)", "FN(@, key=FN)", "FN(*@)", "METHOD(@)", "METHOD(@, @)", "(@).NAME(@)", "(@).NAME()",
			"[@, @]", "(@,)", "{@: @}", "(@)[@]", "(@)[@:]", "(-@)", "(@ if @ else @)", "[@ for x in (@)]", "{x: @ for x in (@)}", "(lambda x: (x, @))(@)")
		_, name, _ := strings.Cut(pick(known...), ".")
		parts := strings.Split(strings.NewReplacer("FN", pick(callees...), "METHOD", pick(known...), "NAME", name,
			"OP", pick("+", "-", "*", "*", "%", "//", "|", "&", "^", "<<", "==", "<", "in", "not in", "and", "or")).Replace(form), "@")
		for i := range parts[1:] {
			parts[i] += draw(t, rapid.IntRange(0, depth-1).Draw(t, ""))
		}
		return strings.Join(parts, "")
	}
	return rapid.Custom(func(t *rapid.T) string { return draw(t, 3) })
}

func TestTheMeterChangesNoMeaning(t *testing.T) {
	small := expressions("0", "1", "2", "1.5", `"a b"`, `"%s"`, `"{}"`, "[1, 2]", "(3, 4)", `{"k": 1}`, "set([1])", "range(3)", "None")
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			source := small.Draw(t, "source")
			got, _, err := Eval(context.Background(), source, openHost(), Limits{})
			if err != nil && strings.Contains(err.Error(), "would take") {
				continue
			}
			want, wantErr := unmetered(source)
			if (err == nil) != (wantErr == nil) || err == nil && got.String() != want.String() {
				t.Fatalf("%v, %v; want %v, %v", got, err, want, wantErr)
			}
		}
	})
}
