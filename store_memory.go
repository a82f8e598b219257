package belay

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"iter"
	"slices"
	"sync"
	"time"
)

// NewMemoryStore returns a [Store] that lasts as long as the process.
func NewMemoryStore() Store {
	return &memoryStore{sessions: map[SessionKey]*memorySession{}, claims: map[SessionKey]int64{}}
}

type memoryStore struct {
	mu       sync.Mutex
	sessions map[SessionKey]*memorySession
	claims   map[SessionKey]int64 // the epoch of each live claim
	blobs    map[blobKey]*memoryBlob
	epoch    int64
}

type memorySession struct {
	summary Summary
	created time.Time
	epoch   int64
	records []Record
	blobs   map[string]*memoryBlob
	changed chan struct{} // made by a follower, closed by the next change
}

type blobKey struct{ tenant, sha256 string }

type memoryBlob struct {
	data []byte
	refs int
}

func (m *memoryStore) Claim(_ context.Context, key SessionKey, force bool) (Claim, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.claims[key] != 0 && !force {
		return Claim{}, ErrBusy
	}
	if m.sessions[key] == nil {
		m.sessions[key] = &memorySession{}
	}
	m.epoch++
	epoch := m.epoch
	m.sessions[key].epoch, m.claims[key] = epoch, epoch
	return Claim{Epoch: epoch, Release: func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.claims[key] == epoch {
			delete(m.claims, key)
		}
	}}, nil
}

func (m *memoryStore) Append(_ context.Context, key SessionKey, batch Batch) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[key]
	switch first := batch.Records[0].Seq; {
	case s == nil:
		return 0, ErrNotFound
	case batch.Epoch != 0 && batch.Epoch != s.epoch:
		return 0, ErrFenced
	case first != 0 && first != s.last()+1:
		return 0, ErrConflict
	}
	if s.last() == 0 {
		s.created = batch.Records[len(batch.Records)-1].Time
	}
	for _, r := range batch.Records {
		r.Seq = s.last() + 1
		if len(s.records) == cap(s.records) { // doubling would waste most of a short log's room
			s.records = append(make([]Record, 0, len(s.records)*5/4+8), s.records...)
		}
		s.records = append(s.records, r)
	}
	s.summary = Summary{
		User:   cmp.Or(batch.Summary.User, s.summary.User),
		Parent: cmp.Or(batch.Summary.Parent, s.summary.Parent),
		Title:  cmp.Or(batch.Summary.Title, s.summary.Title),
		Status: cmp.Or(batch.Summary.Status, s.summary.Status),
	}
	s.wake()
	return s.last(), nil
}

func (s *memorySession) last() int64 { return int64(len(s.records)) }

func (s *memorySession) wake() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (m *memoryStore) Read(_ context.Context, key SessionKey, after int64) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		var records []Record
		m.mu.Lock()
		if s := m.sessions[key]; s != nil && after < s.last() {
			records = s.records[max(0, after):]
		}
		m.mu.Unlock()
		for _, r := range records {
			if !yield(r, nil) {
				return
			}
		}
	}
}

func (m *memoryStore) Follow(ctx context.Context, key SessionKey, after int64) (int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for ctx.Err() == nil {
		s := m.sessions[key]
		if s == nil {
			return 0, ErrNotFound
		}
		if s.last() > after {
			return s.last(), nil
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		m.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		m.mu.Lock()
	}
	return 0, ctx.Err()
}

func (m *memoryStore) List(_ context.Context, f Filter) ([]SessionInfo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var list []SessionInfo
	for key, s := range m.sessions {
		if s.last() == 0 {
			continue
		}
		info := SessionInfo{
			SessionKey: key, Summary: s.summary, Claimed: m.claims[key] != 0,
			Created: s.created, Updated: s.records[s.last()-1].Time, Events: s.last(),
		}
		if f.matches(info) {
			list = append(list, info)
		}
	}
	slices.SortFunc(list, newestFirst)
	if f.Limit > 0 && len(list) > f.Limit {
		list = list[:f.Limit]
	}
	return list, nil
}

func (f Filter) matches(s SessionInfo) bool {
	return (f.AllTenants || f.Tenant == s.Tenant) &&
		(f.ID == "" || f.ID == s.ID) &&
		(f.User == "" || f.User == s.User) &&
		(f.Parent == "" || f.Parent == s.Parent) &&
		(!f.TopLevel || s.Parent == "") &&
		(f.Status == "" || f.Status == s.Status) &&
		(f.UpdatedBefore.IsZero() || s.Updated.Before(f.UpdatedBefore)) &&
		(f.After == nil || newestFirst(*f.After, s) < 0)
}

func newestFirst(a, b SessionInfo) int {
	return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(b.Tenant, a.Tenant), cmp.Compare(b.ID, a.ID))
}

func (m *memoryStore) Delete(_ context.Context, key SessionKey) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[key]
	if s == nil {
		return nil
	}
	for sum, blob := range s.blobs {
		if blob.refs--; blob.refs == 0 {
			delete(m.blobs, blobKey{key.Tenant, sum})
		}
	}
	delete(m.sessions, key)
	s.wake()
	return nil
}

func (m *memoryStore) PutBlob(_ context.Context, key SessionKey, r io.Reader) (Artifact, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return Artifact{}, err
	}
	hash := sha256.Sum256(data)
	sum := hex.EncodeToString(hash[:])

	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[key]
	if s == nil {
		return Artifact{}, ErrNotFound
	}
	if m.blobs == nil {
		m.blobs = map[blobKey]*memoryBlob{}
	}
	if s.blobs == nil {
		s.blobs = map[string]*memoryBlob{}
	}
	if s.blobs[sum] == nil {
		blob := cmp.Or(m.blobs[blobKey{key.Tenant, sum}], &memoryBlob{data: data})
		blob.refs++
		m.blobs[blobKey{key.Tenant, sum}], s.blobs[sum] = blob, blob
	}
	return Artifact{Size: int64(len(data)), SHA256: sum}, nil
}

func (m *memoryStore) OpenBlob(_ context.Context, key SessionKey, sum string) (io.ReadSeekCloser, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[key]
	if s == nil || s.blobs[sum] == nil {
		return nil, ErrNotFound
	}
	return blobReader{bytes.NewReader(s.blobs[sum].data)}, nil
}

type blobReader struct{ *bytes.Reader }

func (blobReader) Close() error { return nil }
