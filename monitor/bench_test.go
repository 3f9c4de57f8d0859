package monitor_test

import (
	"context"
	"encoding/json"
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
	"github.com/turnkeep/turnkeep/internal/pgtest"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
)

func onEachStore(b *testing.B, run func(*testing.B, func(testing.TB, clock.Clock) store.Store)) {
	b.Run("memory", func(b *testing.B) { run(b, stores.Memory) })
	b.Run("sqlite", func(b *testing.B) { run(b, stores.SQLite) })
	b.Run("postgres", func(b *testing.B) { run(b, durablePostgres) })
}

// durablePostgres waits for the disk, which the tests' own server does not.
func durablePostgres(t testing.TB, c clock.Clock) store.Store {
	s, err := postgres.Open(t.Context(), pgtest.Private(t, "fsync=on").URL, postgres.Options{Clock: c})
	ok(t, err)
	t.Cleanup(func() { ok(t, s.Close()) })
	return s
}

// A lab is monitors that wake conversations, whose turns do nothing.
type lab struct {
	*monitor.Service
	b            *testing.B
	turns, reads atomic.Int64
	woken        chan struct{}
	ready        sync.Map // the documents that are done, by tenant and id
}

func newLab(b *testing.B, s store.Store) *lab {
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
	l.Service, err = monitor.New(db, monitor.Config{Documents: l})
	ok(b, err)
	return l
}

func (l *lab) Get(_ context.Context, tenant, _, id string) (json.RawMessage, error) {
	l.reads.Add(1)
	if _, ready := l.ready.Load([2]string{tenant, id}); ready {
		return json.RawMessage(done), nil
	}
	return json.RawMessage(running), nil
}

// nth spreads conversations over tenants, within the default limits.
func nth(i int) agent.Ref {
	return agent.Ref{Tenant: strconv.Itoa(i / 50), Conversation: strconv.Itoa(i)}
}

func inAnHour(i int) monitor.Watch { return reminder(nth(i), time.Hour) }

// armAll arms n watches and does their first checks.
func (l *lab) armAll(n int, watch func(int) monitor.Watch) {
	var g errgroup.Group
	g.SetLimit(1000)
	for i := range n {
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
		l := newLab(b, open(b, nil))
		b.ResetTimer()
		l.armAll(b.N, inAnHour)
	})
}

// An operation is one of many time watches that are due at once, to its finished turn.
func BenchmarkFire(b *testing.B) {
	onEachStore(b, func(b *testing.B, open func(testing.TB, clock.Clock) store.Store) {
		c := clock.NewManual(start)
		l := newLab(b, open(b, c))
		l.armAll(b.N, inAnHour)
		c.Advance(time.Hour)
		b.ResetTimer()
		stop := l.run()
		for l.turns.Load() < int64(b.N) {
			<-l.woken
		}
		stop()
	})
}
