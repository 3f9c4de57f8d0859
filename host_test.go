package turnkeep_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/testkit"
)

func TestMain(m *testing.M) { stores.Main(m) }

const (
	tenant = "acme"
	desk   = "desk"
)

var (
	chat  = agent.Ref{Tenant: tenant, Conversation: "chat-of-ada"}
	owner = agent.Principal{Kind: agent.Person, ID: "owner", Scopes: []string{
		agent.ScopeAdmin, agent.ScopeRead,
		appaction.ScopeReadActions, appaction.ScopeReadTools, appaction.ScopeWriteActions, appaction.ScopeWriteTools,
	}}
)

// parrot is a scripted provider. Its models say their own name, but answer
// "use NAME" with the result of that tool.
var parrot = agent.Provider{New: func(c agent.ModelConfig) (agent.Model, error) {
	model := scripted.Model{scripted.On("monitor", scripted.Say("woken in "+c.Name))}
	for _, tool := range []string{"it", "log_add"} {
		model = append(model, scripted.On("use "+tool, scripted.Call(tool, `{}`), scripted.Say("{result}")))
	}
	return append(model, scripted.On("", scripted.Say(c.Name))), nil
}}

// A host is a runtime with every feature on, and what it has caused.
type host struct {
	*turnkeep.Runtime
	t      testing.TB
	ctx    context.Context
	store  store.Store
	clock  *clock.Manual
	cfg    turnkeep.Config
	sender agenttest.Sender

	mu      sync.Mutex
	notices []agent.Notice
	rows    []string // that the app was sent
}

func newHost(t testing.TB, open stores.Open, adjust ...func(*turnkeep.Config)) *host {
	h := &host{t: t, ctx: agent.WithPrincipal(t.Context(), owner), clock: clock.NewManual(time.Date(2027, 3, 7, 9, 0, 0, 0, time.UTC))}
	h.store = open(h.clock)
	h.cfg = turnkeep.Config{
		AgentID: desk,
		Sender:  &h.sender,
		Notify: func(_ context.Context, n agent.Notice) error {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.notices = append(h.notices, n)
			return nil
		},
		Definitions: &definition.Config{Providers: map[string]agent.Provider{"parrot": parrot}},
		Apps: &appaction.Config{Apps: []appaction.App{{ID: "log", Actions: []appaction.Action{{
			Name:  "add",
			Input: json.RawMessage(`{"type": "object", "properties": {"book": {"type": "string"}}, "required": ["book"]}`),
			Run: func(_ context.Context, _ appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
				h.mu.Lock()
				defer h.mu.Unlock()
				h.rows = append(h.rows, string(input))
				return json.RawMessage(`{}`), nil
			},
		}}}}},
		Logger: slog.New(slog.DiscardHandler),
	}
	for _, f := range adjust {
		f(&h.cfg)
	}
	h.Runtime = h.replica()
	return h
}

func inMemory(c clock.Clock) store.Store { return stores.Memory(nil, c) }

func (h *host) replica() *turnkeep.Runtime { return expect.Must(turnkeep.New(h.store, h.cfg)) }

func (h *host) play(d time.Duration) { expect.OK(h.clock.Play(h.t.Context(), d, h.RunDue)) }

// replies returns what is sent while f runs.
func (h *host) replies(f func()) string {
	before := len(h.sender.Texts())
	f()
	return strings.Join(h.sender.Texts()[before:], "\n")
}

func (h *host) say(text string) string {
	return h.replies(func() {
		expect.OK(h.Receive(h.t.Context(), turnkeep.Message{Tenant: tenant, Conversation: chat.Conversation, Text: text}))
		h.play(time.Minute)
	})
}

// saying returns a definition that answers with text and has the extra JSON members.
func saying(text string, extra ...string) *definition.Definition {
	members := append([]string{fmt.Sprintf(`"model": {"provider": "parrot", "name": %q}`, text)}, extra...)
	return expect.Must(definition.Parse([]byte("{" + strings.Join(members, ",") + "}")))
}

// oneStep is the member for a tool "it" that answers with its one step's result.
func oneStep(action, input string) string {
	return fmt.Sprintf(`"tools": [{"name": "it", "steps": [{"action": %q, "input": %s}], "output": {"main": {"expr": "workflow.step(0)"}}}]`, action, input)
}

func (h *host) save(def *definition.Definition) {
	expect.Must(h.Releases.Save(h.ctx, tenant, release.SaveRequest{AgentID: desk, Definition: def}))
}

func (h *host) publish() (release.Release, error) {
	hash := expect.Must(h.Releases.Validate(h.ctx, tenant, desk)).ContentHash
	return h.Releases.Publish(h.ctx, tenant, release.PublishRequest{AgentID: desk, ExpectedContentHash: hash})
}

func (h *host) ship(def *definition.Definition) release.Release {
	h.save(def)
	return expect.Must(h.publish())
}

func (h *host) test(only ...string) testkit.Run {
	run := expect.Must(h.Tests.Start(h.ctx, tenant, desk, only...))
	h.play(0)
	return expect.Must(h.Tests.Get(h.ctx, tenant, desk, run.ID))
}

// addTool gives the draft an app tool that writes to a fixed book.
func (h *host) addTool(book string, confirmation appaction.Confirmation) appaction.Tool {
	conn := expect.Must(h.Apps.CreateConnection(h.ctx, tenant, appaction.Connection{App: "log"}))
	return expect.Must(h.Apps.CreateTool(h.ctx, tenant, appaction.Spec{
		Connection: conn.ID, Action: "add", Agent: desk, UseWhen: "the contact asks for it",
		Confirmation: confirmation, Fields: []appaction.FieldSetting{appaction.Fixed("book", book)},
	}))
}
