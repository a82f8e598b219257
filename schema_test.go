package belay_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"testing"

	"github.com/dlclark/regexp2/v2"
	"github.com/google/uuid"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

type device struct {
	ID     uuid.UUID  `json:"id"`
	Addr   netip.Addr `json:"addr"`
	Serial int64      `json:"serial,string"`
	Bytes  uint64     `json:"bytes"`
	Parts  []device   `json:"parts"`
}

const aDevice = `{"id":"6ba7b810-9dad-11d1-80b4-00c04fd430c8","addr":"10.0.0.1","serial":"7","bytes":18446744073709551615,"parts":null}`

func TestAToolTakesWhatEncodingJSONWrites(t *testing.T) {
	echo := belay.NewTool("echo", "", func(_ context.Context, in device) (device, error) { return in, nil })
	r := newRig(t, tools(echo), calls("echo "+aDevice), done)
	equal(t, "result", r.succeeds(r.send("Go"), "done").results()[0].Text, aDevice)

	echo.Final = true
	r = newRig(t, tools(echo), calls("echo "+aDevice))
	got, err := belay.RunAs[device](t.Context(), r.session, belay.Text("Go"))
	equal(t, "answer", fmt.Sprintf("%v %d %v", got.Addr, got.Serial, err), "10.0.0.1 7 <nil>")
}

func TestArgumentsAreCheckedWithECMAScriptPatternsAndDecimals(t *testing.T) {
	t.Cleanup(regexp2.StopTimeoutClock)
	pay := &belay.Tool{
		Name:    "pay",
		Schema:  json.RawMessage(`{"properties":{"text":{"pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"},"sum":{"multipleOf":0.01,"maximum":9007199254740992}}}`),
		Handler: func(context.Context, json.RawMessage) (belay.Result, error) { return belay.Result{Text: "paid"}, nil },
	}
	for args, want := range map[string]belay.Code{
		`{"text":"19.99","sum":19.99}`: belay.CodeOK,
		`{"text":"+."}`:                belay.CodeArgumentError,
		`{"sum":19.999}`:               belay.CodeArgumentError,
		`{"sum":9007199254740993}`:     belay.CodeArgumentError,
	} {
		r := newRig(t, tools(pay), calls("pay "+args), done)
		equal(t, args, r.succeeds(r.send("Go"), "done").results()[0].Code, want)
	}
}

func TestAnAnswerThatRepeatsANameGoesBack(t *testing.T) {
	r := newRig(t, belay.Config{}, replay.Say(`{"item":"axe","item":"rope"}`), replay.Say(`{"item":"rope"}`))
	got, err := belay.RunAs[orderArgs](t.Context(), r.session, belay.Text("What do I need?"))
	equal(t, "answer", fmt.Sprint(got, err), "{rope 0} <nil>")
	contains(t, retell(r.lastRequest()), "occurs twice")
}
