// Package postgres is a [store.Store] on PostgreSQL 14 or later. Any number of
// processes can share one, directly or through a pooler such as PgBouncer in
// transaction mode.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
)

// Options are a store's optional settings.
type Options struct {
	// Schema holds everything that the store creates: up to 63 lower-case
	// letters, digits and underscores. The default is "turnkeep".
	Schema string

	// ListenURL is an address of the same database that bypasses a pooler, for
	// the one connection that listens for other processes' hints. Behind a
	// pooler and without it, workers only poll.
	ListenURL string

	// Clock replaces the server's time, for tests.
	Clock clock.Clock
}

// A Store keeps records in one schema of a database.
type Store struct {
	pool    *pgxpool.Pool
	ownPool bool
	schema  string
	prepare bool // connections keep their sessions, and so their prepared statements
	sql     struct{ get, scan, commit, claim, count string }

	clock      clock.Clock
	serverTime bool

	floors    sync.Map // queue name to *floor
	announcer *announcer
	listeners listeners
}

var (
	_ store.Store    = (*Store)(nil)
	_ store.Notifier = (*Store)(nil)
	_ store.Counter  = (*Store)(nil)
)

// Groups of commits, claims and reads overlap, and mostly wait for the server,
// so pgx's default of a connection per core would be too few on a small host.
const defaultConns = 8

var schemaName = regexp.MustCompile(`^[a-z_][a-z0-9_]{0,62}$`)

// Open connects to the database at url, in any form that [pgxpool.ParseConfig]
// reads, and creates or upgrades the schema.
func Open(ctx context.Context, url string, opts ...Options) (*Store, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	if !strings.Contains(url, "pool_max_conns") {
		cfg.MaxConns = max(cfg.MaxConns, defaultConns)
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	s, err := New(ctx, pool, opts...)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.ownPool = true
	return s, nil
}

// New is like [Open] but borrows the host's pool.
func New(ctx context.Context, pool *pgxpool.Pool, opts ...Options) (*Store, error) {
	if pool == nil {
		return nil, errors.New("postgres: pool is nil")
	}
	if len(opts) > 1 {
		return nil, fmt.Errorf("postgres: got %d Options, want at most one", len(opts))
	}
	var o Options
	if len(opts) == 1 {
		o = opts[0]
	}
	s := &Store{
		pool:       pool,
		schema:     cmp.Or(o.Schema, "turnkeep"),
		clock:      o.Clock,
		serverTime: o.Clock == nil,
	}
	if !schemaName.MatchString(s.schema) {
		return nil, fmt.Errorf("postgres: Schema is %q, want up to 63 lower-case letters, digits and underscores, with no digit first", s.schema)
	}
	if s.serverTime {
		s.clock = clock.Real{}
	}
	s.sql.get = s.expand(selectRecords + "{schema}.get($1)")
	s.sql.scan = s.expand(selectRecords + "{schema}.scan($1, $2, $3, $4)")
	s.sql.count = s.expand("SELECT records, age FROM {schema}.count($1, $2, $3)")
	s.sql.claim = s.expand(selectRecords + "{schema}.claim($1, $2, $3, $4, $5, $6, $7)")
	s.sql.commit = s.expand("SELECT {schema}.commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")

	pooled, err := behindPooler(ctx, pool)
	if err != nil {
		return nil, fmt.Errorf("postgres: %w", err)
	}
	s.prepare = !pooled && pool.Config().ConnConfig.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
	if err := s.listeners.init(pool, pooled, o.ListenURL); err != nil {
		return nil, fmt.Errorf("postgres: ListenURL: %w", err)
	}
	if err := s.migrate(ctx); err != nil {
		return nil, fmt.Errorf("postgres: schema %s: %w", s.schema, err)
	}
	s.announcer = newAnnouncer(s.notify)
	return s, nil
}

// behindPooler relies on a pooler making up the process id that it gives to a
// client, as it must to route cancellations.
func behindPooler(ctx context.Context, pool *pgxpool.Pool) (pooled bool, err error) {
	err = pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		var pid uint32
		err := conn.QueryRow(ctx, "SELECT pg_backend_pid()", pgx.QueryExecModeExec).Scan(&pid)
		pooled = pid != conn.Conn().PgConn().PID()
		return err
	})
	return pooled, err
}

// Close releases what the store holds. A borrowed pool stays open.
func (s *Store) Close() error {
	s.announcer.close()
	if s.ownPool {
		s.pool.Close()
	}
	return nil
}

// Clock implements [store.Store].
func (s *Store) Clock() clock.Clock { return s.clock }
