package cli

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/text/textfile"
)

func showCommand(p process) *cobra.Command {
	var asJSON, follow bool
	cmd := sessionCommand(p, "show SESSION", "Show what happened in a session", 1, 1, func(ctx context.Context, s *belay.Session, _ []string) error {
		events, view := s.Events, &term.View{Console: term.New(p.stdout), Whole: true}
		if follow {
			events = s.Follow
		}
		for e, err := range events(ctx, 0) {
			if err == nil && asJSON {
				err = printEvent(p.stdout, e)
			} else if err == nil {
				view.Show(e)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the stored events, one a line")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on as events are stored")
	return cmd
}

func exportCommand(p process) *cobra.Command {
	var dir string
	cmd := sessionCommand(p, "export SESSION", "Print a session's events as JSON lines, which replay/FILE can play", 1, 1,
		func(ctx context.Context, s *belay.Session, _ []string) error {
			out := bufio.NewWriter(p.stdout)
			for e, err := range s.Events(ctx, 0) {
				if err == nil {
					err = printEvent(out, e)
				}
				for _, blob := range e.Blobs() {
					if err == nil && dir != "" {
						err = saveBlob(ctx, s, blob.SHA256, dir)
					}
				}
				if err != nil {
					return errors.Join(err, out.Flush())
				}
			}
			return out.Flush()
		})
	cmd.Flags().StringVar(&dir, "blobs", "", "also write attachments, artifacts and long results to a `DIR`, named by hash")
	return cmd
}

func saveBlob(ctx context.Context, s *belay.Session, sum, dir string) error {
	blob, err := s.Open(ctx, sum) // so sum is a hash, and safe as a name
	if err != nil {
		return err
	}
	defer blob.Close()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(dir, sum), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(file, io.TeeReader(blob, hash))
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != sum {
		err = fmt.Errorf("the blob %s is damaged in the store: export without --blobs, and see belay doctor", sum)
	}
	return errors.Join(err, file.Close())
}

func artifactCommand(p process) *cobra.Command {
	return sessionCommand(p, "artifact SESSION [PATH|HASH]", "List a session's artifacts, or print one", 1, 2,
		func(ctx context.Context, s *belay.Session, args []string) error {
			var all []belay.Artifact
			for e, err := range s.Events(ctx, 0) {
				if err != nil {
					return err
				}
				all = append(all, e.Blobs()...)
			}
			if len(args) == 0 {
				rows := [][]string{{"SHA256", "BYTES", "PATH"}}
				for _, a := range all {
					rows = append(rows, []string{a.SHA256, fmt.Sprint(a.Size), a.Path})
				}
				return p.printTable(rows)
			}
			for _, a := range slices.Backward(all) {
				if a.Path == args[0] || len(args[0]) >= 8 && strings.HasPrefix(a.SHA256, args[0]) {
					return p.printBlob(ctx, s, a)
				}
			}
			return &belay.Error{Code: belay.InputInvalid, Reason: fmt.Sprintf("there is no artifact %q: see belay sessions artifact %s", args[0], term.Quote(s.ID()))}
		})
}

func (p process) printBlob(ctx context.Context, s *belay.Session, a belay.Artifact) error {
	blob, err := s.Open(ctx, a.SHA256)
	if err != nil {
		return err
	}
	defer blob.Close()
	out := term.New(p.stdout)
	if !out.IsTerminal() {
		_, err = io.Copy(p.stdout, blob)
		return err
	}
	text, err := textfile.ReadFrom(blob, "the artifact", 16<<20)
	if err != nil {
		return fmt.Errorf("%w: redirect it to a file", err)
	}
	out.Write(term.Plain, string(text)).EndLine()
	return nil
}
