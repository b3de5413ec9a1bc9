-- Null for a revision of release 0.1.0, until a node first runs it.
ALTER TABLE revisions ADD COLUMN plan TEXT;

-- It has no key. Without this, Postgres refuses to update it in a database that Debezium follows.
ALTER TABLE changes REPLICA IDENTITY FULL;

-- A token's name. Null for a revision of release 0.1.0.
ALTER TABLE revisions ADD COLUMN author TEXT;

-- The scoped token that last put it. Null if it belongs to no team.
ALTER TABLE modules ADD COLUMN owner TEXT;
ALTER TABLE windows ADD COLUMN owner TEXT;

-- The SHA-256 of the certificate that it serves HTTPS with. Null for plain HTTP.
ALTER TABLE nodes ADD COLUMN certificate TEXT;

CREATE TABLE tokens (
    name TEXT COLLATE "C" PRIMARY KEY,
    sha256 TEXT NOT NULL,
    scope TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);

CREATE TABLE audit (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at BIGINT NOT NULL,
    who TEXT,
    address TEXT NOT NULL,
    action TEXT NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    -- Null until the request has been answered.
    status BIGINT,
    detail TEXT NOT NULL,
    -- There may be any number of these, so they must not push the others out.
    is_routine BIGINT NOT NULL
);
CREATE INDEX audit_by_age ON audit (is_routine, id);
