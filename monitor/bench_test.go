package monitor_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
)

var crowd = flag.Int("monitors", 20_000, "how many armed monitors the larger case of BenchmarkHint has")

func onEachStore(b *testing.B, run func(*testing.B, func(testing.TB, clock.Clock) store.Store)) {
	b.Run("memory", func(b *testing.B) { run(b, stores.Memory) })
	b.Run("sqlite", func(b *testing.B) { run(b, stores.SQLite) })
	b.Run("postgres", func(b *testing.B) { run(b, stores.Postgres) })
}

// A lab is monitors that wake conversations, whose turns do nothing.
type lab struct {
	*monitor.Monitors
	b            *testing.B
	turns, reads atomic.Int64
	woken        chan struct{}
	ready        sync.Map // the documents that are done
}

func newLab(b *testing.B, s store.Store, c monitor.Config) *lab {
	l := &lab{b: b, woken: make(chan struct{}, 1)}
	db := engine.Open(s, nil)
	_, err := debounce.New(db, debounce.Config{Sender: &agenttest.Sender{}, Agent: agent.Func(func(context.Context, *agent.Turn) error {
		l.turns.Add(1)
		select {
		case l.woken <- struct{}{}:
		default:
		}
		return nil
	})})
	ok(b, err)
	c.Documents = l
	l.Monitors, err = monitor.New(db, c)
	ok(b, err)
	return l
}

func (l *lab) Get(_ context.Context, _, _, id string) (json.RawMessage, error) {
	l.reads.Add(1)
	if _, ready := l.ready.Load(id); ready {
		return json.RawMessage(done), nil
	}
	return json.RawMessage(running), nil
}

// nth spreads conversations over tenants, within the default limits.
func nth(i int) agent.Ref {
	return agent.Ref{Tenant: strconv.Itoa(i / 50), Conversation: strconv.Itoa(i)}
}

func ownDocument(i int) monitor.Watch {
	return with(jobDone(nth(i)), func(w *monitor.Watch) { w.ItemType, w.ItemID = "ct:jobs", strconv.Itoa(i) })
}

func inAnHour(i int) monitor.Watch { return reminder(nth(i), time.Hour) }

// armAll arms the watches from..to-1 and does their first checks.
func (l *lab) armAll(from, to int, watch func(int) monitor.Watch) {
	var g errgroup.Group
	g.SetLimit(1000)
	for i := from; i < to; i++ {
		g.Go(func() error { _, err := l.Arm(l.b.Context(), watch(i)); return err })
	}
	ok(l.b, g.Wait())
	_, err := l.RunDue(l.b.Context())
	ok(l.b, err)
}

func (l *lab) run() (stop func()) {
	ctx, cancel := context.WithCancel(l.b.Context())
	var wg sync.WaitGroup
	wg.Go(func() { _ = l.Run(ctx) })
	return func() { cancel(); wg.Wait() }
}

func BenchmarkArm(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func(testing.TB, clock.Clock) store.Store) {
		l := newLab(b, open(b, nil), monitor.Config{})
		b.ResetTimer()
		l.armAll(0, b.N, inAnHour)
	})
}

// An operation is one of many time watches that are due at once, to its finished turn.
func BenchmarkFire(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func(testing.TB, clock.Clock) store.Store) {
		c := clock.NewManual(start)
		l := newLab(b, open(b, c), monitor.Config{})
		l.armAll(0, b.N, inAnHour)
		c.Advance(time.Hour)
		b.ResetTimer()
		stop := l.run()
		for l.turns.Load() < int64(b.N) {
			<-l.woken
		}
		stop()
	})
}

// An operation is the sweep's check of one document that has not changed.
func BenchmarkSweep(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func(testing.TB, clock.Clock) store.Store) {
		c := clock.NewManual(start)
		l := newLab(b, open(b, c), monitor.Config{})
		l.armAll(0, b.N, ownDocument)
		b.ResetTimer()
		ok(b, c.Play(b.Context(), 5*time.Minute, l.RunDue))
		equal(b, "reads", l.reads.Load(), 2*int64(b.N))
	})
}

// An operation runs from a hint to the start of its turn, in real time, among
// other document watches. No sweep comes due meanwhile.
func BenchmarkHint(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func(testing.TB, clock.Clock) store.Store) {
		l, armed := newLab(b, open(b, nil), monitor.Config{Sweep: day}), 0
		for _, size := range []int{1000, *crowd} {
			l.armAll(armed, size, ownDocument)
			armed = size
			b.Run(fmt.Sprint("armed=", size), func(b *testing.B) {
				defer l.run()()
				var hints time.Duration
				var waits []time.Duration
				for b.Loop() {
					i := len(waits) * 7919 % size
					w := ownDocument(i)
					l.ready.Store(w.ItemID, true)
					began := time.Now()
					ok(b, l.DocumentChanged(b.Context(), w.Tenant, w.ItemType, w.ItemID))
					hints += time.Since(began)
					<-l.woken
					waits = append(waits, time.Since(began))

					b.StopTimer()
					l.ready.Delete(w.ItemID)
					w.Conversation = fmt.Sprint(size, "/", len(waits))
					_, err := l.Arm(b.Context(), w) // keeps the number armed
					ok(b, err)
					b.StartTimer()
				}
				slices.Sort(waits)
				b.ReportMetric(hints.Seconds()*1e3/float64(len(waits)), "hint-ms")
				b.ReportMetric(waits[len(waits)/2].Seconds()*1e3, "p50-ms")
				b.ReportMetric(waits[len(waits)*99/100].Seconds()*1e3, "p99-ms")
			})
		}
	})
}
