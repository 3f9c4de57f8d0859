// Package memory is a store that lives in the process, for tests, replays and
// sandboxes. It keeps the whole contract except that nothing survives the
// process.
package memory

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
)

// Options configure a [Store]. The zero value is ready to use.
type Options struct {
	// Clock is the store's time. The default is [clock.Real].
	Clock clock.Clock
}

// Store is a [store.Store] in memory. It starts no goroutines and needs no
// closing.
type Store struct {
	clock clock.Clock

	mu      sync.RWMutex
	version store.Version // the last one given out, to any key
	records map[store.Key]*store.Record
	keys    *btree.BTreeG[store.Key]
	queues  map[string]*btree.BTreeG[slot]
}

var (
	_ store.Store   = (*Store)(nil)
	_ store.Counter = (*Store)(nil)
)

// A slot is a record's place in its queue.
type slot struct {
	at     int64 // Unix microseconds
	record *store.Record
}

func slotOf(r *store.Record) slot { return slot{r.Due.At.UnixMicro(), r} }

func (a slot) before(b slot) bool {
	return a.at < b.at || a.at == b.at && a.record.Key < b.record.Key
}

const degree = 16 // of the B-trees

// New returns an empty store. It panics if given more than one Options.
func New(opts ...Options) *Store {
	if len(opts) > 1 {
		panic("memory: want at most one Options")
	}
	var c clock.Clock = clock.Real{}
	if len(opts) == 1 && opts[0].Clock != nil {
		c = opts[0].Clock
	}
	return &Store{
		clock:   c,
		records: map[store.Key]*store.Record{},
		keys:    btree.NewOrderedG[store.Key](degree),
		queues:  map[string]*btree.BTreeG[slot]{},
	}
}

// Clock implements [store.Store].
func (s *Store) Clock() clock.Clock { return s.clock }

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	if err := ctx.Err(); err != nil {
		return nil, time.Time{}, err
	}
	records := make([]store.Record, len(keys))
	s.mu.RLock()
	defer s.mu.RUnlock()
	for i, key := range keys {
		if r := s.records[key]; r != nil {
			records[i] = clone(r)
		} else {
			records[i].Key = key
		}
	}
	return records, micros(s.clock.Now()), nil
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	var records []store.Record
	visit := func(key store.Key) bool {
		if len(records) >= r.Limit || key < r.Start {
			return false
		}
		if key != r.End { // descending starts at End itself
			records = append(records, clone(s.records[key]))
		}
		return true
	}
	if r.Reverse {
		s.keys.DescendLessOrEqual(r.End, visit)
	} else {
		s.keys.AscendRange(r.Start, r.End, visit)
	}
	return records, nil
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if err := store.Validate(txs); err != nil {
		return nil, err
	}
	committed := make([]bool, len(txs))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, tx := range txs {
		if slices.ContainsFunc(tx, s.conflicts) {
			continue
		}
		committed[i] = true
		for _, op := range tx {
			switch op.Kind {
			case store.Put:
				s.put(op.Record)
			case store.Delete:
				s.delete(op.Key)
			}
		}
	}
	return committed, nil
}

// Claim implements [store.Store].
func (s *Store) Claim(ctx context.Context, c store.Claim) (store.Claimed, error) {
	if err := ctx.Err(); err != nil {
		return store.Claimed{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	claimed := store.Claimed{Now: micros(s.clock.Now())}
	queue := s.queues[c.Queue]
	if queue == nil {
		return claimed, nil
	}
	future := slot{claimed.Now.UnixMicro() + 1, &store.Record{}}

	var due []*store.Record
	queue.AscendLessThan(future, func(sl slot) bool {
		if len(due) >= c.Limit {
			return false
		}
		if !slices.Contains(c.Skip, sl.record.Due.Tenant) {
			due = append(due, sl.record)
		}
		return true
	})
	claimed.Records = slices.Grow(claimed.Records, len(due))
	for _, r := range due {
		queue.Delete(slotOf(r))
		s.version++
		r.Version, r.Lease, r.Due.At = s.version, s.version, micros(claimed.Now.Add(c.Lease))
		queue.ReplaceOrInsert(slotOf(r))
		claimed.Records = append(claimed.Records, clone(r))
	}
	queue.AscendGreaterOrEqual(future, func(sl slot) bool {
		claimed.Next = sl.record.Due.At
		return false
	})
	return claimed, nil
}

// Count implements [store.Counter].
func (s *Store) Count(ctx context.Context, name string, limit int) (b store.Backlog, _ error) {
	if err := ctx.Err(); err != nil {
		return b, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if queue, now := s.queues[name], micros(s.clock.Now()); queue != nil {
		queue.AscendLessThan(slot{now.UnixMicro() + 1, &store.Record{}}, func(sl slot) bool {
			b.Due++
			b.Age = max(b.Age, now.Sub(sl.record.Due.At))
			return b.Due < limit
		})
	}
	return b, nil
}

func (s *Store) conflicts(op store.Op) bool {
	if r := s.records[op.Key]; r != nil {
		return r.Version != op.Version
	}
	return op.Version != store.Absent
}

func (s *Store) put(next store.Record) {
	r := s.records[next.Key]
	if r == nil {
		r = new(store.Record)
		s.records[next.Key] = r
		s.keys.ReplaceOrInsert(next.Key)
	}
	s.dequeue(r)
	s.version++
	*r = store.Record{Key: next.Key, Version: s.version, Value: bytes.Clone(next.Value), Lease: next.Lease}
	if name := next.Due.Queue; name != "" {
		r.Due = store.Due{Queue: name, Tenant: next.Due.Tenant, At: micros(next.Due.At)}
		if s.queues[name] == nil {
			s.queues[name] = btree.NewG(degree, slot.before)
		}
		s.queues[name].ReplaceOrInsert(slotOf(r))
	}
}

func (s *Store) delete(key store.Key) {
	if r := s.records[key]; r != nil {
		s.dequeue(r)
		s.keys.Delete(key)
		delete(s.records, key)
	}
}

func (s *Store) dequeue(r *store.Record) {
	if r.Due.Queue != "" {
		s.queues[r.Due.Queue].Delete(slotOf(r))
	}
}

func clone(r *store.Record) store.Record {
	c := *r
	c.Value = bytes.Clone(r.Value)
	return c
}

// micros gives t the precision and zone that it would have after a round trip
// through a database.
func micros(t time.Time) time.Time { return time.UnixMicro(t.UnixMicro()).UTC() }
