package release_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/netguard"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
)

func TestMain(m *testing.M) { stores.Main(m) }

const (
	tenant = "acme"
	desk   = "desk"
)

var (
	start = time.Date(2027, 3, 7, 9, 0, 0, 0, time.UTC)
	owner = agent.Principal{Kind: agent.Person, ID: "owner", Scopes: []string{agent.ScopeAdmin, agent.ScopeRead}}
)

// parrot is a scripted provider whose models say their own name, or call the
// tool book when asked to.
var parrot = agent.Provider{New: func(c agent.ModelConfig) (agent.Model, error) {
	return scripted.Model{scripted.On("book", scripted.Call("book", `{}`), scripted.Say("{result}")), scripted.On("", scripted.Say(c.Name))}, nil
}}

// A host is one replica, with stand-ins for the test runner and the app tools.
type host struct {
	*release.Service
	t     testing.TB
	ctx   context.Context
	db    *engine.DB
	clock *clock.Manual
	vault *agenttest.Credentials
	gate  *gate
}

func newHost(t testing.TB) *host {
	c := clock.NewManual(start)
	h := hostOn(t, stores.Memory(t, c), nil)
	h.clock = c
	return h
}

func hostOn(t testing.TB, s store.Store, vault agent.Credentials) *host {
	h := &host{t: t, ctx: agent.WithPrincipal(t.Context(), owner), db: engine.Open(s, nil), vault: &agenttest.Credentials{}, gate: &gate{}}
	if vault == nil {
		vault = h.vault
	}
	h.db.Gate, h.db.AppTools = h.gate, appTools{}
	h.Service = expect.Must(release.New(h.db, release.Config{Builder: expect.Must(definition.NewBuilder(definition.Config{
		Providers:     map[string]agent.Provider{"parrot": parrot},
		Credentials:   vault,
		AllowNetworks: netguard.Loopback(),
		MCP:           func(agent.MCPConnection) (loop.Source, error) { return nil, errors.New("not connected") },
		AppTools:      func(context.Context, string, json.RawMessage) ([]agent.Action, error) { return nil, nil },
	}))}))
	return h
}

func (h *host) replica() *host { return hostOn(h.t, h.db.Store, h.vault) }

// saying returns a definition that answers with text and has the extra JSON members.
func saying(text string, extra ...string) *definition.Definition {
	members := append([]string{fmt.Sprintf(`"model": {"provider": "parrot", "name": %q}`, text)}, extra...)
	return expect.Must(definition.Parse([]byte("{" + strings.Join(members, ",") + "}")))
}

const someTests = `"tests": [{"name": "greets"}]`

// booking is the member for one tool with one HTTP step.
func booking(url, headers string, stepMembers ...string) string {
	return fmt.Sprintf(`"tools": [{"name": "book", "steps": [%s]}]`, httpStep(url, headers, stepMembers...))
}

func httpStep(url, headers string, members ...string) string {
	return fmt.Sprintf(`{%s}`, strings.Join(append(members, fmt.Sprintf(
		`"action": "actions/network/http/request/send", "input": {"method": "GET", "url": %q, "headers": %s}`, url, headers)), ","))
}

func (h *host) trySave(def *definition.Definition) (release.Draft, error) {
	return h.Save(h.ctx, tenant, release.SaveRequest{AgentID: desk, Definition: def})
}

func (h *host) save(def *definition.Definition) release.Draft { return expect.Must(h.trySave(def)) }

func request(d release.Draft) release.PublishRequest {
	return release.PublishRequest{AgentID: d.AgentID, ExpectedContentHash: d.ContentHash}
}

func (h *host) tryPublish(d release.Draft) (release.Release, error) {
	return h.Publish(h.ctx, tenant, request(d))
}

func (h *host) ship(def *definition.Definition) release.Release {
	return expect.Must(h.tryPublish(h.save(def)))
}

func (h *host) stage(d release.Draft) release.Release {
	req := request(d)
	req.Activate = new(false)
	return expect.Must(h.Publish(h.ctx, tenant, req))
}

func (h *host) status() release.Status { return expect.Must(h.Status(h.ctx, tenant, desk)) }

func (h *host) setLive(r release.Release) error {
	return h.SetLive(h.ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: r.ID, ExpectedLiveReleaseID: h.status().LiveReleaseID})
}

// answer returns the reply of a version, or with "" of the one that serves.
func (h *host) answer(version, text string) (string, error) {
	c := agenttest.Conversation{Ref: agent.Ref{Tenant: tenant, Conversation: "c"}}
	err := c.Say(h.t.Context(), agent.Func(func(ctx context.Context, t *agent.Turn) error {
		t.AgentID, t.Release = desk, version
		return h.Respond(ctx, t)
	}), text)
	return strings.Join(c.Sender.Texts(), "\n"), err
}

func (h *host) wantAnswer(want string) {
	h.t.Helper()
	expect.Equal(h.t, expect.Must(h.answer("", "hello")), want)
}

func (h *host) do(f func(*engine.Tx) error) error {
	return h.db.Do(h.ctx, engine.On{Tenant: tenant}, f)
}

type gate struct{ untestable string }

func (*gate) CheckTests(tests json.RawMessage) error {
	if strings.Contains(string(tests), "typo") {
		return fmt.Errorf("%w: tests[0].typo: unknown field", agent.ErrInvalid)
	}
	return nil
}

func (g *gate) Inspect(context.Context, string, engine.Snapshot) (engine.Inspection, error) {
	return engine.Inspection{Untestable: g.untestable, NeedMocks: []engine.MockedStep{{Path: "tools[0].steps[0]", Tool: "book", Action: "http"}}}, nil
}

func (*gate) Passed(tx *engine.Tx, agentID, hash string) (runID string) {
	tx.Get(engine.Key(tx.Tenant, "verdict", agentID, hash), &runID)
	return runID
}

// grade records the run that vouches for a draft; "" withdraws it.
func (h *host) grade(d release.Draft, runID string) {
	expect.OK(h.do(func(tx *engine.Tx) error {
		tx.Put(engine.Key(tenant, "verdict", d.AgentID, d.ContentHash), runID)
		return nil
	}))
}

type appTools struct{}

func (appTools) Copy(tx *engine.Tx, id string) (tool engine.ToolCopy, _ error) {
	if !tx.Get(engine.Key(tx.Tenant, "tool", id), &tool) {
		return tool, fmt.Errorf("%w: app tool %q", agent.ErrNotFound, id)
	}
	return tool, nil
}

func (a appTools) Check(tx *engine.Tx, tool engine.ToolCopy) error {
	if tx.Get(engine.Key(tx.Tenant, "disconnected", tool.ID), nil) {
		return fmt.Errorf("%w: the connection of app tool %q", agent.ErrNotFound, tool.ID)
	}
	_, err := a.Copy(tx, tool.ID)
	return err
}

func (h *host) putTool(id, settings string) {
	expect.OK(h.do(func(tx *engine.Tx) error {
		tx.Put(engine.Key(tenant, "tool", id), engine.ToolCopy{ID: id, Name: id, Settings: json.RawMessage(settings)})
		return nil
	}))
}

func (h *host) deleteTool(id string) error {
	return h.do(func(tx *engine.Tx) error {
		if len(h.db.Drafts.Listing(tx, id)) > 0 {
			return agent.ErrConflict
		}
		tx.Delete(engine.Key(tenant, "tool", id))
		return nil
	})
}
