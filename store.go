package belay

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"time"
)

// A Store keeps the logs and blobs of sessions. It must be safe for concurrent
// use. Package store/storetest checks an implementation against this contract.
type Store interface {
	// Claim makes the caller the session's driver, creating the session if it is
	// new. A claim ends when it is released or its process dies. While another
	// one holds, Claim fails with [ErrBusy] unless force is set. Every claim
	// fences the appends of all earlier ones.
	Claim(ctx context.Context, key SessionKey, force bool) (Claim, error)

	// Append adds the whole batch durably, or nothing, and returns the last
	// sequence number. It fails with [ErrFenced], [ErrConflict] or [ErrNotFound].
	// After any other error, the batch may or may not have been added.
	Append(ctx context.Context, key SessionKey, batch Batch) (int64, error)

	// Read yields the records whose sequence number is above after, in order. An
	// unknown session has none. The loop's body may use the store.
	Read(ctx context.Context, key SessionKey, after int64) iter.Seq2[Record, error]

	// Follow waits until the log has a record above after, whichever process
	// appends it, and returns the last sequence number. It fails with
	// [ErrNotFound] if the session is unknown or gets deleted.
	Follow(ctx context.Context, key SessionKey, after int64) (int64, error)

	// List returns the matching sessions that have records, newest first.
	List(ctx context.Context, filter Filter) ([]SessionInfo, error)

	// Delete removes a session, and the blobs that no other session refers to.
	// An unknown session is no error.
	Delete(ctx context.Context, key SessionKey) error

	// PutBlob keeps the bytes of r, once for each tenant, and makes the session
	// refer to them. It returns their size and hash.
	PutBlob(ctx context.Context, key SessionKey, r io.Reader) (Artifact, error)

	// OpenBlob opens a blob. It fails with [ErrNotFound] unless the session
	// refers to it.
	OpenBlob(ctx context.Context, key SessionKey, sha256 string) (io.ReadSeekCloser, error)
}

// A SessionKey names a session in a [Store].
type SessionKey struct {
	Tenant string `json:"tenant,omitempty"`
	ID     string `json:"session"`
}

// A Claim is the right to drive a session.
type Claim struct {
	// Epoch is above that of every earlier claim on the same key.
	Epoch int64
	// Release ends the claim. It may be called more than once.
	Release func()
}

// A Record is an [Event] as a [Store] keeps it.
type Record struct {
	// Seq counts from 1, with no gaps.
	Seq int64
	// Time has microsecond precision.
	Time time.Time
	Type EventType
	Turn string
	// Append names the append that added the record, so that a writer who is
	// unsure of a commit can look for it.
	Append string
	// Data is a JSON object, to be kept byte for byte.
	Data json.RawMessage
}

// A Batch is one append to a [Store].
type Batch struct {
	// Epoch must be that of the latest claim. Zero appends without a claim.
	Epoch int64
	// Records must not be empty. The Seq of the first must be the next one of the
	// log, or zero to append wherever the log ends. The store numbers the rest.
	Records []Record
	// Summary replaces those fields of the session's that it sets.
	Summary Summary
}

// A Summary is what a list shows of a session, kept so that no log need be read.
type Summary struct {
	User string `json:"user,omitempty"`
	// Parent is the session whose tool call made this one.
	Parent string    `json:"parent,omitempty"`
	Title  string    `json:"title,omitempty"`
	Status RunStatus `json:"status,omitempty"`
}

// SessionInfo describes a stored session.
type SessionInfo struct {
	SessionKey
	Summary
	// Claimed reports that a live process is driving the session. One whose
	// status is [RunUnfinished] and that is not claimed needs resuming.
	Claimed bool `json:"claimed"`
	// Created is the time of the last record of the first append. A fork is
	// therefore new, though the records that it copies keep their times.
	Created time.Time `json:"created"`
	// Updated is the time of the last record.
	Updated time.Time `json:"updated"`
	Events  int64     `json:"events"`
}

// A Filter selects sessions. A zero field matches all, except for Tenant.
type Filter struct {
	Tenant string
	// AllTenants ignores Tenant.
	AllTenants bool
	ID         string
	User       string
	Parent     string
	// TopLevel leaves out the children of other sessions.
	TopLevel bool
	Status   RunStatus
	// UpdatedBefore selects by age.
	UpdatedBefore time.Time
	// All lets [Agent.DeleteSessions] go ahead with a filter that selects every
	// session. A list ignores it.
	All bool

	// After is the last session of the page before, and Limit the size of a page.
	// The order is by Created, then Tenant, then ID, all descending.
	After *SessionInfo
	Limit int
}
