package engine

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/store"
)

const (
	maxLanes     = 2 // groups under way: one decides while another waits for the store
	maxGroup     = 2048
	minShare     = 16 // fewer requests are not worth a second round trip
	storeTimeout = 30 * time.Second
)

// A request is a transition on its way through the loop.
type request struct {
	On
	f         func(*Tx) error
	guard     *guard
	doubt     bool
	conflicts int
	done      chan *sync.WaitGroup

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
	if g := db.enqueue(r); g != nil {
		unhook := context.AfterFunc(ctx, func() { db.abandon(r) })
		g.run()
		db.finish(g)
		db.leave()
		unhook()
	}
	select {
	case woken := <-r.done:
		woken.Done()
		return nil
	case <-ctx.Done():
		db.abandon(r)
		return context.Cause(ctx)
	}
}

// enqueue opens a lane for r if it can. If r is alone it returns r's group for
// the caller to run, which spares waking two threads. Workers' requests come in
// flocks, so they are left to gather.
func (db *DB) enqueue(r *request) *group {
	db.mu.Lock()
	defer db.mu.Unlock()
	db.waiting = append(db.waiting, r)
	if db.lanes == maxLanes || !db.free(r, nil) {
		return nil
	}
	if db.lanes++; len(db.waiting) == 1 && !r.Persist {
		return db.form()
	}
	go db.lane()
	return nil
}

// leave gives up a caller's lane, to a goroutine if anything waits.
func (db *DB) leave() {
	db.mu.Lock()
	defer db.mu.Unlock()
	if len(db.waiting) > 0 {
		go db.lane()
	} else {
		db.lanes--
	}
}

// abandon gives r up, and its group once no caller waits for that.
func (db *DB) abandon(r *request) {
	db.mu.Lock()
	defer db.mu.Unlock()
	select {
	case woken := <-r.done:
		woken.Done()
	default:
	}
	if g := r.group; g != nil && !r.abandoned {
		if g.callers--; g.callers == 0 {
			g.cancel()
		}
	}
	r.abandoned = true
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
		db.mu.Lock()
		g := db.form()
		db.mu.Unlock()
		if g == nil {
			return
		}
		g.run()
		db.finish(g)
		g.woken.Wait() // and so do those that come straight back
	}
}

// form makes a group of what waits, or else closes the lane. DB.mu is held.
//
// Callers that are answered together come back together, so a lane that took
// them all would leave the other idle for good. Past its share, it takes only
// requests that write to what it has.
func (db *DB) form() *group {
	g := &group{db: db}
	share, spare := max(minShare, (len(db.waiting)+db.grouped)/maxLanes), false
	db.waiting = slices.DeleteFunc(db.waiting, func(r *request) bool {
		if r.abandoned || len(g.requests) == maxGroup || !db.free(r, g) {
			return r.abandoned
		}
		if len(g.requests) >= share && db.free(r, nil) {
			spare = true
			return false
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
	if db.grouped += g.callers; spare && db.lanes < maxLanes {
		db.lanes++
		go db.lane()
	}
	g.ctx, g.cancel = context.WithTimeout(context.Background(), storeTimeout)
	return g
}

func (db *DB) finish(g *group) {
	g.cancel()
	db.mu.Lock()
	defer db.mu.Unlock()
	db.grouped -= len(g.requests)
	var again []*request
	for _, r := range g.requests {
		for _, k := range r.Keys {
			delete(db.busy, k)
		}
		if r.group = nil; r.again {
			again = append(again, r)
		} else if !r.abandoned {
			g.woken.Add(1)
			r.done <- &g.woken
		}
	}
	db.waiting = slices.Insert(db.waiting, 0, again...)
}
