// Package customstore is a complete store adapter on bbolt, an embedded
// key-value database. It follows docs/stores.md and is meant to be copied.
package customstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
)

// Store is a [store.Store] in a bbolt file. bbolt runs one writer at a time and
// gives each reader a snapshot, which is all the isolation the contract needs.
type Store struct {
	db    *bbolt.DB
	clock clock.Clock
}

var (
	recordsBucket = []byte("records") // key to row; its sequence is the last version
	dueBucket     = []byte("due")     // queue, time and key to tenant
)

// A row is a record as it is stored.
type row struct {
	Version, Lease store.Version
	Queue, Tenant  string
	At             int64 // Unix microseconds
	Value          []byte
}

// Open opens or creates the file at path.
func Open(path string, c clock.Clock) (*Store, error) {
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		_, err1 := tx.CreateBucketIfNotExists(recordsBucket)
		_, err2 := tx.CreateBucketIfNotExists(dueBucket)
		return errors.Join(err1, err2)
	})
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &Store{db, c}, nil
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

// Clock implements [store.Store].
func (s *Store) Clock() clock.Clock { return s.clock }

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	records := make([]store.Record, len(keys))
	err := within(ctx, s.db.View, func(t tables) (err error) {
		for i, key := range keys {
			if records[i], err = t.get(key); err != nil {
				return err
			}
		}
		return nil
	})
	return records, s.now(), err
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, r store.Range) (records []store.Record, err error) {
	err = within(ctx, s.db.View, func(t tables) error {
		c := t.records.Cursor()
		k, _ := c.Seek([]byte(r.Start))
		step := c.Next
		if r.Reverse {
			step = c.Prev
			if k, _ = c.Seek([]byte(r.End)); k == nil {
				k, _ = c.Last()
			} else {
				k, _ = c.Prev()
			}
		}
		for ; k != nil && r.Start <= store.Key(k) && store.Key(k) < r.End && len(records) < r.Limit; k, _ = step() {
			record, err := t.get(store.Key(k))
			if err != nil {
				return err
			}
			records = append(records, record)
		}
		return nil
	})
	return records, err
}

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if err := store.Validate(txs); err != nil {
		return nil, err
	}
	committed := make([]bool, len(txs))
	err := within(ctx, s.db.Update, func(t tables) (err error) {
		for i, tx := range txs {
			if committed[i], err = t.apply(tx); err != nil {
				return err
			}
		}
		return nil
	})
	return committed, err
}

// Claim implements [store.Store].
func (s *Store) Claim(ctx context.Context, claim store.Claim) (claimed store.Claimed, err error) {
	err = within(ctx, s.db.Update, func(t tables) error {
		claimed.Now = s.now()
		queue := []byte(claim.Queue + "\x00")
		future := slot(claim.Queue, claimed.Now.Add(time.Microsecond), "")

		// Collect first: a write would invalidate the cursor.
		var keys []store.Key
		c := t.due.Cursor()
		for k, tenant := c.Seek(queue); k != nil && bytes.Compare(k, future) < 0 && len(keys) < claim.Limit; k, tenant = c.Next() {
			if !slices.Contains(claim.Skip, string(tenant)) {
				keys = append(keys, store.Key(k[len(future):]))
			}
		}
		for _, key := range keys {
			r, err := t.get(key)
			if err != nil {
				return err
			}
			if err := t.remove(r); err != nil {
				return err
			}
			r.Version, r.Lease, r.Due.At = t.version, t.version, claimed.Now.Add(claim.Lease).Truncate(time.Microsecond)
			if err := t.put(r); err != nil {
				return err
			}
			claimed.Records = append(claimed.Records, r)
		}
		if k, _ := t.due.Cursor().Seek(future); bytes.HasPrefix(k, queue) {
			claimed.Next = time.UnixMicro(int64(binary.BigEndian.Uint64(k[len(queue):]) ^ signBit))
		}
		if len(keys) == 0 {
			return errNothingDue
		}
		return nil
	})
	if errors.Is(err, errNothingDue) {
		return claimed, nil
	}
	return claimed, err
}

// errNothingDue rolls a claim back, so that idle workers do not write to disk.
var errNothingDue = errors.New("nothing is due")

func (s *Store) now() time.Time { return time.UnixMicro(s.clock.Now().UnixMicro()) }

// tables are the buckets within one bbolt transaction.
type tables struct {
	records, due *bbolt.Bucket
	version      store.Version // for all that the transaction writes
}

// within runs f in a transaction from begin, which is the database's View or Update.
func within(ctx context.Context, begin func(func(*bbolt.Tx) error) error, f func(tables) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return begin(func(tx *bbolt.Tx) error {
		t := tables{records: tx.Bucket(recordsBucket), due: tx.Bucket(dueBucket)}
		if tx.Writable() {
			n, err := t.records.NextSequence()
			if err != nil {
				return err
			}
			t.version = store.Version(n)
		}
		return f(t)
	})
}

// apply checks every guard before it writes anything.
func (t tables) apply(tx store.Tx) (committed bool, err error) {
	old := make([]store.Record, len(tx))
	for i, op := range tx {
		if old[i], err = t.get(op.Key); err != nil || old[i].Version != op.Version {
			return false, err
		}
	}
	for i, op := range tx {
		if op.Kind != store.Check {
			err = t.remove(old[i])
		}
		if op.Kind == store.Put && err == nil {
			err = t.put(op.Record)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

// get decodes into new memory: bbolt's own bytes end with the transaction.
func (t tables) get(key store.Key) (store.Record, error) {
	r := store.Record{Key: key}
	data := t.records.Get([]byte(key))
	if data == nil {
		return r, nil
	}
	var stored row
	if err := json.Unmarshal(data, &stored); err != nil {
		return r, fmt.Errorf("record %q: %w", key, err)
	}
	r.Version, r.Lease, r.Value = stored.Version, stored.Lease, stored.Value
	if stored.Queue != "" {
		r.Due = store.Due{Queue: stored.Queue, Tenant: stored.Tenant, At: time.UnixMicro(stored.At)}
	}
	return r, nil
}

func (t tables) put(r store.Record) error {
	data, err := json.Marshal(row{t.version, r.Lease, r.Due.Queue, r.Due.Tenant, r.Due.At.UnixMicro(), r.Value})
	if err == nil {
		err = t.records.Put([]byte(r.Key), data)
	}
	if err == nil && r.Due.Queue != "" {
		err = t.due.Put(slot(r.Due.Queue, r.Due.At, r.Key), []byte(r.Due.Tenant))
	}
	return err
}

// remove relies on Delete of a missing key doing nothing.
func (t tables) remove(r store.Record) error {
	return errors.Join(t.records.Delete([]byte(r.Key)), t.due.Delete(slot(r.Due.Queue, r.Due.At, r.Key)))
}

// signBit is flipped so that times before 1970 sort first.
const signBit = 1 << 63

// slot returns a key of the due bucket. Its bytes sort by queue, then by time.
func slot(queue string, at time.Time, key store.Key) []byte {
	return append(binary.BigEndian.AppendUint64([]byte(queue+"\x00"), uint64(at.UnixMicro())^signBit), key...)
}
