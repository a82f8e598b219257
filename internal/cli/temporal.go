package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"

	"github.com/belay/belay/internal/cli/config"
)

// A temporalClient connects when it is first used.
type temporalClient struct {
	client.Client
	address, namespace string
}

// dialTemporal takes all but the address from the variables that Temporal's own tools read.
func dialTemporal(env config.Env, address string) (*temporalClient, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || port == "" || strings.Trim(port, "0123456789") != "" {
		return nil, fmt.Errorf("--temporal %q is no HOST:PORT, such as localhost:7233", address)
	}
	// envconfig ignores any other word, so "yes" would connect in the clear.
	if text := env.Get("TEMPORAL_TLS"); !slices.Contains([]string{"", "true", "false", "1", "0"}, strings.ToLower(text)) {
		return nil, fmt.Errorf("TEMPORAL_TLS is %q: make it true or false", text)
	}
	options, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{DisableFile: true, EnvLookup: temporalEnv(env)})
	if err != nil {
		return nil, fmt.Errorf("check the TEMPORAL_TLS variables: %w", err)
	}
	options.HostPort = address
	options.Namespace = cmp.Or(options.Namespace, client.DefaultNamespace)
	options.Logger = log.NewStructuredLogger(slog.Default())
	options.DisableWorkerEnvironmentInfo = true
	c, err := client.NewLazyClient(options)
	return &temporalClient{c, address, options.Namespace}, err
}

// A temporalEnv trims each value, and takes an empty variable for an unset one.
// Otherwise a template's blank TEMPORAL_TLS_SERVER_NAME would turn TLS on.
type temporalEnv config.Env

func (e temporalEnv) Environ() []string { return e }

func (e temporalEnv) LookupEnv(name string) (string, bool) {
	value := strings.TrimSpace(config.Env(e).Get(name))
	return value, value != ""
}

var errTemporalUnreachable = errors.New("no answer")

// check returns [errTemporalUnreachable] if Temporal does not answer. Any other error is a
// refusal, which waiting will not fix.
func (t *temporalClient) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := t.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.namespace})
	_, missing := errors.AsType[*serviceerror.NamespaceNotFound](err)
	_, denied := errors.AsType[*serviceerror.PermissionDenied](err)
	switch {
	case err == nil:
		return nil
	case missing:
		return fmt.Errorf("there is no namespace %q in Temporal at %s: make it, or set TEMPORAL_NAMESPACE", t.namespace, t.address)
	case denied || serviceerror.ToStatus(err).Code().String() == "Unauthenticated":
		return fmt.Errorf("refused by Temporal at %s: check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE: %w", t.address, err)
	}
	return fmt.Errorf("%w from Temporal at %s: check the address and the TEMPORAL_TLS variables: %w", errTemporalUnreachable, t.address, err)
}

const temporalUsage = "the `HOST:PORT` of Temporal, which hands runs to workers (default: BELAY_TEMPORAL)"

var errNoSharedStore = errors.New("a cluster keeps its sessions in PostgreSQL: name the database with --store or BELAY_STORE")
