package engine

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/paging"
	"github.com/turnkeep/turnkeep/store"
)

const scanBatch = 200

// Order is the direction of a list.
type Order bool

const (
	Ascending  Order = false
	Descending Order = true
)

// List returns a page of the records under prefix and the cursor of the next,
// which is empty on the last. A cursor cannot lead outside the prefix.
func (db *DB) List(ctx context.Context, prefix store.Key, page agent.Page, order Order) (_ []store.Record, next string, _ error) {
	limit, err := paging.Limit(page)
	if err != nil {
		return nil, "", err
	}
	last, err := base64.RawURLEncoding.DecodeString(page.Cursor)
	if err != nil || len(prefix)+len(last) > store.MaxKeyBytes {
		return nil, "", fmt.Errorf("%w: cursor is not one that a list returned", agent.ErrInvalid)
	}
	r := Under(prefix, limit+1)
	if r.Reverse = bool(order); len(last) > 0 {
		r = after(r, prefix+store.Key(last))
	}
	records, err := db.scan(ctx, r)
	if err != nil {
		return nil, "", err
	}
	if len(records) > limit {
		records = records[:limit]
		next = base64.RawURLEncoding.EncodeToString([]byte(records[limit-1].Key[len(prefix):]))
	}
	return records, next, nil
}

// ListOf is [DB.List] with the values decoded. A record that cannot be is
// logged and left out.
func ListOf[T any](ctx context.Context, db *DB, prefix store.Key, page agent.Page, order Order) (_ []T, next string, _ error) {
	records, next, err := db.List(ctx, prefix, page, order)
	return DecodeAll[T](ctx, db, records), next, err
}

// DecodeAll decodes the records that exist. One that cannot be is logged and left out.
func DecodeAll[T any](ctx context.Context, db *DB, records []store.Record) []T {
	values := make([]T, 0, len(records))
	for _, r := range records {
		if len(r.Value) == 0 {
			continue
		}
		n := len(values)
		values = append(values, *new(T)) // decoding in place spares an allocation and a copy
		if err := Decode(r, &values[n]); err != nil {
			db.log.ErrorContext(ctx, "turnkeep: skipping a record", "error", err)
			values = values[:n]
		}
	}
	return values
}

// Each calls f with all the records of a range, r.Limit at a time, or a
// moderate number if that is 0. f ends the walk by returning false or an error.
func (db *DB) Each(ctx context.Context, r store.Range, f func([]store.Record) (more bool, err error)) error {
	r.Limit = cmp.Or(r.Limit, scanBatch)
	for {
		records, err := db.scan(ctx, r)
		if err != nil {
			return err
		}
		if len(records) == 0 {
			return nil
		}
		r = after(r, records[len(records)-1].Key)
		full := len(records) == r.Limit
		if more, err := f(records); err != nil || !more || !full {
			return err
		}
	}
}

func (db *DB) scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, err := db.Scan(ctx, r)
	switch {
	case err == nil:
		return records, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	db.noteFailure()
	return nil, Unavailable(err)
}

// after returns what is left of r once key has been read.
func after(r store.Range, key store.Key) store.Range {
	if r.Reverse {
		r.End = key
	} else {
		r.Start = key + "\x00"
	}
	return r
}
