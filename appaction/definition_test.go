package appaction_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/release"
)

// The scripted model calls the tool in each turn and replies with its result.
var booker = map[string]agent.Provider{
	"scripted": scripted.Model{scripted.On("", scripted.Call("shop_book", plateA), scripted.Say("{result}"))}.Provider(),
}

func TestADefinitionListsToolsByID(t *testing.T) {
	r := newRig(t, appaction.Config{})
	builder := must(definition.NewBuilder(definition.Config{Providers: booker, AppTools: r.DefinitionTools}))(t)
	program := must(builder.Load(fmt.Appendf(nil, "model: {provider: scripted}\nappTools: [%s]", r.create(appaction.Spec{}))))(t)
	chat := &agenttest.Conversation{Ref: inChat}
	for i, want := range []appaction.Status{asked, done} {
		ok(t, chat.Say(t.Context(), program, "yes"))
		equal(t, decode[appaction.Result](t, chat.Sender.Texts()[i]).Status, want)
	}
	equal(t, r.sent(), []string{plateA})
	refuses(t, errOf(r.DefinitionTools(t.Context(), tenant, json.RawMessage(`"tool"`))), agent.ErrInvalid, "list of the ids")
}

// The mock sees a placeholder for the host's variable, and only in the second turn.
const testedDraft = `
model: {provider: scripted}
tests:
  - name: asks first
    mocks: [{action: apps/shop/book, output: {slot: noon}}]
    turns:
      - {user: book A, expect: {reply_match: [needs_confirmation]}}
      - {user: "yes", expect: {reply_match: [noon], effects: [{action: apps/shop/book, match: ["[{]{2}ticket}}"]}]}}
`

func TestARuntimeTestsPublishesAndServesATool(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		r, sender, lookups := &rig{t: t, clock: clock.NewManual(monday)}, &agenttest.Sender{}, 0
		rt := must(turnkeep.New(open(r.clock), turnkeep.Config{
			AgentID: "desk", Sender: sender, Logger: quiet, Definitions: &definition.Config{Providers: booker},
			Apps: &appaction.Config{Variables: map[string]func(context.Context, appaction.Caller) (string, error){
				"ticket": func(context.Context, appaction.Caller) (string, error) { lookups++; return "T7", nil },
			}},
		}))(t)
		r.Service = rt.Apps
		r.offer(appaction.Action{Name: "book", Input: json.RawMessage(bookInput)})
		must(r.CreateConnection(owner, tenant, appaction.Connection{ID: "main", App: "shop"}))(t)
		must(rt.Releases.Save(owner, tenant, release.SaveRequest{AgentID: "desk", Definition: must(definition.Parse([]byte(testedDraft)))(t)}))(t)
		tool := r.create(appaction.Spec{Agent: "desk", Fields: []appaction.FieldSetting{appaction.Variable("note", "ticket")}})

		run := must(rt.Tests.Start(owner, tenant, "desk"))(t)
		r.pass(0)
		equal(t, must(rt.Tests.Get(owner, tenant, "desk", run.ID))(t).Reason, "")
		equal(t, []int{lookups, len(r.sent()), len(r.runs(appaction.RunFilter{}))}, []int{0, 0, 0})
		hash := must(rt.Releases.Validate(owner, tenant, "desk"))(t).ContentHash
		must(rt.Releases.Publish(owner, tenant, release.PublishRequest{AgentID: "desk", ExpectedContentHash: hash}))(t)

		say := func(want appaction.Status) {
			t.Helper()
			before := len(sender.Texts())
			ok(t, rt.Receive(t.Context(), agent.Message{Tenant: tenant, Conversation: "chat", Text: "yes"}))
			r.pass(time.Minute)
			equal(t, decode[appaction.Result](t, sender.Texts()[before]).Status, want)
		}
		r.update(tool, appaction.Spec{Confirmation: appaction.ConfirmNone, Fields: []appaction.FieldSetting{appaction.Fixed("note", "not published")}})
		say(asked)
		say(done)
		equal(t, r.sent(), []string{`{"note":"T7","plate":"A"}`})
		must(r.ExpireConnection(owner, tenant, "main"))(t)
		say(appaction.StatusReconnect)
		refuses(t, r.DeleteTool(owner, tenant, tool), agent.ErrConflict, "desk")
	})
}
