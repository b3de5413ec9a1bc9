-- Null for a revision of release 0.1.0, until a node first runs it.
ALTER TABLE revisions ADD COLUMN plan TEXT;
