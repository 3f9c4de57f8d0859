// Package stores runs a test on every store that turnkeep ships.
package stores

import (
	"io"
	"path/filepath"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/pgtest"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/store/postgres"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

// Main is the TestMain of a package that calls [Each]. It removes the test
// cluster and fails if a goroutine is left.
func Main(m *testing.M, leaks ...goleak.Option) { pgtest.Main(m, leaks...) }

// Open returns a new, empty store that is closed when the test ends. A nil
// clock means real time.
type Open func(clock.Clock) store.Store

// Each runs test as the subtests memory, sqlite and postgres.
func Each(t *testing.T, test func(t *testing.T, open Open)) {
	t.Helper()
	run := func(name string, open func(testing.TB, clock.Clock) store.Store) {
		t.Run(name, func(t *testing.T) {
			test(t, func(c clock.Clock) store.Store { return open(t, c) })
		})
	}
	run("memory", Memory)
	run("sqlite", SQLite)
	run("postgres", Postgres)
}

// Memory returns an empty store in memory.
func Memory(_ testing.TB, c clock.Clock) store.Store { return memory.New(memory.Options{Clock: c}) }

// SQLite returns an empty store in a temporary file.
func SQLite(t testing.TB, c clock.Clock) store.Store {
	t.Helper()
	s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "test.db"), sqlite.Options{Clock: c})
	closeLater(t, s, err)
	return s
}

// Postgres returns an empty store in a schema of its own, or skips the test if
// there is no server.
func Postgres(t testing.TB, c clock.Clock) store.Store {
	t.Helper()
	s, err := postgres.Open(t.Context(), pgtest.URL(t), postgres.Options{Schema: pgtest.Schema(t), Clock: c})
	closeLater(t, s, err)
	return s
}

func closeLater(t testing.TB, s io.Closer, openErr error) {
	t.Helper()
	if openErr != nil {
		t.Fatal(openErr)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Errorf("closing the store: %v", err)
		}
	})
}
