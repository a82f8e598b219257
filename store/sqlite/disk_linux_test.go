package sqlite

import (
	"bytes"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/store/internal/chunked"
)

func TestAFullDiskLosesNothingAcknowledged(t *testing.T) {
	testenv.WithMounts(t, func() {
		ctx, disk, key := t.Context(), testenv.NewDisk(t, 2), belay.SessionKey{ID: "s"}
		check(t, os.WriteFile(disk.Path("ballast"), make([]byte, 1<<20), 0o600))
		s := mustOpen(t, disk.Path("belay.db"))
		acknowledged := 0
		err := appendOne(ctx, s, key, 20_000)
		for ; err == nil; err = appendOne(ctx, s, key, 20_000) {
			acknowledged++
		}
		wantError(t, err, "check that its disk has room")
		_, err = s.PutBlob(ctx, key, bytes.NewReader(make([]byte, chunked.Size)))
		wantError(t, err, "check that its disk has room")

		// With room again, the same store goes on, and so does one opened afresh.
		check(t, errors.Join(os.Remove(disk.Path("ballast")), appendOne(ctx, s, key, 10), s.Close()))
		s = mustOpen(t, disk.Path("belay.db"))
		check(t, s.Check(ctx))
		if stored := countRecords(t, s, "s"); acknowledged == 0 || stored != acknowledged+1 {
			t.Errorf("%d records are stored of %d acknowledged", stored, acknowledged+1)
		}
	})
}

// The disk fills at a random point, by the store's own writes or by another's, and
// is filled again before each deletion. Other sessions are read all the while.
func TestDeletingOnAFullDisk(t *testing.T) {
	testenv.WithMounts(t, func() {
		for seed := range uint64(12) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				ctx, random, disk := t.Context(), rand.New(rand.NewPCG(seed, 0)), testenv.NewDisk(t, 3+int(seed)/4*3)
				path, scratch := disk.Path("belay.db"), t.TempDir()
				t.Setenv("TMPDIR", scratch)
				if seed%2 == 0 {
					createWithoutAutoVacuum(t, path)
				}
				s := mustOpen(t, path)
				check(t, appendOne(ctx, s, belay.SessionKey{ID: "kept"}, 10))
				sizes := map[string]int{}
				var ids []string
				for range 2 + random.IntN(20) {
					id, size := fmt.Sprint(len(ids)), 1<<random.IntN(21)
					ids = append(ids, id)
					if addSession(ctx, s, id, size) != nil {
						break
					}
					sizes[id] = size
				}
				if seed%4 < 2 {
					check(t, s.Close())
					disk.Fill(t)
					s = mustOpen(t, path)
				}

				random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
				for _, id := range ids {
					disk.Fill(t)
					var reading sync.WaitGroup
					reading.Go(func() {
						for other := range sizes {
							if other != id && countRecords(t, s, other) != 1 {
								t.Errorf("the session %s is lost", other)
							}
						}
					})
					err := agentOf(t, s).Session(id).Delete(ctx)
					reading.Wait()
					if size, whole := sizes[id]; whole {
						check(t, err)
						if free := disk.Free(t); free < 2*size-64<<10 {
							t.Errorf("deleting %d bytes freed %d", 2*size, free)
						}
					}
					delete(sizes, id)
				}
				check(t, os.Remove(disk.Path("ballast")))
				check(t, errors.Join(appendOne(ctx, s, belay.SessionKey{ID: "kept"}, 10), s.Check(ctx), s.Close()))
				if size := fileSize(t, path); size > 100<<10 {
					t.Errorf("one small session takes %d bytes", size)
				}
				if left, _ := os.ReadDir(scratch); len(left) > 0 {
					t.Errorf("copies are left: %v", left)
				}
			})
		}
	})
}

func TestAFullDiskKeepsClaimsAndOtherProcessesSafe(t *testing.T) {
	testenv.WithMounts(t, func() {
		ctx, disk, key := t.Context(), testenv.NewDisk(t, 4), belay.SessionKey{ID: "s"}
		s, other := mustOpen(t, disk.Path("belay.db")), mustOpen(t, disk.Path("belay.db"))
		check(t, addSession(ctx, s, "s", 500_000))
		earlier, err := other.Claim(ctx, key, false)
		check(t, err)
		disk.Fill(t)
		wantError(t, agentOf(t, s).Session("s").Delete(ctx), belay.ErrBusy.Error())
		earlier.Release()
		foreign, err := sql.Open("sqlite", disk.Path("belay.db"))
		check(t, err)
		_, err = foreign.Exec("SELECT * FROM sessions")
		check(t, err)
		wantError(t, agentOf(t, s).Session("s").Delete(ctx), "another process has it open")
		check(t, foreign.Close())
		disk.Fill(t)

		later, err := s.Claim(ctx, key, false)
		check(t, errors.Join(err, os.Remove(disk.Path("ballast"))))
		records := []belay.Record{{Type: "test.event", Data: []byte("{}")}}
		_, err = s.Append(ctx, key, belay.Batch{Epoch: later.Epoch, Records: records})
		check(t, err)
		_, err = other.Append(ctx, key, belay.Batch{Epoch: earlier.Epoch, Records: records})
		wantError(t, err, belay.ErrFenced.Error())
	})
}

func TestOtherStoresDisconnectOnAFullDisk(t *testing.T) {
	testenv.WithMounts(t, func() {
		ctx, disk := t.Context(), testenv.NewDisk(t, 4)
		server := mustOpen(t, disk.Path("belay.db"))
		check(t, errors.Join(addSession(ctx, server, "large", 500_000), addSession(ctx, server, "small", 10)))
		followed := make(chan error, 1)
		go func() {
			_, err := server.Follow(ctx, belay.SessionKey{ID: "large"}, 1)
			followed <- err
		}()
		disk.Fill(t)
		check(t, agentOf(t, mustOpen(t, disk.Path("belay.db"))).Session("large").Delete(ctx))
		wantError(t, <-followed, belay.ErrNotFound.Error())
		check(t, errors.Join(appendOne(ctx, server, belay.SessionKey{ID: "small"}, 500_000), server.Check(ctx)))
		if n := countRecords(t, server, "small"); n != 2 {
			t.Errorf("the other session has %d records, want 2", n)
		}
	})
}

func TestAnUploadThatFilledTheDiskIsReclaimed(t *testing.T) {
	testenv.WithMounts(t, func() {
		ctx, disk, key := t.Context(), testenv.NewDisk(t, 4), belay.SessionKey{ID: "unlisted"}
		s := mustOpen(t, disk.Path("belay.db"))
		check(t, addSession(ctx, s, "listed", 10))
		claim, err := s.Claim(ctx, key, false)
		check(t, err)
		_, err = s.PutBlob(ctx, key, bytes.NewReader(make([]byte, 8<<20)))
		wantError(t, err, "check that its disk has room")
		claim.Release()
		disk.Fill(t)
		check(t, agentOf(t, s).Session("listed").Delete(ctx))
		if free := disk.Free(t); free < 3<<20 {
			t.Errorf("only %d bytes are free", free)
		}
	})
}

func TestAReadOnlyStoreIsReadWhole(t *testing.T) {
	testenv.WithMounts(t, func() {
		ctx, source := t.Context(), filepath.Join(t.TempDir(), "belay.db")
		s := mustOpen(t, source)
		check(t, errors.Join(addSession(ctx, s, "checkpointed", 10), s.Close()))
		s = mustOpen(t, source)
		check(t, addSession(ctx, s, "in the WAL", 100_000))

		for _, suffixes := range [][]string{{""}, {"", "-claims"}, {"", "-shm"}, {"", "-wal"}, {"", "-wal", "-shm"}, {"", "-wal", "-shm", "-claims"}} {
			t.Run(fmt.Sprint(suffixes), func(t *testing.T) {
				disk := testenv.NewDisk(t, 2)
				for _, suffix := range suffixes {
					data, err := os.ReadFile(source + suffix)
					check(t, errors.Join(err, os.WriteFile(disk.Path("belay.db"+suffix), data, 0o600)))
				}
				disk.MakeReadOnly(t)
				copied := mustOpen(t, disk.Path("belay.db"))
				want := []string{"checkpointed"}
				if slices.Contains(suffixes, "-wal") {
					want = []string{"in the WAL", "checkpointed"}
				}
				list, err := copied.List(ctx, belay.Filter{})
				if err != nil || len(list) != len(want) {
					t.Fatalf("got %+v, %v; want %q", list, err, want)
				}
				for _, id := range want {
					if n := countRecords(t, copied, id); n != 1 {
						t.Errorf("%s has %d records", id, n)
					}
				}
				for _, err := range []error{copied.Check(ctx), addSession(ctx, copied, "new", 1), agentOf(t, copied).Session(want[0]).Delete(ctx)} {
					wantError(t, err, "cannot be written here")
				}
			})
		}
	})
}

func agentOf(t *testing.T, s *Store) *belay.Agent {
	agent, err := belay.New(belay.Config{Store: s})
	check(t, err)
	return agent
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error that says %q", err, want)
	}
}

// Most machines have one disk, and so no place for a copy. The second deletion is
// cut short after its first step.
func TestAFullDiskNeedsNoOtherToDeleteFrom(t *testing.T) {
	testenv.WithMounts(t, func() {
		ctx, disk := t.Context(), testenv.NewDisk(t, 40)
		path, secret := disk.Path("belay.db"), "a-secret-"
		s := mustOpen(t, path)
		check(t, errors.Join(addSession(ctx, s, "large", 6<<20), addSession(ctx, s, "cut", 1<<20), addSession(ctx, s, "last", 10)))
		for _, id := range []string{"many", "kept"} {
			key := belay.SessionKey{ID: id}
			check(t, appendOne(ctx, s, key, 10))
			_, err := s.PutBlob(ctx, key, strings.NewReader("shared"))
			check(t, err)
		}
		record := belay.Record{Type: "test.event", Data: []byte(`"` + strings.Repeat(secret, 40) + `"`)}
		_, err := s.Append(ctx, belay.SessionKey{ID: "many"}, belay.Batch{Records: slices.Repeat([]belay.Record{record}, 8000)})
		check(t, err)
		_, err = s.PutBlob(ctx, belay.SessionKey{ID: "many"}, strings.NewReader(strings.Repeat(secret, 100_000)))
		check(t, errors.Join(err, addSession(ctx, s, "at the end", 3<<20), s.Close()))
		disk.Fill(t)
		t.Setenv("TMPDIR", string(disk))
		for _, folder := range []string{"/var/tmp", "/dev/shm"} {
			check(t, syscall.Mount("tmpfs", folder, "tmpfs", syscall.MS_RDONLY, ""))
		}

		s = mustOpen(t, path)
		for _, c := range []struct {
			id    string
			frees int
		}{{"many", 3 << 20}, {"large", 12 << 20}, {"last", 2 << 20}} {
			if c.id == "last" {
				check(t, s.bury(belay.SessionKey{ID: "cut"}))
			}
			disk.Fill(t)
			check(t, agentOf(t, s).Session(c.id).Delete(ctx))
			if free := disk.Free(t); free < c.frees-128<<10 {
				t.Errorf("deleting %s freed %d bytes", c.id, free)
			}
		}
		list, err := s.List(ctx, belay.Filter{AllTenants: true})
		check(t, errors.Join(err, s.Check(ctx)))
		_, err = s.OpenBlob(ctx, belay.SessionKey{ID: "kept"}, fmt.Sprintf("%x", sha256.Sum256([]byte("shared"))))
		check(t, errors.Join(err, s.Close()))
		data, err := os.ReadFile(path)
		check(t, err)
		if left := bytes.Count(data, []byte(secret)); len(list) != 2 || left > 0 {
			t.Errorf("left are %+v, and %d pieces of deleted text", list, left)
		}
	})
}
