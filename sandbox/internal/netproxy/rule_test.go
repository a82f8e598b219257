package netproxy

import (
	"strings"
	"testing"
)

func TestParseRule(t *testing.T) {
	for text, want := range map[string]Rule{
		"Example.COM.\r\n": {"example.com", 0}, "example.com:443": {"example.com", 443}, "*.example.com:80": {"*.example.com", 80},
		"10.0.0.1:22": {"10.0.0.1", 22}, "::1": {"::1", 0}, "[0::1]": {"::1", 0}, "[::ffff:10.0.0.1]:80": {"10.0.0.1", 80},
		"": {}, "*": {}, "*.": {}, "a.*.com": {}, "a..com": {}, ":80": {}, "a.com:": {}, "a.com:0": {}, "a.com:65536": {}, "a.com:https": {},
		"https://a.com": {}, "10.0.0.0/8": {}, "a.com,b.com": {}, "me@a.com": {}, "bücher.example": {}, "\u212a.example": {}, "fe80::1%eth0": {},
	} {
		if got, err := ParseRule(text); got != want || (err == nil) != (want != Rule{}) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func FuzzParseRule(f *testing.F) {
	f.Add("*.Example.com.:443")
	f.Add("[::ffff:1.2.3.4]:1")
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := ParseRule(text)
		if err != nil {
			return
		}
		if again, err := ParseRule(rule.String()); again != rule || err != nil || strings.Trim(rule.String(), "abcdefghijklmnopqrstuvwxyz0123456789.-_:[]*") != "" {
			t.Errorf("%q gave %v, and then %v, %v", text, rule, again, err)
		}
	})
}
