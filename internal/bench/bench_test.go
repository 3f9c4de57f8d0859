package main

import (
	"context"
	"strings"
	"testing"
	"time"
)

// A hasty system answers each message at once, some number of times.
type hasty struct {
	*ledger
	times int
}

func (h hasty) Receive(_ context.Context, _, id, _ string) error {
	for range h.times {
		h.handled(time.Now(), id)
	}
	return nil
}

func (hasty) Settle() error { return nil }
func (hasty) Close() error  { return nil }

func TestABrokenSystemFailsItsRun(t *testing.T) {
	for want, times := range map[string]int{"4 messages were not handled": 0, "early": 1, "4 were repeated": 2} {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		paced := load{conversations: 2, fragments: 2, senders: 2, window: time.Hour, pause: 1}
		_, err := paced.run(ctx, "", func(_ context.Context, _ string, _ time.Duration, l *ledger) (system, error) {
			return hasty{l, times}, nil
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("answering %d times: %v, want an error with %q", times, err, want)
		}
	}
}

func TestTheBestPeerCounts(t *testing.T) {
	scoring := func(figure float64) contender {
		return contender{measure: func() (float64, error) { return figure, nil }}
	}
	l := &lab{options: options{runs: 3}}
	for better, want := range map[direction]float64{higher: 0.5, lower: 0.25} {
		if r, err := l.compare(better, scoring(4), scoring(8), scoring(1)); err != nil || r.Ratio != want {
			t.Errorf("4 against 8 and 1, higher is better %v: ratio %v, %v; want %v", better, r.Ratio, err, want)
		}
	}
}
