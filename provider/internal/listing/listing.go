// Package listing lets package catalog hand its data to package provider, so that only
// the programs that import the catalogue link it.
package listing

import "github.com/belay/belay"

// A Model is what the catalogue says of one model. Package catalog documents the fields.
type Model struct {
	Name            string
	ContextWindow   int
	MaxOutputTokens int
	Prices          belay.Prices
	Reasoning       bool
	Efforts         []string
	Images          bool
}

// Package catalog replaces these as it is initialised.
var (
	Lookup  = func(string) (Model, bool) { return Model{}, false }
	Nearest = func(string) []string { return nil }
)
