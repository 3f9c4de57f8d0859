package sqlite_test

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

const erased, kept = "ERASED", "REMAINS"

// eraseOneOwner deletes the records of one of two owners. They first grow and
// shrink among each other, so that they are moved between pages, which leaves
// copies that secure_delete misses.
func eraseOneOwner(t *testing.T, s store.Store) {
	random := rand.New(rand.NewPCG(23, 2))
	owners := []string{erased, kept}
	keys := make([]store.Key, 300)
	for i := range keys {
		keys[i] = store.Key(strconv.Itoa(random.Int()) + owners[i%2])
	}
	for range 4 {
		records, _, err := s.Get(t.Context(), keys)
		must(t, err)
		var tx store.Tx
		for i, r := range records {
			r.Value = bytes.Repeat([]byte(owners[i%2]), random.IntN(1<<random.IntN(11)))
			r.Due = store.Due{Queue: "q", Tenant: owners[i%2], At: time.Unix(random.Int64N(1e9), 0)}
			tx = append(tx, store.Op{Kind: store.Put, Record: r})
		}
		apply(t, s, tx...)
	}
	records, _, err := s.Get(t.Context(), keys)
	must(t, err)
	var tx store.Tx
	for pair := range slices.Chunk(records, 2) {
		tx = append(tx, store.Op{Kind: store.Delete, Record: pair[0]})
	}
	apply(t, s, tx...)
}

// traces counts how often the files name the erased owner.
func traces(t *testing.T, path string) int {
	t.Helper()
	var disk []byte
	for _, suffix := range []string{"", "-wal"} {
		data, err := os.ReadFile(path + suffix)
		if !os.IsNotExist(err) {
			must(t, err)
		}
		disk = append(disk, data...)
	}
	if !bytes.Contains(disk, []byte(kept)) {
		t.Error("the other owner's records are gone")
	}
	return bytes.Count(disk, []byte(erased))
}

func TestClosePurgesASmallFile(t *testing.T) {
	path := tempPath(t)
	s := open(t, path)
	open(t, path) // keeps the log from being removed
	eraseOneOwner(t, s)
	must(t, s.Close())
	if n := traces(t, path); n > 0 {
		t.Errorf("the files name the erased owner %d times", n)
	}
}

func TestALargeFileIsPurgedOnRequest(t *testing.T) {
	path := tempPath(t)
	s := open(t, path)
	eraseOneOwner(t, s)
	filler := hostDB(t, path)
	run(t, filler, `PRAGMA synchronous = OFF; CREATE TABLE filler AS SELECT zeroblob(65 << 20); DROP TABLE filler`)
	must(t, filler.Close())
	must(t, s.Close())
	if traces(t, path) == 0 {
		t.Fatal("Close rebuilt a large file")
	}

	s = open(t, path)
	must(t, s.Purge(t.Context()))
	apply(t, s, put("still", "works"))
	if n := traces(t, path); n > 0 {
		t.Errorf("the files name the erased owner %d times", n)
	}
}

func TestPurgeOfTheHostsDatabaseWaitsForItsReaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := tempPath(t)
		s, reader := borrow(t, hostDB(t, path)), hostDB(t, path)
		eraseOneOwner(t, s)
		run(t, reader, `BEGIN; SELECT * FROM turnkeep_meta`)
		done := make(chan error)
		go func() { done <- s.Purge(t.Context()) }()
		synctest.Wait()
		run(t, reader, `ROLLBACK`)
		must(t, <-done)
		if n := traces(t, path); n > 0 {
			t.Errorf("the files name the erased owner %d times", n)
		}
	})
}
