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
	"regexp"
	"sync"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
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

var (
	_ store.Store   = (*Store)(nil)
	_ store.Counter = (*Store)(nil)
)

// Open opens the database in the file at path, and creates the file, for its
// owner alone, if there is none. path is a file name, never a URI. It takes at
// most one Options.
func Open(ctx context.Context, path string, opts ...Options) (*Store, error) {
	o, err := resolve(opts)
	if err != nil {
		return nil, err
	}
	uri, err := locate(path)
	if err != nil {
		return nil, fmt.Errorf("sqlite: %w", err)
	}
	db, err := sql.Open("sqlite", uri)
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
// A file from [Open] of up to 64 MiB is first purged, as by [Store.Purge]. A
// larger one would hold up a restart.
func (s *Store) Close() error { return s.close() }

// Clock implements [store.Store].
func (s *Store) Clock() clock.Clock { return s.clock }

func start(ctx context.Context, p *pool, o Options) (*Store, error) {
	s := &Store{clock: o.Clock, sql: newStatements(o.Prefix), pool: p}
	err := checkWritable(ctx, p.db)
	if err == nil {
		err = s.migrate(ctx)
	}
	if err != nil {
		_ = p.close() // the first error says more
		return nil, explain(err)
	}
	s.close = sync.OnceValue(func() (err error) {
		if p.own {
			err = s.purgeIfSmall()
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

func wrap(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlite: %s: %w", call, err)
}
