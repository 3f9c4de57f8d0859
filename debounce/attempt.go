package debounce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// abandonAfter is how long an agent that was cancelled may take to return.
const abandonAfter = 2 * time.Second

// An attempt is one run of a turn under one lease, and the turn's backend.
type attempt struct {
	d    *Debouncer
	job  *engine.Job
	ref  agent.Ref
	head head // as the attempt began
	id   string
	now  time.Time

	// ctx ends when no effect may begin any more, even one to another contact.
	// The agent's context also ends with a hold.
	ctx, agentCtx context.Context
	cancel        context.CancelCauseFunc
	hold          context.CancelCauseFunc

	mu      sync.Mutex
	begun   map[string]int64 // the seq of each effect that has been let run and is not recorded
	idle    chan struct{}    // closed when there is none left
	refused bool             // the hold has stopped something
	cut     bool             // the end of ctx has
}

// serve makes one attempt at the turn that is due.
func (d *Debouncer) serve(ctx context.Context, job *engine.Job, ref agent.Ref, claimed *head) error {
	failures := d.db.Failures()
	route, unrouted := d.resolve(ctx, ref)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if unrouted == nil && route.Agent == nil {
		unrouted = errors.New("neither Config.Agent nor Route.Agent is set")
	}

	// The input comes with the transition that starts the turn.
	also := inputKeys(ref, claimed.Pending)
	if t := claimed.current(); t != nil {
		also = inputKeys(ref, t.Batches)
	}
	inputs := len(also)
	if d.db.Releases != nil && route.AgentID != "" {
		also = append(also, d.db.Releases.Key(ref.Tenant, route.AgentID))
	}
	type started struct {
		*attempt
		input []store.Record
	}
	on := job.On(also...)
	on.Claimed = &job.Record
	s, err := update(ctx, d, ref, on, func(c *conversation) (started, error) {
		if err := job.Fence(c.tx); err != nil {
			return started{}, err
		}
		t := c.start(job.Lease, &route, unrouted)
		if t == nil {
			return started{}, job.Release(c.tx)
		}
		input := make([]store.Record, inputs)
		for i, k := range also[:inputs] {
			input[i] = c.tx.Raw(k)
		}
		return started{&attempt{d: d, job: job, ref: ref, head: c.head, id: c.turnID(t), now: c.tx.Now}, input}, nil
	})
	if err != nil && ctx.Err() != nil {
		// The start may have committed, and must not count as a crash.
		return d.finish(job, ref, func(c *conversation) {
			if t := c.current(); t != nil && t.Running == job.Lease {
				c.endAttempt(t, err, true)
			}
		})
	}
	if s.attempt == nil {
		return err
	}

	err = s.run(ctx, &route, s.input)
	outage := d.db.Failures() != failures && (errors.Is(err, agent.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded))
	return s.finish(err, outage || ctx.Err() != nil)
}

// run has the agent respond, and returns when it and its effects have ended or
// have had their time.
func (a *attempt) run(ctx context.Context, route *Route, fetched []store.Record) error {
	ctx, stop := context.WithTimeout(ctx, a.d.cfg.Timeout)
	defer stop()
	a.ctx, a.cancel = context.WithCancelCause(ctx)
	defer a.cancel(agent.ErrFenced)
	ctx, a.hold = context.WithCancelCause(a.d.db.WithGuard(a.ctx, a.ref.Tenant, a.job.Key, a.notErased))
	a.agentCtx = ctx
	defer a.hold(agent.ErrFenced)
	if earlier, ok := a.d.running.Swap(a.ref, a); ok {
		earlier.(*attempt).cancel(agent.ErrFenced)
	}
	defer a.d.running.CompareAndDelete(a.ref, a)
	a.job.Watch(a.watch)
	if a.head.current().Held {
		return agent.ErrHeld
	}

	t, err := a.turn(ctx, route, fetched)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		err := errors.New("the agent ended its goroutine")
		defer func() { done <- err }()
		err = contain.Call(func() error {
			responder := route.Agent
			if wrap := a.d.cfg.Middleware; wrap != nil {
				responder = wrap(responder)
			}
			return t.Run(ctx, a, responder)
		})
	}()
	err = a.await(done)
	if cause := context.Cause(a.ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", cause, err)
	} else if err == nil && cause != nil && a.wasCut() {
		err = cause // the agent swallowed the refusal
	}
	a.cancel(agent.ErrFenced)
	a.awaitEffects()
	return err
}

func (a *attempt) wasCut() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.cut
}

func (a *attempt) await(done <-chan error) error {
	select {
	case err := <-done:
		return err
	case <-a.ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(abandonAfter):
		return context.Cause(a.ctx)
	}
}

// awaitEffects lets calls that the agent left behind record their outcome.
func (a *attempt) awaitEffects() {
	a.mu.Lock()
	if len(a.begun) == 0 {
		a.mu.Unlock()
		return
	}
	idle := make(chan struct{})
	a.idle = idle
	a.mu.Unlock()
	select {
	case <-idle:
	case <-time.After(abandonAfter):
	}
}

// finish records how the attempt ended. A blameless failure uses no attempt.
func (a *attempt) finish(err error, blameless bool) error {
	a.mu.Lock()
	running, refused := slices.Collect(maps.Values(a.begun)), a.refused
	a.mu.Unlock()
	if err != nil && !blameless && !errors.Is(err, agent.ErrHeld) {
		a.logFailure(err)
	}
	return a.d.finish(a.job, a.ref, func(c *conversation) {
		// What was journalled for a caller who had given up never ran.
		for _, o := range slices.Clone(c.Open) {
			if o.Owner == int64(a.job.Lease) && !slices.Contains(running, o.Seq) {
				c.close(o.Seq, outcome{status: agent.StatusNotSent})
			}
		}
		if t := c.current(); t != nil && refused && t.Held {
			c.endAttempt(t, agent.ErrHeld, false)
		} else if t != nil {
			c.endAttempt(t, err, blameless)
		}
	})
}

// logFailure leaves out the agent's error, which may quote the contact. The
// error is kept with the turn.
func (a *attempt) logFailure(err error) {
	log := a.d.db.Log().With("tenant", a.ref.Tenant, "conversation", a.ref.Conversation, "turn", a.id)
	if p, ok := errors.AsType[*contain.PanicError](err); ok {
		log = log.With("stack", string(p.Stack))
	}
	log.Warn("turnkeep: an attempt failed", "attempt", a.head.current().Failures+1, "type", cmp.Or(engine.ErrorKind(err), fmt.Sprintf("%T", err)))
}

// watch notices a hold that another process has committed.
func (a *attempt) watch(r store.Record) {
	var h head
	if engine.Decode(r, &h) == nil && h.current() != nil && h.current().Held {
		a.hold(agent.ErrHeld)
	}
}

// holdLocally tells a turn of its hold at once, if it runs in this process.
func (c *conversation) holdLocally(id string) {
	c.tx.After(func() {
		if a, ok := c.d.running.Load(c.ref); ok && a.(*attempt).id == id {
			a.(*attempt).hold(agent.ErrHeld)
		}
	})
}

// notErased keeps other features from writing about a conversation that is gone.
func (a *attempt) notErased(tx *engine.Tx) error {
	var h head
	if tx.Get(a.job.Key, &h); h.Epoch != a.head.Epoch {
		return engine.ErrErasing
	}
	return nil
}
