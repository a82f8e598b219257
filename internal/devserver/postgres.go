package devserver

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// Postgres listens on a socket in a private folder, and on no port.
type Postgres struct {
	*Process
	// URL is for [pgx.Connect].
	URL string

	bin, dir string
}

// FindPostgres returns the folder of the server's programs.
func FindPostgres() (string, error) {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb), nil
	}
	// Debian keeps them off PATH.
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	return "", errors.New("PostgreSQL is not installed: install it, and put its initdb on PATH")
}

// NewPostgres makes a database and serves it.
func NewPostgres(ctx context.Context) (_ *Postgres, err error) {
	p := new(Postgres)
	if p.bin, err = FindPostgres(); err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp("", "belay-pg"); err != nil { // a socket's path must be short
		return nil, err
	}
	p.URL = "postgres://belay@/postgres?port=5432&host=" + (&url.URL{Path: p.dir}).EscapedPath()
	cmd, err := p.command("initdb", "--no-sync", "--auth=trust", "--username=belay", "--encoding=UTF8", "--locale=C")
	if err == nil {
		if out, failure := cmd.CombinedOutput(); failure != nil {
			err = fmt.Errorf("initdb: %w: %s", failure, out)
		}
	}
	if err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Postgres) command(name string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(filepath.Join(p.bin, name), append(args, "-D", filepath.Join(p.dir, "data"))...)
	cmd.Dir = p.dir
	return cmd, dropRoot(cmd)
}

// Start serves the database again after Stop.
func (p *Postgres) Start(ctx context.Context) error {
	cmd, err := p.command("postgres", "-k", p.dir, "-p", "5432", "-c", "listen_addresses=", "-c", "fsync=off")
	if err != nil {
		return err
	}
	p.Process, err = serve(ctx, cmd, syscall.SIGQUIT, func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, p.URL)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	})
	return err
}

// Stop ends the server as a crash would, with no checkpoint.
func (p *Postgres) Stop() {
	if p.Process != nil {
		p.Process.Stop(syscall.SIGQUIT)
	}
}

// Close ends the server and deletes its data.
func (p *Postgres) Close() {
	p.Stop()
	_ = os.RemoveAll(p.dir)
}
