package postgres_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/internal/pgtest"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
)

// roundTrip takes a record through every call, and leaves none.
func roundTrip(t *testing.T, s *postgres.Store) {
	t.Helper()
	commit(t, s, put("k", store.Absent, time.Unix(1, 0)))
	backlog, err1 := s.Count(t.Context(), "q", 9)
	scanned, err2 := s.Scan(t.Context(), store.Range{End: "z", Limit: 9})
	claimed := claim(t, s, 9).Records
	read, _, err3 := s.Get(t.Context(), []store.Key{"k"})
	must(t, errors.Join(err1, err2, err3))
	if backlog.Due != 1 || len(scanned) != 1 || len(claimed) != 1 {
		t.Fatalf("counted %d, scanned %d and claimed %d records, want 1 each", backlog.Due, len(scanned), len(claimed))
	}
	commit(t, s, store.Op{Kind: store.Delete, Record: read[0]})
}

func TestANilPoolIsRefused(t *testing.T) {
	if _, err := postgres.New(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "pool is nil") {
		t.Errorf("got error %v, want one that names the pool", err)
	}
}

func TestASchemaThatTheHostAlreadyUses(t *testing.T) {
	neighbour, pool := borrow(t, postgres.Options{Schema: pgtest.Schema(t)}, nil)
	commit(t, neighbour, put("k", store.Absent, time.Unix(1, 0)))
	o := postgres.Options{Schema: pgtest.Schema(t)}
	exec(t, pool, "CREATE SCHEMA %[1]s; CREATE TABLE %[1]s.records AS SELECT 'the host''s' AS title", o.Schema)
	if _, err := postgres.New(t.Context(), pool, o); err == nil || !strings.Contains(err.Error(), `"records" already exists`) {
		t.Fatalf("with a table of the same name: got error %v, want one that names it", err)
	}
	exec(t, pool, "ALTER TABLE %s.records RENAME TO albums", o.Schema)
	roundTrip(t, open(t, pgtest.URL(t), o))
	var title string
	must(t, pool.QueryRow(t.Context(), "SELECT title FROM "+o.Schema+".albums").Scan(&title))
}

func TestListeningLeavesAPoolOfOneFree(t *testing.T) {
	s, _ := borrow(t, postgres.Options{Schema: pgtest.Schema(t)}, func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })
	awaitHint(t, s, listen(t, s), "one")
}

func TestARunningStoreOutlivesTheNextReleasesMigration(t *testing.T) {
	o := postgres.Options{Schema: pgtest.Schema(t)}
	s, pool := borrow(t, o, func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })
	roundTrip(t, s) // its statements and plans are now cached
	exec(t, pool, "ALTER TABLE %[1]s.records ADD extra int; UPDATE %[1]s.format SET version = 2", o.Schema)
	roundTrip(t, s)
	roundTrip(t, open(t, pgtest.URL(t), o))
}

func TestReplicasStartTogetherThroughPgBouncer(t *testing.T) {
	url, err := pgtest.Private(t).PgBouncer()
	pgtest.Require(t, err)
	var replicas errgroup.Group
	for range 8 { // more than the pooler has sessions
		replicas.Go(func() error {
			s, err := postgres.Open(t.Context(), url)
			if err != nil {
				return err
			}
			return s.Close()
		})
	}
	must(t, replicas.Wait())
	roundTrip(t, open(t, url, postgres.Options{}))
}
