package sqlite

import (
	"context"
	"database/sql"
	"encoding/hex"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		records[i].Key = key
	}
	err := s.pool.read(ctx, func(c *session) error {
		if len(keys) == 0 {
			return nil
		}
		var i int64
		var r row
		return c.rows(s.sql.get, []any{hexList(keys)}, r.dest(&i), func() { records[i] = r.record(keys[i]) })
	})
	if err != nil {
		return nil, time.Time{}, wrap("get", err)
	}
	// After the read, so that nothing read was written later than now.
	return records, s.now(), nil
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, r store.Range) (records []store.Record, err error) {
	query := s.sql.scan
	if r.Reverse {
		query = s.sql.scanReverse
	}
	err = s.pool.read(ctx, func(c *session) (err error) {
		records, err = c.records(query, []byte(r.Start), []byte(r.End), max(r.Limit, 0))
		return err
	})
	return records, wrap("scan", err)
}

// Commit implements [store.Store]. The whole call is one SQLite transaction,
// and so one sync.
func (s *Store) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if err := store.Validate(txs); err != nil {
		return nil, err
	}
	var keys []store.Key
	for _, tx := range txs {
		for _, op := range tx {
			keys = append(keys, op.Key)
		}
	}
	list := hexList(keys)
	committed := make([]bool, len(txs))
	err := s.pool.write(ctx, func(c *session) error {
		stored := make([]guard, len(keys))
		var i int64
		var g guard
		if err := c.rows(s.sql.guards, []any{list}, []any{&i, &g.id, &g.version}, func() { stored[i] = g }); err != nil {
			return err
		}
		w := writer{session: c, sql: &s.sql}
		for t, tx := range txs {
			guards := stored[:len(tx)]
			stored = stored[len(tx):]
			committed[t] = slices.EqualFunc(tx, guards, func(op store.Op, g guard) bool { return int64(op.Version) == g.version })
			if !committed[t] {
				continue
			}
			for i, op := range tx {
				if err := w.apply(op, guards[i]); err != nil {
					return err
				}
			}
		}
		if w.deleted {
			return c.exec(s.sql.addDeletion)
		}
		return nil
	})
	if err != nil {
		return nil, wrap("commit", err)
	}
	return committed, nil
}

// A guard is where a record is and at what version; zero if it is absent.
type guard struct{ id, version int64 }

// A writer applies the operations of one commit.
type writer struct {
	*session
	sql     *statements
	version int64 // of all that it writes; drawn late, so that a commit without writes syncs nothing
	deleted bool
}

func (w *writer) apply(op store.Op, stored guard) error {
	exists := stored != guard{}
	if op.Kind == store.Delete && exists {
		w.deleted = true
		return w.exec(w.sql.delete, stored.id)
	}
	if op.Kind != store.Put {
		return nil
	}
	if w.version == 0 {
		if err := w.row(w.sql.nextVersion, nil, &w.version); err != nil {
			return err
		}
	}
	var queue, tenant, due any
	if op.Due.Queue != "" {
		queue, tenant, due = op.Due.Queue, []byte(op.Due.Tenant), op.Due.At.UnixMicro()
	}
	if exists {
		return w.exec(w.sql.update, w.version, int64(op.Lease), queue, tenant, due, op.Value, stored.id)
	}
	return w.exec(w.sql.insert, w.version, int64(op.Lease), queue, tenant, due, op.Value, []byte(op.Key))
}

// Claim implements [store.Store]. It takes the write lock only if a record is due.
func (s *Store) Claim(ctx context.Context, claim store.Claim) (store.Claimed, error) {
	var claimed store.Claimed
	var anyDue bool
	skip := hexList(claim.Skip)
	peek := func(c *session, forDue bool) error {
		var next sql.NullInt64
		err := c.row(s.sql.peek, []any{claim.Queue, claimed.Now.UnixMicro(), skip, forDue}, &anyDue, &next)
		claimed.Next = timeOf(next)
		return err
	}
	err := s.pool.read(ctx, func(c *session) error {
		claimed.Now = s.now()
		return peek(c, claim.Limit > 0)
	})
	if err == nil && anyDue {
		err = s.pool.write(ctx, func(c *session) (err error) {
			var version int64
			if err := c.row(s.sql.nextVersion, nil, &version); err != nil {
				return err
			}
			claimed.Now = s.now() // waiting for the lock must not shorten the lease
			until := claimed.Now.Add(claim.Lease).UnixMicro()
			claimed.Records, err = c.records(s.sql.claim, claim.Queue, claimed.Now.UnixMicro(), skip, version, until, claim.Limit)
			if err != nil {
				return err
			}
			return peek(c, false)
		})
	}
	if err != nil {
		return store.Claimed{}, wrap("claim", err)
	}
	return claimed, nil
}

// Count implements [store.Counter].
func (s *Store) Count(ctx context.Context, queue string, limit int) (store.Backlog, error) {
	var due, micros int64
	err := s.pool.read(ctx, func(c *session) error {
		return c.row(s.sql.count, []any{queue, s.now().UnixMicro(), limit}, &due, &micros)
	})
	return store.Backlog{Due: int(due), Age: time.Duration(micros) * time.Microsecond}, wrap("count", err)
}

func (s *Store) now() time.Time { return time.UnixMicro(s.clock.Now().UnixMicro()).UTC() }

// records runs a query whose rows are a key and a record's columns.
func (c *session) records(query string, args ...any) (records []store.Record, err error) {
	var key string
	var r row
	err = c.rows(query, args, r.dest(&key), func() { records = append(records, r.record(store.Key(key))) })
	if err != nil {
		return nil, err
	}
	return records, nil
}

// A row receives the columns of a record.
type row struct {
	version, lease int64
	queue, tenant  sql.NullString
	due            sql.NullInt64
	value          []byte
}

func (r *row) dest(first any) []any {
	return []any{first, &r.version, &r.lease, &r.queue, &r.tenant, &r.due, &r.value}
}

func (r *row) record(key store.Key) store.Record {
	return store.Record{
		Key:     key,
		Version: store.Version(r.version),
		Value:   r.value,
		Due:     store.Due{Queue: r.queue.String, Tenant: r.tenant.String, At: timeOf(r.due)},
		Lease:   store.Version(r.lease),
	}
}

func timeOf(micros sql.NullInt64) time.Time {
	if !micros.Valid {
		return time.Time{}
	}
	return time.UnixMicro(micros.Int64).UTC()
}

// hexList encodes byte strings as a JSON array for json_each and unhex.
func hexList[S ~string](list []S) string {
	size := len("[]")
	for _, s := range list {
		size += 2*len(s) + len(`"",`)
	}
	b := append(make([]byte, 0, size), '[')
	for i, s := range list {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(hex.AppendEncode(append(b, '"'), []byte(s)), '"')
	}
	return string(append(b, ']'))
}
