package sqlite_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/sqlite"
	"github.com/turnkeep/turnkeep/store/storetest"
)

const childEnv = "TURNKEEP_TEST_SQLITE_CHILD"

func TestMain(m *testing.M) {
	if path := os.Getenv(childEnv); path != "" {
		if err := count(path); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	goleak.VerifyTestMain(m)
}

func tempPath(tb testing.TB) string { return filepath.Join(tb.TempDir(), "test.db") }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB, path string, opts ...sqlite.Options) *sqlite.Store {
	tb.Helper()
	s, err := sqlite.Open(tb.Context(), path, opts...)
	must(tb, err)
	tb.Cleanup(func() { must(tb, s.Close()) })
	return s
}

// hostDB returns a database with one connection, which a store must not keep.
func hostDB(tb testing.TB, dsn string) *sql.DB {
	db, err := sql.Open("sqlite", dsn)
	must(tb, err)
	db.SetMaxOpenConns(1)
	tb.Cleanup(func() { must(tb, db.Close()) })
	return db
}

func borrow(tb testing.TB, db *sql.DB, opts ...sqlite.Options) *sqlite.Store {
	tb.Helper()
	s, err := sqlite.New(tb.Context(), db, opts...)
	must(tb, err)
	return s
}

func run(tb testing.TB, db *sql.DB, query string) {
	tb.Helper()
	_, err := db.Exec(query)
	must(tb, err)
}

func put(key store.Key, value string) store.Op {
	return store.Op{Kind: store.Put, Record: store.Record{Key: key, Value: []byte(value)}}
}

func apply(tb testing.TB, s store.Store, ops ...store.Op) {
	tb.Helper()
	committed, err := s.Commit(tb.Context(), []store.Tx{ops})
	must(tb, err)
	if !committed[0] {
		tb.Fatal("conflict")
	}
}

func read(tb testing.TB, s store.Store, key store.Key) store.Record {
	tb.Helper()
	records, _, err := s.Get(tb.Context(), []store.Key{key})
	must(tb, err)
	return records[0]
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T, c clock.Clock) store.Store {
		return open(t, tempPath(t), sqlite.Options{Clock: c})
	})
}

// alternating spreads calls over two stores that meet only in the file.
type alternating struct {
	store.Store
	other store.Store
	calls atomic.Int64
}

func (a *alternating) next() store.Store { return []store.Store{a.Store, a.other}[a.calls.Add(1)%2] }

func (a *alternating) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	return a.next().Commit(ctx, txs)
}

func (a *alternating) Claim(ctx context.Context, c store.Claim) (store.Claimed, error) {
	return a.next().Claim(ctx, c)
}

func TestConformanceOnTheHostsDatabaseWithASecondWriter(t *testing.T) {
	storetest.Run(t, func(t *testing.T, c clock.Clock) store.Store {
		path, opts := tempPath(t), sqlite.Options{Clock: c, Prefix: "bot_"}
		return &alternating{Store: borrow(t, hostDB(t, path), opts), other: open(t, path, opts)}
	})
}

func TestReopeningKeepsRecordsAndNeverRepeatsAVersion(t *testing.T) {
	path := tempPath(t)
	s := open(t, path)
	apply(t, s, put("kept", "value"), put("deleted", ""))
	old := read(t, s, "deleted")
	apply(t, s, store.Op{Kind: store.Delete, Record: old})
	must(t, s.Close())
	if _, _, err := s.Get(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("Get after Close returned error %v", err)
	}

	s = open(t, path)
	apply(t, s, put("deleted", ""))
	if got := read(t, s, "kept").Value; string(got) != "value" {
		t.Errorf("value after reopening is %q", got)
	}
	if read(t, s, "deleted").Version == old.Version {
		t.Error("a version came back after reopening")
	}
}

func TestPathsAreLiteralAndFilesPrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("these names and modes are Unix's")
	}
	for _, name := range []string{"my bot é.db", "why?#c&d", "100%25 %zz.db", "x:y.db", `it's "a;b\c"`} {
		t.Chdir(t.TempDir())
		apply(t, open(t, name), put("a", "1"))
		entries, err := os.ReadDir(".")
		must(t, err)
		var got []string
		for _, e := range entries {
			info, err := e.Info()
			must(t, err)
			got = append(got, fmt.Sprintf("%s %o", e.Name(), info.Mode()))
		}
		if want := []string{name + " 600", name + "-shm 600", name + "-wal 600"}; !slices.Equal(got, want) {
			t.Errorf("files are %q, want %q", got, want)
		}
	}
}

func TestBadInputIsNamed(t *testing.T) {
	const text = "These are somebody's notes, and they are not a database.\n"
	notes := tempPath(t)
	must(t, os.WriteFile(notes, []byte(text), 0o600))
	refused := func(want string) func(*sqlite.Store, error) {
		return func(_ *sqlite.Store, err error) {
			t.Helper()
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got error %v, want one with %q", err, want)
			}
		}
	}
	ctx, dir := t.Context(), t.TempDir()
	refused("package memory")(sqlite.Open(ctx, ""))
	refused("package memory")(sqlite.Open(ctx, ":memory:"))
	refused("missing")(sqlite.Open(ctx, filepath.Join(dir, "missing", "a.db")))
	refused(dir + " is not a regular file")(sqlite.Open(ctx, dir))
	t.Chdir(dir)
	for _, uri := range []string{"file:bot.db", "file::memory:", "bot.db?_pragma=foreign_keys(1)", "sqlite://bot.db", "postgres://app:secret@127.0.0.1/app"} {
		_, err := sqlite.Open(ctx, uri)
		if refused("want a file name")(nil, err); strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("error %q quotes a password", err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("refused paths left the files %v", left)
	}
	refused("not a database")(sqlite.Open(ctx, notes))
	refused("Options.Prefix")(sqlite.Open(ctx, tempPath(t), sqlite.Options{Prefix: "a; --"}))
	refused("at most one")(sqlite.Open(ctx, tempPath(t), sqlite.Options{}, sqlite.Options{}))
	refused("db is nil")(sqlite.New(ctx, nil))
	existing := tempPath(t)
	must(t, open(t, existing).Close())
	refused("read-only")(sqlite.New(ctx, hostDB(t, "file:"+existing+"?mode=ro")))
	refused("local file")(sqlite.New(ctx, hostDB(t, ":memory:")))
	if got, _ := os.ReadFile(notes); string(got) != text {
		t.Errorf("the file that is no database now holds %q", got)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	path := tempPath(t)
	must(t, open(t, path).Close())
	run(t, hostDB(t, path), `UPDATE turnkeep_meta SET format = 99`)
	if _, err := sqlite.Open(t.Context(), path); !errors.Is(err, store.ErrFormat) || !strings.Contains(err.Error(), "format 99") {
		t.Errorf("got error %v, want %v naming format 99", err, store.ErrFormat)
	}
}

func TestTheHostsDatabaseStaysItsOwn(t *testing.T) {
	db := hostDB(t, tempPath(t)+"?_pragma=synchronous(NORMAL)&_pragma=secure_delete(FAST)")
	run(t, db, `CREATE TABLE records (synchronous, secure_delete)`)
	a, b := borrow(t, db), borrow(t, db, sqlite.Options{Prefix: "b_"})
	run(t, db, `CREATE TEMP TRIGGER spy AFTER INSERT ON b_records BEGIN
		INSERT INTO records SELECT * FROM pragma_synchronous, pragma_secure_delete; END`)
	apply(t, a, put("key", "a"))
	apply(t, b, put("key", "b"))
	if got := read(t, a, "key").Value; string(got) != "a" {
		t.Errorf("a store with another prefix changed the value to %q", got)
	}
	must(t, errors.Join(a.Close(), b.Close()))

	for from, want := range map[string][2]int{"records": {2, 1}, "pragma_synchronous, pragma_secure_delete": {1, 2}} {
		var got [2]int
		must(t, db.QueryRow(`SELECT * FROM `+from).Scan(&got[0], &got[1]))
		if got != want {
			t.Errorf("synchronous and secure_delete in %s are %v, want %v", from, got, want)
		}
	}
}

func TestAFailedCommitLeavesNothingBehind(t *testing.T) {
	path := tempPath(t)
	s, db := open(t, path), hostDB(t, path)
	for _, how := range []string{"ABORT", "ROLLBACK"} {
		run(t, db, `CREATE TRIGGER fail BEFORE INSERT ON turnkeep_records WHEN new.key = x'62' BEGIN SELECT raise(`+how+`, 'disk trouble'); END`)
		if _, err := s.Commit(t.Context(), []store.Tx{{put("a", ""), put("b", "")}}); err == nil {
			t.Fatal("Commit returned no error")
		}
		run(t, db, `DROP TRIGGER fail`)
		if read(t, s, "a").Version != store.Absent {
			t.Error("half of the transaction was applied")
		}
	}
	apply(t, s, put("a", ""), put("b", ""))
}

func TestWhileAnotherProcessHoldsTheWriteLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s, db := open(t, path), hostDB(t, path)
		later, skipped := put("later", ""), put("skipped", "")
		later.Due = store.Due{Queue: "q", At: time.Now().Add(time.Hour)}
		skipped.Due = store.Due{Queue: "q", Tenant: "busy", At: time.Now()}
		apply(t, s, later, skipped)
		run(t, db, `BEGIN IMMEDIATE`)

		claimed, err := s.Claim(t.Context(), store.Claim{Queue: "q", Skip: []string{"busy"}, Limit: 1, Lease: time.Minute})
		if err != nil || !claimed.Next.Equal(later.Due.At) {
			t.Errorf("a claim that finds nothing returned %+v and error %v", claimed, err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := s.Commit(ctx, []store.Tx{{put("a", "")}}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a commit with a deadline returned error %v", err)
		}
		if _, err := s.Commit(t.Context(), []store.Tx{{put("a", "")}}); err == nil || !strings.Contains(err.Error(), "held the file for 30s") {
			t.Errorf("a commit without a deadline returned error %v", err)
		}

		var waiting errgroup.Group
		waiting.Go(func() error {
			_, err := s.Commit(t.Context(), []store.Tx{{put("a", "waited")}})
			return err
		})
		synctest.Wait()
		if read(t, s, "a").Version != store.Absent {
			t.Error("a commit got past the lock")
		}
		run(t, db, `ROLLBACK`)
		must(t, waiting.Wait())
		if got := read(t, s, "a").Value; string(got) != "waited" {
			t.Errorf("value is %q once the lock is free", got)
		}
	})
}

const increments = 15

// count is the child process of TestProcessesShareANewFile.
func count(path string) error {
	ctx := context.Background()
	s, err := sqlite.Open(ctx, path)
	if err != nil {
		return err
	}
	for done := 0; done < increments; {
		records, _, err := s.Get(ctx, []store.Key{"count"})
		if err != nil {
			return err
		}
		r := records[0]
		r.Value = append(r.Value, '+')
		committed, err := s.Commit(ctx, []store.Tx{{{Kind: store.Put, Record: r}}})
		if err != nil {
			return err
		}
		if committed[0] {
			done++
		}
	}
	return s.Close()
}

func TestProcessesShareANewFile(t *testing.T) {
	const each = 3
	path := tempPath(t)
	var g errgroup.Group
	for range each {
		g.Go(func() error { return count(path) })
		g.Go(func() error {
			child := exec.CommandContext(t.Context(), os.Args[0])
			child.Env, child.Stderr = append(os.Environ(), childEnv+"="+path), t.Output()
			return child.Run()
		})
	}
	must(t, g.Wait())
	if got := len(read(t, open(t, path), "count").Value); got != 2*each*increments {
		t.Errorf("count is %d, want %d", got, 2*each*increments)
	}
}
