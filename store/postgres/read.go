package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/turnkeep/turnkeep/store"
)

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	found, end, err := s.query(ctx, s.sql.get, byteStrings(keys))
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("postgres: get: %w", err)
	}
	index := make(map[store.Key]int, len(found))
	for i, r := range found {
		index[r.Key] = i
	}
	records := make([]store.Record, len(keys))
	given := make([]bool, len(found))
	for i, key := range keys {
		j, ok := index[key]
		if !ok {
			records[i].Key = key
			continue
		}
		records[i] = found[j]
		if given[j] {
			records[i].Value = bytes.Clone(found[j].Value)
		}
		given[j] = true
	}
	return records, timeOf(s.now(end.now)), nil
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, _, err := s.query(ctx, s.sql.scan, []byte(r.Start), []byte(r.End), r.Limit, r.Reverse)
	if err != nil {
		return nil, fmt.Errorf("postgres: scan: %w", err)
	}
	return records, nil
}

// A trailer is the row without a key that ends the answers of get and claim.
type trailer struct {
	now        int64
	head, next pgtype.Int8
}

// query calls one of the schema's functions that return records.
func (s *Store) query(ctx context.Context, sql string, args ...any) (records []store.Record, end trailer, err error) {
	args = append([]any{s.mode}, args...)
	err = retry(ctx, func() error {
		records = nil
		rows, err := s.pool.Query(ctx, sql, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		var (
			version     int64
			lease, due  pgtype.Int8
			queue       pgtype.Text
			key, tenant pgtype.DriverBytes
			value       []byte
		)
		columns := []any{&version, &lease, &due, &key, &queue, &tenant, &value}
		for rows.Next() {
			if err := rows.Scan(columns...); err != nil {
				return err
			}
			if key == nil {
				end = trailer{now: version, head: lease, next: due}
				continue
			}
			r := store.Record{Key: store.Key(key), Version: store.Version(version), Value: value, Lease: store.Version(lease.Int64)}
			if queue.Valid {
				r.Due = store.Due{Queue: queue.String, Tenant: string(tenant), At: timeOf(due.Int64)}
			}
			records = append(records, r)
		}
		return rows.Err()
	})
	return records, end, err
}

// retry repeats a call that the server rolled back in favour of another, as it
// does where the host's default isolation is stricter than read committed.
func retry(ctx context.Context, call func() error) error {
	const serializationFailure, deadlockDetected = "40001", "40P01"
	for ctx.Err() == nil {
		err := call()
		pgErr, ok := errors.AsType[*pgconn.PgError](err)
		if !ok || pgErr.Code != serializationFailure && pgErr.Code != deadlockDetected {
			return err
		}
	}
	return ctx.Err()
}

// now returns the store's time, given the server's.
func (s *Store) now(server int64) int64 {
	if s.serverTime {
		return server
	}
	return s.clock.Now().UnixMicro()
}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

// byteStrings never returns nil, which pgx would send as NULL.
func byteStrings[S ~string](strings []S) [][]byte {
	out := make([][]byte, len(strings))
	for i, s := range strings {
		out[i] = []byte(s)
	}
	return out
}
