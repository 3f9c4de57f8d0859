// Package debounce gives a conversation one answer per thought, one turn at a
// time, and silence while a human is talking.
//
// [Debouncer.Receive] makes a message durable and restarts the conversation's
// reply window. When the contact has been silent for the whole window,
// [Debouncer.Run] gives everything pending to the agent as one [agent.Turn].
// A message from the host's team pauses the agent, even in the middle of a turn.
//
// Any number of processes may share a store. All methods are safe for
// concurrent use, and all but Run and RunDue work in a process that runs no turns.
package debounce

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

const (
	turnQueue   = "turn"
	noticeQueue = "turn.notice"
)

// A Debouncer takes in messages and runs turns.
type Debouncer struct {
	cfg     Config
	db      *engine.DB
	notices *engine.Outbox[notice]
	running sync.Map // agent.Ref to *attempt, in this process
}

// New returns a Debouncer that keeps its state in s.
func New(s store.Store, cfg Config) (*Debouncer, error) {
	if s == nil {
		return nil, fmt.Errorf("%w: the store is nil", agent.ErrInvalid)
	}
	cfg = cfg.withDefaults()
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	d := &Debouncer{cfg: cfg, db: engine.Open(s, cfg.Logger)}
	d.db.Inbox = inbox{d}
	d.notices = engine.NewOutbox(d.db, noticeQueue, d.notify)
	if cfg.Sender != nil {
		d.db.Serve(engine.Queue{Name: turnQueue, Concurrency: cfg.Concurrency, Lease: cfg.Lease, Drain: cfg.Drain, Handle: d.handle})
	}
	return d, nil
}

// Run runs turns, delivers notices and applies retention until ctx ends. It
// then gives running turns [Config.Drain] to finish, cancels the rest, hands
// their input back and returns nil. It waits out outages of the store.
func (d *Debouncer) Run(ctx context.Context) error {
	if err := d.cfg.canRun(); err != nil {
		return err
	}
	return d.db.Run(ctx)
}

// RunDue is one pass of [Debouncer.Run], for tests and cron jobs. It returns
// when nothing is due any more, with the store's time at which something will
// be, or the zero time. It fits [clock.Manual.Play].
func (d *Debouncer) RunDue(ctx context.Context) (next time.Time, err error) {
	if err := d.cfg.canRun(); err != nil {
		return time.Time{}, err
	}
	return d.db.RunDue(ctx)
}

// Backlog returns the work that is due and that no process has begun, by queue:
// "turn" counts conversations, and other features add their own. It asks the
// store, which must be a [store.Counter], and counts up to 100,000 a queue.
func (d *Debouncer) Backlog(ctx context.Context) (map[string]store.Backlog, error) {
	return d.db.Backlog(ctx, turnQueue)
}

// handle does whatever made a conversation due.
func (d *Debouncer) handle(ctx context.Context, job *engine.Job) error {
	var h head
	if err := engine.Decode(job.Record, &h); err != nil {
		return err
	}
	ref, now := refOf(job.Key), engine.InstantOf(job.Now)
	switch {
	case h.Erasing:
		return d.finishErasure(ctx, ref)
	case reached(h.turnDue(), now):
		return d.serve(ctx, job, ref, &h)
	case reached(h.SweepAt, now):
		return d.sweep(ctx, job, ref, &h)
	}
	// Loading a conversation ends its pause or gives up on a send, if it is time.
	return d.finish(job, ref, func(*conversation) {})
}

// reached reports whether a deadline is set and has come.
func reached(deadline, now engine.Instant) bool { return deadline != 0 && deadline <= now }

// earliest returns the first of the deadlines that are set, or 0.
func earliest(deadlines ...engine.Instant) (first engine.Instant) {
	for _, at := range deadlines {
		if at != 0 && (first == 0 || at < first) {
			first = at
		}
	}
	return first
}
