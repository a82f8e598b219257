package confine

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/belay/belay/internal/testing/testenv"
)

// roundTrip fills every field, so it also finds one that was never listed to the codec.
func roundTrip[T any, P interface {
	*T
	message
}](t *rapid.T) {
	sent := rapid.Make[T]().Draw(t, "message")
	var wire bytes.Buffer
	var got T
	if err := send(&wire, P(&sent)); err != nil {
		t.Fatal(err)
	}
	if err := receive(&wire, P(&got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(sent, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatal(diff)
	}
}

func TestMessagesSurviveTheWire(t *testing.T) {
	rapid.Check(t, roundTrip[Spec])
	rapid.Check(t, roundTrip[Request])
	rapid.Check(t, roundTrip[Exit])
}

func FuzzReceive(f *testing.F) {
	var seed bytes.Buffer
	_ = send(&seed, &Request{Args: []string{"sh", "\xff"}, Dir: "/"})
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		var request Request
		var again bytes.Buffer
		if receive(bytes.NewReader(data), &request) == nil && (send(&again, &request) != nil || !bytes.HasPrefix(data, again.Bytes())) {
			t.Errorf("%q was read as %+v", data, request)
		}
	})
}

func TestImportsStayFew(t *testing.T) {
	out, err := exec.Command(testenv.Program(t, "go"), "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, heavy := range []string{"net", "regexp", "encoding/json", "path/filepath"} {
		if slices.Contains(strings.Fields(string(out)), heavy) {
			t.Errorf("the helper waits for %s, and for all that can be initialised after it", heavy)
		}
	}
}
