package testkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/wire"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/testkit/internal/redact"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
	"github.com/turnkeep/turnkeep/testkit/internal/tape"
	"github.com/turnkeep/turnkeep/testkit/internal/world"
)

// Limits in real time.
const (
	turnGrace       = 150 * time.Second // on top of the agent's own limit
	repetitionLimit = 30 * time.Minute
)

// A sandbox is one repetition of a test: the production path on a store and a
// clock of its own, between a script and a transcript.
type sandbox struct {
	*wire.System // Monitors is nil unless they are live

	subject  *subject
	test     *script.Test
	meter    meter
	used     []atomic.Bool // the test's mocks, in any repetition
	recorder *tape.Recorder
	player   *tape.Player

	ctx  context.Context
	halt context.CancelCauseFunc // see [meter] for what the cause means

	clock   *clock.Manual
	zone    *time.Location
	world   *world.World
	actions func() []agent.Action
	due     time.Time // no work is due before; zero for never

	mu       sync.Mutex
	events   []*Event
	redactor redact.Redactor
	studied  int   // how many of the events' inputs it has seen
	answered []int // how often each mock has
	calls    map[site]int
	menu     []agent.Option // the last one sent
	usage    agent.Usage
	turns    int       // that the agent has begun
	turnEnds time.Time // the latest of them, in real time
	findings           // about the script's present turn
}

// findings are what the production path has told of a turn.
type findings struct {
	ignored  string
	failure  string // an error of the agent's own
	gaveUp   string // why the turn's last attempt failed, if it did
	outage   error  // of the latest request to the model
	breaches []string
	effects  []*Event

	toolError string // the first that the test did not ask for
}

type sandboxKey struct{}

// assemble builds the production path, with its clock at start.
func (s *sandbox) assemble(tenant string, start time.Time) (err error) {
	s.clock, s.zone = clock.NewManual(start), zoneOf(start)
	s.calls, s.answered = map[site]int{}, make([]int, len(s.test.Mocks))
	s.world = world.New(tenant, s.test, s.documentChanged)
	cfg := wire.Config{Program: s.subject.program, Debounce: debounce.Config{
		Agent: s, AgentID: "test-agent", Sender: s, Resolve: s.resolve, OnFate: s.onFate, Logger: silent,
		Channel: debounce.Channel{Kind: s.test.Channel, Window: new(windowOf(s.test))},
		Limits:  debounce.Limits{Timeout: s.subject.timeLimit + turnGrace + time.Second, Drain: time.Nanosecond},
	}}
	if s.test.LiveMonitors {
		everyType := func(context.Context, string, string) (bool, error) { return true, nil }
		cfg.Monitor = &monitor.Config{Documents: watched{s}, Published: everyType, Functions: s.subject.host.Functions}
	}
	s.System, err = wire.New(memory.New(memory.Options{Clock: s.clock}), cfg)
	s.actions = sync.OnceValue(func() []agent.Action { return append(s.sessionActions(), s.monitorActions()...) })
	return err
}

// zoneOf names a time's offset the same way on every machine.
func zoneOf(t time.Time) *time.Location {
	if _, offset := t.Zone(); offset != 0 {
		return time.FixedZone(t.Format("UTC-07:00"), offset)
	}
	return time.UTC
}

// sessionActions returns the actions that work on the test's own conversation and data.
func (s *sandbox) sessionActions() []agent.Action {
	sources := action.Config{Documents: s.world, Contacts: s.world, Variables: s.world}
	if s.Monitors != nil {
		sources.ReadOnlyTypes = map[string]action.DocumentReader{monitor.DocumentType: s.Monitors.Reader()}
	}
	own := slices.DeleteFunc(action.Builtins(sources), func(a agent.Action) bool { return a.Name == action.HTTP || a.Composite })
	return append(own, s.Debounce.PauseAction(), s.Debounce.ReplyDelayAction())
}

func (s *sandbox) monitorActions() []agent.Action {
	if s.Monitors == nil {
		return nil
	}
	return append(s.Monitors.Actions(), s.Monitors.ModelTools()...)
}

// Prototypes describe the actions that a sandbox has its own of. They belong to
// one that runs no test.
var (
	prototypes        = sync.OnceValue(func() []agent.Action { return idle().actions() })
	monitorPrototypes = sync.OnceValue(func() []agent.Action { return idle().monitorActions() })
)

func idle() *sandbox {
	s := &sandbox{subject: &subject{}, test: &script.Test{LiveMonitors: true}}
	if err := s.assemble("", time.Now()); err != nil {
		panic(err) // the configuration is constant
	}
	return s
}

// enter returns the context under which nothing leaves the sandbox.
func (s *sandbox) enter(ctx context.Context) context.Context {
	ctx = engine.WithSandbox(context.WithValue(ctx, sandboxKey{}, s), s.DB)
	ctx = action.WithScope(ctx, action.Scope{Ref: s.world.Ref()})
	return agent.InterceptModel(agent.Intercept(ctx, s.intercept), s.generate)
}

func (s *sandbox) resolve(context.Context, agent.Ref) (debounce.Route, error) {
	return debounce.Route{Contact: s.world.Contact(), Location: s.zone}, nil
}

func (s *sandbox) documentChanged(ctx context.Context, itemType, id string) error {
	if s.Monitors == nil {
		return nil
	}
	return s.Monitors.DocumentChanged(ctx, s.world.Ref().Tenant, itemType, id)
}

// watched is the test's documents as monitors read them, outside any call.
type watched struct{ s *sandbox }

func (w watched) Get(ctx context.Context, tenant, itemType, id string) (json.RawMessage, error) {
	data, err := w.s.world.Get(ctx, tenant, itemType, id)
	if errors.Is(err, world.ErrForeign) {
		w.s.breach("a monitor: " + err.Error())
		err = agent.ErrNotFound
	}
	return data, err
}

// Respond watches an attempt of the agent.
func (s *sandbox) Respond(ctx context.Context, t *agent.Turn) error {
	limit := s.subject.timeLimit + turnGrace
	s.mu.Lock()
	if clear(s.calls); t.Attempt == 1 {
		s.turns++
		s.turnEnds = time.Now().Add(limit)
		for _, in := range t.Fragments {
			if in.Kind == agent.KindEvent {
				s.add(&Event{Kind: EventWake, Text: in.Text})
			}
		}
	}
	overrun := time.AfterFunc(time.Until(s.turnEnds), func() { s.halt(fmt.Errorf("a turn took longer than %v", limit)) })
	s.mu.Unlock()
	defer overrun.Stop()

	err := contain.Call(func() error { return s.subject.Respond(ctx, t) })
	if err == nil || s.ctx.Err() != nil || errors.Is(err, agent.ErrHeld) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(&Event{Kind: EventError, Error: err.Error()})
	// A retry may make up for an outage, or for a failure that the test asked for.
	if _, asked := errors.AsType[*mockError](err); unavailable(err) {
		s.outage = err
	} else if !asked {
		s.failure = err.Error()
	}
	return err
}

// Send captures a message.
func (s *sandbox) Send(_ context.Context, m agent.Outgoing) ([]string, error) {
	e := &Event{Kind: EventReply, Text: m.Text}
	var menu []agent.Option
	for _, part := range m.Parts {
		if part.Kind == agent.PartMenu {
			menu = append(menu, part.Options...)
		} else {
			e.Text += fmt.Sprintf("\n[%s %s %s]", part.Kind, part.Name, part.URL)
		}
	}
	for _, option := range menu {
		e.Options = append(e.Options, option.Label)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.Ref() != s.world.Ref() {
		e.Kind, e.To = EventMessage, m.Conversation
	} else if s.world.Said(m.Message); menu != nil {
		s.menu = menu
	}
	s.add(e)
	return []string{fmt.Sprint("sent-", len(s.events))}, nil
}

func (s *sandbox) onFate(change debounce.FateChange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch to := change.To; {
	case to.State == debounce.Ignored && to.Reason != debounce.ReasonNotInput:
		s.ignored = to.Reason
	case to.State == debounce.Failed:
		s.gaveUp = to.Reason
	}
}

// add appends an event. The caller holds the lock.
func (s *sandbox) add(e *Event) {
	e.At = s.clock.Now().In(s.zone)
	s.events = append(s.events, e)
}

func (s *sandbox) breach(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.breaches, what) {
		s.breaches = append(s.breaches, what)
	}
}
