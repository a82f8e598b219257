// Package azure lets the prefix azure/ of package provider sign in with Microsoft Entra.
//
//	import _ "github.com/belay/belay/provider/azure"
//
//	model, err := provider.Open("azure/DEPLOYMENT")
//
// Where no key is set and the endpoint uses HTTPS, requests then carry a token from Azure's
// DefaultAzureCredential: that of a service principal in the environment, a workload identity,
// the machine's managed identity, or the Azure CLI. With a key, azure/ needs no import.
package azure

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/belay/belay/provider/internal/cloud"
)

func init() { cloud.SignIns["azure"] = signIn }

func signIn(host string) (source string, fetch func(context.Context) (string, error)) {
	credential := sync.OnceValues(func() (*azidentity.DefaultAzureCredential, error) { return azidentity.NewDefaultAzureCredential(nil) })
	return "Azure's credential chain", func(ctx context.Context) (string, error) {
		chain, err := credential()
		if err != nil {
			return "", err
		}
		token, err := chain.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope(host)}})
		if err != nil {
			return "", fmt.Errorf("set AZURE_OPENAI_API_KEY, or run az login (%w)", err)
		}
		return token.Token, nil
	}
}

// scope names the service in the cloud that host belongs to.
func scope(host string) string {
	domain := "azure.com"
	for _, national := range [...]string{"azure.us", "azure.cn"} {
		if strings.HasSuffix(host, "."+national) {
			domain = national
		}
	}
	return "https://cognitiveservices." + domain + "/.default"
}
