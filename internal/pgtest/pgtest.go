// Package pgtest gives tests and benchmarks a PostgreSQL server.
//
// Tests use the server that TURNKEEP_TEST_POSTGRES names, or else a throwaway
// cluster made from the installed programs. With neither they are skipped, or
// fail if TURNKEEP_REQUIRE_POSTGRES is set.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/goleak"
)

// Tests lose nothing by skipping fsync: a crash of the server, unlike one of
// the machine, keeps what was written.
var testSettings = []string{"fsync=off", "max_connections=300"}

var (
	shared      *Cluster
	startShared = sync.OnceValue(func() (err error) {
		shared, err = New(testSettings...)
		return err
	})
)

// Main is a TestMain: it runs the tests, removes the shared cluster and fails
// if a goroutine is left.
func Main(m *testing.M, leaks ...goleak.Option) {
	goleak.VerifyTestMain(m, append(leaks, goleak.Cleanup(func(code int) {
		if shared != nil {
			if err := shared.Close(); err != nil {
				fmt.Fprintln(os.Stderr, "removing the test cluster:", err)
				code = 1
			}
		}
		os.Exit(code)
	}))...)
}

// URL returns the address of the server that this process's tests share.
func URL(t testing.TB) string {
	t.Helper()
	if url := os.Getenv("TURNKEEP_TEST_POSTGRES"); url != "" {
		return url
	}
	Require(t, startShared())
	return shared.URL
}

// Schema returns an unused schema name for the server at [URL], and drops that
// schema when the test ends.
func Schema(t testing.TB) string {
	t.Helper()
	url, name := URL(t), "test_"+strings.ToLower(rand.Text())
	t.Cleanup(func() {
		ctx := context.Background()
		conn, err := pgconn.Connect(ctx, url)
		if err == nil {
			err = errors.Join(conn.Exec(ctx, "DROP SCHEMA IF EXISTS "+name+" CASCADE").Close(), conn.Close(ctx))
		}
		if err != nil {
			t.Errorf("dropping schema %s: %v", name, err)
		}
	})
	return name
}

// Private returns a cluster for this test alone, which may crash it.
func Private(t testing.TB, settings ...string) *Cluster {
	t.Helper()
	c, err := New(slices.Concat(testSettings, settings)...)
	Require(t, err)
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("removing the test cluster: %v", err)
		}
	})
	return c
}

// Require ends the test if err is not nil: with a skip if a program is missing
// and may be, otherwise with a failure.
func Require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("TURNKEEP_REQUIRE_POSTGRES") == "" {
		t.Skipf("%v: install it to run this test (most tests also accept a server's URL in TURNKEEP_TEST_POSTGRES)", err)
	}
	if err != nil {
		t.Fatal(err)
	}
}
