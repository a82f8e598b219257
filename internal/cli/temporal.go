package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/text/textfile"
)

// A temporalClient connects when it is first used.
type temporalClient struct {
	client.Client
	address, namespace string
}

// dialTemporal takes all but the address from the variables that Temporal's own tools read.
func dialTemporal(env config.Env, address string) (*temporalClient, error) {
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || strings.Trim(port, "0123456789") != "" || port == "" {
		return nil, fmt.Errorf("--temporal %q is no HOST:PORT, such as localhost:7233", address)
	}
	options := client.Options{
		HostPort: address, Namespace: cmp.Or(env.Get("TEMPORAL_NAMESPACE"), client.DefaultNamespace),
		Logger: log.NewStructuredLogger(slog.Default()), DisableWorkerEnvironmentInfo: true,
	}
	key := strings.TrimSpace(env.Get("TEMPORAL_API_KEY"))
	if key != "" {
		options.Credentials = client.NewAPIKeyStaticCredentials(key)
	}
	config, err := temporalTLS(env, key != "")
	if err != nil {
		return nil, err
	}
	options.ConnectionOptions.TLS, options.ConnectionOptions.TLSDisabled = config, config == nil
	c, err := client.NewLazyClient(options)
	return &temporalClient{c, address, options.Namespace}, err
}

// temporalTLS returns nil for none. TLS is on where anything calls for it, unless
// TEMPORAL_TLS says otherwise.
func temporalTLS(env config.Env, hasKey bool) (config *tls.Config, err error) {
	cert, key := env.Get("TEMPORAL_TLS_CLIENT_CERT_PATH"), env.Get("TEMPORAL_TLS_CLIENT_KEY_PATH")
	authority, name := env.Get("TEMPORAL_TLS_SERVER_CA_CERT_PATH"), env.Get("TEMPORAL_TLS_SERVER_NAME")
	on := hasKey || cert+key+authority+name != ""
	if text := env.Get("TEMPORAL_TLS"); text != "" {
		if on, err = strconv.ParseBool(text); err != nil {
			return nil, fmt.Errorf("TEMPORAL_TLS is %q: make it true or false", text)
		}
	}
	if !on {
		return nil, nil
	}
	config = &tls.Config{ServerName: name}
	if cert != "" || key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH must name a PEM certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if authority != "" {
		config.RootCAs = x509.NewCertPool()
		pem, err := textfile.Read(authority, 4<<20)
		if err == nil && !config.RootCAs.AppendCertsFromPEM(pem) {
			err = errors.New("it holds no PEM certificate")
		}
		if err != nil {
			return nil, fmt.Errorf("TEMPORAL_TLS_SERVER_CA_CERT_PATH: %w", err)
		}
	}
	return config, nil
}

var errTemporalAway = errors.New("no answer")

// check tells a refusal, which waiting will not mend, from [errTemporalAway].
func (t *temporalClient) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	_, err := t.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: t.namespace})
	if err == nil {
		return nil
	} else if _, ok := errors.AsType[*serviceerror.NamespaceNotFound](err); ok {
		return fmt.Errorf("there is no namespace %q in Temporal at %s: make it, or set TEMPORAL_NAMESPACE", t.namespace, t.address)
	} else if _, ok := errors.AsType[*serviceerror.PermissionDenied](err); ok || serviceerror.ToStatus(err).Code().String() == "Unauthenticated" {
		return fmt.Errorf("refused by Temporal at %s: check TEMPORAL_API_KEY and TEMPORAL_NAMESPACE: %w", t.address, err)
	}
	return fmt.Errorf("%w from Temporal at %s: check the address and the TEMPORAL_TLS variables: %w", errTemporalAway, t.address, err)
}

const temporalUsage = "the `HOST:PORT` of Temporal, which hands runs to workers (default: BELAY_TEMPORAL)"

var errNoSharedStore = errors.New("a cluster keeps its sessions in PostgreSQL: name the database with --store or BELAY_STORE")
