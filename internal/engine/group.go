package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/store"
)

// A group is the requests that share one read and one commit.
type group struct {
	db       *DB
	ctx      context.Context
	cancel   context.CancelFunc
	callers  int // still waiting; guarded by DB.mu
	requests []*request
	woken    sync.WaitGroup // answered callers that have yet to run

	now, local time.Time // the store's time, and its Clock's just before
	batches    []*batch
	*snapshot
}

// A snapshot is the records that a group has read. It is the largest thing that
// a group would allocate, so groups hand it on.
type snapshot struct {
	slots   map[store.Key]*slot
	erasing map[string]*slot // each tenant's tombstone
	keys    []store.Key
	fetched []slot // for keys
	created []slot // for keys that were not read
	ops     []store.Op
}

var snapshots = sync.Pool{New: func() any {
	return &snapshot{slots: map[store.Key]*slot{}, erasing: map[string]*slot{}}
}}

func (s *snapshot) recycle() {
	if cap(s.fetched) > 32*max(len(s.keys), minShare) {
		return // clearing a burst's map would slow every small group after it
	}
	clear(s.slots)
	clear(s.erasing)
	clear(s.fetched)
	clear(s.created)
	clear(s.ops)
	s.keys, s.fetched, s.created, s.ops = s.keys[:0], s.fetched[:0], s.created[:0], s.ops[:0]
	snapshots.Put(s)
}

// A batch is one store transaction: the transitions that have a record in common.
type batch struct {
	requests []*request
	slots    []*slot
	bytes    int
	full     bool // a transition did not fit
}

func (g *group) run() {
	g.snapshot = snapshots.Get().(*snapshot)
	defer g.recycle()
	for _, r := range g.requests {
		r.again, r.outage, r.err, r.after = false, nil, nil, nil
	}
	if err := contain.Call(g.read); err != nil {
		g.fail(g.requests, err)
		return
	}
	for _, r := range g.requests {
		g.decide(r)
	}
	g.commit()
}

func (g *group) fail(requests []*request, err error) {
	if !errors.Is(g.ctx.Err(), context.Canceled) {
		g.db.noteFailure()
	}
	for _, r := range requests {
		r.outage = err
	}
}

func (g *group) read() error {
	size := 0
	for _, r := range g.requests {
		size += len(r.Keys) + len(r.Also) + 1
	}
	g.fetched = slices.Grow(g.fetched, size)[:size]
	want := func(more ...store.Key) {
		for _, k := range more {
			if g.slots[k] == nil {
				g.slots[k] = &g.fetched[len(g.keys)]
				g.keys = append(g.keys, k)
			}
		}
	}
	for _, r := range g.requests {
		for _, k := range r.Keys {
			if r.Claimed == nil || k != r.Claimed.Key {
				want(k)
			}
		}
		want(r.Also...)
		if g.erasing[r.Tenant] == nil {
			tombstone := tombstoneKey(r.Tenant)
			want(tombstone)
			g.erasing[r.Tenant] = g.slots[tombstone]
		}
	}
	g.local = g.db.Clock().Now()
	records, now, err := g.db.Get(g.ctx, g.keys)
	if err != nil {
		return err
	}
	g.now = now.UTC()
	for i, r := range records {
		g.fetched[i] = slotOf(r)
	}
	return nil
}

// decide runs one transition on top of those before it.
func (g *group) decide(r *request) {
	if g.erasing[r.Tenant].exists && !r.erasing {
		r.err = ErrErasing
		return
	}
	if r.Claimed != nil && g.slots[r.Claimed.Key] == nil {
		g.create(*r.Claimed).dirty = true // so whatever relies on it waits for the commit's guard
	}
	r.Claimed = nil
	if r.again = slices.ContainsFunc(r.Keys, g.inFullBatch); r.again {
		return
	}
	tx := &Tx{Now: g.now, Tenant: r.Tenant, Doubt: r.doubt, group: g, request: r, touched: make([]*slot, 0, 4)}
	err := contain.Call(func() error {
		// The guard sees the records as they were, and matters only to a writer.
		var refusal error
		if r.guard != nil {
			refusal = r.guard.check(tx)
		}
		if err := r.f(tx); err != nil || !tx.writes {
			return err
		}
		return refusal
	})
	if len(tx.missing) > 0 {
		r.Also, r.again = append(r.Also, tx.missing...), true
		return
	}
	if r.err = cmp.Or(tx.err, err); r.err == nil {
		r.after = tx.after
	}
	if r.err != nil || !tx.writes {
		// The snapshot settles it, but for what earlier transitions changed.
		tx.touched = slices.DeleteFunc(tx.touched, func(s *slot) bool { return !s.dirty })
		for _, s := range tx.touched {
			s.staged = s.view
		}
	}
	g.apply(r, slices.DeleteFunc(tx.touched, func(s *slot) bool { return !s.guarded }))
}

// create adds a slot for a record that is known without reading it.
func (g *group) create(r store.Record) *slot {
	if len(g.created) == cap(g.created) {
		g.created = make([]slot, 0, max(2*cap(g.created), len(g.requests))) // earlier slots stay where they are
	}
	g.created = append(g.created, slotOf(r))
	s := &g.created[len(g.created)-1]
	g.slots[r.Key] = s
	return s
}

func (g *group) inFullBatch(k store.Key) bool {
	b := g.slots[k].batch
	return b != nil && b.full
}

// apply adds a transition's records to a batch, merged with every batch that
// has one of them.
func (g *group) apply(r *request, slots []*slot) {
	if len(slots) == 0 {
		return
	}
	var joined []*batch
	ops, bytes := 0, 0
	for _, s := range slots {
		if s.batch == nil {
			ops++
		} else {
			bytes -= s.size()
			if !slices.Contains(joined, s.batch) {
				joined = append(joined, s.batch)
				ops, bytes = ops+len(s.batch.slots), bytes+s.batch.bytes
			}
		}
		bytes += s.staged.size()
	}
	if ops > store.MaxTxOps || bytes > store.MaxTxBytes {
		for _, b := range joined {
			b.full = true
		}
		if r.again = len(joined) > 0; !r.again {
			r.after, r.err = nil, fmt.Errorf("%w: %d records and %d bytes in one transaction, want at most %d and %d",
				agent.ErrTooLarge, ops, bytes, store.MaxTxOps, store.MaxTxBytes)
		}
		return
	}
	if len(joined) == 0 {
		joined = append(joined, &batch{slots: make([]*slot, 0, ops)})
		g.batches = append(g.batches, joined[0])
	}
	b := joined[0]
	for _, other := range joined[1:] {
		b.requests = append(b.requests, other.requests...)
		b.add(other.slots)
		*other = batch{}
	}
	b.requests, b.bytes = append(b.requests, r), bytes
	b.add(slots)
	for _, s := range slots {
		s.view = s.staged
	}
}

func (b *batch) add(slots []*slot) {
	for _, s := range slots {
		if s.batch != b {
			s.batch, b.slots = b, append(b.slots, s)
		}
	}
}

func (v *view) size() int {
	if !v.dirty {
		return len(v.Key)
	}
	return len(v.Key) + len(v.Value)
}

func (s *slot) op() store.Op {
	op := store.Op{Kind: store.Check, Record: store.Record{Key: s.Key}}
	if s.dirty && s.exists {
		op = store.Op{Kind: store.Put, Record: s.Record}
	} else if s.dirty {
		op.Kind = store.Delete
	}
	op.Version = s.version
	return op
}

func (g *group) commit() {
	batches := slices.DeleteFunc(g.batches, func(b *batch) bool { return len(b.slots) == 0 })
	if len(batches) == 0 {
		return
	}
	txs := make([]store.Tx, len(batches))
	g.ops = slices.Grow(g.ops, len(g.slots))
	for i, b := range batches {
		for _, s := range b.slots {
			g.ops = append(g.ops, s.op())
		}
		txs[i] = slices.Clip(g.ops[len(g.ops)-len(b.slots):])
	}
	var committed []bool
	err := contain.Call(func() (err error) {
		committed, err = g.db.Commit(g.ctx, txs)
		return err
	})
	for i, b := range batches {
		switch {
		case err != nil:
			g.fail(b.requests, err)
			for _, r := range b.requests {
				r.doubt = true
			}
		case !committed[i]:
			b.retry()
			continue
		}
		for _, s := range b.slots {
			if s.dirty && s.Due.Queue != "" {
				g.db.hint(s.Due.Queue, g.local.Add(s.Due.At.Sub(g.now)))
			}
		}
	}
}

// retry sends a batch that conflicted round again. A request that keeps
// conflicting also reads what it created unread, in case that exists.
func (b *batch) retry() {
	for _, r := range b.requests {
		r.again = true
		if r.conflicts++; r.conflicts%4 == 0 {
			for _, s := range b.slots {
				if s.version == store.Absent && s.run.request == r && !slices.Contains(r.Also, s.Key) {
					r.Also = append(r.Also, s.Key)
				}
			}
		}
	}
}
