package engine

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

// A Queue is one kind of due work, with workers of its own.
type Queue struct {
	Name        string
	Concurrency int           // jobs at once in this process; 64 by default
	Lease       time.Duration // 15 s by default; renewed every third of it
	Drain       time.Duration // how long jobs may go on after Run's context ends

	// Handle does a job and ends with [Job.Finish] or [Job.Release]. Its
	// context has the values of Run's, and ends with the lease or the drain.
	//
	// If it fails or panics, that is logged and the record comes back when the
	// lease lapses, or at once in a shutdown. Losing the lease is no failure.
	Handle func(context.Context, *Job) error
}

// Serve adds a queue to those that [DB.Run] and [DB.RunDue] work on.
func (db *DB) Serve(q Queue) {
	q.Concurrency = cmp.Or(q.Concurrency, 64)
	q.Lease = cmp.Or(q.Lease, 15*time.Second)
	db.workers = append(db.workers, &worker{Queue: q, db: db})
}

// Run works on every queue until ctx ends, then drains and returns nil.
// It waits out outages.
func (db *DB) Run(ctx context.Context) error {
	var wg sync.WaitGroup
	for _, w := range db.workers {
		wg.Go(func() { w.run(ctx) })
	}
	if n, ok := db.Store.(store.Notifier); ok {
		wg.Go(func() { db.listen(ctx, n) })
	}
	wg.Wait()
	return nil
}

// RunDue does all the work that is due, and all that this makes due, and
// returns when more will be: the zero time for never.
func (db *DB) RunDue(ctx context.Context) (time.Time, error) {
	var next time.Time
	// It is over when every queue has been found idle since the last job.
	for i, idle := 0, 0; idle < len(db.workers); i++ {
		worked, due, err := db.workers[i%len(db.workers)].pass(ctx)
		if err != nil {
			return time.Time{}, err
		}
		if idle++; worked {
			idle, next = 0, time.Time{}
		} else if !due.IsZero() && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next, nil
}

func (db *DB) listen(ctx context.Context, n store.Notifier) {
	for {
		err := n.Listen(ctx, func(queue string) { db.hint(queue, db.Clock().Now()) })
		if Sleep(ctx, pollInterval) != nil {
			return
		}
		db.log.DebugContext(ctx, "turnkeep: listening to the store again", "error", err)
	}
}

// hint tells a queue's worker of a record that is due at a time of the store's Clock.
func (db *DB) hint(queue string, at time.Time) {
	for _, w := range db.workers {
		if w.Name == queue {
			w.hint(at)
		}
	}
}
