//go:build linux

package sandbox

import (
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/testing/testenv"
)

func TestLimits(t *testing.T) {
	testenv.Program(t, "perl")
	rows := []struct {
		name, script string
		limits       Limits
		want         string
	}{
		{"time in a child", "sh -c 'while :; do :; done'; echo done", Limits{CPUTime: 100 * time.Millisecond}, "cpu_time"},
		{"time in many short children", "while :; do /bin/true; done", Limits{CPUTime: 100 * time.Millisecond}, "cpu_time"},
		{"memory", `perl -e '$n = 100e6; $x = "x" x $n; sleep 60'`, Limits{Memory: 50 << 20}, "memory"},
		{"memory in orphans", `for i in 1 2 3; do (perl -e '$n = 12e6; $x = "x" x $n; sleep 60' &); done; sleep 60`, Limits{Memory: 32 << 20}, "memory"},
		{"processes", "for i in {1..30}; do sleep 60 & done; wait", Limits{Processes: 20}, "processes"},
		{"file size", "head -c 2000000 /dev/zero > big; echo done", Limits{FileSize: 1 << 20}, "file_size"},
		{"file size in the scratch folder", "exec head -c 2000000 /dev/zero > $TMPDIR/big", Limits{FileSize: 1 << 20}, "file_size"},
		{"open files", `perl -e 'while (open $f[@f], "<", "/dev/null") {} select undef, undef, undef, 0.5; exit 1'`, Limits{OpenFiles: 32}, "open_files"},

		{"a forged signal for time", "kill -XCPU $$", Limits{}, ""},
		{"a forged signal for size", "kill -XFSZ $$", Limits{}, ""},
		{"a forged message", "echo Too many open files, Cannot allocate memory; exit 153", Limits{}, ""},
		{"a kill from inside", "kill -KILL $$", Limits{}, ""},
		{"shared pages", `perl -e '$n = 10e6; $x = "x" x $n; fork; fork; fork; select undef, undef, undef, 0.2; exit 1'`, Limits{Memory: 50 << 20}, ""},
	}
	each(t, allTiers, func(t *testing.T, v variant) {
		for _, row := range rows {
			t.Run(row.name, func(t *testing.T) {
				b := v.open(t, Config{Limits: row.limits})
				p, out := b.sh(row.script)
				if p.ResourceLimit != row.want || *p.ExitCode == 0 {
					t.Fatalf("got limit %q and exit code %d\n%s", p.ResourceLimit, *p.ExitCode, out)
				}
				if row.want != "" {
					contains(t, strings.Join(b.Hints(p, out), "\n"), "--limit-"+strings.ReplaceAll(strings.TrimSuffix(row.want, "_time"), "_", "-"))
				} else if p.KilledByHost {
					t.Error("the host is said to have killed it")
				}
				b.succeeds("true")
			})
		}
	})
}

// An orphan that belongs to no command would count towards no limit.
func TestLimitsCannotBeDodgedByAnOrphanThatDropsItsTag(t *testing.T) {
	each(t, allTiers, func(t *testing.T, v variant) {
		v.open(t, Config{}).succeeds("(exec 9>lock; flock 9; ulimit -x 1; sleep 100 &); flock -w 10 lock true")
	})
}

func TestLimitsCannotBeRaisedButCanBeLifted(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		v.open(t, Config{Limits: Limits{OpenFiles: 64}}).fails("ulimit -n 65")
		const show = "ulimit -f; ulimit -t; ulimit -v"
		if got, want := v.open(t, Config{Limits: Limits{FileSize: -1, CPUTime: -1}}).succeeds(show), onHost(t, "/", show); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
