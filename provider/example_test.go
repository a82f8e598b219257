package provider_test

import (
	"fmt"
	"log"
	"net/url"

	"github.com/belay/belay/provider"
)

func ExampleOpen() {
	model, err := provider.Open("ollama/qwen3")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Name)
	// Output: ollama/qwen3
}

// A wire and a base URL define a provider that has no preset.
func ExampleConfig_Open() {
	gateway := provider.Config{
		Wire:      provider.ChatCompletions,
		BaseURL:   "https://gateway.example/v1",
		Query:     url.Values{"team": {"search"}},
		Key:       provider.NewSecret("KEY"),
		KeyHeader: "api-key",
		Limits:    provider.Limits{RequestsPerMinute: 300},
	}
	model, err := gateway.Open("work/large")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Info().Name, gateway.Key)
	// Output: work/large [redacted]
}
