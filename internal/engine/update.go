package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/store"
)

// On says what a transition works on, and how.
type On struct {
	Tenant string

	// Keys are the records that callers contend for. Transitions that share
	// one run in order, so they never conflict within a process.
	Keys []store.Key

	// Also are further records to fetch in the same round trip.
	Also []store.Key

	// Claimed is one of Keys as a claim has just left it. It spares a transition
	// that writes the record from reading it, unless it has changed since.
	Claimed *store.Record

	// Once is for a transition that is not idempotent. It writes a record
	// under an operation id, so that after a lost answer the loop returns the
	// result of the run that committed instead of committing another.
	Once bool

	// Persist waits out an outage, until the context ends. Otherwise a few
	// quick tries end in [agent.ErrUnavailable].
	Persist bool

	erasing bool // may run while the tenant is being erased
}

const (
	quickTries     = 3
	operationLife  = 24 * time.Hour
	longestBackoff = time.Second
)

// Update runs the transition f and returns once its writes are durable. If f
// fails, nothing is written. A transition that writes nothing costs one read.
//
// f runs on another goroutine, perhaps several times and perhaps after ctx has
// ended, so it hands out its findings through its result alone. It must not
// block. After [agent.ErrUnavailable] or a context's error it may have committed.
func Update[T any](ctx context.Context, db *DB, on On, f func(*Tx) (T, error)) (T, error) {
	if on.Once {
		f = once(on.Tenant, f)
	}
	var result, zero T
	err := db.do(ctx, on, func(tx *Tx) (err error) {
		result, err = f(tx)
		return err
	})
	if err != nil {
		return zero, err
	}
	return result, nil
}

// Do is [Update] without a result.
func (db *DB) Do(ctx context.Context, on On, f func(*Tx) error) error {
	_, err := Update(ctx, db, on, func(tx *Tx) (struct{}, error) { return struct{}{}, f(tx) })
	return err
}

// Read fetches records in a round trip that it shares with other callers.
// An absent record has no value.
func (db *DB) Read(ctx context.Context, tenant string, keys ...store.Key) ([]store.Record, error) {
	return Update(ctx, db, On{Tenant: tenant, Also: keys}, func(tx *Tx) ([]store.Record, error) {
		records := make([]store.Record, len(keys))
		for i, key := range keys {
			records[i] = tx.Raw(key)
		}
		return records, nil
	})
}

// once keeps each run's result in memory and stores only the run's number, so
// that operation records hold nothing that an erasure would have to find.
func once[T any](tenant string, f func(*Tx) (T, error)) func(*Tx) (T, error) {
	type run struct {
		result T
		after  []func()
	}
	var runs []run
	key := Key(tenant, "op", rand.Text())
	return func(tx *Tx) (T, error) {
		if n := 0; tx.Doubt && tx.Get(key, &n) {
			tx.after = runs[n].after
			return runs[n].result, nil
		}
		result, err := f(tx)
		if err == nil && tx.writes {
			tx.Create(key, len(runs))
			tx.Expire(key, tx.Now.Add(operationLife))
			runs = append(runs, run{result, tx.after})
		}
		return result, err
	}
}

func (db *DB) do(ctx context.Context, on On, f func(*Tx) error) error {
	if err := CheckTenant(on.Tenant); err != nil {
		return err
	}
	r := &request{On: on, f: f, done: make(chan *sync.WaitGroup, 1)}
	r.Also = slices.Clip(r.Also)
	if g, ok := ctx.Value(guardKey{db}).(*guard); ok && g.tenant == on.Tenant {
		r.guard, r.Also = g, append(r.Also, g.key)
	}
	for try := 1; ; try++ {
		if err := db.submit(ctx, r); err != nil {
			return err
		}
		if r.outage == nil {
			for _, f := range r.after {
				f()
			}
			return r.err
		}
		if !on.Persist && try == quickTries {
			return Unavailable(r.outage)
		}
		if err := Sleep(ctx, Backoff(try, 5*time.Millisecond, longestBackoff)); err != nil {
			return errors.Join(err, Unavailable(r.outage))
		}
	}
}

// Unavailable marks an error of the store.
func Unavailable(err error) error { return fmt.Errorf("%w: %w", agent.ErrUnavailable, err) }

type guardKey struct{ db *DB }

type guard struct {
	tenant string
	key    store.Key
	check  func(*Tx) error
}

// WithGuard returns a context in which each of the tenant's transitions that
// writes must also pass check, which reads key. It is how a turn's fence
// reaches the writes that other features make on its behalf.
func (db *DB) WithGuard(ctx context.Context, tenant string, key store.Key, check func(*Tx) error) context.Context {
	return context.WithValue(ctx, guardKey{db}, &guard{tenant, key, check})
}

// Backoff returns the delay after the nth failure: first, doubling up to most.
func Backoff(n int, first, most time.Duration) time.Duration {
	for ; n > 1 && first < most; n-- {
		first *= 2
	}
	return min(first, most)
}

// Sleep waits for d of real time, or returns the cause of ctx's end.
func Sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
