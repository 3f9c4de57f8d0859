package postgres

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

const (
	// Workers poll every second, which finds later due times soon enough.
	hintHorizon = 2 * time.Second

	hintGap     = 50 * time.Millisecond
	hintTimeout = time.Second
)

// An announcer sends hints apart from commits, at once when idle and otherwise
// merged. A transaction that notifies holds a server-wide lock while it commits,
// so commits that carried their own hints would go to disk one at a time.
type announcer struct {
	send    func(ctx context.Context, queues []string)
	closed  chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	pending map[string]bool
	active  bool // run is running
	closing bool
}

func newAnnouncer(send func(context.Context, []string)) *announcer {
	return &announcer{send: send, closed: make(chan struct{}), pending: map[string]bool{}}
}

func (a *announcer) add(queue string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closing {
		return
	}
	a.pending[queue] = true
	if !a.active {
		a.active = true
		a.running.Go(a.run)
	}
}

func (a *announcer) run() {
	for queues := a.take(); len(queues) > 0; queues = a.take() {
		ctx, cancel := context.WithTimeout(context.Background(), hintTimeout)
		a.send(ctx, queues)
		cancel()
		select {
		case <-time.After(hintGap):
		case <-a.closed:
		}
	}
}

func (a *announcer) take() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	queues := slices.Collect(maps.Keys(a.pending))
	clear(a.pending)
	a.active = len(queues) > 0
	return queues
}

// close sends what is pending and waits for that.
func (a *announcer) close() {
	a.mu.Lock()
	if !a.closing {
		a.closing = true
		close(a.closed)
	}
	a.mu.Unlock()
	a.running.Wait()
}

// notify names queues on the schema's channel. A lost hint costs only a delay.
func (s *Store) notify(ctx context.Context, queues []string) {
	params := [][]byte{[]byte(s.schema), arrayOf(pgtype.TextOID, queues)}
	_ = s.call(ctx, "SELECT pg_notify($1, queue) FROM unnest($2::text[]) queue", params, func(*pgconn.ResultReader) {})
}
