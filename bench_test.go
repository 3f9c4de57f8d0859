package turnkeep_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/store"
)

// counting is a store that counts the calls to it.
type counting struct {
	store.Store
	reads, commits atomic.Int64
}

func (s *counting) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	s.reads.Add(1)
	return s.Store.Get(ctx, keys)
}

func (s *counting) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	s.reads.Add(1)
	return s.Store.Scan(ctx, r)
}

func (s *counting) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	s.commits.Add(1)
	return s.Store.Commit(ctx, txs)
}

// countedHost serves one definition: as a release, or fixed in the configuration.
// It has answered once, so its caches are warm.
func countedHost(t testing.TB, open func(testing.TB, clock.Clock) store.Store, released bool) (*host, *counting) {
	s := &counting{}
	h := newHost(t, func(c clock.Clock) store.Store { s.Store = open(t, c); return s }, func(c *turnkeep.Config) {
		if !released {
			c.Agent = expect.Must(expect.Must(definition.NewBuilder(*c.Definitions)).Build(saying("one")))
			c.Definitions = nil
		}
	})
	if released {
		h.ship(saying("one"))
	}
	h.say("hello")
	s.reads.Store(0)
	s.commits.Store(0)
	return h, s
}

func TestFindingTheReleaseCostsATurnNoRoundTrip(t *testing.T) {
	trips := func(released bool) [2]int64 {
		h, s := countedHost(t, stores.Memory, released)
		for range 5 {
			expect.Equal(t, h.say("hello"), "one")
		}
		return [2]int64{s.reads.Load(), s.commits.Load()}
	}
	expect.Equal(t, trips(true), trips(false))
}

// BenchmarkTurns takes 500 conversations at once from a message to a scripted
// model's reply.
func BenchmarkTurns(b *testing.B) {
	const conversations = 500
	for _, s := range []struct {
		name string
		open func(testing.TB, clock.Clock) store.Store
	}{{"memory", stores.Memory}, {"postgres", stores.Postgres}} {
		for _, source := range []string{"fixed", "release"} {
			b.Run(s.name+"/"+source, func(b *testing.B) {
				h, counts := countedHost(b, s.open, source == "release")
				turns := 0
				for b.Loop() {
					var wg sync.WaitGroup
					for range conversations {
						turns++
						m := turnkeep.Message{Tenant: tenant, Conversation: strconv.Itoa(turns), Text: "hello"}
						wg.Go(func() { expect.OK(h.Receive(b.Context(), m)) })
					}
					wg.Wait()
					h.play(time.Minute)
				}
				expect.Equal(b, len(h.sender.Sent()), 1+turns)
				b.ReportMetric(float64(turns)/b.Elapsed().Seconds(), "turns/s")
				b.ReportMetric(float64(counts.reads.Load())/float64(turns), "reads/turn")
				b.ReportMetric(float64(counts.commits.Load())/float64(turns), "commits/turn")
			})
		}
	}
}
