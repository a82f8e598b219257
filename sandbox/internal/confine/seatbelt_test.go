package confine

import (
	"slices"
	"strings"
	"testing"
)

func TestSeatbeltProfile(t *testing.T) {
	const odd = `/work/a") (allow default) ("`
	args := SeatbeltArgs([]Rule{{"/usr", Read}, {odd, Write}, {odd + "/.git", Pin}, {odd + "/.git/hooks", ReadOnly}, {odd + "/state", Hide}}, []int{3128})
	profile := args[len(args)-1]
	if strings.Contains(profile, "allow default") || !slices.Contains(args, "P1="+odd) {
		t.Errorf("a path is in the profile, or is missing from the parameters: %q", args)
	}
	if strings.Count(profile, "(") != strings.Count(profile, ")") {
		t.Errorf("unbalanced:\n%s", profile)
	}
	rest := profile
	for _, want := range []string{
		"(deny default)", `file-write* (subpath (param "P1"))`, `(deny file-write-unlink (literal (param "P2")))`,
		`(deny file-write* (subpath (param "P3")))`, `(deny file-read-data`, `"localhost:3128"`,
	} {
		var found bool
		_, rest, found = strings.Cut(rest, want)
		if !found {
			t.Fatalf("%s is missing or out of order:\n%s", want, profile)
		}
	}
	if offline := SeatbeltArgs(nil, nil); strings.Contains(offline[1], "network") {
		t.Errorf("network without a port:\n%s", offline[1])
	}
}
