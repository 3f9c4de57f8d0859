package storetest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

var commitRules = []rule{
	{"PutReplaces", "Put replaces Value, Due and Lease under a new version", func(t *trial) {
		first := dueIn(time.Hour, "a", "tenant")
		first.Lease = 5
		first = t.create(first)[0]
		t.apply(put(store.Record{Key: "a", Version: first.Version}))
		t.holds(absent("a"))
	}},
	{"Guards", "an operation of any kind applies only if the stored version equals its own", func(t *trial) {
		stale := t.create(record("a", "1"))[0]
		t.apply(set(stale, "2"))
		current := t.read("a")
		for name, op := range map[string]func(store.Record) store.Op{"Check": check, "Put": put, "Delete": remove} {
			t.refuse("a "+name+" with a stale version", op(stale))
			t.refuse("a "+name+" with a version yet to come", op(store.Record{Key: "a", Version: current.Version + 1}))
			t.refuse("a "+name+" that wants a present record absent", op(absent("a")))
			t.refuse("a "+name+" that wants an absent record present", op(store.Record{Key: "b", Version: current.Version}))
		}
	}},
	{"CheckChangesNothing", "Check changes nothing, not even the version, and creates nothing", func(t *trial) {
		r := t.create(dueIn(0, "a", "tenant"))[0]
		t.apply(check(store.Record{Key: "a", Version: r.Version, Value: []byte("other")}), check(record("b", "other")))
		t.same("Scan", t.all(), r)
		t.same("Get", t.get("a", "b"), r, absent("b"))
	}},
	{"Delete", "Delete removes the record, if there is one", func(t *trial) {
		r := t.create(dueIn(0, "a", ""), record("b", "2"))
		t.apply(remove(r[0]), remove(absent("c")))
		t.same("Get", t.get("a", "c"), absent("a"), absent("c"))
		t.same("Scan", t.all(), r[1])
		t.keys("Claim", t.claim(store.Claim{}).Records)
	}},
	{"Atomic", "a transaction with one failing guard leaves no trace", func(t *trial) {
		r := t.create(record("b", "1"), dueIn(0, "d", ""), record("a", ""), record("c", ""), record("z", ""))
		writes := store.Tx{set(r[0], "2"), remove(r[1]), put(dueIn(0, "e", ""))}
		// The failing guard takes each place in the transaction and in key order.
		for _, key := range keysOf(r[2:]) {
			for _, failing := range []store.Op{check(absent(key)), put(absent(key)), remove(absent(key))} {
				for i := range len(writes) + 1 {
					t.refuse("a transaction with a failing guard", slices.Insert(slices.Clone(writes), i, failing)...)
				}
			}
		}
		t.keys("Claim", t.claim(store.Claim{}).Records, "d")
	}},
	{"TransactionsAreIndependent", "each transaction of a call has its own result", func(t *trial) {
		r := t.create(record("a", "1"), record("b", "1"), record("c", "1"))
		got := t.commit(
			store.Tx{put(record("v", "2")), put(record("a", "2"))},
			store.Tx{set(r[1], "2"), put(record("w", "2"))},
			store.Tx{},
			store.Tx{put(record("x", "2")), check(store.Record{Key: "y", Version: r[0].Version})},
			store.Tx{remove(r[2])},
		)
		if want := []bool{false, true, true, false, true}; !slices.Equal(got, want) {
			t.failf("Commit returned %v, want %v", got, want)
		}
		t.keys("Scan", t.all(), "a", "b", "w")
		t.holds(record("a", "1"), record("b", "2"), record("w", "2"))
		t.commit()
	}},
	{"VersionsNeverRepeat", "a key never has the same version twice, whatever happens to its record", func(t *trial) {
		seen := map[store.Version]bool{store.Absent: true}
		fresh := func(after string) store.Record {
			r := t.read("a")
			if seen[r.Version] || r.Version < 0 {
				t.failf("after %s the record has version %d", after, r.Version)
			}
			seen[r.Version] = true
			return r
		}
		for range 4 {
			t.apply(put(dueIn(0, "a", "")))
			t.apply(put(fresh("creating it")))
			fresh("writing the same value")
			t.claim(store.Claim{})
			t.apply(remove(fresh("a claim")))
		}
	}},
	{"NoResurrection", "a write guarded by the version of a deleted record conflicts", func(t *trial) {
		old := t.create(record("a", "1"))[0]
		t.apply(remove(old))
		t.refuse("a Put over a deleted record", put(old))
		t.create(record("a", "1"))
		t.refuse("a Put over a record that was deleted and created again", put(old))
	}},
	{"InvalidInput", "input that Validate refuses is refused with its error, and none of it is applied", func(t *trial) {
		for what, tx := range map[string]store.Tx{
			"a repeated key":      {check(absent("valid"))},
			"an empty key":        {put(absent(""))},
			"a key too long":      {put(absent(store.Key(strings.Repeat("k", store.MaxKeyBytes+1))))},
			"a value too long":    {put(store.Record{Key: "a", Value: make([]byte, store.MaxValueBytes+1)})},
			"an unknown kind":     {{Kind: store.Delete + 1, Record: absent("a")}},
			"too many operations": puts(numbered("k", store.MaxTxOps+1)),
		} {
			_, err := t.store.Commit(t.ctx, []store.Tx{{put(absent("valid"))}, tx})
			if !errors.Is(err, store.ErrInvalid) {
				t.failf("Commit with %s returned error %v, want %v", what, err, store.ErrInvalid)
			}
			t.keys("after "+what, t.all())
		}
	}},
	{"LargestInput", "a store accepts the longest keys and values in the largest transaction", func(t *trial) {
		// Random bytes, because some indexes only fit long keys that compress.
		random := rand.NewChaCha8([32]byte{})
		noise := func(n int) []byte {
			b := make([]byte, n)
			_, _ = random.Read(b)
			return b
		}
		stem := noise(store.MaxKeyBytes - 1)
		var records []store.Record
		for room := store.MaxTxBytes; room > 0; {
			r := dueIn(0, store.Key(append(stem, byte(len(records)))), "tenant")
			r.Value = noise(min(store.MaxValueBytes, room-len(r.Key)))
			room -= len(r.Key) + len(r.Value)
			records = append(records, r)
		}
		t.apply(puts(records)...)
		t.holds(records...)
	}},
	{"ManyOperations", "the limits bind each transaction, not the call", func(t *trial) {
		records := numbered("k", store.MaxTxOps+300)
		txs := []store.Tx{puts(records[:store.MaxTxOps])}
		for _, r := range records[store.MaxTxOps:] {
			txs = append(txs, store.Tx{put(r)})
		}
		if i := slices.Index(t.commit(txs...), false); i >= 0 {
			t.failf("transaction %d of %d was refused", i, len(txs))
		}
		t.holds(records...)
		t.keys("Scan", t.all(), keysOf(records)...)
	}},
}
