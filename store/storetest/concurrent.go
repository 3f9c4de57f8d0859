package storetest

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/turnkeep/turnkeep/store"
)

// rounds is how often a race is run. A correct store wins every one; more
// rounds only make a rare fault likelier to show.
const rounds = 30

var concurrentRules = []rule{
	{"OneWinner", "of concurrent writes with the same guard exactly one commits", func(t *trial) {
		for range rounds / 3 {
			for _, kind := range []store.OpKind{store.Put, store.Put, store.Delete} {
				r := t.read("a")
				won := make([]bool, 4)
				t.together(len(won), func(i int) {
					op := set(r, fmt.Sprint(i))
					op.Kind = kind
					won[i] = t.commit(store.Tx{op})[0]
				})
				winner := t.onlyWinner(won)
				if kind == store.Put {
					t.holds(record("a", fmt.Sprint(winner)))
				}
			}
		}
	}},
	{"NoWriteSkew", "a Check holds until its transaction's writes are applied", func(t *trial) {
		t.create(absent("a"), absent("b"))
		for range rounds {
			t.skew(t.get("a", "b"))
		}
	}},
	{"NoWriteSkewOnAbsent", "a guard on an absent record holds until its transaction's writes are applied", func(t *trial) {
		for pair := range slices.Chunk(numbered("k", 2*rounds), 2) {
			t.skew(pair)
		}
	}},
	{"OpposedCommits", "concurrent calls that name the same keys in opposite orders neither fail nor both win", func(t *trial) {
		keys := keysOf(numbered("k", 8))
		for range rounds {
			var calls [2][]store.Tx
			for _, r := range t.get(keys...) {
				calls[0] = append(calls[0], store.Tx{put(r)})
				calls[1] = slices.Insert(calls[1], 0, store.Tx{put(r)})
			}
			var won [2][]bool
			t.together(2, func(i int) { won[i] = t.commit(calls[i]...) })
			for i := range keys {
				t.onlyWinner([]bool{won[0][i], won[1][len(keys)-1-i]})
			}
		}
	}},
	{"ReadsAreSnapshots", "Get and Scan each see all of a transaction or none of it", func(t *trial) {
		records := numbered("k", 150)
		for i := range records {
			records[i].Value = nil
		}
		keys := keysOf(t.create(records...))
		ends := []store.Key{keys[0], keys[len(keys)-1]}
		whole := func(call string, got []store.Record) {
			t.keys(call, got, keys...)
			if first, last := got[0].Value, got[len(got)-1].Value; !bytes.Equal(first, last) {
				t.failf("%s returned %q and %q from records that are always written together", call, first, last)
			}
		}
		for round := range rounds / 3 {
			t.together(3, func(i int) {
				for step := range 3 {
					switch i {
					case 0:
						r, value := t.get(ends...), fmt.Sprint(round, step)
						t.apply(set(r[0], value), set(r[1], value))
					case 1:
						whole("Get", t.get(keys...))
					case 2:
						whole("Scan", t.all())
					}
				}
			})
		}
	}},
	{"ConcurrentClaims", "concurrent claims hand out each due record exactly once", func(t *trial) {
		records := numbered("k", 120)
		claims := map[store.Key]*atomic.Int32{}
		for i, r := range records {
			records[i], claims[r.Key] = dueIn(0, r.Key, ""), new(atomic.Int32)
		}
		t.create(records...)
		drain := func(int) {
			for more := true; more; {
				got := t.claim(store.Claim{Limit: 5}).Records
				for _, r := range got {
					if count := claims[r.Key]; count == nil || count.Add(1) > 1 {
						t.failf("record %q was claimed twice within one lease", r.Key)
					}
				}
				more = len(got) > 0
			}
		}
		t.together(4, drain)
		drain(0) // for what the others passed over
		for key, count := range claims {
			if count.Load() == 0 {
				t.failf("record %q was never claimed", key)
			}
		}
	}},
	{"Linearizable", "every call takes effect at one instant between its start and its return", linearizable},
}

// skew races two transactions that each write one of a pair and check the
// other. Whichever comes second must find its check broken.
func (t *trial) skew(pair []store.Record) {
	won := make([]bool, 2)
	t.together(2, func(i int) { won[i] = t.commit(store.Tx{check(pair[1-i]), put(pair[i])})[0] })
	t.onlyWinner(won)
}

func (t *trial) onlyWinner(won []bool) int {
	i := slices.Index(won, true)
	if i < 0 || slices.Contains(won[i+1:], true) {
		t.failf("rival transactions had the results %v, want exactly one true", won)
	}
	return i
}
