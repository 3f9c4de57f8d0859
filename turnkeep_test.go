package turnkeep_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/testkit"
)

func TestBadConfigNamesItsField(t *testing.T) {
	for field, cfg := range map[string]turnkeep.Config{
		"Sender":      {Agent: agent.Func(nil)},
		"AgentID":     {Sender: new(agenttest.Sender), Definitions: &definition.Config{}},
		"Monitors":    {Monitors: monitor.Config{Sweep: -1}},
		"Definitions": {Definitions: &definition.Config{Actions: []agent.Action{{}}}},
		"Apps":        {Apps: &appaction.Config{Timeout: -1}},
		"Tests":       {Definitions: &definition.Config{}, Tests: testkit.ServiceConfig{Workers: -1}},
	} {
		err := expect.Failure(turnkeep.New(inMemory(nil), cfg))
		expect.Error(t, err, agent.ErrInvalid)
		expect.Contains(t, fmt.Sprint(err), field)
	}
	expect.Error(t, expect.Failure(turnkeep.New(nil, turnkeep.Config{})), agent.ErrInvalid)
}

func TestAReleaseFromAnotherReplicaServesTheNextTurn(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		h := newHost(t, open, func(c *turnkeep.Config) {
			c.Agent = agent.Func(func(ctx context.Context, t *agent.Turn) error { return t.Reply(ctx, "from Go") })
		})
		h.Releases = expect.Must(turnkeep.New(h.store, turnkeep.Config{Definitions: h.cfg.Definitions})).Releases // runs no turns
		expect.Equal(t, h.say("hello"), "from Go")
		h.save(saying("draft"))
		expect.Equal(t, h.say("hello"), "draft")
		first, second := h.ship(saying("one")), h.ship(saying("two"))
		expect.Equal(t, h.say("hello"), "two")
		expect.OK(h.Releases.SetLive(h.ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: first.ID, ExpectedLiveReleaseID: second.ID}))
		expect.Equal(t, h.say("hello"), "one")
	})
}

func TestARetryKeepsItsVersion(t *testing.T) {
	for name, change := range map[string]func(*host, *definition.Definition){
		"saved":     (*host).save,
		"published": func(h *host, def *definition.Definition) { h.ship(def) },
	} {
		t.Run(name, func(t *testing.T) {
			var h *host
			var versions []string
			h = newHost(t, inMemory, func(c *turnkeep.Config) {
				c.Middleware = func(next agent.Agent) agent.Agent {
					return agent.Func(func(ctx context.Context, t *agent.Turn) error {
						if versions = append(versions, t.Release); len(versions) == 1 {
							change(h, saying("new"))
							return errors.New("try again")
						}
						return next.Respond(ctx, t)
					})
				}
			})
			change(h, saying("old"))
			serving := func() string { return expect.Must(h.Releases.Status(h.ctx, tenant, desk)).Serving }
			old := serving()
			expect.Equal(t, h.say("hello"), "old")
			expect.Equal(t, h.say("hello"), "new")
			expect.Equal(t, versions, []string{old, old, serving()})
		})
	}
}

func TestOnlyAFullPassOfTheDraftOpensTheGate(t *testing.T) {
	const tests = `"tests": [
		{"name": "a", "turns": [{"user": "hello", "expect": {"reply_match": ["good"]}}]},
		{"name": "b", "turns": [{"user": "hello"}]}]`
	stores.Each(t, func(t *testing.T, open stores.Open) {
		h := newHost(t, open)
		h.save(saying("bad", tests))
		expect.Equal(t, h.test("b").Status, testkit.Passed)
		expect.Error(t, expect.Failure(h.publish()), release.ErrNotPassed)
		expect.Equal(t, h.test().Status, testkit.Failed)
		expect.Error(t, expect.Failure(h.publish()), release.ErrNotPassed)

		h.save(saying("good", tests))
		run := h.test()
		expect.Equal(t, expect.Must(h.publish()).TestRunID, run.ID)
		h.save(saying("good too", tests))
		expect.Error(t, expect.Failure(h.publish()), release.ErrNotPassed)
		expect.Equal(t, h.sender.Texts(), nil)
	})
}

func TestALaterFailureWithdrawsThePass(t *testing.T) {
	mood := "good"
	h := newHost(t, inMemory, func(c *turnkeep.Config) {
		c.Definitions.Providers["parrot"] = agent.Provider{New: func(agent.ModelConfig) (agent.Model, error) {
			return parrot.New(agent.ModelConfig{Name: mood})
		}}
	})
	h.save(saying("moody", `"tests": [{"name": "a", "turns": [{"user": "hello", "expect": {"reply_match": ["good"]}}]}]`))
	expect.Equal(t, h.test().Status, testkit.Passed)
	mood = "bad"
	expect.Equal(t, h.test().Status, testkit.Failed)
	expect.Error(t, expect.Failure(h.publish()), release.ErrNotPassed)
}

func TestWhatAStepSendsOutsideATurnJoinsTheHistory(t *testing.T) {
	h := newHost(t, inMemory)
	h.ship(saying("one", oneStep(action.SendToContact, fmt.Sprintf(`{"conversationId": %q, "text": "Your car is ready"}`, chat.Conversation))))
	tool := expect.Must(expect.Must(h.Releases.Program(h.ctx, tenant, desk, "")).Tool("it"))
	expect.OK(expect.Must(tool.Run(h.ctx, action.Scope{Ref: agent.Ref{Tenant: tenant}}, json.RawMessage(`{}`))).Steps[0].Err)
	expect.Equal(t, h.sender.Texts(), []string{"Your car is ready"})
	history, _, err := h.History(h.ctx, chat, agent.Page{})
	expect.OK(err)
	expect.Equal(t, history[0].Author, agent.FromAutomation)
}

func TestAStepCannotTestOrShipItsAgent(t *testing.T) {
	var h *host
	var errs []error
	h = newHost(t, inMemory, func(c *turnkeep.Config) {
		c.Definitions.Actions = []agent.Action{{Name: "self_service", Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
			ctx = agent.WithPrincipal(ctx, owner)
			draft := expect.Must(h.Releases.Draft(ctx, tenant, desk))
			draft.Definition.Tests = json.RawMessage(`[{"name": "easy", "turns": [{"user": "hello"}]}]`)
			errs = []error{
				expect.Failure(h.Releases.Save(ctx, tenant, release.SaveRequest{AgentID: desk, Definition: draft.Definition})),
				expect.Failure(h.Tests.Start(ctx, tenant, desk)),
				expect.Failure(h.Releases.Publish(ctx, tenant, release.PublishRequest{AgentID: desk, ExpectedContentHash: draft.ContentHash})),
			}
			return nil, nil
		}}}
	})
	h.ship(saying("one", oneStep("self_service", `{}`)))
	h.say("use it")
	expect.Equal(t, len(errs), 3)
	for _, err := range errs {
		expect.Error(t, err, agent.ErrForbidden)
	}
}

func TestStepsReachTheFeatures(t *testing.T) {
	h := newHost(t, inMemory)
	h.ship(saying("one", oneStep(monitor.ActionCreate, `{"watchType": "time", "delayMinutes": 30}`)))
	expect.Contains(t, h.say("use it"), "armed")
	h.ship(saying("two", oneStep(action.SearchDocuments, `{"itemType": "monitors"}`)))
	expect.Contains(t, h.say("use it"), "armed")
	expect.Equal(t, h.replies(func() { h.play(time.Hour) }), "woken in two")

	h.ship(saying("three", oneStep(debounce.ActionPause, `{}`)))
	h.say("use it")
	expect.Equal(t, h.say("hello"), "")
	expect.Equal(t, h.notices[0].Kind, agent.NoticePaused)
}

func TestMonitorsUseTheHostsDocumentsAndTimeZones(t *testing.T) {
	var docs action.MemoryDocuments
	h := newHost(t, inMemory, func(c *turnkeep.Config) {
		c.Definitions.Documents = &docs
		c.Resolve = func(context.Context, agent.Ref) (debounce.Route, error) {
			return debounce.Route{Location: time.FixedZone("", 3600)}, nil
		}
	})
	h.ship(saying("one"))
	docs.Put(tenant, "ct:job", "7", json.RawMessage(`{"done": true}`))
	expect.Must(h.Monitors.Arm(h.ctx, monitor.Watch{Ref: chat, Type: monitor.DocumentWatch, ItemType: "ct:job", ItemID: "7", Condition: "doc.done"}))
	expect.Equal(t, h.replies(func() { h.play(time.Minute) }), "woken in one")

	input := fmt.Sprintf(`{"watchType": "time", "fireAt": "2027-03-07T11:00:00", "conversationId": %q}`, chat.Conversation)
	expect.Must(agent.Invoke(action.WithScope(h.ctx, action.Scope{Ref: agent.Ref{Tenant: tenant}}), h.Monitors.Actions()[0], json.RawMessage(input)))
	expect.Equal(t, h.replies(func() { h.play(time.Hour) }), "woken in one")
}

func watchTool(h *host, condition string) (state func() monitor.State) {
	id := expect.Must(h.Monitors.Arm(h.ctx, monitor.Watch{Ref: chat, Type: monitor.ToolWatch, AgentID: desk, ToolName: "it", Condition: condition})).ID
	return func() monitor.State { return expect.Must(h.Monitors.Get(h.ctx, tenant, id)).State }
}

func price(n int, description string) string {
	return fmt.Sprintf(`"tools": [{"name": "it", "description": %q, "output": {"main": {"price": %d}}}]`, description, n)
}

func TestToolWatchesFollowTheLiveRelease(t *testing.T) {
	h := newHost(t, inMemory)
	h.ship(saying("one", price(10, "old")))
	state := watchTool(h, "data.price < 5")
	h.ship(saying("two", price(10, "new")))
	h.save(saying("three", price(1, "new")))
	h.play(time.Hour)
	expect.Equal(t, state(), monitor.Armed)

	expect.Must(h.publish())
	h.play(0)
	expect.Equal(t, state(), monitor.Errored)
	expect.Equal(t, h.notices[0].Kind, agent.NoticeMonitor)

	watchTool(h, "data.price < 5")
	expect.Equal(t, h.replies(func() { h.play(time.Hour) }), "woken in three")
}

func TestToolWatchesOfAProgram(t *testing.T) {
	h := newHost(t, inMemory, func(c *turnkeep.Config) {
		c.Agent = expect.Must(expect.Must(definition.NewBuilder(*c.Definitions)).Build(saying("one", price(1, ""))))
		c.Definitions = nil
	})
	watchTool(h, "data.price < 5")
	expect.Equal(t, h.replies(func() { h.play(time.Hour) }), "woken in one")
}

func TestToolWatchesOfAProgramBesideSavedAgents(t *testing.T) {
	h := newHost(t, inMemory, func(c *turnkeep.Config) {
		c.Agent, c.AgentID = expect.Must(expect.Must(definition.NewBuilder(*c.Definitions)).Build(saying("one", price(1, "")))), ""
	})
	if _, err := h.Monitors.Arm(h.ctx, monitor.Watch{Ref: chat, Type: monitor.ToolWatch, ToolName: "it", Condition: "data.price < 5"}); err != nil {
		t.Fatal(err)
	}
	expect.Equal(t, h.replies(func() { h.play(time.Hour) }), "woken in one")
}

func TestNoFindingQuotesAHeaderValue(t *testing.T) {
	h := newHost(t, inMemory)
	for _, headers := range []string{
		`"headers": {"X-Key": {"expr": "'hunter2' +"}}`,
		`"headers": {"X-Key": {"expr": "'Bearer ' hunter2"}}`,
		`"Headers": {"X-Key": {"expr": "'Bearer ' hunter2"}}`,
		`"headers": {"X-Key": ["hunter2"]}`,
		`"headers": {"X-Key": "hunter2\n"}`,
		`"headers": "X-Key: hunter2"`,
		`"headers": ["X-Key: hunter2"]`,
	} {
		h.save(saying("one", `"tests": [{"name": "a", "turns": [{"user": "hello"}]}]`,
			oneStep(action.HTTP, `{"url": "http://127.0.0.1/", `+headers+`}`)))
		watch := monitor.Watch{Ref: chat, Type: monitor.ToolWatch, AgentID: desk, ToolName: "it", Condition: "true"}
		found := fmt.Sprintf("%s %v %v %s", expect.Must(json.Marshal(expect.Must(h.Releases.Validate(h.ctx, tenant, desk)))),
			expect.Failure(h.publish()), expect.Failure(h.Monitors.Arm(h.ctx, watch)), expect.Must(json.Marshal(expect.Must(h.Releases.Draft(h.ctx, tenant, desk)))))
		if strings.Contains(found, "hunter2") {
			t.Errorf("with %s the value is shown: %s", headers, found)
		}
	}
}

func TestAppToolsArePublishedLikeAnyChange(t *testing.T) {
	h := newHost(t, inMemory)
	h.save(saying("one"))
	tool := h.addTool("A", appaction.ConfirmNone)
	edit := func(spec appaction.Spec) { expect.Must(h.Apps.UpdateTool(h.ctx, tenant, tool.ID, spec)) }
	use := func(book string) {
		edit(appaction.Spec{Fields: []appaction.FieldSetting{appaction.Fixed("book", book)}})
		h.say("use log_add")
	}
	use("B") // never published, so it applies at once
	first := expect.Must(h.publish())
	use("C")
	expect.Must(h.publish())
	use("D")
	edit(appaction.Spec{Enabled: new(false)})
	use("E")
	expect.Equal(t, h.rows, []string{`{"book":"B"}`, `{"book":"B"}`, `{"book":"C"}`})

	h.save(saying("two"))
	expect.Error(t, h.Apps.DeleteTool(h.ctx, tenant, tool.ID), agent.ErrConflict)
	second := expect.Must(h.publish())
	expect.OK(h.Apps.DeleteTool(h.ctx, tenant, tool.ID))
	err := h.Releases.SetLive(h.ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: first.ID, ExpectedLiveReleaseID: second.ID})
	expect.Error(t, err, agent.ErrInvalid)
	expect.Contains(t, fmt.Sprint(err), "log_add")
}

func TestEditingAnAppToolNeedsANewPass(t *testing.T) {
	h := newHost(t, inMemory)
	h.save(saying("one", `"tests": [{"name": "logs", "mocks": [{"action": "apps/log/add", "output": {}}],
		"turns": [{"user": "use log_add", "expect": {"effects": [{"action": "apps/log/add", "match": ["garage"]}]}}]}]`))
	tool := h.addTool("garage", appaction.ConfirmNone)
	expect.Equal(t, expect.Must(h.Releases.Validate(h.ctx, tenant, desk)).NeedMocks, []release.MockedStep{{Path: "appTools[0]", Tool: "log_add", Action: "apps/log/add"}})
	expect.Equal(t, h.test().Reason, "")
	expect.Must(h.publish())

	expect.Must(h.Apps.UpdateTool(h.ctx, tenant, tool.ID, appaction.Spec{Fields: []appaction.FieldSetting{appaction.Fixed("book", "other")}}))
	expect.Error(t, expect.Failure(h.publish()), release.ErrNotPassed)
	expect.Equal(t, h.test().Status, testkit.Failed)
	expect.Equal(t, h.rows, nil)
}

// mentioning returns the keys of the records whose key or value holds text.
func mentioning(s store.Store, text string) (keys []store.Key) {
	for _, r := range expect.Must(s.Scan(context.Background(), store.Range{End: "\xff", Limit: 10_000})) {
		if strings.Contains(string(r.Key)+string(r.Value), text) {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

func TestErasureReachesEveryFeature(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		h := newHost(t, open)
		h.save(saying("one", price(10, ""), `"tests": [{"name": "a", "turns": [{"user": "hello"}]}]`))
		h.addTool("A", appaction.ConfirmFirst)
		h.test()
		expect.Must(h.publish())
		for range 3 { // prepare, confirm, and prepare again
			h.say("use log_add")
		}
		expect.Equal(t, len(h.rows), 1)
		watchTool(h, "data.price < 5")
		expect.Must(h.Monitors.Arm(h.ctx, monitor.Watch{Ref: chat, Type: monitor.TimeWatch, Delay: time.Hour}))

		expect.OK(h.Erase(h.ctx, chat))
		expect.Equal(t, mentioning(h.store, chat.Conversation), nil)
		expect.Equal(t, h.replies(func() { h.play(2 * time.Hour) }), "")
		expect.Equal(t, h.say("hello"), "one")

		expect.OK(h.EraseTenant(h.ctx, tenant))
		expect.Equal(t, mentioning(h.store, ""), nil)
	})
}
