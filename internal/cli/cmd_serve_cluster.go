package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/cluster"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/cli/config"
)

// clusterOptions are the flags with which a server leaves its runs to workers.
type clusterOptions struct {
	temporal string
	pools    []string
}

func (c *clusterOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.temporal, "temporal", "", temporalUsage)
	cmd.Flags().StringArrayVar(&c.pools, "pool", nil, "the `[TENANT=]NAME` of the workers for new sessions (default \"default\"); repeatable")
}

func (c *clusterOptions) address(env config.Env) string {
	return cmp.Or(c.temporal, env.Get("BELAY_TEMPORAL"))
}

// connect sets cfg.Schedule if Temporal is named. The server starts even while
// Temporal is down, since turns are stored until it is back.
func (c *clusterOptions) connect(ctx context.Context, p process, s *config.Settings, cfg *host.Config) (disconnect func(), err error) {
	address := c.address(p.env)
	switch {
	case address == "" && len(c.pools) > 0:
		return nil, errors.New("--pool is for a cluster: add --temporal HOST:PORT")
	case address == "":
		return func() {}, nil
	case s.Home.Postgres == "":
		return nil, errNoSharedStore
	}
	pool, err := parsePools(c.pools)
	if err != nil {
		return nil, err
	}
	temporal, err := dialTemporal(p.env, address)
	if err != nil {
		return nil, err
	}
	if err := temporal.check(ctx); errors.Is(err, errTemporalUnreachable) {
		slog.Warn("belay: turns will wait until Temporal answers", "error", err)
	} else if err != nil {
		temporal.Close()
		return nil, err
	}
	scheduler := &cluster.Scheduler{Client: temporal.Client, Store: cfg.Agent.Config().Store, Pool: pool}
	cfg.Schedule = scheduler.Schedule
	return temporal.Close, nil
}

// parsePools reads NAME, for all tenants, and TENANT=NAME.
func parsePools(flags []string) (func(belay.SessionKey) string, error) {
	var others string
	tenants := map[string]string{}
	for _, flag := range flags {
		i := strings.LastIndex(flag, "=") // a tenant's name may have one
		name := flag[i+1:]
		if name == "" {
			return nil, fmt.Errorf("--pool %q names no pool: write NAME or TENANT=NAME", flag)
		}
		if err := cluster.CheckPool(name); err != nil {
			return nil, fmt.Errorf("--pool: %w", err)
		}
		if i < 0 {
			others = name
		} else {
			tenants[flag[:i]] = name
		}
	}
	return func(key belay.SessionKey) string { return cmp.Or(tenants[key.Tenant], others) }, nil
}
