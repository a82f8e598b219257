-- Format 1. docs/reference/events.md describes it. {s} stands for the schema's name.

CREATE TABLE {s}.format (version integer NOT NULL);
INSERT INTO {s}.format VALUES (1);

-- One sequence for all keeps epochs rising where a session is deleted and made anew.
CREATE SEQUENCE {s}.epochs;

CREATE TABLE {s}.sessions (
	id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	tenant  text COLLATE "C" NOT NULL,
	name    text COLLATE "C" NOT NULL,
	epoch   bigint NOT NULL,
	last    bigint NOT NULL DEFAULT 0,
	"user"  text NOT NULL DEFAULT '',
	parent  text NOT NULL DEFAULT '',
	title   text NOT NULL DEFAULT '',
	status  text NOT NULL DEFAULT '',
	created timestamptz, -- null until the first event
	updated timestamptz,
	UNIQUE (tenant, name)
) WITH (fillfactor = 80); -- every append updates its row
CREATE INDEX ON {s}.sessions (tenant, created, name);
CREATE INDEX ON {s}.sessions (tenant, parent) WHERE parent <> '';
CREATE INDEX ON {s}.sessions (status) WHERE status <> 'success';

CREATE TABLE {s}.events (
	session bigint NOT NULL REFERENCES {s}.sessions ON DELETE CASCADE,
	seq     bigint NOT NULL,
	time    timestamptz NOT NULL,
	type    text NOT NULL,
	turn    text NOT NULL,
	append  text NOT NULL,
	data    json NOT NULL, -- jsonb would reorder a model's arguments
	PRIMARY KEY (session, seq)
);

CREATE TABLE {s}.blobs (
	id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	tenant text NOT NULL,
	sha256 text, -- null while it is being written
	size   bigint NOT NULL DEFAULT 0,
	UNIQUE (tenant, sha256)
);

CREATE TABLE {s}.chunks (
	blob  bigint NOT NULL REFERENCES {s}.blobs ON DELETE CASCADE,
	start bigint NOT NULL,
	data  bytea NOT NULL,
	PRIMARY KEY (blob, start)
);

CREATE TABLE {s}.blob_refs (
	session bigint NOT NULL REFERENCES {s}.sessions ON DELETE CASCADE,
	blob    bigint NOT NULL REFERENCES {s}.blobs ON DELETE CASCADE,
	PRIMARY KEY (session, blob)
);
CREATE INDEX ON {s}.blob_refs (blob);
