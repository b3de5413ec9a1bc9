-- Null for a revision of release 0.1.0, until a node first runs it.
ALTER TABLE revisions ADD COLUMN plan TEXT;

-- It has no key. Without this, Postgres refuses to update it in a database that Debezium follows.
ALTER TABLE changes REPLICA IDENTITY FULL;
