package natural_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/natural"
	"github.com/belay/belay/provider/replay"
)

type item struct {
	Name string `json:"name"`
	Qty  uint8  `json:"qty"`
	Note string `json:"note,omitempty"`
	id   int
}

type audit struct {
	Placed time.Time `json:"placed"`
}

type order struct {
	audit
	Items    []*item        `json:"items"`
	Extra    map[string]any `json:"extra"`
	Password string         `json:"password"`
	Key      natural.Secret `json:"key"`
	Hidden   string         `json:"-"`
}

var oslo = time.FixedZone("Oslo", 3600)

func newOrder() order {
	return order{
		audit: audit{time.Date(2026, 1, 2, 3, 4, 5, 0, oslo)}, Items: []*item{{Name: "tea", Qty: 1, id: 7}, {Name: "jam", Qty: 2, id: 8}},
		Extra: map[string]any{"n": int32(1), "tags": []string{"a"}, "api_key": "hunter2"}, Password: "hunter2", Key: "hunter2", Hidden: "hunter2",
	}
}

func TestValuesAreCoercedOrGoBack(t *testing.T) {
	type level int8
	for _, c := range []struct {
		bad, why, good string
		want           any
	}{
		{`3.5`, "want int, got float 3.5", `"3"`, 3},
		{`200`, "outside the range of int8", `3.0`, level(3)},
		{`-1`, "outside the range of uint", `0`, uint(0)},
		{`3`, "want string", `"3"`, "3"},
		{`"maybe"`, "want bool", `"true"`, true},
		{`1e300`, "does not fit a float32", `"2.5"`, float32(2.5)},
		{`[1, "x"]`, "[1]: want int", `("1", 2.0)`, []int{1, 2}},
		{`[1]`, "want 2 items", `range(2)`, [2]int{0, 1}},
		{`{"1": "a", 1: "b"}`, "the same as another", `{"1": "a"}`, map[int]string{1: "a"}},
		{`{"name": "a"}`, `"qty" is missing`, `{"Name": "a", "qty": "2"}`, item{Name: "a", Qty: 2}},
		{`{"name": "a", "qty": 1, "id": 1}`, `no field "id"`, `{"name": "a", "qty": 1}`, &item{Name: "a", Qty: 1}},
		{`"soon"`, "invalid duration", `"1h30m"`, 90 * time.Minute},
		{`"1.2.3"`, "IPv4 address too short", `"1.2.3.4"`, netip.MustParseAddr("1.2.3.4")},
		{`{"a": len}`, "want any", `{"a": [1, None, 2.5]}`, map[string]any{"a": []any{1, nil, 2.5}}},
	} {
		place := reflect.New(reflect.TypeOf(c.want))
		r := newRig(t, belay.Config{}, assign("x", c.bad), pass, assign("x", c.good), pass)
		if k := place.Elem().Kind(); k == reflect.Slice || k == reflect.Map { // which have a value even when nil
			r.model.Turns[1] = assign("y", "undefined")
			r.must(natural.Step{Text: "Set <:x>.", Vars: natural.Vars{"x": place.Interface()}})
			r.told(c.why, "undefined", "x = ")
		} else {
			r.must(natural.Step{Text: "Set <:x>.", Vars: natural.Vars{"x": place.Interface()}})
			r.told(c.why, "x has no value", "x = ")
		}
		if got := place.Elem().Interface(); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s became %#v", c.good, got)
		}
	}
}

func TestACommitKeepsWhatTheStepLeftAlone(t *testing.T) {
	o := newOrder()
	tea, jam := o.Items[0], o.Items[1]
	var best *item
	r := newRig(t, belay.Config{},
		eval(`o.items[0].update(qty="5")`), assign("o.extra.new", "True"), assign("o.nothing", "1"), assign("best", "o.items[1]"),
		eval(`o.items.append("oops")`), pass, eval(`o.items.pop()`), pass)
	r.must(natural.Step{Text: "Change <:o> and set <:best>.", Vars: natural.Vars{"o": &o, "best": &best}})
	r.told("None", "True", `no field "nothing"`, "jam", "None", `o: ["items"]: [2]: want {"name"`, "oops")
	want := newOrder()
	want.Items[0].Qty, want.Extra["new"] = 5, true
	if !reflect.DeepEqual(o, want) || o.Placed.Location() != oslo || o.Items[1] != jam || best != jam || tea.Qty != 1 {
		t.Errorf("%+v, %+v", o, best)
	}
}

func TestOnlyWhatIsNamedAndPointedToCanChange(t *testing.T) {
	named, unnamed, copied, n := []int{1}, []int{1}, map[string]int{"a": 1}, 1
	r := newRig(t, belay.Config{},
		eval("named.append(2)"), eval("unnamed.append(2)"), eval("copied.clear()"), assign("n", "2"), assign("copied.a", "2"),
		eval("clobber(copied)"), assign("scratch", "copied"), eval("scratch.clear()"), pass)
	r.must(natural.Step{Text: "Use <named>, <copied> and <n>.", Vars: natural.Vars{
		"named": &named, "unnamed": &unnamed, "copied": copied, "n": &n, "clobber": func(m map[string]int) { clear(m) },
	}})
	r.told("None", "unnamed is read-only", "copied is read-only", "n can be read and not assigned", "copied can be read", "None", "scratch", "copied is read-only")
	if got := fmt.Sprint(named, unnamed, copied, n); got != "[1 2] [1] map[a:1] 1" {
		t.Error(got)
	}
}

func TestAFailedStepChangesNothing(t *testing.T) {
	changes := []replay.Turn{
		assign("n", "n + 1"), assign("o.extra", "{}"), assign("o.placed", `"2030-01-01T00:00:00Z"`), assign("n", `"bad"`),
		eval("o.items.pop()"), eval(`o.items[0].update(name="x")`), eval(`o.extra.tags.append("b")`), eval(`o.extra.clear()`),
		eval(`[i.update(qty=9) for i in o.items]`), eval("clobber(o)"), eval(`[o.items.clear(), 1 // 0]`),
	}
	rapid.Check(t, func(rt *rapid.T) {
		turns := rapid.SliceOfN(rapid.SampledFrom(changes), 1, 4).Draw(rt, "changes")
		var config natural.Config
		switch rapid.IntRange(0, 4).Draw(rt, "failure") {
		case 0:
			turns = append(turns, raise)
		case 1:
			turns = append(turns, replay.Turn{ErrorCode: belay.AuthInvalid})
		case 2:
			config.Budget.Tokens, turns = 100*len(turns), append(turns, pass)
		case 3:
			turns, config.Review = append(turns, pass), func(_ context.Context, _ natural.Task, c *natural.Commit) error {
				if o, ok := c.Values["o"].(order); ok {
					clobber(&o)
				}
				return errors.New("no")
			}
		case 4:
			turns, config.Review = append(turns, pass), func(_ context.Context, _ natural.Task, c *natural.Commit) error {
				c.Values["o"] = "not an order"
				return nil
			}
		}
		o, n := newOrder(), 1
		first := o.Items[0]
		_, err := newRig(t, belay.Config{}, turns...).Nest(config).Do(t.Context(), natural.Step{
			Text: "Change <:o> and <:n>.", Vars: natural.Vars{"o": &o, "n": &n, "clobber": clobber},
		})
		if err == nil || n != 1 || !reflect.DeepEqual(o, newOrder()) || o.Items[0] != first {
			rt.Fatalf("%v: %d, %+v", err, n, o)
		}
	})
}

func clobber(o *order) {
	for _, i := range o.Items {
		i.Name = "clobbered"
	}
	if tags, _ := o.Extra["tags"].([]string); len(tags) > 0 {
		tags[0] = "clobbered"
	}
	clear(o.Extra)
	clear(o.Items)
}

func TestSecretsCannotBeReached(t *testing.T) {
	o, out, got := newOrder(), "x", ""
	r := newRig(t, belay.Config{},
		eval("str([o, key, token])"), eval("o.password[0]"), eval("echo(key)"), eval("echo(token)"), assign("out", "o.extra.api_key"),
		eval("json.encode(o)"), eval("fetch()"), eval("login(token, o)"), eval("login(cookies, o)"), pass)
	r.must(natural.Step{Text: "Use <o>, <o.password>, <key>, <token>, <:out>.", Vars: natural.Vars{
		"o": &o, "key": natural.Secret("hunter2"), "token": "hunter2", "cookies": []string{"hunter2"}, "out": &out, "fetch": newOrder,
		"echo":  func(s string) string { return s },
		"login": func(s natural.Secret, o order) { got = string(s) + " " + o.Password },
	}})
	r.told("<secret>", "secret", "a secret can only go", "a secret can only go", "a secret can only go", "cannot encode secret", "<secret>", "None", "a secret can only go")
	if all := r.prompt() + strings.Join(r.results(), ""); strings.Contains(all, "hunter2") || got != "hunter2 hunter2" {
		t.Error(all, got)
	}
}

type stockError struct{ Message string }

func (e *stockError) Error() string { return e.Message }

func TestARaiseHasTheHostsType(t *testing.T) {
	r := newRig(t, belay.Config{},
		call("finish", "kind", "raise", "message", "none left", "error_type", "Other"), call("finish", "kind", "raise"),
		call("finish", "kind", "raise", "message", "none left", "error_type", "Stock"))
	outcome, err := r.Do(t.Context(), natural.Step{Text: "Raise <Stock>.", Vars: natural.Vars{"Stock": (*stockError)(nil)}})
	r.told("error_type", "needs a message")
	stock, _ := errors.AsType[*stockError](err)
	raised, _ := errors.AsType[*natural.RaiseError](err)
	if outcome != natural.Raise || stock == nil || stock.Message != "none left" || raised.Type != "Stock" {
		t.Error(outcome, err)
	}
}

func TestFaultsComeBeforeAnyModelCall(t *testing.T) {
	r, n := newRig(t, belay.Config{}), 0
	for want, step := range map[string]natural.Step{
		":2:6: there is no variable ticket: did you mean tickets?": {Text: "\nRead <ticket>.", Vars: natural.Vars{"tickets": 1}},
		":1:5: <:n> needs a pointer":                               {Text: "Set <:n>.", Vars: natural.Vars{"n": 1}},
		":2:1: the frontmatter has no key":                         {Text: "---\nx: y\n---\nGo."},
		":2:11: the choices for n: want int":                       {Text: "---\nchoices: {n: [a]}\n---\n<:n>", Vars: natural.Vars{"n": &n}},
		"2:9: s cannot be sent whole":                              {Text: "---\nwhole: [s]\n---\n<s>", Vars: natural.Vars{"s": strings.Repeat("x", 5<<20)}},
		"its Result is of type int":                                {Text: "Go.", Result: 1},
		`"a b" cannot be the name`:                                 {Text: "Go.", Vars: natural.Vars{"a b": 1}},
		"cannot be those of a dict":                                {Text: "Go.", Vars: natural.Vars{"m": map[[1]int]int{{1}: 1}}},
	} {
		_, err := r.Do(t.Context(), step)
		wantError(t, err, want)
	}
	if len(r.model.Requests()) > 0 {
		t.Error("the model was called")
	}
}

func TestImagesGoAsImages(t *testing.T) {
	var data bytes.Buffer
	if err := png.Encode(&data, image.NewGray(image.Rect(0, 0, 2, 2))); err != nil {
		t.Fatal(err)
	}
	photo := belay.Attachment{Data: data.Bytes()}
	r := newRig(t, belay.Config{}, eval("other"), pass)
	r.must(natural.Step{Text: "Look at <photo>, <all> and <post.Photo>.", Vars: natural.Vars{
		"photo": &photo, "all": []belay.Attachment{photo, photo}, "post": struct{ Photo, Unnamed belay.Attachment }{photo, photo}, "other": photo,
	}})
	messages := r.model.Requests()[1].Messages
	if sent := messages[0].Attachments; len(sent) != 4 || sent[0].MediaType != "image/png" || len(messages[2].Attachments) != 1 {
		t.Errorf("%+v", messages)
	}
}

func TestFunctions(t *testing.T) {
	type node struct{ Next *node }
	ring := &node{}
	ring.Next = ring
	var mu sync.Mutex
	r := newRig(t, belay.Config{},
		eval(`join("-", "a", "b")`), eval("join()"), eval("split(7)"), eval("split(0)"), eval("crash()"), eval("same(mu)"), eval("len(ring.Next.Next)"), pass)
	r.must(natural.Step{Text: "Use <join>, <split>, <mu> and <ring>.", Vars: natural.Vars{
		"join": func(_ context.Context, sep string, parts ...string) string { return strings.Join(parts, sep) },
		"split": func(n int) (int, int, error) {
			if n == 0 {
				return 0, 0, errors.New("nothing to split")
			}
			return n / 2, n % 2, nil
		},
		"crash": func() { panic("oh") }, "mu": &mu, "same": func(m *sync.Mutex) bool { return m == &mu }, "ring": ring,
	}})
	r.told(`"a-b"`, "join(string, *string) -> string", "(3, 1)", "split: nothing to split", "panicked: oh", "True", "1")
}

func TestFuncSortsInOneCallAndConcurrently(t *testing.T) {
	type letter struct {
		Body string `json:"body"`
	}
	r := newRig(t, belay.Config{}, returns("billing"))
	route := natural.Func[letter](r.Scope, "---\nwhole: [body]\n---\nRoute <body>.", "billing", "support")
	body := strings.Repeat("word ", 5000) + "END"
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if team, err := route(t.Context(), letter{body}); team != "billing" || err != nil {
				t.Error(team, err)
			}
		})
	}
	group.Wait()
	if prompt := r.prompt(); len(r.model.Requests()) != 8 || r.Usage().OutputTokens != 80 || !strings.Contains(prompt, body) ||
		!strings.Contains(prompt, `one of "billing", "support"`) || strings.Contains(prompt, "- pass") {
		t.Errorf("%d requests, %+v", len(r.model.Requests()), r.Usage())
	}
}

func TestFuncNamesAStructAsInput(t *testing.T) {
	r := newRig(t, belay.Config{}, returns("input.qty + qty"))
	if n, err := natural.Func[item, int](r.Scope, "Return twice the quantity of <input>.")(t.Context(), item{Qty: 2}); n != 4 || err != nil {
		t.Error(n, err)
	}
}

func TestVote(t *testing.T) {
	for answers, want := range map[string]string{"a b b": "b", "a ! a !": "a", "a ! !": "only 1 of a vote's 3", "": "at least one"} {
		queue := make(chan string, 4)
		for answer := range strings.FieldsSeq(answers) {
			queue <- answer
		}
		got, err := natural.Vote(len(queue), func(context.Context, int) ([]string, error) {
			if answer := <-queue; answer != "!" {
				return []string{answer}, nil
			}
			return nil, errors.New("failed")
		})(t.Context(), 0)
		if len(want) > 1 {
			wantError(t, err, want)
		} else if err != nil || got[0] != want {
			t.Errorf("%s: %v, %v", answers, got, err)
		}
	}
}

func TestAValueTooLargeToSendIsInvalidInput(t *testing.T) {
	r := newRig(t, belay.Config{})
	_, err := r.Do(t.Context(), natural.Step{Text: "---\nwhole: [book]\n---\nRead <book>.", Vars: natural.Vars{"book": strings.Repeat("x", 5<<20)}})
	if failure, ok := errors.AsType[*belay.Error](err); !ok || failure.Code != belay.InputInvalid {
		t.Errorf("the error is %v", err)
	}
	wantError(t, err, "book cannot be sent whole")
}
