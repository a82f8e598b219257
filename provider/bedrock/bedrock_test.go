package bedrock_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay"
	"github.com/belay/belay/provider"
	_ "github.com/belay/belay/provider/bedrock"
)

const profiles = `[default]
region = eu-west-1
aws_access_key_id = DEFAULTID
aws_secret_access_key = SECRET-key

[profile work]
region = ap-south-1
aws_access_key_id = WORKID
aws_secret_access_key = SECRET-key
aws_session_token = SECRET-session
services = mine

[services mine]
bedrock_runtime =
  endpoint_url = https://profile.test

[profile chatty]
region = us-east-1
credential_process = echo SECRET-output

[profile bare]
output = json
`

// setAWS leaves of AWS's settings only the profiles above and the variables, as NAME=VALUE.
// The SDK then has no metadata server to fall back to.
func setAWS(t *testing.T, variables string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
			check(t, os.Unsetenv(name))
		}
	}
	path := filepath.Join(t.TempDir(), "config")
	check(t, os.WriteFile(path, []byte(profiles), 0o600))
	t.Setenv("AWS_CONFIG_FILE", path)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", path+".absent")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A trap keeps the latest request, which goes nowhere.
type trap struct {
	request *http.Request
	body    []byte
}

func (c *trap) RoundTrip(r *http.Request) (*http.Response, error) {
	c.request = r
	c.body, _ = io.ReadAll(r.Body)
	return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

// both returns what Belay sends for req, and what AWS's own client sends for in.
func both(t *testing.T, c provider.Config, req *belay.Request, in *bedrockruntime.ConverseStreamInput) (ours, theirs *trap) {
	ours, theirs = new(trap), new(trap)
	c.Client = &http.Client{Transport: ours}
	m, err := c.Open("bedrock/" + *in.ModelId)
	check(t, err)
	_, _ = m.Generate(t.Context(), req, nil)

	cfg, err := config.LoadDefaultConfig(t.Context(), config.WithHTTPClient(&http.Client{Transport: theirs}))
	check(t, err)
	if _, err := bedrockruntime.NewFromConfig(cfg).ConverseStream(t.Context(), in); theirs.request == nil {
		t.Fatal(err)
	}
	return ours, theirs
}

var hello = &belay.Request{Messages: []*belay.Message{{Role: belay.RoleUser, Text: "Héllo"}}}

// credential checks a request's signature as a server would, from the bytes on the wire,
// and returns all of its authorization that does not depend on the time and the headers.
func (c *trap) credential(t *testing.T) string {
	match := regexp.MustCompile(`Credential=(\w+)/\d+/([\w-]+)/(\w+)/aws4_request, SignedHeaders=(\S+),`).FindStringSubmatch(c.request.Header.Get("Authorization"))
	if match == nil {
		return c.request.Header.Get("Authorization")
	}
	id, region, service, token := match[1], match[2], match[3], c.request.Header.Get("X-Amz-Security-Token")
	seen, err := http.NewRequestWithContext(t.Context(), c.request.Method, c.request.URL.String(), bytes.NewReader(c.body))
	check(t, err)
	for name := range strings.SplitSeq(match[4], ";") {
		if value := c.request.Header.Get(name); value != "" {
			seen.Header.Set(name, value)
		}
	}
	at, err := time.Parse("20060102T150405Z", seen.Header.Get("X-Amz-Date"))
	check(t, err)
	hash := sha256.Sum256(c.body)
	keys := aws.Credentials{AccessKeyID: id, SecretAccessKey: "SECRET-key", SessionToken: token}
	check(t, v4.NewSigner().SignHTTP(t.Context(), keys, seen, hex.EncodeToString(hash[:]), service, region, at))
	if got, want := c.request.Header.Get("Authorization"), seen.Header.Get("Authorization"); got != want {
		t.Errorf("signed as\n%s\nwant\n%s", got, want)
	}
	return fmt.Sprint(id, " ", region, " ", service, " ", token)
}

func TestURLAndSignatureAgreeWithTheSDK(t *testing.T) {
	const keys = "AWS_ACCESS_KEY_ID=ENVID AWS_SECRET_ACCESS_KEY=SECRET-key "
	for _, c := range [][2]string{
		{"us.anthropic.claude-sonnet-4-5-20250929-v1:0", ""},
		{"arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc", ""},
		{"m", keys + "AWS_SESSION_TOKEN=a/b+c= AWS_REGION=us-west-2"},
		{"m", keys + "AWS_DEFAULT_REGION=cn-north-1"},
		{"m", "AWS_REGION=eusc-de-east-1"},
		{"m", "AWS_REGION=us-gov-west-1 AWS_USE_FIPS_ENDPOINT=true"},
		{"m", "AWS_PROFILE=work"},
		{"m", "AWS_PROFILE=work AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=true"},
		{"m", "AWS_PROFILE=work AWS_ENDPOINT_URL=https://all.test"},
		{"m:1", "AWS_ENDPOINT_URL=https://all.test AWS_ENDPOINT_URL_BEDROCK_RUNTIME=https://own.test:8443/gateway/"},
		{"m", keys + "AWS_BEARER_TOKEN_BEDROCK=the-key"},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			setAWS(t, c[1])
			ours, theirs := both(t, provider.Config{}, hello, &bedrockruntime.ConverseStreamInput{ModelId: &c[0]})
			if diff := cmp.Diff([]string{theirs.request.URL.String(), theirs.credential(t)}, []string{ours.request.URL.String(), ours.credential(t)}); diff != "" {
				t.Errorf("(-SDK +ours):\n%s", diff)
			}
		})
	}
}

func TestBodyAgreesWithTheSDK(t *testing.T) {
	setAWS(t, "")
	const schema = `{"type":"object","properties":{},"additionalProperties":false}`
	image := belay.Attachment{MediaType: "image/png", Data: []byte("png")}
	req := belay.Request{
		Instructions: "Be brief.",
		Tools:        []*belay.Tool{{Name: "shot", Description: "Shoots.", Schema: []byte(schema)}},
		Messages: []*belay.Message{
			{Role: belay.RoleUser, Text: "Look", Attachments: []belay.Attachment{{Name: "a b.pdf", MediaType: "application/pdf", Data: []byte("pdf")}}},
			{Role: belay.RoleAssistant, ToolCalls: []belay.ToolCall{{ID: "a", Name: "shot", Args: []byte(`{"n":1}`)}}},
			{Role: belay.RoleTool, ToolOutputs: []belay.ToolOutput{{CallID: "a", Text: "blurred", Failed: true, Files: 1}}, Attachments: []belay.Attachment{image}},
			{Role: belay.RoleUser, Text: "Go on"},
		},
	}
	var parsed any
	check(t, json.Unmarshal([]byte(schema), &parsed))
	cache := types.CachePointBlock{Type: types.CachePointTypeDefault}
	in := bedrockruntime.ConverseStreamInput{
		ModelId: new("anthropic.claude-x"),
		System:  []types.SystemContentBlock{&types.SystemContentBlockMemberText{Value: "Be brief."}, &types.SystemContentBlockMemberCachePoint{Value: cache}},
		Messages: []types.Message{
			{Role: "user", Content: []types.ContentBlock{
				&types.ContentBlockMemberText{Value: "Look"},
				&types.ContentBlockMemberDocument{Value: types.DocumentBlock{Format: "pdf", Name: new("a-b-pdf(0-0)"), Source: &types.DocumentSourceMemberBytes{Value: []byte("pdf")}}},
			}},
			{Role: "assistant", Content: []types.ContentBlock{
				&types.ContentBlockMemberToolUse{Value: types.ToolUseBlock{ToolUseId: new("a"), Name: new("shot"), Input: document.NewLazyDocument(map[string]int{"n": 1})}},
			}},
			{Role: "user", Content: []types.ContentBlock{
				&types.ContentBlockMemberToolResult{Value: types.ToolResultBlock{ToolUseId: new("a"), Status: "error", Content: []types.ToolResultContentBlock{
					&types.ToolResultContentBlockMemberText{Value: "blurred"},
					&types.ToolResultContentBlockMemberImage{Value: types.ImageBlock{Format: "png", Source: &types.ImageSourceMemberBytes{Value: image.Data}}},
				}}},
				&types.ContentBlockMemberText{Value: "Go on"},
				&types.ContentBlockMemberCachePoint{Value: cache},
			}},
		},
		ToolConfig: &types.ToolConfiguration{Tools: []types.Tool{&types.ToolMemberToolSpec{Value: types.ToolSpecification{
			Name: new("shot"), Description: new("Shoots."), InputSchema: &types.ToolInputSchemaMemberJson{Value: document.NewLazyDocument(parsed)},
		}}}},
	}
	compare := func(c provider.Config) {
		t.Helper()
		var bodies [2]any
		ours, theirs := both(t, c, &req, &in)
		check(t, json.Unmarshal(theirs.body, &bodies[0]))
		check(t, json.Unmarshal(ours.body, &bodies[1]))
		if diff := cmp.Diff(bodies[0], bodies[1]); diff != "" {
			t.Errorf("(-SDK +ours):\n%s", diff)
		}
	}

	req.RequireCall, in.ToolConfig.ToolChoice = true, &types.ToolChoiceMemberAny{}
	req.Probe, in.InferenceConfig = true, &types.InferenceConfiguration{MaxTokens: new(int32(16)), Temperature: new(float32(0.5))}
	compare(provider.Config{Temperature: new(0.5)})

	req.RequireCall, in.ToolConfig.ToolChoice = false, nil
	req.Probe, in.InferenceConfig = false, &types.InferenceConfiguration{MaxTokens: new(int32(32000))}
	req.Schema, in.OutputConfig = []byte(schema), &types.OutputConfig{Effort: new("low"), TextFormat: &types.OutputFormat{
		Type: "json_schema", Structure: &types.OutputFormatStructureMemberJsonSchema{Value: types.JsonSchemaDefinition{Name: new("answer"), Schema: new(schema)}},
	}}
	in.AdditionalModelRequestFields = document.NewLazyDocument(map[string]any{"thinking": map[string]string{"type": "adaptive", "display": "summarized"}})
	compare(provider.Config{Effort: provider.EffortLow})
}

func TestErrorsNameTheRemedyAndNoSecret(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, `{"message":"The signature does not match: %s"}`, r.Header)
	}))
	defer echo.Close()
	for variables, want := range map[string]string{
		"AWS_PROFILE=work":                      "AWS's credential chain",
		"AWS_BEARER_TOKEN_BEDROCK=SECRET-token": "AWS_BEARER_TOKEN_BEDROCK",
		"AWS_PROFILE=bare":                      "set AWS_REGION",
		"AWS_REGION=a.test/":                    "region",
		"AWS_PROFILE=bare AWS_REGION=us-east-1": "AWS_ACCESS_KEY_ID",
		"AWS_PROFILE=absent":                    "absent",
		"AWS_PROFILE=chatty":                    "credential_process",
	} {
		t.Run(variables, func(t *testing.T) {
			if runtime.GOOS == "windows" && want == "credential_process" {
				t.Skip("the profile names a Unix program")
			}
			setAWS(t, variables+" AWS_ENDPOINT_URL="+echo.URL)
			m, err := provider.Open("bedrock/m")
			if err == nil {
				_, err = m.Generate(t.Context(), hello, nil)
			}
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET-") {
				t.Errorf("got %v, want an error with %q and no secret", err, want)
			}
		})
	}
}
