-- Format 1. docs/reference/events.md describes it. Times are microseconds since 1970, UTC.

CREATE TABLE sessions (
	id      INTEGER PRIMARY KEY,
	tenant  TEXT NOT NULL,
	name    TEXT NOT NULL,
	epoch   INTEGER NOT NULL,
	user    TEXT NOT NULL DEFAULT '',
	parent  TEXT NOT NULL DEFAULT '',
	title   TEXT NOT NULL DEFAULT '',
	status  TEXT NOT NULL DEFAULT '',
	created INTEGER, -- null until the first event
	UNIQUE (tenant, name)
) STRICT;
CREATE INDEX sessions_by_age ON sessions (tenant, created, name);
CREATE INDEX sessions_by_parent ON sessions (tenant, parent) WHERE parent <> '';
CREATE INDEX sessions_by_status ON sessions (status, tenant, created, name) WHERE status <> 'success';

-- One integer key instead of two columns needs no index beside the table, so an
-- append dirties a single page.
CREATE TABLE events (
	id      INTEGER PRIMARY KEY,
	session INTEGER AS (id >> 32),
	seq     INTEGER AS (id & 0xffffffff),
	time    INTEGER NOT NULL,
	type    TEXT NOT NULL,
	turn    TEXT NOT NULL,
	append  TEXT NOT NULL,
	data    TEXT NOT NULL
) STRICT;

CREATE TABLE blobs (
	id     INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused, as an open reader holds one
	tenant TEXT NOT NULL,
	sha256 TEXT, -- null while it is being written
	size   INTEGER NOT NULL DEFAULT 0,
	UNIQUE (tenant, sha256)
) STRICT;

CREATE TABLE chunks (
	blob  INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
	start INTEGER NOT NULL,
	data  BLOB NOT NULL,
	PRIMARY KEY (blob, start)
) STRICT;

CREATE TABLE blob_refs (
	session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
	blob    INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
	PRIMARY KEY (session, blob)
) STRICT, WITHOUT ROWID;
CREATE INDEX blob_refs_by_blob ON blob_refs (blob);
