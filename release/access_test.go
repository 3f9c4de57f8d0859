package release_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/release"
)

// allowed tries every operation on a published agent and returns those that succeed.
func allowed(t *testing.T, refusal error, as func(h *host, try func(context.Context))) (names []string) {
	h := newHost(t)
	rel := h.ship(saying("one"))
	req := release.PublishRequest{AgentID: desk, ExpectedContentHash: rel.ContentHash}
	as(h, func(ctx context.Context) {
		_, _, list := h.List(ctx, tenant, desk, agent.Page{})
		_, _, audit := h.Audit(ctx, tenant, desk, agent.Page{})
		for name, err := range map[string]error{
			"activate": h.SetLive(ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: rel.ID, ExpectedLiveReleaseID: rel.ID}),
			"audit":    audit,
			"compare":  expect.Failure(h.Compare(ctx, tenant, desk, rel.ID, release.TheDraft)),
			"draft":    expect.Failure(h.Draft(ctx, tenant, desk)),
			"force":    expect.Failure(h.ForcePublish(ctx, tenant, req, "urgent")),
			"get":      expect.Failure(h.Get(ctx, tenant, desk, rel.ID)),
			"list":     list,
			"publish":  expect.Failure(h.Publish(ctx, tenant, req)),
			"save":     expect.Failure(h.Save(ctx, tenant, release.SaveRequest{AgentID: desk, Definition: saying("one")})),
			"live":     expect.Failure(h.Live(ctx, tenant, desk)),
			"status":   expect.Failure(h.Status(ctx, tenant, desk)),
			"validate": expect.Failure(h.Validate(ctx, tenant, desk)),
		} {
			if err == nil {
				names = append(names, name)
			} else if !errors.Is(err, refusal) {
				t.Errorf("%s: got error %v, want %v", name, err, refusal)
			}
		}
	})
	slices.Sort(names)
	return names
}

func TestScopes(t *testing.T) {
	for name, c := range map[string]struct {
		kind   agent.PrincipalKind
		scopes []string
		want   []string
	}{
		"no scope":   {agent.Person, nil, nil},
		"reader":     {agent.Person, []string{agent.ScopeRead}, []string{"audit", "compare", "draft", "get", "list", "live", "status"}},
		"editor":     {agent.Person, []string{agent.ScopeWrite}, []string{"draft", "save"}},
		"admin key":  {agent.APIKey, []string{agent.ScopeAdmin}, []string{"activate", "draft", "force", "publish", "save", "validate"}},
		"automation": {agent.Automation, []string{agent.ScopeAdmin}, []string{"draft", "save"}},
	} {
		t.Run(name, func(t *testing.T) {
			expect.Equal(t, allowed(t, agent.ErrForbidden, func(_ *host, try func(context.Context)) {
				try(agent.WithPrincipal(t.Context(), agent.Principal{Kind: c.kind, Scopes: c.scopes}))
			}), c.want)
		})
	}
	expect.Equal(t, allowed(t, agent.ErrUnauthenticated, func(_ *host, try func(context.Context)) { try(t.Context()) }), nil)
}

// inTool runs f as a tool of a turn, with the owner's principal laid over it.
func inTool(h *host, f func(context.Context)) {
	tool := agent.Action{Name: "self_service", Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		f(agent.WithPrincipal(ctx, owner))
		return nil, nil
	}}
	expect.OK(new(agenttest.Conversation).Say(h.ctx, agent.Func(func(ctx context.Context, t *agent.Turn) error {
		return expect.Failure(t.Call(ctx, tool, nil))
	}), "hello"))
}

func TestAToolCannotShipItsAgent(t *testing.T) {
	expect.Equal(t, allowed(t, agent.ErrForbidden, inTool), []string{"draft", "save"})
}

func TestAToolCannotEditTestsOrWhatServes(t *testing.T) {
	h := newHost(t)
	save := func(def *definition.Definition) (err error) {
		inTool(h, func(ctx context.Context) {
			_, err = h.Save(ctx, tenant, release.SaveRequest{AgentID: desk, Definition: def})
		})
		return err
	}
	expect.Error(t, save(saying("new")), agent.ErrForbidden, "at once")
	d := h.save(saying("one", someTests))
	expect.Error(t, save(saying("two", someTests)), agent.ErrForbidden, "at once")

	h.grade(d, "run-1")
	expect.Must(h.tryPublish(d))
	expect.Error(t, save(saying("two")), agent.ErrForbidden, "tests")
	expect.Error(t, save(saying("two", `"tests": [{"name": "easier"}]`)), agent.ErrForbidden, "tests")
	expect.Error(t, save(saying("two", someTests, `"logLevel": "off"`)), agent.ErrForbidden, "logLevel")
	expect.Error(t, save(saying("two", someTests, `"name": "Boss"`)), agent.ErrForbidden, "name")
	expect.OK(save(saying("two", someTests)))
	expect.Equal(t, expect.Must(h.Draft(h.ctx, tenant, desk)).SavedBy.Kind, agent.Automation)
	h.wantAnswer("one")
}
