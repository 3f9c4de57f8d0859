package engine

import (
	"context"
	"runtime"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

const (
	maxLanes     = 2 // groups under way: one decides while another waits for the store
	maxGroup     = 512
	storeTimeout = 30 * time.Second
)

// A request is a transition on its way through the loop.
type request struct {
	On
	f         func(*Tx) error
	guard     *guard
	doubt     bool
	conflicts int
	done      chan struct{}

	// Guarded by DB.mu.
	group     *group // that has it now
	abandoned bool

	// The outcome.
	again  bool  // it must run in another group
	outage error // the store failed
	err    error // the transition failed
	after  []func()
}

// submit queues r and waits for its outcome. Whatever is queued when a lane
// comes free forms the next group, so grouping adds no delay.
func (db *DB) submit(ctx context.Context, r *request) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	db.mu.Lock()
	db.waiting = append(db.waiting, r)
	if db.lanes < maxLanes && db.free(r, nil) {
		db.lanes++
		go db.lane()
	}
	db.mu.Unlock()

	select {
	case <-r.done:
		return nil
	case <-ctx.Done():
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	r.abandoned = true
	if g := r.group; g != nil {
		if g.callers--; g.callers == 0 {
			g.cancel()
		}
	}
	return context.Cause(ctx)
}

// free reports whether no group but g is working on r's keys.
func (db *DB) free(r *request, g *group) bool {
	return !slices.ContainsFunc(r.Keys, func(k store.Key) bool {
		owner := db.busy[k]
		return owner != nil && owner != g
	})
}

// lane runs groups until none is left for it.
func (db *DB) lane() {
	for {
		runtime.Gosched() // callers that are ready to run join this group
		g := db.take()
		if g == nil {
			return
		}
		g.run()
		db.finish(g)
	}
}

func (db *DB) take() *group {
	db.mu.Lock()
	defer db.mu.Unlock()
	g := &group{db: db}
	db.waiting = slices.DeleteFunc(db.waiting, func(r *request) bool {
		if r.abandoned || len(g.requests) == maxGroup || !db.free(r, g) {
			return r.abandoned
		}
		for _, k := range r.Keys {
			db.busy[k] = g
		}
		r.group, g.requests = g, append(g.requests, r)
		return true
	})
	if g.callers = len(g.requests); g.callers == 0 {
		db.lanes--
		return nil
	}
	g.ctx, g.cancel = context.WithTimeout(context.Background(), storeTimeout)
	return g
}

func (db *DB) finish(g *group) {
	g.cancel()
	db.mu.Lock()
	defer db.mu.Unlock()
	var again []*request
	for _, r := range g.requests {
		for _, k := range r.Keys {
			delete(db.busy, k)
		}
		if r.group = nil; r.again {
			again = append(again, r)
		} else {
			r.done <- struct{}{}
		}
	}
	db.waiting = slices.Insert(db.waiting, 0, again...)
}
