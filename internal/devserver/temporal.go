package devserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"os/exec"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// Temporal listens on loopback, has no UI, and keeps its state in memory.
type Temporal struct {
	*Process
	Address string
}

// NewTemporal starts a server on a free port.
func NewTemporal(ctx context.Context) (*Temporal, error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	_ = free.Close()
	t := &Temporal{Address: free.Addr().String()}
	return t, t.Start(ctx)
}

// Start serves again after Stop, at the same address and with nothing remembered.
func (t *Temporal) Start(ctx context.Context) error {
	program, err := exec.LookPath("temporal")
	if err != nil {
		return errors.New("the temporal command is not installed: put Temporal's CLI on PATH")
	}
	host, port, _ := net.SplitHostPort(t.Address)
	cmd := exec.Command(program, "server", "start-dev", "--ip", host, "--port", port, "--headless", "--log-level", "error",
		"--disable-config-file", "--disable-config-env",
		"--dynamic-config-value", "frontend.enableServerVersionCheck=false") // the check would contact temporal.io
	cmd.Env = append(os.Environ(), "TEMPORAL_VERSION_CHECK_DISABLED=1")
	t.Process, err = serve(ctx, cmd, os.Kill, t.answers)
	return err
}

func (t *Temporal) answers(ctx context.Context) error {
	conn, err := net.Dial("tcp", t.Address) // gRPC would back off for seconds
	if err != nil {
		return err
	}
	_ = conn.Close()
	c, err := client.NewLazyClient(client.Options{HostPort: t.Address, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: client.DefaultNamespace})
	return err
}

// Stop kills the server, which has nothing to save.
func (t *Temporal) Stop() {
	if t.Process != nil {
		t.Process.Stop(os.Kill)
	}
}
