package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/store"
)

const (
	pollInterval = time.Second     // finds what other processes made due
	settleGrace  = 5 * time.Second // for cancelled jobs to hand their work back
)

// Resting between claims makes them fewer and larger. Each job earns some rest,
// as far as claims cost anything, and a light load never uses up the credit.
const (
	restPerJob  = 5 * time.Millisecond
	longestRest = 20 * time.Millisecond
	restCredit  = 100 * time.Millisecond
)

// A worker serves one queue.
type worker struct {
	Queue
	db *DB

	mu     sync.Mutex
	shifts []*shift // under Run, which hints wake
}

// A shift is one call of Run or RunDue on a queue.
type shift struct {
	*worker
	ctx          context.Context // of the call
	work, settle context.Context // of its jobs, once it is open
	close        func()
	jobs         sync.WaitGroup
	wake         chan struct{}

	// Guarded by worker.mu.
	share   share
	blocked bool      // a job's end may make room for work that is due
	alarm   time.Time // on the store's Clock
	disarm  func() bool
}

func (w *worker) begin(ctx context.Context) *shift {
	return &shift{worker: w, ctx: ctx, share: share{slots: w.Concurrency}}
}

// open readies the shift for jobs, which most passes never need. Once ctx ends
// they get the drain, then a cancellation, then a moment to settle.
func (s *shift) open() {
	if s.work != nil {
		return
	}
	settle, stopSettle := context.WithCancel(context.WithoutCancel(s.ctx))
	work, stopWork := context.WithCancelCause(settle)
	unhook := context.AfterFunc(s.ctx, func() {
		_ = Sleep(settle, s.Drain) // cut short only when the shift is over
		stopWork(ErrShutdown)
		_ = Sleep(settle, settleGrace)
		stopSettle()
	})
	s.work, s.settle, s.wake = work, settle, make(chan struct{}, 1)
	s.close = func() { unhook(); stopSettle() }
}

// end waits for the shift's jobs.
func (s *shift) end() {
	if s.jobs.Wait(); s.close != nil {
		s.close()
	}
}

func (w *worker) run(ctx context.Context) {
	s := w.begin(ctx)
	s.open()
	defer s.end()
	w.mu.Lock()
	w.shifts = append(w.shifts, s)
	w.mu.Unlock()
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.shifts = slices.DeleteFunc(w.shifts, func(other *shift) bool { return other == s })
		s.setAlarm(time.Time{})
	}()

	rest, rested := -restCredit, time.Now()
	for failures := 0; ctx.Err() == nil; {
		c, err := s.claim()
		if err != nil {
			if failures++; failures == 1 && ctx.Err() == nil {
				w.db.log.WarnContext(ctx, "turnkeep: waiting for the store", "queue", w.Name, "error", err)
			}
			_ = Sleep(ctx, Backoff(failures, 50*time.Millisecond, pollInterval)) // the loop checks ctx
			continue
		}
		failures = 0
		if c.more {
			continue
		}
		if c.stream {
			earned := min(time.Duration(c.jobs)*restPerJob, 40*c.took, longestRest)
			rest = max(rest-time.Since(rested), -restCredit) + earned
			rested = time.Now()
			time.Sleep(rest)
		}
		s.wait(ctx, c.patience)
	}
}

// pass works until nothing is due or running.
func (w *worker) pass(ctx context.Context) (worked bool, next time.Time, err error) {
	s := w.begin(ctx)
	defer s.end()
	for ctx.Err() == nil {
		c, err := s.claim()
		if err != nil {
			return worked, time.Time{}, Unavailable(err)
		}
		worked = worked || c.jobs > 0
		if c.blocked {
			s.wait(ctx, c.patience)
		} else if !c.more {
			return worked, c.next, nil
		}
	}
	return worked, time.Time{}, context.Cause(ctx)
}

func (s *shift) wait(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-s.wake:
	case <-timer.C:
	case <-ctx.Done():
	}
}

func (s *shift) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (w *worker) hint(at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range w.shifts {
		if s.alarm.IsZero() || at.Before(s.alarm) {
			s.setAlarm(at)
		}
	}
}

func (s *shift) setAlarm(at time.Time) {
	if s.disarm != nil {
		s.disarm()
	}
	if s.alarm, s.disarm = at, nil; !at.IsZero() {
		s.disarm = s.db.Clock().At(at, s.signal)
	}
}

// A haul is what one claim brought.
type haul struct {
	jobs     int
	more     bool // claim again at once
	blocked  bool // due work may be waiting for a slot
	stream   bool // jobs come close together, so a rest would gather some
	next     time.Time
	took     time.Duration
	patience time.Duration // the longest wait before the next claim
}

func (s *shift) claim() (haul, error) {
	began := time.Now()
	s.mu.Lock()
	s.setAlarm(time.Time{})
	select {
	case <-s.wake: // this claim serves it
	default:
	}
	p := s.share.plan(began)
	s.blocked = p.blocked
	s.mu.Unlock()
	h := haul{blocked: p.blocked, patience: p.patience}
	if p.limit == 0 {
		return h, nil
	}

	ctx, cancel := context.WithTimeout(cmp.Or(s.work, s.ctx), storeTimeout)
	defer cancel()
	local := s.db.Clock().Now()
	var got store.Claimed
	err := contain.Call(func() (err error) {
		got, err = s.db.Claim(ctx, store.Claim{Queue: s.Name, Skip: p.skip, Limit: p.limit, Lease: s.Lease})
		return err
	})
	if err != nil {
		s.db.noteFailure()
		return h, err
	}
	h.jobs, h.next, h.took = len(got.Records), got.Next, time.Since(began)
	h.stream = h.jobs > 1 || h.jobs == 1 && !h.next.IsZero() && h.next.Sub(got.Now) < longestRest
	s.mu.Lock()
	h.more = s.share.claimed(p, got.Records, h.took)
	s.mu.Unlock()
	h.blocked = h.blocked && !h.more
	if !got.Next.IsZero() {
		s.hint(local.Add(got.Next.Sub(got.Now)))
	}
	for _, r := range got.Records {
		s.open()
		s.jobs.Go(func() { s.handle(&Job{Record: r, Now: got.Now.UTC()}, began) })
	}
	return h, nil
}

func (s *shift) handle(j *Job, claimed time.Time) {
	ctx, cancel := context.WithCancelCause(s.work)
	j.db, j.lease, j.settle, j.cancel = s.db, s.Lease, s.settle, cancel
	j.leased(claimed)
	err := contain.Call(func() error { return s.Handle(ctx, j) })
	j.end()
	if err != nil && s.work.Err() != nil {
		err = j.Finish(func(tx *Tx) error {
			tx.Schedule(j.Key, s.Name, tx.Now)
			return nil
		})
	}
	if err != nil && !errors.Is(err, agent.ErrFenced) && !errors.Is(err, ErrErasing) {
		s.db.log.ErrorContext(ctx, "turnkeep: work failed and will be tried again", "queue", s.Name, "record", Parts(j.Key), "error", err)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.share.done(j.Tenant()); s.blocked {
		s.signal()
	}
}
