-- Names sort by their bytes, as they do in SQLite. Times are milliseconds since 1970.

-- Heartbeats are stamped and aged by the database's clock, so the nodes' clocks need not agree.
CREATE VIEW clock AS SELECT (EXTRACT(EPOCH FROM statement_timestamp()) * 1000)::BIGINT AS now;

-- Every write first raises this one row, which makes writers take turns and tells followers.
CREATE TABLE changes (counter BIGINT NOT NULL);
INSERT INTO changes VALUES (0);

CREATE TABLE module_bytes (
    sha256 TEXT PRIMARY KEY,
    size BIGINT NOT NULL,
    functions TEXT NOT NULL,
    bytes BYTEA NOT NULL
);

CREATE TABLE modules (
    name TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    sha256 TEXT NOT NULL REFERENCES module_bytes,
    stock BIGINT NOT NULL,
    uploaded_at BIGINT NOT NULL,
    PRIMARY KEY (name, version)
);

CREATE TABLE topics (
    name TEXT COLLATE "C" PRIMARY KEY,
    spec TEXT NOT NULL
);

CREATE TABLE windows (
    name TEXT COLLATE "C" PRIMARY KEY,
    definition TEXT NOT NULL
);

-- A revision's id is the counter at its deployment, so it is never used twice.
CREATE TABLE revisions (
    id BIGINT PRIMARY KEY,
    pipeline TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    deployed_at BIGINT NOT NULL,
    format BIGINT NOT NULL,
    deployment TEXT NOT NULL,
    reason TEXT NOT NULL,
    UNIQUE (pipeline, number)
);

CREATE TABLE revision_uses (
    revision BIGINT NOT NULL REFERENCES revisions ON DELETE CASCADE,
    kind TEXT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (revision, kind, name)
);

CREATE TABLE pipelines (
    name TEXT COLLATE "C" PRIMARY KEY,
    revision BIGINT NOT NULL REFERENCES revisions,
    orders TEXT NOT NULL DEFAULT '{}'
);

-- Layouts whose internal topics are still to be removed from Kafka.
CREATE TABLE retired_layouts (
    id BIGINT PRIMARY KEY,
    pipeline TEXT NOT NULL,
    layout TEXT NOT NULL
);

CREATE TABLE nodes (
    id TEXT COLLATE "C" PRIMARY KEY,
    address TEXT NOT NULL,
    version TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    reports TEXT NOT NULL
);
