package sqlite

import (
	"context"
	"fmt"
	"strings"

	"github.com/turnkeep/turnkeep/store"
)

// format numbers the schema. It rises only with a change that the release
// before cannot work with, so that an added index does not stop a deploy.
const format = 1

// The records have a rowid, although key is unique: in a table without one,
// each search would read the whole of every large value on its path.
const schema = `
CREATE TABLE {}meta (
	format    INTEGER NOT NULL,
	version   INTEGER NOT NULL, -- the last one given out, to any key
	deletions INTEGER NOT NULL  -- commits that deleted since the last VACUUM
);
CREATE TABLE {}records (
	id      INTEGER PRIMARY KEY,
	key     BLOB NOT NULL UNIQUE,
	version INTEGER NOT NULL,
	lease   INTEGER NOT NULL,
	queue   TEXT,
	tenant  BLOB,
	due     INTEGER, -- Unix microseconds; null, like queue and tenant, outside a queue
	value   BLOB
);
CREATE INDEX {}due ON {}records (queue, due, tenant) WHERE due IS NOT NULL;
INSERT INTO {}meta VALUES (1, 0, 0)`

// statements is the store's SQL with its prefix filled in.
type statements struct {
	schema, exists, format, nextVersion    string
	get, guards, scan, scanReverse         string
	insert, update, delete                 string
	deletions, addDeletion, resetDeletions string
	peek, claim, count                     string
}

func newStatements(prefix string) statements {
	const (
		// In the order that a row receives them.
		columns = `version, lease, queue, tenant, due, value`

		// A list of any length is one parameter, a JSON array of hex strings,
		// which keeps it to one prepared statement and one snapshot.
		byKeys = ` FROM (SELECT key AS i, unhex(value) AS wanted FROM json_each(?)) CROSS JOIN {}records ON key = wanted`

		// LIMIT takes a sum because SQLite plans a statement anew for each
		// value bound to a bare parameter there.
		scan  = `SELECT key, ` + columns + ` FROM {}records WHERE key >= ? AND key < ? ORDER BY key`
		limit = ` LIMIT ? + 0`

		queue = ` FROM {}records INDEXED BY {}due WHERE queue = ?1`
		due   = `SELECT id` + queue + ` AND due <= ?2 AND tenant NOT IN (SELECT unhex(value) FROM json_each(?3)) ORDER BY due`
	)
	q := strings.NewReplacer("{}", prefix).Replace
	return statements{
		schema:      q(schema),
		exists:      q(`SELECT count(*) FROM sqlite_schema WHERE name = '{}meta'`),
		format:      q(`SELECT format FROM {}meta`),
		nextVersion: q(`UPDATE {}meta SET version = version + 1 RETURNING version`),

		get:         q(`SELECT i, ` + columns + byKeys),
		guards:      q(`SELECT i, id, version` + byKeys),
		scan:        q(scan + limit),
		scanReverse: q(scan + ` DESC` + limit),

		insert: q(`INSERT INTO {}records (` + columns + `, key) VALUES (?, ?, ?, ?, ?, ?, ?)`),
		update: q(`UPDATE {}records SET (` + columns + `) = (?, ?, ?, ?, ?, ?) WHERE id = ?`),
		delete: q(`DELETE FROM {}records WHERE id = ?`),

		deletions:      q(`SELECT deletions FROM {}meta`),
		addDeletion:    q(`UPDATE {}meta SET deletions = deletions + 1`),
		resetDeletions: q(`UPDATE {}meta SET deletions = 0 WHERE deletions = ?`),

		peek:  q(`SELECT ?4 AND EXISTS (` + due + `), (SELECT min(due)` + queue + ` AND due > ?2)`),
		count: q(`SELECT count(*), coalesce(?2 - min(due), 0) FROM (SELECT due` + queue + ` AND due <= ?2 ORDER BY due` + limit + `)`),
		claim: q(`UPDATE {}records SET version = ?4, lease = ?4, due = ?5 WHERE id IN (` + due + limit + `) RETURNING key, ` + columns),
	}
}

// migrate creates the tables, under the write lock so that only one of several
// starting processes does, or checks the format of those that are there.
func (s *Store) migrate(ctx context.Context) error {
	err := s.pool.read(ctx, func(c *session) error {
		var mode string
		if err := c.row(`PRAGMA journal_mode = WAL`, nil, &mode); err != nil {
			return err
		}
		if mode != "wal" {
			return fmt.Errorf("the database stays in journal mode %q; it must be a local file that allows a write-ahead log", mode)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.pool.write(ctx, func(c *session) error {
		var exists bool
		if err := c.row(s.sql.exists, nil, &exists); err != nil {
			return err
		}
		if !exists {
			return c.exec(s.sql.schema)
		}
		var found int
		if err := c.row(s.sql.format, nil, &found); err != nil {
			return err
		}
		if found > format {
			return fmt.Errorf("schema format %d, but this release reads up to %d: %w", found, format, store.ErrFormat)
		}
		return nil
	})
}
