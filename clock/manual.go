package clock

import (
	"context"
	"slices"
	"sort"
	"sync"
	"time"
)

// Manual is a clock that stands still until it is moved.
type Manual struct {
	mu     sync.Mutex
	now    time.Time
	timers []*timer // by deadline, then by age
}

type timer struct {
	at time.Time
	f  func()
}

// NewManual returns a clock that shows start.
func NewManual(start time.Time) *Manual { return &Manual{now: start} }

// Now implements [Clock].
func (m *Manual) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// At implements [Clock].
func (m *Manual) At(at time.Time, f func()) (stop func() bool) {
	t := &timer{at, f}
	m.mu.Lock()
	i := sort.Search(len(m.timers), func(i int) bool { return m.timers[i].at.After(at) })
	m.timers = slices.Insert(m.timers, i, t)
	m.mu.Unlock()
	m.Advance(0)
	return func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		i := slices.Index(m.timers, t)
		if i >= 0 {
			m.timers = slices.Delete(m.timers, i, i+1)
		}
		return i >= 0
	}
}

// Advance moves the clock forward by d and calls the timers on the way, each
// at its own deadline. It does not wait for the work that they set off; for
// that, use [Manual.Play].
func (m *Manual) Advance(d time.Duration) { m.advanceTo(m.Now().Add(d)) }

// Play moves the clock forward by d, one deadline at a time, and lets the work
// that is due finish at each, the last instant included. runDue is an engine's
// RunDue method: it does what is due and returns the next deadline, or the
// zero time if there is none.
func (m *Manual) Play(ctx context.Context, d time.Duration, runDue func(context.Context) (time.Time, error)) error {
	end := m.Now().Add(d)
	for {
		next, err := runDue(ctx)
		if err != nil {
			return err
		}
		if next.IsZero() || next.After(end) {
			m.advanceTo(end)
			return nil
		}
		m.advanceTo(next)
	}
}

func (m *Manual) advanceTo(end time.Time) {
	for t := m.step(end); t != nil; t = m.step(end) {
		t.f()
	}
}

// step moves to the first timer that is due by end and removes it. If there is
// none it moves to end. The clock never goes back.
func (m *Manual) step(end time.Time) (due *timer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.timers) > 0 && !m.timers[0].at.After(end) {
		due, end = m.timers[0], m.timers[0].at
		m.timers = slices.Delete(m.timers, 0, 1)
	}
	if end.After(m.now) {
		m.now = end
	}
	return due
}
