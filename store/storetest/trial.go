package storetest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
)

// A trial is one run of one rule. Unlike a testing.T it may be failed from any
// goroutine that it started, and its outcome can itself be tested.
type trial struct {
	ctx     context.Context
	store   store.Store
	clock   *clock.Manual
	failure atomic.Pointer[string] // the first
}

// failf records a failure and ends the calling goroutine.
func (t *trial) failf(format string, args ...any) {
	failure := fmt.Sprintf(format, args...)
	t.failure.CompareAndSwap(nil, &failure)
	runtime.Goexit()
}

// run calls f(0) to f(n-1) at once and waits for them.
func (t *trial) run(n int, f func(i int)) {
	var wg sync.WaitGroup
	gate := make(chan struct{})
	for i := range n {
		wg.Go(func() { <-gate; f(i) })
	}
	close(gate)
	wg.Wait()
}

// together is run for use inside a rule, which it ends if any f failed.
func (t *trial) together(n int, f func(i int)) {
	t.run(n, f)
	if t.failure.Load() != nil {
		runtime.Goexit()
	}
}

func (t *trial) get(keys ...store.Key) []store.Record {
	records, _, err := t.store.Get(t.ctx, keys)
	if err != nil || len(records) != len(keys) {
		t.failf("Get of %d keys returned %d records and error %v", len(keys), len(records), err)
	}
	return records
}

func (t *trial) read(key store.Key) store.Record { return t.get(key)[0] }

func (t *trial) scan(r store.Range) []store.Record {
	records, err := t.store.Scan(t.ctx, r)
	if err != nil {
		t.failf("Scan: %v", err)
	}
	return records
}

// all returns the records of a rule that writes few, and only under ASCII keys.
func (t *trial) all() []store.Record { return t.scan(store.Range{End: "\xff", Limit: 10_000}) }

func (t *trial) commit(txs ...store.Tx) []bool {
	committed, err := t.store.Commit(t.ctx, txs)
	if err != nil || len(committed) != len(txs) {
		t.failf("Commit of %d transactions returned %d results and error %v", len(txs), len(committed), err)
	}
	return committed
}

// apply commits a transaction whose guards hold.
func (t *trial) apply(ops ...store.Op) {
	if !t.commit(ops)[0] {
		t.failf("a transaction whose guards hold was refused; it begins with %s", describe(ops[0].Record))
	}
}

// refuse commits a transaction that must conflict and change nothing.
func (t *trial) refuse(what string, ops ...store.Op) {
	before := t.all()
	if t.commit(ops)[0] {
		t.failf("%s was committed", what)
	}
	t.same("after "+what, t.all(), before...)
}

// create stores new records and returns them as the store has them.
func (t *trial) create(records ...store.Record) []store.Record {
	t.apply(puts(records)...)
	return t.get(keysOf(records)...)
}

// claim returns the records of the answer in key order.
func (t *trial) claim(c store.Claim) store.Claimed {
	c.Queue, c.Limit, c.Lease = cmp.Or(c.Queue, queue), cmp.Or(c.Limit, 100), cmp.Or(c.Lease, lease)
	claimed, err := t.store.Claim(t.ctx, c)
	if err != nil {
		t.failf("Claim: %v", err)
	}
	slices.SortFunc(claimed.Records, func(a, b store.Record) int { return cmp.Compare(a.Key, b.Key) })
	return claimed
}

// same compares records in every field.
func (t *trial) same(what string, got []store.Record, want ...store.Record) {
	t.keys(what, got, keysOf(want)...)
	for i, g := range got {
		w := want[i]
		if g.Version != w.Version || g.Lease != w.Lease || !bytes.Equal(g.Value, w.Value) ||
			g.Due.Queue != w.Due.Queue || g.Due.Tenant != w.Due.Tenant || !g.Due.At.Equal(w.Due.At) {
			t.failf("%s:\n got %s\nwant %s", what, describe(g), describe(w))
		}
	}
}

// holds checks that the store has these records, at whatever version.
func (t *trial) holds(want ...store.Record) {
	want = slices.Clone(want)
	got := t.get(keysOf(want)...)
	for i, g := range got {
		if g.Version <= 0 {
			t.failf("record %.40q has version %d, want a positive one", want[i].Key, g.Version)
		}
		want[i].Version = g.Version
	}
	t.same("reading back", got, want...)
}

func (t *trial) keys(what string, got []store.Record, want ...store.Key) {
	if !slices.Equal(keysOf(got), want) {
		t.failf("%s: got keys %.40q, want %.40q", what, keysOf(got), want)
	}
}

func (t *trial) instant(what string, got, want time.Time) {
	if !got.Equal(want) {
		t.failf("%s is %v, want %v", what, got, want)
	}
}

// What a claim asks for unless its rule says otherwise.
const (
	queue = "work"
	lease = time.Minute
)

func record(key store.Key, value string) store.Record {
	return store.Record{Key: key, Value: []byte(value)}
}

// dueIn returns a record that is due d after the start.
func dueIn(d time.Duration, key store.Key, tenant string) store.Record {
	return store.Record{Key: key, Value: []byte(key), Due: store.Due{Queue: queue, Tenant: tenant, At: start.Add(d)}}
}

// numbered returns n records in key order.
func numbered(prefix string, n int) []store.Record {
	records := make([]store.Record, n)
	for i := range records {
		records[i] = record(store.Key(fmt.Sprintf("%s%05d", prefix, i)), fmt.Sprint(i))
	}
	return records
}

func put(r store.Record) store.Op    { return store.Op{Kind: store.Put, Record: r} }
func check(r store.Record) store.Op  { return store.Op{Kind: store.Check, Record: r} }
func remove(r store.Record) store.Op { return store.Op{Kind: store.Delete, Record: r} }

func puts(records []store.Record) store.Tx {
	tx := make(store.Tx, len(records))
	for i, r := range records {
		tx[i] = put(r)
	}
	return tx
}

// set is put with another value.
func set(r store.Record, value string) store.Op {
	r.Value = []byte(value)
	return put(r)
}

func absent(key store.Key) store.Record { return store.Record{Key: key} }

func keysOf(records []store.Record) []store.Key {
	keys := make([]store.Key, len(records))
	for i, r := range records {
		keys[i] = r.Key
	}
	return keys
}

func describe(r store.Record) string {
	return fmt.Sprintf("{key %.40q, version %d, value %.40q (%d bytes), lease %d, queue %q, tenant %q, due %v}",
		r.Key, r.Version, r.Value, len(r.Value), r.Lease, r.Due.Queue, r.Due.Tenant, r.Due.At)
}
