package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/store"
)

// A Tx is one run of a transition. Its writes commit together, and only if
// nothing that it got has changed.
//
// A key that [On] did not name reads as absent; the loop then discards the
// run, fetches the key and runs the transition again. Naming keys only saves
// that round trip. A record that cannot be decoded or encoded fails the
// transition, whatever it returns.
type Tx struct {
	Now    time.Time // the store's time, in UTC
	Tenant string

	// Doubt says that an earlier run may have committed unnoticed.
	Doubt bool

	group   *group
	request *request
	touched []*slot
	missing []store.Key
	after   []func()
	writes  bool
	err     error
}

// A slot is a record as a group sees it.
type slot struct {
	version store.Version // as read, which is the guard
	view                  // after the transitions so far
	batch   *batch        // that guards it, if any

	// What the running transition has done to it.
	run     *Tx
	staged  view
	guarded bool
}

func slotOf(r store.Record) slot {
	return slot{version: r.Version, view: view{Record: r, exists: r.Version != store.Absent}}
}

type view struct {
	store.Record
	exists, dirty bool
}

// Get decodes the record at key into v, which may be nil, and reports whether
// it exists. The record, or its absence, guards the commit.
func (tx *Tx) Get(key store.Key, v any) bool { return tx.decode(tx.touch(key, true), v) }

// Peek is Get without the guard, for records that never change or whose change
// may be missed.
func (tx *Tx) Peek(key store.Key, v any) bool { return tx.decode(tx.touch(key, false), v) }

// Raw is Peek without decoding, which the caller can then do outside the loop.
// An absent record has no value.
func (tx *Tx) Raw(key store.Key) store.Record { return tx.touch(key, false).Record }

// Put stores v at key. The record keeps its due time and lease.
func (tx *Tx) Put(key store.Key, v any) { tx.put(key, tx.encode(key, v)) }

// Save is Put, unless the record holds v already.
func (tx *Tx) Save(key store.Key, v any) {
	if value := tx.encode(key, v); !bytes.Equal(value, tx.touch(key, true).Value) {
		tx.put(key, value)
	}
}

func (tx *Tx) put(key store.Key, value []byte) {
	r := tx.write(key)
	r.Value, r.exists = value, true
}

func (tx *Tx) encode(key store.Key, v any) []byte {
	value, err := encode(v)
	if err != nil {
		tx.Fail(fmt.Errorf("%w: %w", agent.ErrInvalid, err))
	} else if len(value) > store.MaxValueBytes || len(key) > store.MaxKeyBytes {
		tx.Fail(fmt.Errorf("%w: a record has %d bytes and its key %d, want at most %d and %d",
			agent.ErrTooLarge, len(value), len(key), store.MaxValueBytes, store.MaxKeyBytes))
	}
	return value
}

// Create is Put for a key that is surely new, which spares reading it.
func (tx *Tx) Create(key store.Key, v any) {
	if tx.group.slots[key] == nil {
		tx.group.create(store.Record{Key: key})
	}
	if tx.Get(key, nil) {
		tx.Fail(fmt.Errorf("%w: record %q exists", agent.ErrConflict, Parts(key)))
	}
	tx.Put(key, v)
}

// Delete removes the record at key, if there is one.
func (tx *Tx) Delete(key store.Key) {
	if tx.Get(key, nil) {
		*tx.write(key) = view{Record: store.Record{Key: key}, dirty: true}
	}
}

// Schedule makes an existing record due in a queue, or in none if at is zero.
// It leaves a leased record alone: the holder schedules it on release, from
// what it then finds in the value.
func (tx *Tx) Schedule(key store.Key, queue string, at time.Time) {
	due := store.Due{}
	if !at.IsZero() {
		due = store.Due{Queue: queue, Tenant: tx.Tenant, At: InstantOf(at).Time()}
	}
	r := tx.touch(key, true)
	if r.exists && r.Lease == 0 && (r.Due.Queue != due.Queue || !r.Due.At.Equal(due.At)) {
		tx.write(key).Due = due
	}
}

// Expire has an existing record deleted at a time.
func (tx *Tx) Expire(key store.Key, at time.Time) { tx.Schedule(key, expireQueue, at) }

// Lease returns the token that holds the record at key, or zero.
func (tx *Tx) Lease(key store.Key) store.Version { return tx.touch(key, true).Lease }

// After has f called once this run is known to have committed.
func (tx *Tx) After(f func()) { tx.after = append(tx.after, f) }

// Fail makes the transition fail with err, unless it has failed already.
func (tx *Tx) Fail(err error) { tx.err = cmp.Or(tx.err, err) }

func (tx *Tx) touch(key store.Key, guard bool) *view {
	s := tx.group.slots[key]
	if s == nil {
		tx.missing = append(tx.missing, key)
		return &view{}
	}
	if s.run != tx {
		s.run, s.staged, s.guarded = tx, s.view, false
		tx.touched = append(tx.touched, s)
	}
	// What an earlier transition wrote is true only if that one commits too.
	s.guarded = s.guarded || guard || s.dirty
	return &s.staged
}

func (tx *Tx) write(key store.Key) *view {
	r := tx.touch(key, true)
	r.dirty, tx.writes = true, true
	return r
}

func (tx *Tx) decode(r *view, v any) bool {
	if r.exists && v != nil {
		tx.Fail(Decode(r.Record, v))
	}
	return r.exists
}
