package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/monitor"
)

const createRecords = `CREATE TABLE IF NOT EXISTS records (
	tenant TEXT NOT NULL,
	type   TEXT NOT NULL,
	id     TEXT NOT NULL,
	data   TEXT NOT NULL, -- a JSON object
	PRIMARY KEY (tenant, type, id)
)`

// records is the host's own data, as [action.Documents]. Its SQL suits both databases.
type records struct {
	db       *sql.DB
	monitors *monitor.Service
}

func (r *records) Get(ctx context.Context, tenant, itemType, id string) (json.RawMessage, error) {
	var data []byte
	err := sql.ErrNoRows
	if !strings.Contains(itemType+id, "\x00") { // PostgreSQL's text cannot hold it
		err = r.db.QueryRowContext(ctx, `SELECT data FROM records WHERE tenant = $1 AND type = $2 AND id = $3`, tenant, itemType, id).Scan(&data)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return nil, notFound(itemType, id)
	}
	return data, err
}

func notFound(itemType, id string) error {
	return fmt.Errorf("%w: %s %q", agent.ErrNotFound, itemType, id)
}

func (r *records) Search(ctx context.Context, tenant string, q action.Query) (found []action.Document, next string, err error) {
	err = r.matching(ctx, tenant, q, func(d action.Document) bool {
		if len(found) == q.Limit {
			next = d.ID
			return false
		}
		found = append(found, d)
		return true
	})
	return found, next, err
}

func (r *records) Count(ctx context.Context, tenant string, q action.Query) (n int, err error) {
	q.Cursor = ""
	err = r.matching(ctx, tenant, q, func(action.Document) bool { n++; return true })
	return n, err
}

// matching reads through a type's records. Give a large type columns and indexes.
func (r *records) matching(ctx context.Context, tenant string, q action.Query, yield func(action.Document) bool) error {
	rows, err := r.db.QueryContext(ctx, `SELECT id, data FROM records WHERE tenant = $1 AND type = $2 AND id >= $3 ORDER BY id`, tenant, q.Type, q.Cursor)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var d action.Document
		if err := rows.Scan(&d.ID, (*[]byte)(&d.Data)); err != nil {
			return err
		}
		if q.Matches(d.Data) && !yield(d) {
			break
		}
	}
	return rows.Err()
}

func (r *records) Create(ctx context.Context, tenant, itemType string, data json.RawMessage) (string, error) {
	id := rand.Text()
	return id, r.insert(ctx, tenant, itemType, id, string(data))
}

func (r *records) insert(ctx context.Context, tenant, itemType, id, data string) error {
	_, err := r.write(ctx, `INSERT INTO records VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`, tenant, itemType, id, data)
	return err
}

func (r *records) Update(ctx context.Context, tenant, itemType, id string, patch json.RawMessage) (json.RawMessage, error) {
	return r.change(ctx, tenant, itemType, id, func(old json.RawMessage) (json.RawMessage, error) { return action.Patch(old, patch) })
}

// change replaces a record with f of it, and starts over if another writer came between.
func (r *records) change(ctx context.Context, tenant, itemType, id string, f func(json.RawMessage) (json.RawMessage, error)) (json.RawMessage, error) {
	for {
		old, err := r.Get(ctx, tenant, itemType, id)
		if err != nil {
			return nil, err
		}
		data, err := f(old)
		if err != nil {
			return nil, err
		}
		const update = `UPDATE records SET data = $4 WHERE tenant = $1 AND type = $2 AND id = $3 AND data = $5`
		if done, err := r.write(ctx, update, tenant, itemType, id, string(data), string(old)); done || err != nil {
			return data, err
		}
	}
}

func (r *records) Delete(ctx context.Context, tenant, itemType, id string) error {
	done, err := r.write(ctx, `DELETE FROM records WHERE tenant = $1 AND type = $2 AND id = $3`, tenant, itemType, id)
	if err == nil && !done {
		return notFound(itemType, id)
	}
	return err
}

// write runs a statement on one record and, if that changed, tells its watches.
func (r *records) write(ctx context.Context, statement, tenant, itemType, id string, more ...any) (changed bool, _ error) {
	result, err := r.db.ExecContext(ctx, statement, append([]any{tenant, itemType, id}, more...)...)
	if err != nil {
		return false, err
	}
	if n, err := result.RowsAffected(); n == 0 || err != nil {
		return false, err
	}
	if err := r.monitors.DocumentChanged(ctx, tenant, itemType, id); err != nil {
		// The write stands, so this is no error of the caller's.
		slog.Warn("a changed document's watches wait for the next sweep", "error", err)
	}
	return true, nil
}
