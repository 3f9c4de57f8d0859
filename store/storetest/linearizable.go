package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/anishathalye/porcupine"

	"github.com/turnkeep/turnkeep/store"
)

// A cell is the model of one record. Versions are the adapter's own affair, so
// the model does without them: every Put writes a value never written before
// and is due at once, and the clock stands still, so that it is claimed at most
// once. Two versions of a record are thus equal exactly if their cells are.
type cell struct {
	value  string // empty if the record is absent
	leased bool
}

func cellOf(r store.Record) cell { return cell{string(r.Value), r.Lease != 0} }

// A table is the model of the store: few records, so that clients collide.
type table [4]cell

// A step is a finished call. It reports whether the call's result is possible
// in a state, and the state that follows.
type step struct {
	text  string
	apply func(table) (bool, table)
}

var model = porcupine.Model{
	Init: func() any { return table{} },
	Step: func(state, call, _ any) (bool, any) { return call.(step).apply(state.(table)) },
}

// linearizable records short histories of random concurrent calls and searches
// each for an order in which they could have run one at a time.
func linearizable(t *trial) {
	const clients, calls = 4, 25
	for seed := range uint64(6) {
		name := fmt.Sprint("history", seed)
		keys := keysOf(numbered(name, len(table{})))
		history := make([]porcupine.Operation, clients*calls)
		var tick atomic.Int64
		t.together(clients, func(id int) {
			c := client{trial: t, rand: rand.New(rand.NewPCG(seed, uint64(id))), queue: name, keys: keys}
			for i := range calls {
				n, began := id*calls+i, tick.Add(1)
				s := c.call(fmt.Sprint("v", n))
				history[n] = porcupine.Operation{ClientId: id, Input: s, Call: began, Return: tick.Add(1)}
			}
		})
		if !porcupine.CheckOperations(model, history) {
			slices.SortFunc(history, func(a, b porcupine.Operation) int { return int(a.Call - b.Call) })
			var log strings.Builder
			for _, op := range history {
				fmt.Fprintf(&log, "\n%3d to %3d: %s", op.Call, op.Return, op.Input.(step).text)
			}
			t.failf("no order explains this history:%s", &log)
		}
	}
}

// A client makes random calls, guarded by what it last saw.
type client struct {
	*trial
	rand  *rand.Rand
	queue string
	keys  []store.Key
	seen  [len(table{})]store.Record
}

func (c *client) call(value string) step {
	switch c.rand.IntN(8) {
	case 0, 1, 2:
		return c.saw("Get", c.get(c.keys...))
	case 3:
		return c.saw("Scan", c.scan(store.Range{Start: c.keys[0], End: c.keys[len(c.keys)-1] + "\x00", Limit: len(c.keys)}))
	case 4:
		return c.lease()
	default:
		return c.write(value)
	}
}

// note remembers records and returns them as a table.
func (c *client) note(records []store.Record) (cells table) {
	for _, r := range records {
		i := slices.Index(c.keys, r.Key)
		if i < 0 {
			c.failf("a call returned the foreign record %s", describe(r))
		}
		c.seen[i], cells[i] = r, cellOf(r)
	}
	return cells
}

func (c *client) saw(call string, records []store.Record) step {
	clear(c.seen[:])
	got := c.note(records)
	return step{fmt.Sprint(call, " ", got), func(s table) (bool, table) { return s == got, s }}
}

// lease allows a claim to pass over due records, as one that skips locked rows does.
func (c *client) lease() step {
	got := c.note(c.claim(store.Claim{Queue: c.queue, Limit: 2}).Records)
	return step{fmt.Sprint("Claim ", got), func(s table) (bool, table) {
		for i, claimed := range got {
			if claimed == (cell{}) {
				continue
			}
			if s[i] != (cell{value: claimed.value}) {
				return false, s
			}
			s[i] = claimed
		}
		return true, s
	}}
}

func (c *client) write(value string) step {
	places := c.rand.Perm(len(c.keys))[:1+c.rand.IntN(2)]
	var tx store.Tx
	var guards, writes table
	for _, i := range places {
		op := put(store.Record{Key: c.keys[i], Version: c.seen[i].Version, Value: []byte(value), Due: store.Due{Queue: c.queue, At: start}})
		guards[i], writes[i] = cellOf(c.seen[i]), cell{value: value}
		switch c.rand.IntN(4) {
		case 0:
			op.Kind, writes[i] = store.Check, guards[i]
		case 1:
			op.Kind, writes[i] = store.Delete, cell{}
		}
		tx = append(tx, op)
	}
	committed := c.commit(tx)[0]
	return step{fmt.Sprintf("Commit at %v from %v to %v: %t", places, guards, writes, committed), func(s table) (bool, table) {
		next := s
		for _, i := range places {
			if s[i] != guards[i] {
				return !committed, s
			}
			next[i] = writes[i]
		}
		return committed, next
	}}
}
