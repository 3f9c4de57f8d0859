package testkit_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/testkit"
)

func TestTheAgentSeesTheTestsClockAndContact(t *testing.T) {
	cfg := goAgent(func(ctx context.Context, t *agent.Turn) error {
		return t.Reply(ctx, fmt.Sprint(t.Now.In(t.Location).Format(time.RFC3339), " ", t.Tenant, " ", t.Channel, " ", t.Contact.Name, " ", t.Contact.Attributes))
	})
	cfg.Tenant = "acme"
	for channel, user := range map[string]string{"messaging": "hi", "web_chat": "[a, b, c]", "email": "hi"} {
		expect(t, one(t, cfg, `clock: "2027-03-07T09:30:00+01:00", channel: `+channel+`, contact: {name: Ada, attributes: {id: 9007199254740993}},
			turns: [{user: `+user+`, expect: {reply_match: ['^2027-03-07T09:30:00\+01:00 acme `+channel+` Ada map\[id:9007199254740993]$']}}]`), testkit.Passed)
	}
}

func TestAClockReadsTheSameHoweverItIsWritten(t *testing.T) {
	cfg := goAgent(func(ctx context.Context, t *agent.Turn) error { return t.Reply(ctx, t.Now.UTC().Format(time.DateTime)) })
	for _, clock := range []string{"2027-03-07 09:30:00+01:00", "2027-03-07T09:30:00+0100", "2027-03-07 9:30 +01:00", "2027-03-07T08:30Z", "2027-03-07T08:30:00.000Z"} {
		expect(t, one(t, cfg, `clock: "`+clock+`", turns: [{user: hi, expect: {reply_match: ["2027-03-07 08:30:00"]}}]`), testkit.Passed)
	}
}

func TestFragmentsGoThroughTheReplyWindow(t *testing.T) {
	expect(t, one(t, defined(clinic, clinicModel), `turns: [{user: [one, two, three], expect: {replies: {max: 1}, reply_match: ['one\ntwo\nthree']}}]`), testkit.Passed)

	hasty := doing("{action: actions/agent/lifecycle/session/set_reply_delay, input: {delayMs: 0}}")
	expect(t, one(t, hasty, `turns: [{user: [one, two], expect: {replies: {max: 1}}}, {user: [one, two], expect: {replies: {min: 2}}}]`), testkit.Passed)
}

func TestATapChoosesAnOptionOfTheLastMenu(t *testing.T) {
	cfg := defined(clinic, clinicModel)
	for _, choice := range []string{"Monday", "mon"} {
		expect(t, one(t, cfg, `turns: [{user: options}, {user: hm}, {tap: `+choice+`, expect: {reply_match: ['Monday \(id mon\)']}}]`), testkit.Passed)
	}
	expect(t, one(t, cfg, `turns: [{user: options}, {tap: Friday}]`), testkit.Failed, `cannot tap "Friday"`, "Monday")
	expect(t, one(t, cfg, `turns: [{user: hi}, {tap: Monday}]`), testkit.Failed, "no menu")
}

func TestAHumanPausesTheAgentUntilTimeHasPassed(t *testing.T) {
	expect(t, one(t, defined(clinic, clinicModel), `turns: [
		{user: hi},
		{human: I will take this, expect: {paused: true, replies: {max: 0}}},
		{user: thanks, expect: {lost: true, paused: true}},
		{wait: 59m, expect: {paused: true}},
		{wait: 1m, expect: {paused: false, replies: {max: 0}}},
		{user: options, expect: {lost: false}}]`), testkit.Passed)
}

func TestLiveMonitorsFire(t *testing.T) {
	const silence, woken = "expect: {replies: {max: 0}}", "expect: {replies: {min: 1, max: 1}, reply_match: [Woken]}"
	t.Run("time", func(t *testing.T) {
		cfg := doing("{action: actions/monitors/create, input: {watchType: time, delayMinutes: 1440}}")
		turns := "turns: [{user: hi}, {wait: 23h59m59s, " + silence + "}, {wait: 1s, " + woken + "}]"
		expect(t, one(t, cfg, "monitors: live, "+turns), testkit.Passed)
		expect(t, one(t, cfg, "mocks: [{action: actions/monitors/create, output: {}}], "+turns), testkit.Failed, "turn 3")
	})
	t.Run("document", func(t *testing.T) {
		cfg := doing(`{action: actions/monitors/create, input: {watchType: dynadata_doc, itemType: orders, itemId: "7", condition: {expr: "doc.state == 'shipped'"}}}`)
		expect(t, one(t, cfg, `monitors: live, documents: [{type: orders, id: "7", data: {state: new}}], turns: [{user: hi},
			{document: {type: orders, id: "7", data: {state: packed}}, `+silence+`},
			{document: {type: orders, id: "7", data: {state: shipped}}, `+woken+`}]`), testkit.Passed)
		expect(t, one(t, cfg, "monitors: live, turns: [{user: hi}]"), testkit.Failed, `a monitor: orders "7" is not the test's own`)
	})
	t.Run("tool", func(t *testing.T) {
		cfg := defined(clinic+`
  - name: watch
    steps: [{action: actions/monitors/create, input: {watchType: agent_tool, toolName: slots, intervalMinutes: 10, condition: {expr: "output == 'free'"}}}]
`, scripted.Model{scripted.On("<event>", scripted.Say("Woken.")), scripted.On("", scripted.Call("watch", `{}`), scripted.Say("Watching."))})
		const turns = "turns: [{user: hi}, {wait: 15m, expect: {replies: {max: 0}, tools_forbidden: [slots], effects: [{action: actions/network/http/request/send, tool: slots, max: 1}]}}, {wait: 15m, " + woken + "}]"
		expect(t, one(t, cfg, `monitors: live, mocks: [{action: actions/network/http/request/send, tool: slots,
			sequence: [{output: {data: full}}, {output: {data: full}}, {output: {data: free}}]}], `+turns), testkit.Passed)
		expect(t, one(t, cfg, "monitors: live, "+turns), testkit.Failed, "no mock for", "in the tool slots")
	})
}

func TestAskFirstRunsForRealAndWritesNothingToTheHostsStore(t *testing.T) {
	hosts := &watchedStore{Store: memory.New()}
	book := must(must(appaction.New(hosts, appaction.Config{})).AskFirst(action.Func("book", "Book a day.", agent.Write,
		func(context.Context, struct {
			Day string `json:"day"`
		}) (json.RawMessage, error) {
			panic("ran")
		})))
	model := scripted.Model{scripted.On("", scripted.Call("book", `{"day":"Tuesday"}`), scripted.Say("{result}"))}
	cfg := testkit.Config{Agent: must(loop.New(loop.Config{Model: model, Tools: []agent.Action{book}})), Actions: []agent.Action{book}}
	for _, channel := range []string{"messaging", "web_chat", "call", "email"} {
		expect(t, one(t, cfg, "channel: "+channel+`, mocks: [{action: book, output: {slot: ten}}], turns: [
			{user: Tuesday please, expect: {tools_required: [book], reply_match: [needs_confirmation], effects: [{action: book, max: 0}]}},
			{user: go ahead, expect: {reply_match: [ten], effects: [{action: book, min: 1, max: 1, match: [Tuesday]}]}}]`), testkit.Passed)
	}
	if n := hosts.writes.Load(); n != 0 {
		t.Errorf("%d writes reached the host's store", n)
	}
}
