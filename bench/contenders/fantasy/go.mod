// Fantasy does not build with the openai-go that the hand-written loop uses, so
// it has a module of its own.
module github.com/belay/belay/bench/contenders/fantasy

go 1.26.6

require (
	charm.land/fantasy v0.41.2
	github.com/belay/belay/bench v0.0.0
)

require (
	github.com/charmbracelet/x/exp/slice v0.0.0-20250904123553-b4e2667e5ad5 // indirect
	github.com/go-json-experiment/json v0.0.0-20260623181947-01eb4420fa68 // indirect
	github.com/go-viper/mapstructure/v2 v2.5.0 // indirect
	github.com/goccy/go-yaml v1.19.2 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/kaptinlin/jsonpointer v0.4.28 // indirect
	github.com/kaptinlin/jsonschema v0.9.8 // indirect
	github.com/openai/openai-go/v3 v3.105.0 // indirect
	github.com/tidwall/gjson v1.20.1 // indirect
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.2.1 // indirect
	github.com/tidwall/sjson v1.2.5 // indirect
	golang.org/x/net v0.58.0 // indirect
	golang.org/x/text v0.44.0 // indirect
)

replace (
	github.com/openai/openai-go/v3 => github.com/openai/openai-go/v3 v3.50.0
	github.com/belay/belay => ../../..
	github.com/belay/belay/bench => ../..
)
