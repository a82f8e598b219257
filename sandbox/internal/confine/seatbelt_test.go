package confine

import (
	"os"
	"os/exec"
	"runtime"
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

func TestSeatbeltTrial(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no /bin/sh")
	}
	scratch := t.TempDir()
	try := func(rules ...Rule) int {
		args := trialArgs(&Spec{Scratch: scratch, Rules: rules})
		cmd := exec.Command(args[0], args[1:]...)
		_ = cmd.Run()
		return cmd.ProcessState.ExitCode()
	}
	if got := trialFailure(try()); !strings.Contains(got, "temporary files") {
		t.Errorf("with no folder to write to: %s", got)
	}
	if err := os.Mkdir(scratch+"/own", 0o700); err != nil {
		t.Fatal(err)
	}
	if got := trialFailure(try()); !strings.Contains(got, "did not stop") {
		t.Errorf("unconfined: %s", got)
	}
	if code := try(Rule{scratch, Write}); code != 0 {
		t.Errorf("where all is allowed: exit code %d", code)
	}
}
