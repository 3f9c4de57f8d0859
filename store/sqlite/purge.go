package sqlite

import (
	"context"
	"errors"
)

// purgeOnCloseBytes bounds the time that Close spends, and keeps other
// processes waiting.
const purgeOnCloseBytes = 64 << 20

var errLogInUse = errors.New("the log is in use")

// Purge removes from the files what is left of deleted records. SQLite zeroes a
// row that it deletes, but not its older copies in the log or in the unused
// part of other pages.
//
// If anything has been deleted since the last purge, it rebuilds the whole
// database with VACUUM, the host's own tables included. Commits wait meanwhile,
// and it needs up to twice the file's size in free disk space.
func (s *Store) Purge(ctx context.Context) error {
	var deletions int64
	err := s.pool.use(ctx, s.pool.writer, func(c *session) (err error) {
		deletions, err = s.rebuild(ctx, c)
		return err
	})
	if err == nil && deletions > 0 {
		err = s.pool.use(ctx, s.pool.writer, func(c *session) error { return s.emptyLog(c, deletions) })
	}
	return wrap("purge", err)
}

// purgeIfSmall does not wait for another process that is using the log: the
// count of deletions then stands, and the next purge tries again.
func (s *Store) purgeIfSmall() error {
	ctx := context.Background()
	return s.pool.use(ctx, s.pool.writer, func(c *session) error {
		var size int64
		if err := c.row(`SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`, nil, &size); err != nil || size > purgeOnCloseBytes {
			return err
		}
		deletions, err := s.rebuild(ctx, c)
		if err != nil || deletions == 0 {
			return err
		}
		if err := s.emptyLog(c, deletions); !errors.Is(err, errLogInUse) {
			return err
		}
		return nil
	})
}

// rebuild returns the count of deletions that it has cleaned up after.
func (s *Store) rebuild(ctx context.Context, c *session) (deletions int64, err error) {
	if err := c.row(s.sql.deletions, nil, &deletions); err != nil || deletions == 0 {
		return 0, err
	}
	vacuum := `VACUUM`
	if s.pool.own { // the copy must not be made in memory
		vacuum = `PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY`
	}
	if _, err = c.conn.ExecContext(ctx, vacuum); err != nil {
		c.discard()
	}
	return deletions, err
}

func (s *Store) emptyLog(c *session, deletions int64) error {
	var busy bool
	if err := c.row(`PRAGMA wal_checkpoint(TRUNCATE)`, nil, &busy, new(int), new(int)); err != nil {
		return err
	}
	if busy {
		return errLogInUse
	}
	return c.exec(s.sql.resetDeletions, deletions)
}
