package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/turnkeep/turnkeep/store"
)

// Count implements [store.Counter].
func (s *Store) Count(ctx context.Context, queue string, limit int) (b store.Backlog, _ error) {
	var now []byte
	if !s.serverTime {
		now = bigint(s.clock.Now().UnixMicro())
	}
	err := s.call(ctx, s.sql.count, [][]byte{[]byte(queue), bigint(int64(limit)), now}, func(rows *pgconn.ResultReader) {
		for rows.NextRow() {
			columns := rows.Values()
			b = store.Backlog{Due: int(bigintOf(columns[0])), Age: time.Duration(bigintOf(columns[1])) * time.Microsecond}
		}
	})
	if err != nil {
		return store.Backlog{}, fmt.Errorf("postgres: count: %w", err)
	}
	return b, nil
}
