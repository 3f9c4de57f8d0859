package fakeprovider_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
)

const booked = "All booked."

var (
	trip = scripted.Model{
		scripted.On("again", scripted.Say("Hello again.")),
		scripted.On("",
			scripted.Say("Booking.").And("weather", "").And("prices", "").And("flight", "").And("package", ""),
			scripted.Call("car", "").And("weather", ""),
			scripted.Say(booked)),
	}
	chat     = agent.Ref{Conversation: "chat"}
	errCrash = errors.New("the process has died")
)

// A scene is a turn with parallel calls, which a mishap strikes at its nth
// step. Steps are the moments before and after each request to the model, each
// tool and each send, and for a crash each commit as well.
type scene struct {
	mishap string
	n      int32
	steps  atomic.Int32

	mu   sync.Mutex
	done []string // writes and replies
}

// A process is one replica in a scene.
type process struct {
	store.Store
	*scene
	chats *debounce.Debouncer
	dead  atomic.Bool
}

func (p *process) step(ctx context.Context) error {
	if p.steps.Add(1) == p.n {
		switch p.mishap {
		case "takeover":
			return p.chats.Receive(ctx, agent.Message{Conversation: chat.Conversation, Author: agent.FromHuman, Text: "Mine."})
		case "timeout":
			<-ctx.Done()
			return ctx.Err()
		default:
			p.dead.Store(true)
		}
	}
	if p.dead.Load() {
		return errCrash
	}
	return nil
}

// between runs f between two steps.
func between[T any](ctx context.Context, p *process, f func() (T, error)) (zero T, _ error) {
	if err := p.step(ctx); err != nil {
		return zero, err
	}
	v, err := f()
	if err := p.step(ctx); err != nil {
		return zero, err
	}
	return v, err
}

func (p *process) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if p.mishap != "crash" {
		return p.Store.Commit(ctx, txs)
	}
	return between(ctx, p, func() ([]bool, error) { return p.Store.Commit(ctx, txs) })
}

func (p *process) Claim(ctx context.Context, c store.Claim) (store.Claimed, error) {
	if p.dead.Load() {
		return store.Claimed{}, errCrash
	}
	return p.Store.Claim(ctx, c)
}

func (s *scene) record(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done = append(s.done, what)
}

func (p *process) tool(name string, class agent.Class) agent.Action {
	return agent.Action{Name: name, Class: class, Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		return between(ctx, p, func() (json.RawMessage, error) {
			if class == agent.Write {
				p.record(name)
			}
			return json.RawMessage(`"ok"`), nil
		})
	}}
}

func (s *scene) newProcess(db store.Store, model agent.Model) *process {
	p := &process{Store: db, scene: s}
	both := agent.Action{Name: "package", Composite: true, Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		if _, err := agent.Invoke(ctx, p.tool("hotel", agent.Write), nil); err != nil {
			return nil, err
		}
		return agent.Invoke(ctx, p.tool("tour", agent.Write), nil)
	}}
	p.chats = expect.Must(debounce.New(p, debounce.Config{
		Agent: expect.Must(loop.New(loop.Config{
			Model: agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
				return between(ctx, p, func() (agent.ModelResponse, error) { return model.Generate(ctx, req) })
			}),
			Tools:   []agent.Action{p.tool("weather", agent.Read), p.tool("prices", agent.Read), p.tool("flight", agent.Write), p.tool("car", agent.Write), both},
			Timeout: 4 * time.Second,
		})),
		Sender: agent.SenderFunc(func(ctx context.Context, m agent.Outgoing) ([]string, error) {
			return between(ctx, p, func() ([]string, error) { s.record(m.Text); return []string{m.Key}, nil })
		}),
		Logger: slog.New(slog.DiscardHandler),
	}))
	return p
}

// runFor runs the process for a stretch of the bubble's time.
func (p *process) runFor(t *testing.T, d time.Duration) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	check(t, p.chats.Run(ctx))
}

func TestAMishapAtAnyStepLeavesAnAcceptedHistoryAndRepeatsNothing(t *testing.T) {
	models := map[string]agent.Model{}
	for name, d := range dialects {
		server := d.serve(t, trip)
		models[name] = expect.Must(d.New(server.InProcess()))
		t.Cleanup(func() {
			if refusals := server.Refusals(); len(refusals) > 0 {
				t.Errorf("%s refused: %q", name, refusals)
			}
		})
	}
	stride := int32(1)
	if racing() {
		stride = 5
	}
	for name := range models {
		for _, mishap := range []string{"takeover", "timeout", "crash"} {
			n := int32(1)
			for struck := true; struck && !t.Failed(); n += stride {
				t.Run(fmt.Sprintf("%s/%s/%d", name, mishap, n), func(t *testing.T) {
					struck = false
					synctest.Test(t, func(t *testing.T) { struck = (&scene{mishap: mishap, n: n}).play(t, models, name) })
				})
			}
			if n < 22 && !t.Failed() {
				t.Errorf("%s: only %d steps were tried", mishap, n)
			}
		}
	}
}

// play reports whether the turn had an nth step.
func (s *scene) play(t *testing.T, models map[string]agent.Model, provider string) bool {
	t.Helper()
	db := memory.New()
	// The second process has no mishap, and shows its last request to both providers.
	var seen agent.ModelRequest
	calm := &scene{}
	second := calm.newProcess(db, agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
		seen = req
		return models[provider].Generate(ctx, req)
	}))
	check(t, second.chats.Receive(t.Context(), agent.Message{Conversation: chat.Conversation, ID: "1", Text: "Book my trip."}))
	s.newProcess(db, models[provider]).runFor(t, 4*time.Second)
	second.runFor(t, time.Minute)

	struck, done := s.steps.Load() >= s.n, slices.Sorted(slices.Values(append(s.done, calm.done...)))
	if len(slices.Compact(slices.Clone(done))) != len(done) {
		t.Errorf("something was repeated: %q", done)
	}
	// A crash or a timeout may lose the effect that it cuts, and the rest of that tool.
	least := map[string]int{"timeout": 3, "crash": 3}[s.mishap]
	if !struck {
		least = 5
	}
	fate := expect.Must(second.chats.Fate(t.Context(), chat, "1"))
	if len(done) < least || s.mishap != "takeover" && fate.State != debounce.Answered {
		t.Errorf("done: %q, fate %+v", done, fate)
	}

	check(t, second.chats.Resume(t.Context(), chat, debounce.ResumeOptions{}))
	check(t, second.chats.Receive(t.Context(), agent.Message{Conversation: chat.Conversation, Text: "Me again."}))
	second.runFor(t, time.Minute)
	if !slices.Contains(calm.done, "Hello again.") {
		t.Fatal("the next turn was not answered")
	}
	for _, model := range models {
		expect.Must(model.Generate(t.Context(), seen))
	}
	checkTruthful(t, seen.Messages, done)
	return struck
}

// checkTruthful compares what the model is told with what happened.
func checkTruthful(t *testing.T, messages []agent.ModelMessage, done []string) {
	t.Helper()
	for i, m := range messages {
		if m.Role == agent.RoleAssistant && m.Text != "" && !slices.Contains(done, m.Text) {
			t.Errorf("the model seems to have said %q", m.Text)
		}
		for k, call := range m.Calls {
			write, ok := map[string]string{"flight": "flight", "package": "hotel", "car": "car"}[call.Name]
			result, happened := messages[i+1+k], slices.Contains(done, write)
			if ok && (!happened && !result.Failed || happened && result.Failed && !strings.Contains(result.Text, "have taken effect")) {
				t.Errorf("%s happened: %v, but the model reads %q", write, happened, result.Text)
			}
		}
	}
}
