package formattest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

const (
	tenant = "acme"
	desk   = "desk"
)

var owner = agent.Principal{Kind: agent.Person, ID: "owner", Scopes: []string{
	agent.ScopeAdmin, agent.ScopeRead,
	appaction.ScopeReadActions, appaction.ScopeReadTools, appaction.ScopeWriteActions, appaction.ScopeWriteTools,
}}

// A host is a service with every feature on.
type host struct {
	*turnkeep.Runtime
	t     *testing.T
	ctx   context.Context
	db    *sqlite.Store
	clock *clock.Manual
	docs  action.MemoryDocuments
	price int  // what the action "price" answers
	down  bool // the team's pager, and the second half of the Go agent

	paged atomic.Int32 // notices of a pause that the team has had

	mu      sync.Mutex
	effects []string
}

func newHost(t *testing.T, path string, now time.Time) *host {
	h := &host{t: t, ctx: agent.WithPrincipal(t.Context(), owner), clock: clock.NewManual(now), price: 10}
	h.db = expect.Must(sqlite.Open(t.Context(), path, sqlite.Options{Clock: h.clock}))
	t.Cleanup(func() { expect.OK(h.db.Close()) })
	h.Runtime = expect.Must(turnkeep.New(h.db, turnkeep.Config{
		AgentID: desk,
		Agent:   agent.Func(h.replyTwice),
		Resolve: func(_ context.Context, ref agent.Ref) (route debounce.Route, _ error) {
			if ref.Conversation == "retrying" {
				route.AgentID = "in-go"
			}
			return route, nil
		},
		Sender: agent.SenderFunc(func(_ context.Context, m agent.Outgoing) ([]string, error) {
			h.note("%s: %s", m.Conversation, m.Text)
			return nil, nil
		}),
		Notify: func(_ context.Context, n agent.Notice) error {
			if h.down {
				return errDown
			}
			if n.Kind == agent.NoticePaused {
				h.paged.Add(1)
			}
			return nil
		},
		Definitions: &definition.Config{
			Providers: map[string]agent.Provider{"scripted": {New: script}},
			Documents: &h.docs,
			Actions: []agent.Action{{Name: "price", Class: agent.Read, Run: func(context.Context, json.RawMessage) (json.RawMessage, error) {
				return json.Marshal(map[string]int{"price": h.price})
			}}},
		},
		Apps: &appaction.Config{Apps: []appaction.App{{ID: "log", Actions: []appaction.Action{{
			Name:  "add",
			Input: json.RawMessage(`{"type": "object", "properties": {"book": {"type": "string"}}, "required": ["book"]}`),
			Run: func(_ context.Context, _ appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
				h.note("app: %s", input)
				return json.RawMessage(`{}`), nil
			},
		}}}}},
		Logger: slog.New(slog.NewTextHandler(h, &slog.HandlerOptions{Level: slog.LevelError})),
	}))
	return h
}

// Write takes the log of errors, which is where unreadable records are reported.
func (h *host) Write(line []byte) (int, error) {
	h.t.Errorf("logged %s", line)
	return len(line), nil
}

// script is a scripted model that says its own name.
func script(c agent.ModelConfig) (agent.Model, error) {
	return scripted.Model{
		scripted.On("monitor", scripted.Say("woken")),
		scripted.On("log it", scripted.Call("log_add", `{}`), scripted.Say("called")),
		scripted.On("", scripted.Say(c.Name)),
	}, nil
}

var errDown = errors.New("down for now")

func (h *host) replyTwice(ctx context.Context, t *agent.Turn) error {
	if err := t.Reply(ctx, "first half"); err != nil {
		return err
	}
	if h.down {
		return errDown
	}
	return t.Reply(ctx, "second half")
}

func (h *host) note(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.effects = append(h.effects, fmt.Sprintf(format, args...))
}

// expect lets time pass, and requires these effects in any order.
func (h *host) expect(d time.Duration, want ...string) {
	h.t.Helper()
	expect.OK(h.clock.Play(h.t.Context(), d, h.RunDue))
	slices.Sort(h.effects)
	slices.Sort(want)
	expect.Equal(h.t, h.effects, want)
	h.effects = nil
}

func (h *host) receive(conversation, id, text string) {
	expect.OK(h.Receive(h.t.Context(), turnkeep.Message{Tenant: tenant, Conversation: conversation, ID: id, Text: text}))
}

func (h *host) publish() release.Release {
	hash := expect.Must(h.Releases.Validate(h.ctx, tenant, desk)).ContentHash
	return expect.Must(h.Releases.Publish(h.ctx, tenant, release.PublishRequest{AgentID: desk, ExpectedContentHash: hash}))
}

func ref(conversation string) agent.Ref { return agent.Ref{Tenant: tenant, Conversation: conversation} }

func page[T any](items []T, _ string, err error) []T { return expect.Must(items, err) }
