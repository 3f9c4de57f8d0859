package testkit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"sync/atomic"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/testkit"
)

func TestAppToolsAskFirstForRealAndExecuteOnlyMocks(t *testing.T) {
	var reached atomic.Int64
	hosts := memory.New()
	apps := must(appaction.New(hosts, appaction.Config{
		Apps: []appaction.App{{ID: "diary", Actions: []appaction.Action{{
			Name:  "book",
			Input: json.RawMessage(`{"type":"object","properties":{"day":{"type":"string"},"branch":{"type":"string"}},"required":["day"]}`),
			Run: func(context.Context, appaction.Connection, json.RawMessage) (json.RawMessage, error) {
				reached.Add(1)
				return nil, nil
			},
		}}}},
		Variables: map[string]func(context.Context, appaction.Caller) (string, error){
			"branch": func(context.Context, appaction.Caller) (string, error) { reached.Add(1); return "real", nil },
		},
		Notify: func(context.Context, agent.Notice) error { reached.Add(1); return nil },
	}))
	connection := must(apps.CreateConnection(owner, "", appaction.Connection{App: "diary"}))
	tool := must(apps.CreateTool(owner, "", appaction.Spec{
		Connection: connection.ID, Action: "book", UseWhen: "The contact wants a day.",
		Fields: []appaction.FieldSetting{{Key: "branch", Variable: "branch"}},
	}))
	before := dump(hosts)

	model := scripted.Model{
		scripted.On("friday", scripted.Call("diary_book", `{"day":"Friday"}`), scripted.Say("{result}")),
		scripted.On("hasty", scripted.Call("diary_book", `{"day":"Tuesday"}`), scripted.Call("diary_book", `{"day":"Tuesday"}`), scripted.Say("{result}")),
		scripted.On("", scripted.Call("diary_book", `{"day":"Tuesday"}`), scripted.Say("{result}")),
	}
	tools := must(apps.ModelTools(owner, "", tool.ID))
	inGo := testkit.Config{Agent: must(loop.New(loop.Config{Model: model, Tools: tools})), Actions: tools}
	asDefined := defined("{model: {provider: scripted}, appTools: ["+tool.ID+"]}", model)
	asDefined.Host.AppTools = apps.DefinitionTools

	const (
		never   = "effects: [{action: apps/diary/book, max: 0}]"
		preview = "turns: [{user: Tuesday, expect: {reply_match: [needs_confirmation], " + never + "}}, "
		booked  = "mocks: [{action: apps/diary/book, output: {slot: ten}}], "
	)
	for _, cfg := range []testkit.Config{inGo, asDefined} {
		confirmed := booked + preview + `{user: go ahead, expect: {reply_match: [ten],
			assert: "effects.size() == 1 && effects[0].input == {'day': 'Tuesday', 'branch': '{{branch}}'}"}}]`
		expect(t, one(t, cfg, confirmed), testkit.Passed)
		tests := "[{name: t, " + confirmed + "}]"
		expect(t, replay(t, record(t, cfg, tests), cfg, tests).Tests[0], testkit.Passed)

		expect(t, one(t, cfg, booked+"turns: [{user: hasty, expect: {"+never+"}}]"), testkit.Passed)
		expect(t, one(t, cfg, booked+preview+"{user: Friday, expect: {reply_match: [needs_confirmation], "+never+"}}]"), testkit.Passed)
		expect(t, one(t, cfg, preview+"{user: go ahead, expect: {effects: [{action: apps/diary/book}]}}]"), testkit.Failed, "no mock for apps/diary/book in the tool diary_book")
		expect(t, one(t, cfg, "mocks: [{action: apps/diary/book, timeout: true}], "+preview+
			"{user: go ahead, expect: {reply_match: [unknown]}}, {user: again, expect: {"+never+"}}, {wait: 24h}]"), testkit.Passed)
	}
	if reached.Load() != 0 || !bytes.Equal(before, dump(hosts)) {
		t.Errorf("%d calls reached the host, and its store changed: %v", reached.Load(), !bytes.Equal(before, dump(hosts)))
	}
}
