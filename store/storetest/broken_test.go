package storetest_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/store/storetest"
)

// Each adapter below is the memory store with one fault. Those with a race
// sleep inside it: in a bubble that lets every rival call catch up, so the race
// is lost on every run.
func TestBrokenAdaptersFail(t *testing.T) {
	for fault, c := range map[string]struct {
		wrap  func(store.Store) store.Store
		rules string
	}{
		"non-atomic commit": {func(s store.Store) store.Store { return piecemeal{s} }, "Atomic TransactionsAreIndependent ReadsAreSnapshots"},
		"ignored version":   {func(s store.Store) store.Store { return unguarded{s} }, "Guards NoResurrection OneWinner OpposedCommits Linearizable"},
		"unlocked checks":   {func(s store.Store) store.Store { return skewed{s} }, "NoWriteSkew NoWriteSkewOnAbsent"},
		"double claim":      {func(s store.Store) store.Store { return leaseless{s} }, "ClaimLeases LeaseExcludes ConcurrentClaims Linearizable"},
		"aliased bytes":     {func(s store.Store) store.Store { return aliased{s, map[store.Key][]byte{}} }, "NoSharedMemory"},
		"torn read":         {func(s store.Store) store.Store { return torn{s} }, "ReadsAreSnapshots"},
		"text keys":         {rewriting(func(op *store.Op) { op.Key = store.Key(strings.ToValidUTF8(string(op.Key), "")) }), "KeysAreBytes"},
		"C string tenants":  {rewriting(func(op *store.Op) { op.Due.Tenant, _, _ = strings.Cut(op.Due.Tenant, "\x00") }), "RecordsRoundTrip ClaimSkipsTenants"},
		"nanosecond column": {rewriting(func(op *store.Op) { op.Due.At = time.Unix(0, op.Due.At.UnixNano()) }), "TimesRoundTrip"},
		"dropped lease":     {rewriting(func(op *store.Op) { op.Lease = 0 }), "RecordsRoundTrip PutRequeues"},
	} {
		for rule := range strings.FieldsSeq(c.rules) {
			t.Run(fault+"/"+rule, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					sound := func(c clock.Clock) store.Store { return memory.New(memory.Options{Clock: c}) }
					if err := storetest.Check(t.Context(), rule, sound); err != nil {
						t.Fatalf("without the fault: %v", err)
					}
					err := storetest.Check(t.Context(), rule, func(k clock.Clock) store.Store { return c.wrap(sound(k)) })
					if err == nil || !strings.HasPrefix(err.Error(), "broken rule: ") {
						t.Errorf("with the fault: got error %v, want a broken rule", err)
					}
				})
			})
		}
	}
}

// eachTx commits transactions one at a time, through f.
func eachTx(txs []store.Tx, f func(store.Tx) bool) ([]bool, error) {
	committed := make([]bool, len(txs))
	for i, tx := range txs {
		committed[i] = f(slices.Clone(tx))
	}
	return committed, nil
}

func commit(ctx context.Context, s store.Store, ops ...store.Op) bool {
	committed, err := s.Commit(ctx, []store.Tx{ops})
	return err == nil && committed[0]
}

func read(ctx context.Context, s store.Store, key store.Key) store.Record {
	records, _, _ := s.Get(ctx, []store.Key{key})
	return records[0]
}

// piecemeal applies operations one by one until a guard fails.
type piecemeal struct{ store.Store }

func (s piecemeal) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	return eachTx(txs, func(tx store.Tx) bool {
		return !slices.ContainsFunc(tx, func(op store.Op) bool {
			time.Sleep(2 * time.Millisecond)
			return !commit(ctx, s.Store, op)
		})
	})
}

func (s piecemeal) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	time.Sleep(3 * time.Millisecond) // wakes between two operations
	return s.Store.Scan(ctx, r)
}

// unguarded writes over whatever is there.
type unguarded struct{ store.Store }

func (s unguarded) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	return eachTx(txs, func(tx store.Tx) bool {
		time.Sleep(time.Millisecond)
		for !commit(ctx, s.Store, tx...) {
			for i := range tx {
				tx[i].Version = read(ctx, s.Store, tx[i].Key).Version
			}
		}
		return true
	})
}

// skewed looks at a Check's record but does not lock it.
type skewed struct{ store.Store }

func (s skewed) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	return eachTx(txs, func(tx store.Tx) bool {
		held := !slices.ContainsFunc(tx, func(op store.Op) bool { return read(ctx, s, op.Key).Version != op.Version })
		time.Sleep(time.Millisecond)
		return held && commit(ctx, s.Store, slices.DeleteFunc(tx, func(op store.Op) bool { return op.Kind == store.Check })...)
	})
}

// leaseless leaves the records that it hands out due.
type leaseless struct{ store.Store }

func (s leaseless) Claim(ctx context.Context, c store.Claim) (store.Claimed, error) {
	time.Sleep(time.Millisecond)
	c.Lease = 0
	return s.Store.Claim(ctx, c)
}

// aliased serves the very slices that it was given.
type aliased struct {
	store.Store
	values map[store.Key][]byte
}

func (s aliased) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	for _, op := range slices.Concat(txs...) {
		s.values[op.Key] = op.Value
	}
	return s.Store.Commit(ctx, txs)
}

func (s aliased) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	records, now, err := s.Store.Get(ctx, keys)
	for i, r := range records {
		records[i].Value = s.values[r.Key]
	}
	return records, now, err
}

// torn reads a long list of keys in two halves.
type torn struct{ store.Store }

func (s torn) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	half := len(keys) / 2
	first, _, _ := s.Store.Get(ctx, keys[:half])
	time.Sleep(time.Duration(len(keys)) * time.Millisecond)
	second, now, err := s.Store.Get(ctx, keys[half:])
	return append(first, second...), now, err
}

// lossy cannot store everything that it is given.
type lossy struct {
	store.Store
	rewrite func(*store.Op)
}

func rewriting(f func(*store.Op)) func(store.Store) store.Store {
	return func(s store.Store) store.Store { return lossy{s, f} }
}

func (s lossy) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	return eachTx(txs, func(tx store.Tx) bool {
		for i := range tx {
			s.rewrite(&tx[i])
		}
		return commit(ctx, s.Store, tx...)
	})
}
