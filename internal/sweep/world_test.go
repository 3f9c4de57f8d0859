package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
)

const (
	tenant = "acme"
	desk   = "desk"  // the agent that answers
	draft  = "draft" // the agent that is edited, tested and published
	day    = 24 * time.Hour
	many   = 1 << 20
)

// A world is a runtime with every feature on, and a tenant that has used it.
type world struct {
	*turnkeep.Runtime
	ctx   context.Context // an owner's
	size  int
	rand  *rand.Rand
	clock *clock.Manual
	store *counted

	refs          []agent.Ref
	long          agent.Ref // with the long history
	connection    string
	toolIDs       []string // the even ones read
	first, latest release.Release
	testRun       string

	replies atomic.Int64
	replied chan struct{} // gets a value for a reply, if it has room
	after   func()        // checks or undoes the timed call
}

func newWorld(tb testing.TB, open func(testing.TB, clock.Clock) store.Store, size int) *world {
	w := &world{
		size: size, rand: rand.New(rand.NewPCG(*seed, 0)), replied: make(chan struct{}, 1),
		clock: clock.NewManual(time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)),
		ctx: agent.WithPrincipal(tb.Context(), agent.Principal{Kind: agent.Person, ID: "owner", Scopes: []string{
			agent.ScopeAdmin, agent.ScopeRead,
			appaction.ScopeReadActions, appaction.ScopeReadTools, appaction.ScopeWriteActions, appaction.ScopeWriteTools,
		}}),
	}
	w.store = &counted{Store: open(tb, w.clock)}
	stock := documents(w.listing())
	model := scripted.Model{
		scripted.On("look up", scripted.Call("tool_0", `{"subject": "{input}"}`), scripted.Say("{result}")),
		scripted.On("fail", scripted.Step{Err: agent.ErrModelRejected}),
		scripted.On("", scripted.Say(w.phrase(words))),
	}
	w.Runtime = expect.Must(turnkeep.New(w.store, turnkeep.Config{
		AgentID: desk,
		Sender:  agent.SenderFunc(w.send),
		Notify:  func(context.Context, agent.Notice) error { return nil },
		Limits:  debounce.Limits{Attempts: 1, MaxTurns: many},
		Monitors: monitor.Config{
			Documents: stock, Sweep: day,
			Limits: monitor.Limits{PerConversation: many, PerTenant: many, ToolsPerTenant: many},
		},
		Definitions: &definition.Config{
			Providers: map[string]agent.Provider{"scripted": model.Provider()},
			Actions: []agent.Action{{Name: "stock/read", Class: agent.Read, Run: func(context.Context, json.RawMessage) (json.RawMessage, error) {
				return json.RawMessage(stock), nil
			}}},
		},
		Apps:   &appaction.Config{Apps: []appaction.App{w.app("crm", fields*size)}},
		Logger: slog.New(slog.DiscardHandler),
	}))
	w.populate()
	return w
}

func (w *world) populate() {
	w.toolIDs = times(w, appTools, func(i int) string {
		w.connection = w.connect().ID
		return expect.Must(w.Apps.CreateTool(w.ctx, tenant, w.spec(i))).ID
	})
	times(w, appRuns, func(int) appaction.Result { return w.call(w.newRef(), reader, w.arguments(), appaction.StatusDone) })
	w.force(desk)
	shipped := times(w, releases, func(int) release.Release {
		expect.Must(w.Tests.Cancel(w.ctx, tenant, draft, w.startTests(w.save(draft))))
		return w.force(draft)
	})
	w.first, w.latest = shipped[0], shipped[len(shipped)-1]
	w.testRun = w.startTests(w.save(draft))

	w.long = w.newRef()
	expect.OK(w.Import(w.ctx, w.dialogue(w.long, history)...))
	w.refs = times(w, conversations, func(int) agent.Ref { return w.newRef() })
	var wg sync.WaitGroup
	for _, ref := range w.refs {
		m := w.message(ref, w.phrase(words))
		m.ID = "first"
		wg.Go(func() {
			expect.OK(w.Receive(w.ctx, m))
			expect.Must(w.Monitors.Arm(w.ctx, monitor.Watch{Ref: ref, Type: monitor.TimeWatch, Delay: 6 * day}))
		})
	}
	wg.Wait()
	w.settle()
	want(w.replies.Load(), int64(len(w.refs)))
}

// send loses the answer to a message that says so.
func (w *world) send(_ context.Context, m agent.Outgoing) ([]string, error) {
	if strings.HasPrefix(m.Text, "lost") {
		return nil, errors.New("connection reset")
	}
	w.replies.Add(1)
	select {
	case w.replied <- struct{}{}:
	default:
	}
	return []string{"sent-" + m.Key}, nil
}

// settle does the work that earlier cases have left.
func (w *world) settle() { expect.OK(w.clock.Play(w.ctx, time.Minute, w.RunDue)) }

// pass returns a pass of the workers after a wait, which must send n replies.
func (w *world) pass(wait time.Duration, n int) func() {
	w.clock.Advance(wait)
	before := w.replies.Load()
	w.after = func() { want(w.replies.Load()-before, int64(n)) }
	return func() { expect.Must(w.RunDue(w.ctx)) }
}

// documents is one document under every id.
type documents json.RawMessage

func (d documents) Get(context.Context, string, string, string) (json.RawMessage, error) {
	return json.RawMessage(d), nil
}

// counted counts the round trips to a store, but for the claims of the workers,
// and the records that they return.
type counted struct {
	store.Store
	trips, records atomic.Int64
}

func (s *counted) note(records int) {
	s.trips.Add(1)
	s.records.Add(int64(records))
}

func (s *counted) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	s.note(len(keys))
	return s.Store.Get(ctx, keys)
}

func (s *counted) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, err := s.Store.Scan(ctx, r)
	s.note(len(records))
	return records, err
}

func (s *counted) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	s.note(0)
	return s.Store.Commit(ctx, txs)
}

func (s *counted) Count(ctx context.Context, queue string, limit int) (store.Backlog, error) {
	s.note(0)
	return s.Store.(store.Counter).Count(ctx, queue, limit)
}

func want[T comparable](got, want T) {
	if got != want {
		panic(fmt.Sprintf("got %v, want %v", got, want))
	}
}

// listed insists that a list has something to show.
func listed[T any](page []T, _ string, err error) {
	expect.OK(err)
	want(len(page) > 0, true)
}
