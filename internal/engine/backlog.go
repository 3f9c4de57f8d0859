package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnkeep/turnkeep/store"
)

// maxBacklog bounds the cost of measuring a store that is already behind.
const maxBacklog = 100_000

// Backlog measures the queues that db serves and the named ones.
func (db *DB) Backlog(ctx context.Context, queues ...string) (map[string]store.Backlog, error) {
	counter, ok := db.Store.(store.Counter)
	if !ok {
		return nil, fmt.Errorf("%w: the store %T is no store.Counter", errors.ErrUnsupported, db.Store)
	}
	all := map[string]store.Backlog{}
	for _, w := range db.workers {
		all[w.Name] = store.Backlog{}
	}
	for _, queue := range queues {
		all[queue] = store.Backlog{}
	}
	for queue := range all {
		b, err := counter.Count(ctx, queue, maxBacklog)
		if err != nil {
			return nil, Unavailable(err)
		}
		all[queue] = b
	}
	return all, nil
}
