package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/pgtest"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
	"github.com/turnkeep/turnkeep/store/storetest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, url string, o postgres.Options) *postgres.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), url, o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// borrow opens a store on a pool of the test's own, on the shared server.
func borrow(t testing.TB, o postgres.Options, tweak func(*pgxpool.Config)) (*postgres.Store, *pgxpool.Pool) {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(pgtest.URL(t))
	must(t, err)
	if tweak != nil {
		tweak(cfg)
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	must(t, err)
	t.Cleanup(pool.Close)
	s, err := postgres.New(t.Context(), pool, o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s, pool
}

func exec(t testing.TB, pool *pgxpool.Pool, format string, args ...any) {
	t.Helper()
	_, err := pool.Exec(t.Context(), fmt.Sprintf(format, args...))
	must(t, err)
}

func put(key string, version store.Version, due time.Time) store.Op {
	op := store.Op{Kind: store.Put, Record: store.Record{Key: store.Key(key), Version: version, Value: make([]byte, 250)}}
	if !due.IsZero() {
		op.Due = store.Due{Queue: "q", At: due}
	}
	return op
}

func commit(t testing.TB, s store.Store, ops ...store.Op) {
	t.Helper()
	committed, err := s.Commit(t.Context(), []store.Tx{ops})
	must(t, err)
	if !committed[0] {
		t.Fatal("the commit conflicted")
	}
}

func claim(t testing.TB, s store.Store, limit int) store.Claimed {
	t.Helper()
	got, err := s.Claim(t.Context(), store.Claim{Queue: "q", Limit: limit, Lease: time.Hour})
	must(t, err)
	return got
}

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T, c clock.Clock) store.Store {
		return open(t, pgtest.URL(t), postgres.Options{Schema: pgtest.Schema(t), Clock: c})
	})
}

func TestConformanceThroughPgBouncer(t *testing.T) {
	url, err := pgtest.Private(t).PgBouncer()
	pgtest.Require(t, err)
	n := 0
	storetest.Run(t, func(t *testing.T, c clock.Clock) store.Store {
		n++
		return open(t, url, postgres.Options{Schema: fmt.Sprint("s", n), Clock: c})
	})
}

func TestConformanceOnAHostsUnusualPool(t *testing.T) {
	storetest.Run(t, func(t *testing.T, c clock.Clock) store.Store {
		s, _ := borrow(t, postgres.Options{Schema: pgtest.Schema(t), Clock: c}, func(cfg *pgxpool.Config) {
			cfg.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
			cfg.ConnConfig.RuntimeParams["default_transaction_isolation"] = "repeatable read"
			cfg.ConnConfig.RuntimeParams["search_path"] = "nowhere"
		})
		return s
	})
}

func TestCloseLeavesABorrowedPoolOpen(t *testing.T) {
	s, pool := borrow(t, postgres.Options{Schema: pgtest.Schema(t)}, nil)
	must(t, s.Close())
	must(t, pool.Ping(t.Context()))
}

func TestTimeIsTheServers(t *testing.T) {
	s, pool := borrow(t, postgres.Options{Schema: pgtest.Schema(t)}, nil)
	var before, after time.Time
	must(t, pool.QueryRow(t.Context(), "SELECT clock_timestamp()").Scan(&before))
	_, now, err := s.Get(t.Context(), nil)
	must(t, err)
	commit(t, s, put("k", store.Absent, now))
	got := claim(t, s, 1)
	must(t, pool.QueryRow(t.Context(), "SELECT clock_timestamp()").Scan(&after))
	if now.Before(before) || got.Now.Before(now) || after.Before(got.Now) {
		t.Errorf("times out of order: server %v, Get %v, Claim %v, server %v", before, now, got.Now, after)
	}
	if len(got.Records) != 1 || !got.Records[0].Due.At.Equal(got.Now.Add(time.Hour)) {
		t.Errorf("claimed %+v, want one record leased for an hour", got)
	}
}

func TestReplicasStartTogether(t *testing.T) {
	url, o := pgtest.URL(t), postgres.Options{Schema: pgtest.Schema(t)}
	var replicas errgroup.Group
	for range 8 {
		replicas.Go(func() error {
			s, err := postgres.Open(t.Context(), url, o)
			if err != nil {
				return err
			}
			_, _, err = s.Get(t.Context(), []store.Key{"k"})
			return errors.Join(err, s.Close())
		})
	}
	must(t, replicas.Wait())
}

func TestNewerFormats(t *testing.T) {
	o := postgres.Options{Schema: pgtest.Schema(t)}
	_, pool := borrow(t, o, nil)

	exec(t, pool, "ALTER TABLE %[1]s.records ADD extra int; UPDATE %[1]s.format SET version = 2", o.Schema)
	commit(t, open(t, pgtest.URL(t), o), put("beside the next release", store.Absent, start))

	exec(t, pool, "UPDATE %s.format SET version = 3, oldest = 2", o.Schema)
	if _, err := postgres.New(t.Context(), pool, o); !errors.Is(err, store.ErrFormat) || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("opening a format that has left ours behind: %v, want ErrFormat naming it", err)
	}
}

func TestARoleThatCanCreateNothingRunsTheStore(t *testing.T) {
	cluster := pgtest.Private(t)
	open(t, cluster.URL, postgres.Options{})
	pool, err := pgxpool.New(t.Context(), cluster.URL)
	must(t, err)
	defer pool.Close()
	exec(t, pool, `CREATE ROLE app LOGIN;
		GRANT USAGE ON SCHEMA turnkeep TO app;
		GRANT USAGE ON SEQUENCE turnkeep.versions TO app;
		GRANT SELECT ON turnkeep.format TO app;
		GRANT SELECT, INSERT, UPDATE, DELETE ON turnkeep.records TO app`)
	s := open(t, strings.Replace(cluster.URL, "postgres@", "app@", 1), postgres.Options{})
	commit(t, s, put("k", store.Absent, time.Unix(1, 0)))
	commit(t, s, store.Op{Kind: store.Delete, Record: claim(t, s, 1).Records[0]})
}

func TestBadOptionsAreNamed(t *testing.T) {
	for field, o := range map[string]postgres.Options{
		"Schema":    {Schema: `a"; b`},
		"ListenURL": {ListenURL: "not a URL"},
	} {
		if _, err := postgres.Open(t.Context(), pgtest.URL(t), o); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("a bad %s: %v, want an error that names it", field, err)
		}
	}
}

func TestClaimPassesOverALockedRecordAndComesBackSoon(t *testing.T) {
	o := postgres.Options{Schema: pgtest.Schema(t), Clock: clock.NewManual(start)}
	s, pool := borrow(t, o, nil)
	commit(t, s, put("locked", store.Absent, start), put("open", store.Absent, start))
	must(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		_, err := tx.Exec(t.Context(), "SELECT FROM "+o.Schema+".records WHERE key = 'locked' FOR UPDATE")
		if got := claim(t, s, 5); len(got.Records) != 1 || got.Records[0].Key != "open" || got.Next.Sub(start) > time.Second {
			t.Errorf("claimed %d records with the next at %v, want the open one and the next at once", len(got.Records), got.Next)
		}
		return err
	}))
}

// The store would retry a deadlock, so the test asks the server's log.
func TestOverlappingCommitsNeverDeadlock(t *testing.T) {
	cluster := pgtest.Private(t, "deadlock_timeout=5ms")
	s := open(t, cluster.URL, postgres.Options{})
	var writers errgroup.Group
	for seed := range uint64(6) {
		writers.Go(func() error {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				var keys []store.Key
				for _, k := range random.Perm(40)[:12] {
					keys = append(keys, store.Key(fmt.Sprint(k)))
				}
				records, _, err := s.Get(t.Context(), keys)
				if err != nil {
					return err
				}
				txs := make([]store.Tx, 6)
				for i, r := range records {
					txs[i/2] = append(txs[i/2], store.Op{Kind: store.OpKind(random.IntN(3)), Record: r})
				}
				if _, err := s.Commit(t.Context(), txs); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(t, writers.Wait())
	log, err := os.ReadFile(filepath.Join(cluster.Dir, "log"))
	must(t, err)
	if strings.Contains(string(log), "ERROR") {
		t.Errorf("the server logged errors:\n%s", log)
	}
}

func TestHintsAndCommitsOutliveACrash(t *testing.T) {
	cluster := pgtest.Private(t)
	writer, reader := open(t, cluster.URL, postgres.Options{}), open(t, cluster.URL, postgres.Options{})
	hints := listen(t, reader)
	commit(t, writer, put("before", store.Absent, time.Time{}))
	awaitHint(t, writer, hints, "one")

	must(t, cluster.Restart())
	awaitHint(t, writer, hints, "two")
	records, _, err := open(t, cluster.URL, postgres.Options{}).Get(t.Context(), []store.Key{"before"})
	if err != nil || records[0].Version == store.Absent {
		t.Errorf("after the crash: %v, %v; want the record", records, err)
	}
}

func TestOnlyNearDueTimesAreAnnounced(t *testing.T) {
	o := postgres.Options{Schema: pgtest.Schema(t)}
	writer, reader := open(t, pgtest.URL(t), o), open(t, pgtest.URL(t), o)
	first, second := listen(t, reader), listen(t, reader)
	awaitHint(t, writer, first, "one")
	commit(t, writer, put("far", store.Absent, time.Now().Add(time.Hour)))
	awaitHint(t, writer, second, "two")
	if passed := awaitHint(t, writer, first, "three"); slices.Contains(passed, "q") {
		t.Error("a record due in an hour was announced")
	}
}

func TestHintsBypassAPooler(t *testing.T) {
	cluster := pgtest.Private(t)
	url, err := cluster.PgBouncer()
	pgtest.Require(t, err)
	writer := open(t, url, postgres.Options{})
	listen(t, writer)
	awaitHint(t, writer, listen(t, open(t, url, postgres.Options{ListenURL: cluster.URL})), "one")

	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	for range 6 { // twice round the pooler's sessions
		var channels int
		must(t, conn.QueryRow(t.Context(), "SELECT count(*) FROM pg_listening_channels()", pgx.QueryExecModeExec).Scan(&channels))
		if channels > 0 {
			t.Fatal("a store left one of the pooler's sessions listening")
		}
	}
}

func listen(t *testing.T, s store.Notifier) <-chan string {
	hints, done := make(chan string, 10_000), make(chan error)
	go func() { done <- s.Listen(t.Context(), func(queue string) { hints <- queue }) }()
	t.Cleanup(func() {
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("Listen returned %v, want the context's error", err)
		}
	})
	return hints
}

// awaitHint makes records due in a queue until a hint of it arrives, since
// hints are lost while a listener connects. It returns the hints before that.
func awaitHint(t *testing.T, writer store.Store, hints <-chan string, queue string) (passed []string) {
	t.Helper()
	tick, timeout := time.Tick(20*time.Millisecond), time.After(time.Minute)
	var err error
	for n := 0; ; n++ {
		select {
		case got := <-hints:
			if got == queue {
				return passed
			}
			passed = append(passed, got)
		case <-tick:
			op := put(fmt.Sprint(queue, n), store.Absent, start)
			op.Due = store.Due{Queue: queue, At: time.Now()}
			_, err = writer.Commit(t.Context(), []store.Tx{{op}})
		case <-timeout:
			t.Fatalf("no hint of queue %s; the last commit's error: %v", queue, err)
		}
	}
}
