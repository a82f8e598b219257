// Package bedrock adds the prefix bedrock/ to package provider, for the models of Amazon Bedrock.
//
//	import _ "github.com/belay/belay/provider/bedrock"
//
//	model, err := provider.Open("bedrock/global.anthropic.claude-sonnet-5")
//
// The name is a model's id, an inference profile's id or an ARN. Requests carry the API key
// in AWS_BEARER_TOKEN_BEDROCK, or else are signed with the credentials that AWS's SDK finds.
// The region and the endpoint are from AWS's variables and profiles too.
package bedrock

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go/logging"

	"github.com/belay/belay/provider/internal/cloud"
	"github.com/belay/belay/provider/internal/converse"
)

const keyEnv = "AWS_BEARER_TOKEN_BEDROCK"

func init() { cloud.Openers["bedrock"] = open }

func open(s cloud.Settings) (*cloud.Access, error) {
	access := &cloud.Access{Format: converse.For(s.Model), Wire: "converse", BaseURL: s.BaseURL, KeyEnv: keyEnv}
	hasKey := s.HasKey || strings.TrimSpace(os.Getenv(keyEnv)) != ""
	if hasKey && s.BaseURL != "" {
		return access, nil
	}

	ctx := context.Background() // only files are read
	cfg, err := config.LoadDefaultConfig(ctx, config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("AWS's settings: %w", err)
	}
	resource, _ := arn.Parse(s.Model) // no other region can serve an ARN
	region := cmp.Or(resource.Region, cfg.Region)
	access.BaseURL = cmp.Or(s.BaseURL, configuredEndpoint(ctx, cfg))
	if hasKey && access.BaseURL != "" {
		return access, nil
	}
	if !regexp.MustCompile(`^[a-z0-9-]+$`).MatchString(region) {
		return nil, errors.New("no valid region: set AWS_REGION to one such as us-east-1, or give your AWS profile one")
	}
	access.BaseURL = cmp.Or(access.BaseURL, regionalEndpoint(ctx, cfg, region))
	if !hasKey {
		s := signer{cfg.Credentials, v4.NewSigner(), region}
		access.Token, access.Sign, access.Source = s.sessionToken, s.sign, "AWS's credential chain"
	}
	return access, nil
}

// configuredEndpoint returns the endpoint that the environment names, or else the profile.
// In each, Bedrock's own wins over the one for all services.
func configuredEndpoint(ctx context.Context, cfg aws.Config) string {
	if ignore, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, cfg.ConfigSources); ignore {
		return ""
	}
	for _, source := range cfg.ConfigSources {
		var own, shared string
		switch source := source.(type) {
		case config.EnvConfig:
			own, _, _ = source.GetServiceBaseEndpoint(ctx, "Bedrock Runtime")
			shared = source.BaseEndpoint
		case config.SharedConfig:
			own, _, _ = source.GetServiceBaseEndpoint(ctx, "Bedrock Runtime")
			shared = source.BaseEndpoint
		}
		if url := cmp.Or(own, shared); url != "" {
			return url
		}
	}
	return ""
}

func regionalEndpoint(ctx context.Context, cfg aws.Config, region string) string {
	service, domain := "bedrock-runtime", "amazonaws.com"
	if usesFIPS(ctx, cfg) {
		service += "-fips"
	}
	switch {
	case strings.HasPrefix(region, "cn-"):
		domain = "amazonaws.com.cn"
	case strings.HasPrefix(region, "eusc-"):
		domain = "amazonaws.eu"
	}
	return "https://" + service + "." + region + "." + domain
}

func usesFIPS(ctx context.Context, cfg aws.Config) bool {
	type setting interface {
		GetUseFIPSEndpoint(context.Context) (aws.FIPSEndpointState, bool, error)
	}
	for _, source := range cfg.ConfigSources {
		if s, ok := source.(setting); ok {
			if state, found, _ := s.GetUseFIPSEndpoint(ctx); found {
				return state == aws.FIPSEndpointStateEnabled
			}
		}
	}
	return false
}

type signer struct {
	credentials aws.CredentialsProvider // caches them, and renews them in time
	v4          *v4.Signer
	region      string
}

func (s signer) retrieve(ctx context.Context) (aws.Credentials, error) {
	credentials, err := s.credentials.Retrieve(ctx)
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // its text can hold the program's output
		err = errors.New("the profile's credential_process gave no valid credentials")
	}
	if err != nil {
		return credentials, fmt.Errorf("set %s, AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or sign in again (%w)", keyEnv, err)
	}
	return credentials, nil
}

func (s signer) sessionToken(ctx context.Context) (string, error) {
	credentials, err := s.retrieve(ctx)
	return credentials.SessionToken, err
}

func (s signer) sign(ctx context.Context, r *http.Request, pieces [][]byte) error {
	credentials, err := s.retrieve(ctx)
	if err != nil {
		return err
	}
	hash := sha256.New()
	for _, piece := range pieces {
		hash.Write(piece)
	}
	return s.v4.SignHTTP(ctx, credentials, r, hex.EncodeToString(hash.Sum(nil)), "bedrock", s.region, time.Now())
}
