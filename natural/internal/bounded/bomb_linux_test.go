package bounded

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain runs the package's tests, and its fuzzing, in a child that the kernel
// holds to 2 GiB more than it starts with. A hole in the meter then fails the tests
// and harms nothing else.
func TestMain(m *testing.M) {
	const mark = "BELAY_TEST_CAPPED"
	if os.Getenv(mark) == "" {
		child := exec.Command(os.Args[0], os.Args[1:]...)
		child.Env, child.Stdout, child.Stderr = append(os.Environ(), mark+"=1"), os.Stdout, os.Stderr
		if err := child.Run(); err != nil {
			log.Fatal(err)
		}
		return
	}
	status, err := os.ReadFile("/proc/self/status")
	_, data, _ := strings.Cut(string(status), "VmData:")
	var usedKiB uint64
	var limit syscall.Rlimit
	_, scanErr := fmt.Sscan(data, &usedKiB)
	if err = errors.Join(err, scanErr, syscall.Getrlimit(syscall.RLIMIT_DATA, &limit)); err == nil {
		limit.Cur = min(usedKiB<<10+2<<30, limit.Max)
		err = syscall.Setrlimit(syscall.RLIMIT_DATA, &limit)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// shared is a tuple of 2^64 leaves in 64 allocations.
const shared = `[l for l in [[0]] if [l.append((l[-1], l[-1])) for i in range(64)]][0][-1]`

// wide is a list of 10^15 leaves that is not too deep to compare.
const wide = `[[[[[0] * 1000] * 1000] * 1000] * 1000] * 1000`

// crowded is a set whose keys all have one hash.
const crowded = `set(range(0, 800 << 32, 1 << 32))`

var bombs = []string{
	`"x" * 1000000000`, `1000000000 * "x"`, `b"x" * 1000000000`, `[0] * 1000000000`, `(0,) * 1000000000`,
	`[l.append(l[-1] + l[-1]) for l in [["x"]] for i in range(64)]`,
	`[l.extend(l) for l in [[0]] for i in range(64)]`,
	`[l.append(l[-1] * l[-1]) for l in [[3]] for i in range(64)]`,
	`[l.append(l[-1] << 500) for l in [[3]] for i in range(1000000)]`,
	`[l.append("%s%s" % (l[-1], l[-1])) for l in [["x"]] for i in range(64)]`,
	`[l.append(repr(l[-1])) for l in [["x"]] for i in range(64)]`,
	`list(range(1000000000))`, `tuple(range(1000000000))`, `set(range(1000000000))`, `sorted(range(1000000000))`,
	`sorted(iterable=range(1000000000))`, `reversed(range(1000000000))`, `enumerate(range(1000000000))`,
	`zip(range(1000000000), range(1000000000))`, `zip(*[range(10000)] * 5000)`, `bytes(range(1000000000))`, `[].extend(range(1000000000))`,
	`max(range(1000000000000))`, `min(range(1000000000000), key=abs)`, `all(range(1, 1000000000000))`, `sum(range(1000000000000))`,
	`max(*range(1000000000))`, `set().union(range(1000000000))`, `set([1]).issuperset(range(1000000000))`,
	`[i for i in range(1000000000)]`, `[{} for i in range(1000000000)]`, `{i: i for i in range(1000000000)}`,
	`[-n for n in [1 << 500] for i in range(1000000000)]`, `[l[:] for l in [[0] * 10000] for i in range(1000000)]`,
	`[d | d for d in [dict(enumerate(range(1000)))] for i in range(1000000)]`,
	`[d.items() for d in [dict(enumerate(range(1000)))] for i in range(1000000)]`,
	`[s.upper() for s in ["x" * 100000] for i in range(1000000)]`, `[s[::-1] for s in ["x" * 100000] for i in range(1000000)]`,
	`("x" * 100000).replace("x", "y" * 100000)`, `("x" * 100000).replace("", "y" * 100000)`,
	`("x" * 100000).join([""] * 100000)`, `"".join(["x" * 100000] * 100000)`,
	`("{0}" * 100000).format("x" * 100000)`, `("{a}" * 100000).format(a="x" * 100000)`, `("%(a)s" * 100000) % {"a": "x" * 100000}`,
	`(" " * 1000000).split(" ")`, `("\n" * 1000000).splitlines()`, `"a b".rsplit(None, 1 << 40)`,
	`("é" * 400000).strip("ü" * 400000 + "é")`, `list(("x" * 1000000).codepoints())`,
	`int("9" * 1000000)`, `int(x="9" * 1000000)`, `json.decode("9" * 100000)`, `json.decode("[" * 500000)`, `json.decode("[" + "{}," * 100000 + "{}]")`,
	`sorted([range(1000000000)], key=list)`, `sorted([range(1000000000)], list)`, `max([range(1000000000)], key=tuple)`,
	`max([range(1000000000)], key=[].extend)`, `getattr([], "extend")(range(1000000000))`, `[f(range(1000000000)) for f in [list]]`,
	`fail(sep="x" * 100000, *([""] * 10000))`, `str(["x" * 100000] * 100000)`, `str([("x" * 100000).elems()] * 100000)`,
	`str(` + shared + `)`, `repr(` + shared + `)`, `json.encode(` + shared + `)`, `"%s" % [` + shared + `]`, `echo(` + shared + `)`,
	`{` + shared + `: 1}`, `{}[` + shared + `]`, `{}.get(` + shared + `)`, shared + ` in {}`, `set([` + shared + `])`, `dict([(` + shared + `, 1)])`,
	`set().add(` + shared + `)`, `{k: 1 for k in [` + shared + `]}`, `fail(` + shared + `)`,
	wide + ` == ` + wide, wide + ` in [` + wide + `]`, `[` + wide + `].index(` + wide + `)`, `sorted([` + wide + `] * 2)`, `max(` + wide + `, ` + wide + `)`,
	`[[s] * 10 == [s] * 10 for s in [` + crowded + `]]`, `[s | s for s in [` + crowded + `]]`,
	`[].append(` + shared + `), echo()`, `echo([` + shared + `].index)`,
	`sorted([1, 2], key=lambda i: ` + wide + `)`,
	`[str(l) for l in [[]] if [l.append([l[-1:]]) for i in range(1000)]]`,
}

var tight = Limits{Operations: 200_000, Time: time.Hour, Memory: 2 << 20}

// allocatedBy evaluates an expression, and measures what that really allocates.
func allocatedBy(source string) (uint64, error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := Eval(context.Background(), source, openHost(), tight)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

// mostAllocated allows for the garbage that each operation leaves, which is not kept.
var mostAllocated = uint64(8*tight.Memory + 200*tight.Operations)

func TestBombsAreErrors(t *testing.T) {
	for _, source := range bombs {
		size, err := allocatedBy(source)
		if text := fmt.Sprint(err); !strings.Contains(text, "would take more") && !strings.Contains(text, "at most") && !strings.Contains(text, "too ") {
			t.Errorf("%s: %.200v", source, err)
		}
		if size > mostAllocated {
			t.Errorf("%s allocated %d MiB", source, size>>20)
		}
	}
	for _, source := range []string{bombs[0], bombs[5], `list(range(1000000000))`} {
		if _, _, err := Eval(t.Context(), source, openHost(), Limits{}); err == nil {
			t.Errorf("%s is within the default limits", source)
		}
	}
}

func TestCollidingKeysCanBeStopped(t *testing.T) {
	limits := Limits{Time: 20 * time.Millisecond}
	if _, _, err := Eval(t.Context(), `set(range(0, 500000 << 32, 1 << 32))`, openHost(), limits); err == nil || !strings.Contains(err.Error(), "20ms") {
		t.Error(err)
	}
}

func withinBounds(t *rapid.T) {
	source := large.Draw(t, "source")
	if size, err := allocatedBy(source); size > mostAllocated {
		t.Fatalf("it allocated %d MiB (%.200v)", size>>20, err)
	}
}

var large = expressions("1", "30000", "1000000000", "(1 << 40)", "None", `""`, `("x" * 30000)`, `("9" * 30000)`, `("{0}" * 30000)`, `("%(a)s" * 30000)`,
	`(" " * 30000)`, `{"a": "x" * 30000}`, `(["x" * 30000] * 30000)`, "range(1000000000)", "range(5000)", "set(range(1000))", "("+wide+")", "("+shared+")")

func TestNoExpressionExceedsItsMemory(t *testing.T) { rapid.Check(t, withinBounds) }

// FuzzGrammar builds expressions of large values, and FuzzEval mutates their text.
func FuzzGrammar(f *testing.F) { f.Fuzz(rapid.MakeFuzz(withinBounds)) }

func FuzzEval(f *testing.F) {
	for _, source := range bombs {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if size, err := allocatedBy(source); size > mostAllocated+1000*uint64(len(source)) {
			t.Fatalf("it allocated %d MiB (%.200v)", size>>20, err)
		}
	})
}
