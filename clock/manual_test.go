package clock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/clock"
)

var start = time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)

func TestAdvanceCallsEachTimerAtItsDeadline(t *testing.T) {
	m := clock.NewManual(start)
	var called []time.Duration
	at := func(d time.Duration) func() bool {
		return m.At(start.Add(d), func() { called = append(called, m.Now().Sub(start)) })
	}
	at(3)
	at(9)
	stopFirst, stopSecond := at(1), at(2)
	at(-5) // already due
	if !stopSecond() {
		t.Error("a waiting timer could not be stopped")
	}
	m.Advance(5)
	m.Advance(-2)
	if diff := cmp.Diff([]time.Duration{0, 1, 3}, called); diff != "" || stopFirst() || m.Now().Sub(start) != 5 {
		t.Errorf("at %v, calls (-want +got):\n%s", m.Now(), diff)
	}
}

func TestPlayStopsAtEveryDeadlineUpToTheLastInstant(t *testing.T) {
	m := clock.NewManual(start)
	var passes []time.Duration
	err := m.Play(t.Context(), 6, func(context.Context) (time.Time, error) {
		passes = append(passes, m.Now().Sub(start))
		return m.Now().Add(3), nil
	})
	if diff := cmp.Diff([]time.Duration{0, 3, 6}, passes); diff != "" || err != nil {
		t.Errorf("%v; passes (-want +got):\n%s", err, diff)
	}

	broken := errors.New("broken")
	err = m.Play(t.Context(), time.Hour, func(context.Context) (time.Time, error) { return time.Time{}, broken })
	if !errors.Is(err, broken) || m.Now().Sub(start) != 6 {
		t.Errorf("got %v at %v, want the pass's error and a clock that stood still", err, m.Now())
	}
}
