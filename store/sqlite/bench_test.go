package sqlite_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

var stored = flag.Int("stored", 50_000, "records in the store when a benchmark begins, all due in the far future")

var value = strings.Repeat("v", 250)

// key scatters consecutive numbers over the key space.
func key(i int) store.Key {
	return store.Key(fmt.Sprintf("tenant\x00conversation\x00%016x\x00state", uint64(i)*0x9e3779b97f4a7c15))
}

func queued(i int, at time.Time) store.Op {
	op := put(key(i), value)
	op.Due = store.Due{Queue: "work", Tenant: "tenant", At: at}
	return op
}

func BenchmarkStore(b *testing.B) {
	path, ctx, never := tempPath(b), b.Context(), time.Now().AddDate(10, 0, 0)
	s := open(b, path)
	ops := make([]store.Op, *stored)
	for i := range ops {
		ops[i] = queued(i, never)
	}
	for tx := range slices.Chunk(ops, store.MaxTxOps) {
		apply(b, s, tx...)
	}

	var cursor int
	someKeys := func(n int) []store.Key {
		keys := make([]store.Key, n)
		for i := range keys {
			cursor++
			keys[i] = ops[cursor%len(ops)].Key
		}
		return keys
	}
	created := len(ops)
	create := func(b *testing.B, s store.Store, n int, at time.Time) {
		tx := make(store.Tx, n)
		for i := range tx {
			tx[i] = queued(created, at)
			created++
		}
		apply(b, s, tx...)
	}
	// rewrite times only the commit of an operation on each of keys.
	rewrite := func(b *testing.B, kind store.OpKind, keys []store.Key) {
		b.StopTimer()
		records, _, err := s.Get(ctx, keys)
		must(b, err)
		tx := make(store.Tx, len(keys))
		for i, r := range records {
			r.Due.At = r.Due.At.Add(time.Second)
			tx[i] = store.Op{Kind: kind, Record: r}
		}
		b.StartTimer()
		apply(b, s, tx...)
	}
	claim := func(b *testing.B, limit, want int) {
		claimed, err := s.Claim(ctx, store.Claim{Queue: "work", Limit: limit, Lease: time.Hour})
		if err != nil || len(claimed.Records) != want {
			b.Fatalf("claimed %d records with error %v, want %d", len(claimed.Records), err, want)
		}
	}
	bySize := func(name string, call func(b *testing.B, n int)) {
		for _, n := range []int{1, 64, 1000} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				for b.Loop() {
					call(b, n)
				}
				b.ReportMetric(float64(b.N*n)/b.Elapsed().Seconds(), "records/s")
			})
		}
	}

	bySize("Get", func(b *testing.B, n int) {
		_, _, err := s.Get(ctx, someKeys(n))
		must(b, err)
	})
	bySize("Scan", func(b *testing.B, n int) {
		_, err := s.Scan(ctx, store.Range{Start: someKeys(1)[0], End: "\xff", Limit: n})
		must(b, err)
	})
	b.Run("ClaimNothing", func(b *testing.B) {
		for b.Loop() {
			claim(b, 100, 0)
		}
	})
	bySize("Claim", func(b *testing.B, n int) {
		b.StopTimer()
		create(b, s, n, time.Now())
		b.StartTimer()
		claim(b, n, n)
	})
	bySize("CommitCreate", func(b *testing.B, n int) { create(b, s, n, never) })
	bySize("CommitUpdate", func(b *testing.B, n int) { rewrite(b, store.Put, someKeys(n)) })
	bySize("CommitDelete", func(b *testing.B, n int) {
		b.StopTimer()
		create(b, s, n, never)
		keys := make([]store.Key, n)
		for i := range keys {
			keys[i] = key(created - 1 - i)
		}
		rewrite(b, store.Delete, keys)
	})
	host := borrow(b, hostDB(b, path))
	bySize("CommitCreateOnHostDB", func(b *testing.B, n int) { create(b, host, n, never) })
}
