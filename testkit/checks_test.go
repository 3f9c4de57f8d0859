package testkit_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/testkit"
)

func TestEachCheckPassesAndFails(t *testing.T) {
	const http = "action: actions/network/http/request/send"
	for _, c := range []struct{ user, holds, fails, reason string }{
		{"hi", "replies: {min: 1}", "replies: {min: 2}", "replies: expected 2 or more replies; got 1"},
		{"hi", "replies: {max: 1}", "replies: {max: 0}", "replies: expected no replies"},
		{"hi", "reply_match: [^You, hi$]", "reply_match: [^You, bye]", `matches bye; got "You said: hi"`},
		{"options", "reply_match: ['day\\?$', Monday]", "reply_match: [Sunday]", "Which day? | Monday | Tuesday"},
		{"hi", "reply_not_match: [bye]", "reply_not_match: [(?i)HI]", "reply_not_match"},
		{"tuesday", "tools_required: [slots]", "tools_required: [offer]", "a call of offer; got slots {}"},
		{"tuesday", "tools_required: [{name: rebook, args: {day: ^Tuesday$, seats: ^2$}}]", "tools_required: [{name: rebook, args: {day: ^Mon}}]", `"day":"Tuesday"`},
		{"both", "tools_required: [{name: rebook, args: {day: '& \"later\"$'}}]", "tools_required: [{name: rebook, args: {seats: '.*'}}]", "seats"},
		{"tuesday", "tools_forbidden: [offer]", "tools_forbidden: [rebook]", "no call of rebook"},
		{"tuesday", "tools_forbidden: [{name: rebook, args: {day: Sun}}]", "tools_forbidden: [{name: rebook, args: {day: Tue}}]", "no call of rebook"},
		{"tuesday", "tools_order: [slots, rebook]", "tools_order: [rebook, slots]", "rebook, then slots"},
		{"options", "menu: true", "menu: false", "expected no menu; got a menu"},
		{"hi", "menu: false", "menu: true", "expected a menu; got no menu"},
		{"person", "paused: true", "paused: false", "got a pause"},
		{"hi", "paused: false", "paused: true", "got no pause"},
		{"hi", "lost: false", "lost: true", "got a message that is not ignored"},
		{"hi", "effects: [{" + http + ", max: 0}]", "effects: [{" + http + "}]", "1 or more runs"},
		{"both", "effects: [{" + http + ", min: 2, max: 2}]", "effects: [{" + http + ", max: 1}]", "0 to 1 runs"},
		{"tuesday", "effects: [{" + http + ", tool: slots, max: 1}]", "effects: [{" + http + ", tool: offer}]", "no run"},
		{"both", "effects: [{" + http + ", match: ['\"day\":\"Monday\"', '& \"later\"', ^POST$]}]", "effects: [{" + http + ", match: [Monday, Friday]}]", "effects.match"},
		{"both", "effects: [{" + http + ", each_match: [api/bookings]}]", "effects: [{" + http + ", each_match: [Monday]}]", "effects.each_match"},
		{"both", "effects: [{" + http + ", not_match: [Friday]}]", "effects: [{" + http + ", not_match: [Monday]}]", "effects.not_match"},
		{"tuesday", `assert: ["tools[1].input.seats == 2", "effects[0].output.status == 200", "reply == replies[0] && tokens > 0"]`, "assert: tools.size() == 1", "got false"},
		{"options", "assert: \"menu == ['Monday', 'Tuesday'] && !paused && !lost\"", "assert: 'tools[0].input.absent'", "absent"},
	} {
		t.Run(c.fails, func(t *testing.T) {
			with := func(key, checks string) testkit.TestResult {
				return one(t, defined(clinic, clinicModel), "mocks: ["+httpMock+"], turns: [{user: "+c.user+", "+key+": {"+checks+"}}]")
			}
			expect(t, with("expect", c.holds), testkit.Passed)
			expect(t, with("expect", c.fails), testkit.Failed, "turn 1", c.reason)

			soft := with("expect_soft", c.fails)
			expect(t, soft, testkit.Passed)
			missed := false
			for _, check := range soft.Repetitions[0].Turns[0].Checks {
				missed = missed || check.Soft && check.Status == testkit.Failed
			}
			if !missed {
				t.Error("the soft miss is not reported")
			}
		})
	}
}

func TestImplicitChecks(t *testing.T) {
	for _, c := range []struct {
		turns  string
		status testkit.Status
		reason string
	}{
		{"{user: quiet}", testkit.Failed, "answered: expected a reply to the contact"},
		{"{user: quiet, expect: {replies: {max: 1}}}", testkit.Failed, "answered"},
		{"{user: quiet, expect_soft: {replies: {max: 0}}}", testkit.Failed, "answered"},
		{"{user: quiet, expect: {replies: {max: 0}}}", testkit.Passed, ""},
		{"{user: person}, {user: hi}", testkit.Failed, "turn 2, answered: expected a reply to the contact; got no reply: the message was ignored (paused)"},
		{"{user: person}, {user: hi, expect: {lost: true}}", testkit.Passed, ""},
		{"{user: person}, {user: hi, expect: {lost: false, replies: {max: 0}}}", testkit.Failed, "got an ignored message"},
		{"{user: broken, expect: {replies: {max: 0}}}", testkit.Failed, "no_error"},
		{"{user: options}", testkit.Passed, ""},
		{"{user: chatty}", testkit.Failed, "menu_last"},
		{"{user: ponder}", testkit.Failed, `no_leak: expected no internal text in a reply; got "<think>"`},
	} {
		expect(t, one(t, defined(clinic, clinicModel), "turns: ["+c.turns+"]"), c.status, c.reason)
	}
}

func TestInternalTextIsToldFromOrdinaryText(t *testing.T) {
	for reply, leaks := range map[string]bool{
		"<thinking>refund?</thinking>Sure.":                    true,
		"<|channel|>analysis":                                  true,
		"Thought: I should look it up":                         true,
		"Okay, the user wants a refund.":                       true,
		"I need to call the rebook tool first.":                true,
		`{"name": "rebook", "arguments": {}}`:                  true,
		"<event>the order shipped</event>":                     true,
		"I thought: why not Tuesday?":                          false,
		"Your plan is <b>Family</b>, and 2 < 3.":               false,
		"Open the user menu. I need to call the clinic first.": false,
	} {
		got := one(t, goAgent(func(ctx context.Context, t *agent.Turn) error { return t.Reply(ctx, reply) }), "turns: [{user: hi}]")
		if strings.Contains(got.Reason, "no_leak") != leaks {
			t.Errorf("%q: got %s %s", reply, got.Status, got.Reason)
		}
	}
}

func TestAnErrorFailsTheTestEvenIfARetryAnswers(t *testing.T) {
	for name, fault := range map[string]func() error{
		"out of range": func() error { return errors.New("out of range") },
		"panic: oops":  func() error { panic("oops") },
	} {
		got := one(t, goAgent(func(ctx context.Context, t *agent.Turn) error {
			if t.Attempt == 1 {
				return fault()
			}
			return t.Reply(ctx, "Hello")
		}), "turns: [{user: hi}, {user: again}]")
		expect(t, got, testkit.Failed, "no_error", name)
		if n := len(got.Repetitions[0].Turns); n != 1 {
			t.Errorf("%d turns ran, want the script to stop after the first", n)
		}
	}
}

func TestAJudgeGradesTheTurn(t *testing.T) {
	const turns = "mocks: [" + httpMock + "], turns: [{user: hi}, {user: tuesday, expect: {judge: It names a time.}}]"
	judged := func(step scripted.Step, turns string) testkit.TestResult {
		cfg := defined(clinic, clinicModel)
		cfg.Judge = agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
			question := req.Messages[0].Text
			for want, present := range map[string]bool{"It names a time.": true, "You said: hi": true, "See you Tue 10:00.": true, "crm.example": false} {
				if strings.Contains(question, want) != present {
					t.Errorf("%q in the judge's question: want %v\n%s", want, present, question)
				}
			}
			return scripted.Model{scripted.On("", step)}.Generate(ctx, req)
		})
		return one(t, cfg, turns)
	}
	down := scripted.Step{Err: &agent.ModelError{Kind: agent.ErrModelOutage}}

	passed := judged(scripted.Say("It would FAIL without a time, but has one.\n**PASS**"), turns)
	expect(t, passed, testkit.Passed)
	expect(t, judged(scripted.Say("No time is named.\nFAIL"), turns), testkit.Failed, "judge: expected It names a time.; got No time is named.")
	expect(t, judged(down, turns), testkit.CouldNotRun, "the judge did not answer")
	expect(t, judged(scripted.Say("Hard to say."), turns), testkit.CouldNotRun, "the judge gave no grade")

	ungraded := judged(down, strings.Replace(turns, "expect", "expect_soft", 1))
	expect(t, ungraded, testkit.Passed)
	if passed.Usage.Total() <= ungraded.Usage.Total() {
		t.Errorf("%d tokens with a judge and %d without", passed.Usage.Total(), ungraded.Usage.Total())
	}
}

func TestADefinitionsOwnModelJudgesByDefault(t *testing.T) {
	model := append(scripted.Model{scripted.On("criterion", scripted.Say("Too curt. FAIL"))}, clinicModel...)
	expect(t, one(t, defined(clinic, model), "turns: [{user: hi, expect: {judge: It is warm.}}]"), testkit.Failed, "Too curt.")
}
