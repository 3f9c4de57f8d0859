package storetest

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

var readRules = []rule{
	{"GetFollowsKeys", "records[i] belongs to keys[i], which may be absent or repeated", func(t *trial) {
		r := t.create(record("a", "1"), record("b", "2"))
		t.same("Get", t.get("b", "none", "a", "b", "none"), r[1], absent("none"), r[0], r[1], absent("none"))
		t.get()
	}},
	{"RecordsRoundTrip", "Put stores Value, Due and Lease as given; nil and empty values are the same", func(t *trial) {
		full := dueIn(time.Hour, "full", "té\x00nant'\"\\,{}")
		full.Value, full.Lease = []byte("\x00\xff\xc3\x28 bytes\x00"), 1<<62
		leaseOnly := store.Record{Key: "lease", Lease: 7}
		want := []store.Record{full, leaseOnly, dueIn(0, "no tenant", ""), absent("nil"), record("empty", "")}
		stored := t.create(want...)
		t.holds(want...)
		byKey := []store.Record{stored[4], stored[0], stored[1], stored[3], stored[2]}
		t.same("Scan", t.all(), byKey...)
	}},
	{"KeysAreBytes", "keys are arbitrary bytes, distinct and ordered bytewise", func(t *trial) {
		keys := []store.Key{
			"\x00", "\x00\x00", "\x00a", " ", "%", "'", "01", "1", "1.0", "10", "9", "A", "Z", "\\", "_",
			"a", "a\x00", "a\x00b", "a\x00c", "a ", "a/b", "ab", "e\u0301", "\x7f", "\x80", "\xc3", "é", "\uffff", "😀", "\xfe", "\xff", "\xff\x00",
		}
		var records []store.Record
		for _, key := range slices.Backward(keys) {
			records = append(records, record(key, string(key)))
		}
		t.create(records...)
		t.holds(records...)
		t.keys("Scan", t.scan(store.Range{End: "\xff\xff", Limit: 100}), keys...)
		t.keys("Scan of a prefix", t.scan(store.Range{Start: "a\x00", End: "a\x01", Limit: 100}), "a\x00", "a\x00b", "a\x00c")
		t.keys("reverse Scan", t.scan(store.Range{End: "\xff\xff", Limit: 100, Reverse: true}), keysOf(records)...)
	}},
	{"ScanBounds", "Scan returns the first Limit keys with Start <= key < End, from either end", func(t *trial) {
		t.create(record("b", ""), record("c", ""), record("d", ""), record("e", ""))
		for _, c := range []struct {
			start, end store.Key
			want       []store.Key
		}{
			{"c", "e", []store.Key{"c", "d"}},
			{"", "z", []store.Key{"b", "c", "d", "e"}},
			{"bb", "dd", []store.Key{"c", "d"}},
			{"c", "c", nil}, {"e", "b", nil}, {"", "b", nil}, {"f", "z", nil}, {"", "", nil}, {"b", "", nil},
		} {
			for _, reverse := range []bool{false, true} {
				for _, limit := range []int{1, 2, 1<<31 - 1} {
					r := store.Range{Start: c.start, End: c.end, Limit: limit, Reverse: reverse}
					if got, want := keysOf(t.scan(r)), c.want[:min(limit, len(c.want))]; !slices.Equal(got, want) {
						t.failf("Scan(%+v) returned %q, want %q", r, got, want)
					}
				}
				slices.Reverse(c.want)
			}
		}
	}},
	{"TimeIsTheClocks", "the store's time is its clock's, to the microsecond", func(t *trial) {
		t.clock.Advance(time.Hour + 1234*time.Microsecond + 400*time.Nanosecond)
		want := start.Add(time.Hour + 1234*time.Microsecond)
		for _, keys := range [][]store.Key{nil, {"a"}} {
			_, now, err := t.store.Get(t.ctx, keys)
			if err != nil {
				t.failf("Get: %v", err)
			}
			t.instant("the time from Get", now, want)
		}
		t.instant("the time from Claim", t.claim(store.Claim{}).Now, want)
		t.instant("Clock().Now()", t.store.Clock().Now(), t.clock.Now())
	}},
	{"TimesRoundTrip", "Due.At keeps its microseconds in any zone, in the years 1 to 9999", func(t *trial) {
		times := []time.Time{
			{}, // still in its queue, and long due
			time.Date(1969, 12, 31, 23, 59, 59, 999_999_000, time.UTC),
			time.Unix(0, 0),
			start.Add(time.Microsecond).In(time.FixedZone("", -(3*60+30)*60)),
			time.Date(2300, 1, 1, 0, 0, 0, 1000, time.UTC),
			time.Date(9999, 12, 31, 23, 59, 59, 999_999_000, time.UTC),
		}
		records := numbered("t", len(times))
		for i, at := range times {
			records[i].Due = store.Due{Queue: queue, At: at}
		}
		t.create(records...)
		t.holds(records...)
		claimed := t.claim(store.Claim{})
		t.keys("Claim", claimed.Records, keysOf(records[:3])...)
		t.instant("Next", claimed.Next, times[3])

		t.instant("a time with nanoseconds", t.create(dueIn(1400, "fine", ""))[0].Due.At, start.Add(time.Microsecond))
	}},
	{"NoSharedMemory", "a store shares no memory with its callers", func(t *trial) {
		r := dueIn(0, "a", "")
		r.Value = []byte("value")
		intact := func(what string, value []byte) {
			clear(value)
			if got := t.read("a").Value; string(got) != "value" {
				t.failf("changing a value %s changed the record to %q", what, got)
			}
		}
		t.create(r, record("b", "other"))
		intact("passed to Commit", r.Value)
		intact("from Get", t.read("a").Value)
		intact("from Scan", t.all()[0].Value)
		claimed := t.claim(store.Claim{}).Records
		t.keys("Claim", claimed, "a")
		intact("from Claim", claimed[0].Value)

		got := t.get("a", "a", "b")
		clear(got[0].Value[:cap(got[0].Value)])
		t.apply(set(got[1], "later"), set(got[2], "later"))
		if string(got[1].Value) != "value" || string(got[2].Value) != "other" {
			t.failf("values from one Get changed to %q and %q", got[1].Value, got[2].Value)
		}
	}},
	{"DoneContext", "a call whose context is done returns the context's error and changes nothing", func(t *trial) {
		before := t.create(dueIn(0, "a", ""))
		ctx, cancel := context.WithCancel(t.ctx)
		cancel()
		refused := func(call string, err error) {
			if !errors.Is(err, context.Canceled) {
				t.failf("%s returned error %v, want %v", call, err, context.Canceled)
			}
		}
		_, _, err := t.store.Get(ctx, []store.Key{"a"})
		refused("Get", err)
		_, _, err = t.store.Get(ctx, nil)
		refused("Get of no keys", err)
		_, err = t.store.Scan(ctx, store.Range{End: "z", Limit: 1})
		refused("Scan", err)
		_, err = t.store.Commit(ctx, []store.Tx{{put(record("b", ""))}})
		refused("Commit", err)
		_, err = t.store.Claim(ctx, store.Claim{Queue: queue, Limit: 1, Lease: lease})
		refused("Claim", err)
		t.same("after the calls", t.all(), before...)
	}},
}
