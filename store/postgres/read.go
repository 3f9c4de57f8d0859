package postgres

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/turnkeep/turnkeep/store"
)

const selectRecords = "SELECT version, lease, due, key, queue, tenant, value FROM "

// The columns of selectRecords.
const (
	colVersion = iota
	colLease
	colDue
	colKey
	colQueue
	colTenant
	colValue
)

func recordOf(key store.Key, columns [][]byte) store.Record {
	r := store.Record{
		Key:     key,
		Version: store.Version(bigintOf(columns[colVersion])),
		Value:   bytes.Clone(columns[colValue]),
		Lease:   store.Version(bigintOf(columns[colLease])),
	}
	if queue := columns[colQueue]; queue != nil {
		r.Due = store.Due{Queue: string(queue), Tenant: string(columns[colTenant]), At: timeOf(bigintOf(columns[colDue]))}
	}
	return r
}

// A trailer is the row without a key that ends the answers of get and claim.
// Its head and next are [never] if there is no such time.
type trailer struct{ now, head, next int64 }

const never = math.MaxInt64

// eachRecord calls f with each row but the trailer, which it returns.
func eachRecord(rows *pgconn.ResultReader, f func(columns [][]byte)) (end trailer) {
	for rows.NextRow() {
		if columns := rows.Values(); columns[colKey] != nil {
			f(columns)
		} else {
			end = trailer{bigintOf(columns[colVersion]), bigintOf(columns[colLease]), bigintOf(columns[colDue])}
		}
	}
	return end
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	// Sorted keys spare the server most of its sorting, and find their rows again.
	order, sorted := make([]int, len(keys)), make([]store.Key, len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Compare(keys[i], keys[j]) })
	for n, i := range order {
		sorted[n] = keys[i]
	}

	var end trailer
	records := make([]store.Record, len(keys))
	err := s.call(ctx, s.sql.get, [][]byte{arrayOf(pgtype.ByteaOID, sorted)}, func(rows *pgconn.ResultReader) {
		for i, key := range keys {
			records[i] = store.Record{Key: key}
		}
		end = eachRecord(rows, func(columns [][]byte) {
			key := columns[colKey]
			n := sort.Search(len(sorted), func(n int) bool { return sorted[n] >= store.Key(key) })
			for ; n < len(sorted) && sorted[n] == store.Key(key); n++ {
				records[order[n]] = recordOf(sorted[n], columns)
			}
		})
	})
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("postgres: get: %w", err)
	}
	return records, timeOf(s.now(end.now)), nil
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	backward := []byte{0}
	if r.Reverse {
		backward[0] = 1
	}
	records, _, err := s.list(ctx, s.sql.scan, []byte(r.Start), []byte(r.End), bigint(int64(r.Limit)), backward)
	if err != nil {
		return nil, fmt.Errorf("postgres: scan: %w", err)
	}
	return records, nil
}

// list calls a function that returns records.
func (s *Store) list(ctx context.Context, sql string, params ...[]byte) (records []store.Record, end trailer, err error) {
	err = s.call(ctx, sql, params, func(rows *pgconn.ResultReader) {
		records = nil
		end = eachRecord(rows, func(columns [][]byte) {
			records = append(records, recordOf(store.Key(columns[colKey]), columns))
		})
	})
	return records, end, err
}

// now returns the store's time, given the server's.
func (s *Store) now(server int64) int64 {
	if s.serverTime {
		return server
	}
	return s.clock.Now().UnixMicro()
}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }
