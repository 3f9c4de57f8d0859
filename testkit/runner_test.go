package testkit_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/testkit"
)

// greetings returns a suite of n tests with the given turns each.
func greetings(n int, turns string) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "- {name: test %d, turns: [%s]}\n", i, turns)
	}
	return b.String()
}

// slow returns a model that takes its time, and then charges 100 tokens.
func slow(d time.Duration) agent.Model {
	return agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		resp, err := clinicModel.Generate(ctx, req)
		if err == nil {
			resp.Usage = agent.Usage{Input: 90, Output: 10}
		}
		return resp, err
	})
}

func TestARunRefusesWhatCannotBeTested(t *testing.T) {
	nothing := func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }
	step := func(name string, class agent.Class) testkit.Config {
		cfg := doing("{action: " + name + "}")
		cfg.Host.Actions = []agent.Action{{Name: name, Class: class, Run: nothing}}
		return cfg
	}
	inGo := goAgent(func(context.Context, *agent.Turn) error { return nil })
	declared := inGo
	declared.Actions = []agent.Action{{Name: "refund"}}
	checks := func(text string) string { return "- name: t\n  turns:\n    - user: hi\n      expect: {" + text + "}" }
	for _, c := range []struct {
		cfg         testkit.Config
		tests, want string
	}{
		{defined(clinic, clinicModel), "[]", "no tests"},
		{defined(clinic, clinicModel), checks("tools_forbidden: [rebok]"), `line 4: [0].turns[0].expect.tools_forbidden[0]: the agent has no tool "rebok"`},
		{defined(clinic, clinicModel), checks("tools_forbidden: [{name: rebook, args: {dya: Sun}}]"), `tools_forbidden[0].args.dya: the tool "rebook" has no parameter "dya"`},
		{defined(clinic, clinicModel), checks("tools_order: [actions/network/http/request/send]"), "no tool"},
		{defined(clinic, clinicModel), checks("effects: [{action: actions/network/http, max: 0}]"), `no action "actions/network/http"`},
		{defined(clinic, clinicModel), "[{name: t, mocks: [{action: rebook, output: 1}], turns: [{user: hi}]}]", `mocks[0].action: the agent has no action "rebook"`},
		{defined(clinic+"mcpServers: [{name: crm, url: 'https://crm.example'}]", clinicModel), checks(""), "mcpServers: the agent cannot be tested"},
		{step("actions/mcp/connect", agent.Read), checks(""), "tools[0].steps[0]: the agent cannot be tested: actions/mcp/connect connects to an MCP server"},
		{step("sign_in", agent.Issue), checks(""), "sign_in mints a token"},
		{doing("{action: absent}"), checks(""), "tools[0].steps[0].action"},
		{inGo, checks("tools_forbidden: [refund]"), "may be misspelt"},
		{inGo, checks("judge: polite"), "Config.Judge"},
		{declared, checks("tools_required: [refnud]"), "no tool"},
		{testkit.Config{}, checks(""), "either Agent or Definition"},
	} {
		_, err := testkit.NewRunner(must(testkit.Parse([]byte(c.tests))), c.cfg)
		if !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	if _, err := testkit.NewRunner(must(testkit.Parse([]byte(checks("tools_forbidden: [refund]")))), declared); err != nil {
		t.Error(err)
	}
}

func TestOnlySelectsTests(t *testing.T) {
	runner := must(testkit.NewRunner(must(testkit.Parse([]byte(greetings(3, "{user: hi}")))), defined(clinic, clinicModel)))
	got := must(runner.Run(t.Context(), "test 2", "test 0", "test 2"))
	if !got.Partial || got.Total != 2 || got.Passed != 2 || got.Tests[0].Name != "test 0" || got.Tests[1].Name != "test 2" {
		t.Errorf("got %+v", got)
	}
	if _, err := runner.Run(t.Context(), "test 0", "test 9"); !errors.Is(err, agent.ErrInvalid) {
		t.Errorf("an unknown name: %v", err)
	}
}

func TestEveryRepetitionMustPassAndStartsAfresh(t *testing.T) {
	var turns atomic.Int64
	got := one(t, goAgent(func(ctx context.Context, t *agent.Turn) error {
		if history := must(t.History(ctx, 10)); len(history) > 0 || turns.Add(1) == 2 {
			return t.Reply(ctx, "What?")
		}
		return t.Reply(ctx, "Hello")
	}), "repeat: 5, turns: [{user: hi, expect: {reply_match: [Hello]}}]")
	expect(t, got, testkit.Failed, "What?")
	if got.Passed != 4 || got.Repeat != 5 {
		t.Errorf("%d of %d passed, want 4 of 5", got.Passed, got.Repeat)
	}
}

func TestRepetitionsShareNoContact(t *testing.T) {
	cfg := goAgent(func(ctx context.Context, t *agent.Turn) error {
		plan := t.Contact.Attributes["plan"].(map[string]any)
		defer clear(plan)
		return t.Reply(ctx, fmt.Sprint(plan))
	})
	cfg.Parallel = 1
	expect(t, one(t, cfg, "repeat: 2, contact: {attributes: {plan: {name: family}}}, turns: [{user: hi, expect: {reply_match: [family]}}]"), testkit.Passed)
}

func TestAnAgentThatNeverGotToAnswerIsNotFailed(t *testing.T) {
	const turns = "turns: [{user: hi, expect: {reply_match: [You said]}}]"
	failing := func(times int64, kind error) agent.Model {
		var calls atomic.Int64
		return agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
			if calls.Add(1) <= times {
				return agent.ModelResponse{}, &agent.ModelError{Kind: kind}
			}
			return clinicModel.Generate(ctx, req)
		})
	}
	for _, kind := range []error{agent.ErrModelOutage, agent.ErrModelRateLimit, agent.ErrModelCredential} {
		expect(t, one(t, defined(clinic, failing(3, kind)), turns), testkit.CouldNotRun, kind.Error())
		expect(t, one(t, defined(clinic, failing(2, kind)), turns), testkit.Passed)
	}
	apologetic := goAgent(func(ctx context.Context, t *agent.Turn) error {
		_, _ = agent.Generate(ctx, failing(1, agent.ErrModelOutage), agent.ModelRequest{})
		return t.Reply(ctx, "Sorry, try later.")
	})
	expect(t, one(t, apologetic, turns), testkit.CouldNotRun, "unavailable")

	// What it did get to answer still counts.
	expect(t, one(t, defined(clinic, clinicModel), "turns: [{user: hi, expect: {menu: true}}, {user: outage}]"), testkit.Failed, "turn 1")

	// A window of 0 makes a turn of every fragment, and the loop guard steps in.
	many := "{user: [" + strings.Repeat("a, ", 49) + "a]}"
	echo := goAgent(func(ctx context.Context, t *agent.Turn) error { return t.Reply(ctx, "ok") })
	expect(t, one(t, echo, "channel: email, turns: ["+many+", "+many+", {user: hi}]"), testkit.CouldNotRun, "too_many_turns")
}

func TestTurnsAndRepetitionsHaveTimeLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		took := func(cfg testkit.Config, turns string, reason string, want time.Duration) {
			t.Helper()
			began := time.Now()
			expect(t, one(t, cfg, "turns: ["+turns+"]"), testkit.CouldNotRun, reason)
			if got := time.Since(began).Truncate(5 * time.Second); got != want {
				t.Errorf("it took %v, want %v", got, want)
			}
		}
		took(defined(clinic, slow(time.Hour)), "{user: hi}", "a turn took longer than 4m30s", 270*time.Second)
		took(defined(clinic+"timeLimitSeconds: 10", slow(time.Hour)), "{user: hi}", "deadline exceeded", 30*time.Second)
		took(defined(clinic, slow(100*time.Second)), strings.Repeat("{user: hi}, ", 19), "longer than 30m", 30*time.Minute)

		release := make(chan struct{})
		defer close(release)
		deaf := goAgent(func(context.Context, *agent.Turn) error { <-release; return nil })
		deaf.TimeLimit = time.Minute
		took(deaf, "{user: hi}", "a turn took longer than 3m30s", 210*time.Second)
	})
}

func TestTestsAndRepetitionsRunInParallelAndStreamTheirProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for parallel, want := range map[int]time.Duration{1: 12 * time.Second, 4: 3 * time.Second, 12: time.Second} {
			began, cfg := time.Now(), defined(clinic, slow(time.Second))
			var reported []time.Duration
			cfg.Parallel, cfg.Progress = parallel, func(testkit.TestResult) { reported = append(reported, time.Since(began)) }
			got := run(t, cfg, greetings(8, "{user: hi}, {wait: 24h}")+"- {name: repeated, repeat: 4, turns: [{user: hi}]}")
			if took := time.Since(began); took != want || got.Passed != 9 || got.Usage.Total() != 1200 {
				t.Errorf("%d at once: %d passed in %v with %d tokens, want 9 in %v with 1200", parallel, got.Passed, took, got.Usage.Total(), want)
			}
			if len(reported) != 9 || reported[0] != time.Second {
				t.Errorf("%d at once: progress came at %v", parallel, reported)
			}
		}
	})
}

func TestARunStopsAtItsTokenLimit(t *testing.T) {
	cfg := defined(clinic, slow(0))
	cfg.Parallel, cfg.MaxTokens = 1, 300
	got := run(t, cfg, greetings(3, "{user: a}, {user: b}"))
	expect(t, got.Tests[0], testkit.Passed)
	expect(t, got.Tests[1], testkit.OutOfBudget, "has used 300 tokens")
	if got.Status != testkit.OutOfBudget || got.Usage.Total() != 300 || !strings.HasPrefix(got.Reason, "test 1: ") {
		t.Errorf("the run is %s (%s) after %d tokens", got.Status, got.Reason, got.Usage.Total())
	}
}

func TestARunEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		_, err := must(testkit.NewRunner(must(testkit.Parse([]byte(greetings(20, "{user: hi}")))), defined(clinic, slow(time.Minute)))).Run(ctx)
		if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took > 2*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}
