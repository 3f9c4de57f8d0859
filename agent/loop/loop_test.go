package loop_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a conversation that records what the model was asked and which tools ran.
type rig struct {
	agenttest.Conversation
	t        *testing.T
	ctx      context.Context
	requests []agent.ModelRequest

	mu  sync.Mutex
	ran []string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{t: t}
	r.ctx = agent.InterceptModel(t.Context(), func(ctx context.Context, req agent.ModelRequest, next agent.Model) (agent.ModelResponse, error) {
		r.requests = append(r.requests, req)
		return next.Generate(ctx, req)
	})
	return r
}

func build(tb testing.TB, cfg loop.Config) *loop.Agent {
	tb.Helper()
	a, err := loop.New(cfg)
	if err != nil {
		tb.Fatal(err)
	}
	return a
}

// script answers every turn with the same steps.
func script(steps ...scripted.Step) scripted.Model { return scripted.Model{scripted.On("", steps...)} }

// tool returns a tool whose result is its name, unless do fails.
func (r *rig) tool(name string, class agent.Class, do func(context.Context) error) agent.Action {
	return agent.Action{
		Name: name, Class: class, Schema: json.RawMessage(`{"properties":{"n":{"type":"integer"}}}`),
		Run: func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
			if do != nil {
				if err := do(ctx); err != nil {
					return nil, err
				}
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.ran = append(r.ran, name+string(input))
			return json.Marshal(name)
		},
	}
}

func (r *rig) ends(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("the turn ended with %v, want %v", err, want)
	}
}

func (r *rig) equal(got []string, want ...string) {
	r.t.Helper()
	if diff := cmp.Diff(strings.Join(want, "\n"), strings.Join(got, "\n")); diff != "" {
		r.t.Errorf("(-want +got)\n%s", diff)
	}
}

// saw checks the last request, a message a line. A line ending in "..." is a prefix.
func (r *rig) saw(want ...string) {
	r.t.Helper()
	var got []string
	for i, m := range r.requests[len(r.requests)-1].Messages {
		line := string(m.Role) + ": " + m.Text
		for _, call := range m.Calls {
			line += "[" + call.Name + call.Arguments + "]"
		}
		if i < len(want) && strings.HasSuffix(want[i], "...") && strings.HasPrefix(line, strings.TrimSuffix(want[i], "...")) {
			line = want[i]
		}
		got = append(got, line)
	}
	r.equal(got, want...)
}

// next shows what the model sees in a further turn.
func (r *rig) next(want ...string) {
	r.t.Helper()
	r.ends(r.Say(r.ctx, build(r.t, loop.Config{Model: script()}), "next"), nil)
	r.saw(append(want, "user: next")...)
}

func TestBadCallsGoBackToTheModelAndStayInHistory(t *testing.T) {
	r := newRig(t)
	bot := build(t, loop.Config{
		Model: script(
			scripted.Call("save", `{"n":"x"}`).And("save", `{"n":`).And("save", `[]`).And("no.such", ``).And("broken", ``),
			scripted.Call("save", `{"n":"9007199254740993"}`),
			scripted.Say("Saved.")),
		Tools: []agent.Action{r.tool("save", "", nil), r.tool("broken", agent.Read, func(context.Context) error { panic("boom") })},
	})
	r.ends(r.Say(r.ctx, bot, "go"), nil)
	r.equal(r.ran, `save{"n":9007199254740993}`)
	turn := []string{
		"user: go",
		`assistant: [save{"n":"x"}][save{}][save{}][no_such{}][broken{}]`,
		"tool: Not run: mend the arguments and call again: at '/n': got string, want integer",
		"tool: Not run: mend the arguments and call again: not valid JSON...",
		"tool: Not run: mend the arguments and call again: want a JSON object",
		`tool: Not run: there is no such tool; the tools are ["broken" "save"]`,
		"tool: Error: panic: boom",
		`assistant: [save{"n":"9007199254740993"}]`,
		"tool: save",
	}
	r.saw(turn...)
	r.next(append(turn, "assistant: Saved.")...)
}

func TestReadsRunTogetherAndWritesInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		take := func(d time.Duration) func(context.Context) error {
			return func(context.Context) error { time.Sleep(d); return nil }
		}
		bot := build(t, loop.Config{
			Model: script(scripted.Call("slow", "").And("quick", "").And("first", "").And("second", "").And("quick", "")),
			Tools: []agent.Action{
				r.tool("slow", agent.Read, take(3*time.Second)), r.tool("quick", agent.Read, take(time.Second)),
				r.tool("first", agent.Write, take(2*time.Second)), r.tool("second", agent.Send, nil),
			},
		})
		r.ends(r.Say(r.ctx, bot, "go"), nil)
		r.equal(r.ran, "quick{}", "slow{}", "first{}", "second{}", "quick{}")
		r.saw("user: go", "assistant: ...", "tool: slow", "tool: quick", "tool: first", "tool: second", "tool: quick")
		r.equal(r.Sender.Texts())
	})
}

func TestReusedCallIDsAreNeitherKeysNorRepeated(t *testing.T) {
	r := newRig(t)
	same := scripted.Step{Calls: []agent.ToolCall{{ID: "x", Name: "add"}, {ID: "x", Name: "add"}, {ID: "a b", Name: "add"}}}
	r.ends(r.Say(r.ctx, build(t, loop.Config{Model: script(same, same), Tools: []agent.Action{r.tool("add", "", nil)}}), "go"), nil)
	ids := map[string]bool{}
	for _, m := range r.requests[2].Messages {
		if m.Role == agent.RoleTool && !strings.Contains(m.CallID, " ") {
			ids[m.CallID] = true
		}
	}
	if len(r.ran) != 6 || len(ids) != 6 {
		t.Errorf("%d runs under the ids %v, want 6 of each", len(r.ran), ids)
	}
}

func TestARetryResumesAndLeavesAFailureThatTheModelReadAlone(t *testing.T) {
	r := newRig(t)
	down := true
	book := r.tool("book", "", func(context.Context) error {
		if down {
			down = false
			return &agent.NotSentError{}
		}
		return nil
	})
	steps := []scripted.Step{scripted.Call("book", ""), scripted.Call("book", ""), {Err: agent.ErrModelOutage}}
	bot := build(t, loop.Config{Model: script(steps...), Tools: []agent.Action{book}})
	r.ends(r.Say(r.ctx, bot, "go"), agent.ErrModelOutage)
	steps[2] = scripted.Say("Booked.")
	r.ends(r.Retry(r.ctx, bot), nil)
	r.ends(r.Retry(r.ctx, bot), nil)
	r.equal(r.ran, "book{}")
	r.equal(r.Sender.Texts(), "Booked.")
	if len(r.requests) != 4 || !cmp.Equal(r.requests[2], r.requests[3]) {
		t.Errorf("want three requests and the last one again, got %+v", r.requests)
	}
}

func TestAWriteWithAnUnknownOutcomeIsNotRunAgainForTheModel(t *testing.T) {
	r := newRig(t)
	runs := 0
	pay := r.tool("pay", agent.Spend, func(context.Context) error { runs++; return context.DeadlineExceeded })
	model := script(scripted.Call("pay", `{"n":5}`), scripted.Call("pay", `{ "n": "5" }`))
	r.ends(r.Say(r.ctx, build(t, loop.Config{Model: model, Tools: []agent.Action{pay}}), "go"), nil)
	r.saw("user: go", "assistant: ...", "tool: The outcome is unknown...", "assistant: ...", "tool: Not run: the same call...")
	if runs != 1 {
		t.Errorf("paid %d times", runs)
	}
}

func TestAnIdempotentWriteThatWasCutShortRunsAgainUnderItsID(t *testing.T) {
	r := newRig(t)
	var ids []string
	put := r.tool("put", "", func(ctx context.Context) error {
		ids = append(ids, agent.CallFrom(ctx).ID)
		return []error{context.DeadlineExceeded, nil, agent.ErrInvalid}[len(ids)-1]
	})
	put.Idempotent = true
	bot := build(t, loop.Config{Model: script(scripted.Call("put", ""), scripted.Call("put", "")), Tools: []agent.Action{put}})
	r.ends(r.Say(r.ctx, bot, "go"), context.DeadlineExceeded)
	r.ends(r.Retry(r.ctx, bot), nil)
	r.equal(ids[:1], ids[1])
	r.saw("user: go", "assistant: [put{}]", "tool: put", "assistant: [put{}]", "tool: Error: invalid input")
}

func TestTheNextAttemptWaitsAsLongAsTheProviderAsks(t *testing.T) {
	r := newRig(t)
	limited := script(scripted.Step{Err: &agent.ModelError{Kind: agent.ErrModelRateLimit, RetryAfter: time.Minute}})
	err := r.Say(r.ctx, build(t, loop.Config{Model: limited}), "go")
	r.ends(err, agent.ErrModelRateLimit)
	if e, ok := errors.AsType[*agent.NotSentError](err); !ok || e.RetryAfter != time.Minute {
		t.Errorf("got %#v", err)
	}
}

func TestLimitsHoldAcrossAttempts(t *testing.T) {
	endless := agent.ModelFunc(func(context.Context, agent.ModelRequest) (agent.ModelResponse, error) {
		calls := scripted.Call("add", "").And("add", "").Calls
		return agent.ModelResponse{Message: agent.ModelMessage{Calls: calls}, Usage: agent.Usage{Input: 60, Output: 40}}, nil
	})
	for field, c := range map[string]struct {
		cfg            loop.Config
		requests, runs int
	}{
		"MaxSteps":  {loop.Config{MaxSteps: 3}, 3, 6},
		"MaxCalls":  {loop.Config{MaxCalls: 3}, 2, 2},
		"MaxTokens": {loop.Config{MaxTokens: 150}, 2, 4},
	} {
		r := newRig(t)
		c.cfg.Model, c.cfg.Tools = endless, []agent.Action{r.tool("add", "", nil)}
		bot := build(t, c.cfg)
		r.ends(r.Say(r.ctx, bot, "go"), agent.ErrLimit)
		if err := r.Retry(r.ctx, bot); !strings.Contains(fmt.Sprint(err), field) || len(r.requests) != c.requests || len(r.ran) != c.runs {
			t.Errorf("%s: %d requests, %d runs, %v", field, len(r.requests), len(r.ran), err)
		}
	}
	synctest.Test(t, func(t *testing.T) {
		r, start := newRig(t), time.Now()
		stuck := r.tool("add", agent.Read, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		bot := build(t, loop.Config{Model: endless, Tools: []agent.Action{stuck}, Timeout: time.Minute})
		r.ends(r.Say(r.ctx, bot, "go"), context.DeadlineExceeded)
		if took := time.Since(start); took != time.Minute {
			t.Errorf("took %v", took)
		}
	})
}

func TestWhatWasCutOffIsNeitherSentNorRun(t *testing.T) {
	r := newRig(t)
	answers := []agent.ModelResponse{
		{Message: agent.ModelMessage{Calls: scripted.Call("pay", `{}`).Calls}, Truncated: true},
		{Message: agent.ModelMessage{Text: "Well, fir"}, Truncated: true},
		{Message: agent.ModelMessage{Text: "No."}},
	}
	model := agent.ModelFunc(func(context.Context, agent.ModelRequest) (agent.ModelResponse, error) {
		return answers[len(r.requests)-1], nil
	})
	r.ends(r.Say(r.ctx, build(t, loop.Config{Model: model, Tools: []agent.Action{r.tool("pay", "", nil)}}), "go"), nil)
	r.equal(r.ran)
	r.equal(r.Sender.Texts(), "No.")
	r.next("user: go", "assistant: [pay{}]", "tool: Not run: your answer was cut off...", "assistant: No.")
}

func TestStructuredOutput(t *testing.T) {
	const valid = `{"n":"1"}`
	for name, c := range map[string]struct {
		model scripted.Model
		err   error
	}{
		"mended":       {model: script(scripted.Call(loop.OutputTool, `{}`), scripted.Call(loop.OutputTool, valid))},
		"as bare JSON": {model: script(scripted.Say(valid))},
		"after the other calls": {model: script(
			scripted.Call(loop.OutputTool, `{"n":2}`).And("other", ""), scripted.Call(loop.OutputTool, valid))},
		"after a reminder": {model: scripted.Model{
			scripted.On("not sent", scripted.Call(loop.OutputTool, valid)), scripted.On("", scripted.Say("Hello"))}},
		"never": {script(scripted.Say("Hello")), agent.ErrLimit},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			bot := build(t, loop.Config{Model: c.model, Output: &loop.Output{
				Schema: json.RawMessage(`{"properties":{"n":{"type":"integer"}},"required":["n"]}`),
				Handle: func(ctx context.Context, t *agent.Turn, v json.RawMessage) error { return t.Reply(ctx, string(v)) },
			}})
			r.ends(r.Say(r.ctx, bot, "go"), c.err)
			r.ends(r.Retry(r.ctx, bot), c.err)
			if c.err == nil {
				r.equal(r.Sender.Texts(), `{"n":1}`)
			} else {
				r.equal(r.Sender.Texts())
			}
		})
	}
}

func TestLoopsShareATurnByNameOrAsATool(t *testing.T) {
	r := newRig(t)
	inner := build(t, loop.Config{Model: script(scripted.Say("inner"))})
	ask := r.tool("ask", "", func(ctx context.Context) error { return inner.Respond(ctx, agent.TurnFrom(ctx)) })
	ask.Composite = true
	first := build(t, loop.Config{Model: script(scripted.Call("ask", ""), scripted.Say("first")), Tools: []agent.Action{ask}})
	second := build(t, loop.Config{Model: script(scripted.Say("second")), Name: "second"})
	both := agent.Func(func(ctx context.Context, t *agent.Turn) error {
		return errors.Join(first.Respond(ctx, t), second.Respond(ctx, t))
	})
	r.ends(r.Say(r.ctx, both, "go"), nil)
	r.ends(r.Retry(r.ctx, both), nil)
	r.equal(r.Sender.Texts(), "inner", "first", "second")

	r.ends(r.Say(r.ctx, first, "again"), nil)
	r.requests = r.requests[:len(r.requests)-1] // back to the inner loop's
	r.saw("user: go", "assistant: [ask{}]", "tool: ask", "assistant: inner", "assistant: first", "assistant: second", "user: again")
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	r, model := newRig(t), script()
	dashed := r.tool("a", "", nil)
	dashed.Schema = json.RawMessage(`{"properties":{"x-y":{}}}`)
	for want, cfg := range map[string]loop.Config{
		"Model":         {},
		"MaxSteps":      {Model: model, MaxSteps: -1},
		"Output.Handle": {Model: model, Output: &loop.Output{}},
		`"a/b"`:         {Model: model, Tools: []agent.Action{r.tool("a/b", "", nil)}},
		`"x-y"`:         {Model: model, Tools: []agent.Action{dashed}},
		"two tools":     {Model: model, Tools: []agent.Action{r.tool("a", "", nil), r.tool("a", "", nil)}},
		"no Run":        {Model: model, Tools: []agent.Action{{Name: "a"}}},
	} {
		if _, err := loop.New(cfg); !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestModelInterceptorsNestInOrder(t *testing.T) {
	r := newRig(t)
	ctx := r.ctx
	for _, mark := range []string{"outer", "inner"} {
		ctx = agent.InterceptModel(ctx, func(ctx context.Context, req agent.ModelRequest, next agent.Model) (agent.ModelResponse, error) {
			resp, err := next.Generate(ctx, req)
			resp.Message.Text += " " + mark
			return resp, err
		})
	}
	r.ends(r.Say(ctx, build(t, loop.Config{Model: script(scripted.Say("{input}"))}), "go"), nil)
	r.equal(r.Sender.Texts(), "go inner outer")
}
