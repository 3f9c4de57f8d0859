// Package sqlite is a store in an SQLite file, without cgo.
//
// Commits are synced to disk before they return. Several processes on one
// machine may share a file; a network file system will not do, because the
// write-ahead log needs shared memory.
package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	_ "modernc.org/sqlite" // the driver

	"github.com/turnkeep/turnkeep/clock"
)

// Options configure a [Store]. The zero value is ready to use.
type Options struct {
	// Clock is the store's time. The default is [clock.Real].
	Clock clock.Clock

	// Prefix begins the name of each table and index, so that stores with
	// different prefixes share a file and nothing else. It is a lower-case
	// letter followed by up to 39 such letters, digits and underscores. The
	// default is "turnkeep_".
	Prefix string
}

// Store is a [store.Store] in SQLite. It starts no goroutines of its own.
type Store struct {
	clock clock.Clock
	sql   statements
	pool  *pool
	close func() error
}

// Open opens the database in the file at path, and creates the file, for its
// owner alone, if there is none. path is a file name, never a URI. It takes at
// most one Options.
func Open(ctx context.Context, path string, opts ...Options) (*Store, error) {
	o, err := resolve(opts)
	if err != nil {
		return nil, err
	}
	if path == "" || path == ":memory:" {
		return nil, fmt.Errorf("sqlite: path %q names no file; for a store in memory use package memory", path)
	}
	abs, err := filepath.Abs(path)
	if err == nil {
		err = create(abs)
	}
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(abs), "/"), RawQuery: "mode=rw"}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %s: %w", path, err)
	}
	s, err := start(ctx, newPool(db, true), o)
	if err != nil {
		return nil, fmt.Errorf("sqlite: open %s: %w", path, err)
	}
	return s, nil
}

// New keeps a store in the host's own database, opened with the driver
// modernc.org/sqlite. It takes at most one Options.
//
// New switches the file to write-ahead logging. The store borrows a connection
// for each call and returns it with its settings as they were, which makes
// small calls slower than with [Open].
func New(ctx context.Context, db *sql.DB, opts ...Options) (*Store, error) {
	o, err := resolve(opts)
	if err != nil {
		return nil, err
	}
	if db == nil {
		return nil, errors.New("sqlite: db is nil")
	}
	s, err := start(ctx, newPool(db, false), o)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	return s, nil
}

// Close waits for the calls in progress and refuses later ones. The host's own
// database stays open.
//
// A file from [Open] is first rebuilt if records have been deleted from it,
// which takes time in proportion to its size and leaves no trace of them.
func (s *Store) Close() error { return s.close() }

// purge removes what is left of deleted records. SQLite zeroes a row that it
// deletes, but not the stale copies from moving rows between pages, nor those
// in the log.
func (s *Store) purge(c *session) error {
	var deletions int64
	if err := c.row(s.sql.deletions, nil, &deletions); err != nil || deletions == 0 {
		return err
	}
	if err := c.exec(`PRAGMA temp_store = FILE; VACUUM`); err != nil {
		return err
	}
	// The log outlives us if another process has the file open. If that one is
	// using it, the count stands and the next Close tries again.
	var busy bool
	if err := c.row(`PRAGMA wal_checkpoint(TRUNCATE)`, nil, &busy, new(int), new(int)); err != nil || busy {
		return err
	}
	return c.exec(s.sql.resetDeletions, deletions)
}

// Clock implements [store.Store].
func (s *Store) Clock() clock.Clock { return s.clock }

func start(ctx context.Context, p *pool, o Options) (*Store, error) {
	s := &Store{clock: o.Clock, sql: newStatements(o.Prefix), pool: p}
	if err := s.migrate(ctx); err != nil {
		_ = p.close() // the first error says more
		return nil, err
	}
	s.close = sync.OnceValue(func() (err error) {
		if p.own {
			err = p.use(context.Background(), p.writer, s.purge)
		}
		return wrap("close", errors.Join(err, p.close()))
	})
	return s, nil
}

var validPrefix = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)

func resolve(opts []Options) (Options, error) {
	var o Options
	if len(opts) > 1 {
		return o, fmt.Errorf("sqlite: got %d Options, want at most one", len(opts))
	}
	if len(opts) == 1 {
		o = opts[0]
	}
	if o.Clock == nil {
		o.Clock = clock.Real{}
	}
	o.Prefix = cmp.Or(o.Prefix, "turnkeep_")
	if !validPrefix.MatchString(o.Prefix) {
		return o, fmt.Errorf("sqlite: Options.Prefix %q must match %s", o.Prefix, validPrefix)
	}
	return o, nil
}

// creating keeps a file from being opened as a database while create still has
// it open: closing any descriptor drops all of a process's locks on a file.
var creating sync.Mutex

// create makes the file, because SQLite would make it readable by everyone.
// The log files take their mode from it.
func create(path string) error {
	creating.Lock()
	defer creating.Unlock()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

func wrap(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlite: %s: %w", call, err)
}
