package otel_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/codes"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/openai"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
)

type series = map[string]float64

func running(f func(context.Context, *agent.Turn) error) turnkeep.Config {
	return turnkeep.Config{Agent: agent.Func(f), Limits: debounce.Limits{Attempts: 1}}
}

func silent(context.Context, *agent.Turn) error { return nil }

func TestATurnIsOneTrace(t *testing.T) {
	script := scripted.Model{scripted.On("", scripted.Call("pay", `{"card": "{input}"}`), scripted.Say("paid with {result}"))}
	model := agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
		resp, err := script.Generate(ctx, req)
		resp.Model, resp.Usage = "small-2027", agent.Usage{Input: 100, Output: 20, Cached: 60, Reasoning: 5}
		return resp, err
	})
	r := newReplica(t, turnkeep.Config{Definitions: &definition.Config{
		Providers: map[string]agent.Provider{"house": {New: func(agent.ModelConfig) (agent.Model, error) { return model, nil }}},
		Actions: []agent.Action{{Name: "bank/charge", Class: agent.Spend, Run: func(_ context.Context, in json.RawMessage) (json.RawMessage, error) {
			return in, nil
		}}},
	}})
	ctx := agent.WithPrincipal(t.Context(), agent.Principal{Kind: agent.Person, Scopes: []string{agent.ScopeAdmin, agent.ScopeRead}})
	draft := expect.Must(r.Releases.Save(ctx, "acme", release.SaveRequest{AgentID: "desk", Definition: expect.Must(definition.Parse([]byte(`
model: {provider: house, name: small, maxTokens: 500}
tools:
  - name: pay
    parameters: {type: object, properties: {card: {type: string}}}
    steps: [{action: bank/charge, input: {card: {expr: args.card}}}]
    output: {main: {expr: workflow.step(0)}}`)))}))
	live := expect.Must(r.Releases.Publish(ctx, "acme", release.PublishRequest{AgentID: "desk", ExpectedContentHash: draft.ContentHash}))
	const webhook = "0af7651916cd43dd8448eb211c80319c"
	expect.OK(r.Receive(ctx, agent.Message{
		Tenant: "acme", Conversation: "chat", ID: "m", Text: private,
		Metadata: map[string]string{"traceparent": "00-" + webhook + "-b7ad6b7169203331-01"},
	}))
	r.receive("chat", agent.FromContact)
	r.clock.Advance(5 * time.Second) // two more than the window
	r.play(0)

	spans := r.spans.GetSpans() // in the order of their ends
	var tree []string
	for _, s := range spans {
		line := s.SpanKind.String() + " " + s.Name
		for _, parent := range spans {
			if parent.SpanContext.Equal(s.Parent) {
				line += " < " + parent.Name
			}
		}
		tree = append(tree, line)
	}
	expect.Equal(t, tree, []string{
		"client chat small < invoke_agent desk",
		"internal execute_tool bank/charge < execute_tool pay",
		"internal execute_tool pay < invoke_agent desk",
		"client chat small < invoke_agent desk",
		"internal invoke_agent desk",
	})
	expect.Equal(t, attributesOf(spans[0]), map[string]string{
		"gen_ai.operation.name": "chat", "gen_ai.provider.name": "house", "gen_ai.conversation.id": "chat",
		"gen_ai.request.model": "small", "gen_ai.request.max_tokens": "500",
		"gen_ai.response.model": "small-2027", "gen_ai.response.finish_reasons": `["tool_call"]`,
		"gen_ai.usage.input_tokens": "100", "gen_ai.usage.cache_read.input_tokens": "60",
		"gen_ai.usage.output_tokens": "20", "gen_ai.usage.reasoning.output_tokens": "5",
	})
	expect.Equal(t, attributesOf(spans[1]), map[string]string{
		"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "bank/charge", "gen_ai.tool.type": "function", "turnkeep.tool.class": "spend",
	})
	expect.Equal(t, attributesOf(spans[4]), map[string]string{
		"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "chat",
		"gen_ai.agent.id": "desk", "gen_ai.agent.name": "desk", "gen_ai.agent.version": live.ID,
		"turnkeep.tenant": "acme", "turnkeep.turn.id": expect.Must(r.Fate(ctx, agent.Ref{Tenant: "acme", Conversation: "chat"}, "m")).Turn,
		"turnkeep.turn.attempt": "1", "turnkeep.turn.messages": "2", "turnkeep.turn.lateness": "2",
	})
	if links := spans[4].Links; len(links) != 1 || links[0].SpanContext.TraceID().String() != webhook {
		t.Errorf("the turn links to %v, want the webhook's trace", links)
	}

	const chat = "gen_ai.operation.name=chat,gen_ai.provider.name=house,gen_ai.request.model=small"
	expect.Equal(t, r.metrics("gen_ai"), series{
		"gen_ai.client.operation.duration:count{" + chat + "}":                 2,
		"gen_ai.client.token.usage:sum{" + chat + ",gen_ai.token.type=input}":  200,
		"gen_ai.client.token.usage:sum{" + chat + ",gen_ai.token.type=output}": 40,
	})
	expect.Equal(t, r.metrics("turnkeep.t"), series{
		"turnkeep.turn.lateness:count{}": 1, "turnkeep.turn.lateness:sum{}": 2, "turnkeep.turn.duration:count{}": 1,
		"turnkeep.tool.duration:count{gen_ai.tool.name=pay}": 1, "turnkeep.tool.duration:count{gen_ai.tool.name=bank/charge}": 1,
	})
}

func TestAFailureShowsOnlyItsKind(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": {"message": "cannot say `+private+`"}}`, http.StatusBadRequest)
	}))
	defer server.Close()
	ask := func(m agent.Model) agent.Func {
		return func(ctx context.Context, _ *agent.Turn) error {
			_, err := agent.Generate(ctx, m, agent.ModelRequest{Messages: []agent.ModelMessage{{Role: agent.RoleUser, Text: private}}})
			return err
		}
	}
	call := func(run func() error) agent.Func {
		return func(ctx context.Context, t *agent.Turn) error {
			_, err := t.Call(ctx, agent.Action{Name: "pay", Run: func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, run() }}, nil)
			return err
		}
	}
	for name, c := range map[string]struct {
		agent agent.Func
		want  []string
	}{
		"error":        {func(context.Context, *agent.Turn) error { return errors.New(private) }, []string{"invoke_agent desk: _OTHER"}},
		"panic":        {func(context.Context, *agent.Turn) error { panic(private) }, []string{"invoke_agent desk: panic"}},
		"tool panic":   {call(func() error { panic(private) }), []string{"execute_tool pay: panic", "invoke_agent desk: panic"}},
		"tool timeout": {call(func() error { return context.DeadlineExceeded }), []string{"execute_tool pay: timeout", "invoke_agent desk: unknown_outcome"}},
		"model panic": {
			ask(agent.ModelFunc(func(context.Context, agent.ModelRequest) (agent.ModelResponse, error) { panic(private) })),
			[]string{"chat: panic", "invoke_agent desk: panic"},
		},
		"model refusal": {
			ask(expect.Must(openai.New(agent.ModelConfig{Name: "small", BaseURL: server.URL, Key: private, Client: server.Client()}))),
			[]string{"chat small: model_rejected", "invoke_agent desk: model_rejected"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplica(t, running(c.agent))
			r.receive("chat", agent.FromContact)
			r.play(time.Minute)
			var got []string
			for _, s := range r.spans.GetSpans() {
				got = append(got, s.Name+": "+attributesOf(s)["error.type"])
				expect.Equal(t, s.Status.Code, codes.Error)
			}
			expect.Equal(t, got, c.want)
			expect.Equal(t, r.metrics("turnkeep.messages"), series{"turnkeep.messages{turnkeep.fate=pending}": 1, "turnkeep.messages{turnkeep.fate=failed}": 1})
		})
	}
}

func TestFatesAreCountedAndATakeoverIsNoError(t *testing.T) {
	var r *replica
	r = newReplica(t, running(func(ctx context.Context, t *agent.Turn) error {
		if t.Conversation != "taken" {
			return nil
		}
		r.receive("taken", agent.FromHuman)
		<-ctx.Done()
		return ctx.Err()
	}))
	for _, conversation := range []string{"plain", "plain", "taken"} {
		r.receive(conversation, agent.FromContact)
	}
	r.play(time.Minute)
	r.receive("taken", agent.FromContact)
	expect.Equal(t, r.metrics("turnkeep.messages"), series{
		"turnkeep.messages{turnkeep.fate=pending}": 3, "turnkeep.messages{turnkeep.fate=answered}": 2,
		"turnkeep.messages{turnkeep.fate=held}": 1, "turnkeep.messages{turnkeep.fate=ignored,turnkeep.fate.reason=paused}": 1,
	})
	expect.Equal(t, r.metrics("turnkeep.turn.duration"), series{"turnkeep.turn.duration:count{}": 1, "turnkeep.turn.duration:count{turnkeep.held=true}": 1})
	for _, s := range r.spans.GetSpans() {
		expect.Equal(t, s.Status.Code, codes.Unset)
	}
}

func TestARetryCountsTokensOnce(t *testing.T) {
	cfg := running(func(ctx context.Context, t *agent.Turn) error {
		_, err := t.Remember(ctx, "answer", func(ctx context.Context) (json.RawMessage, error) {
			_, err := agent.Generate(ctx, scripted.Model{scripted.On("", scripted.Say("hello"))}, agent.ModelRequest{})
			return json.RawMessage(`1`), err
		})
		if t.Attempt == 1 {
			return errors.New("try again")
		}
		return err
	})
	cfg.Limits.Attempts = 2
	r := newReplica(t, cfg)
	r.receive("chat", agent.FromContact)
	r.play(time.Hour)
	var got []string
	for _, s := range r.spans.GetSpans() {
		got = append(got, s.Name+attributesOf(s)["turnkeep.turn.attempt"])
	}
	expect.Equal(t, got, []string{"chat", "invoke_agent desk1", "invoke_agent desk2"})
}

func TestSeriesAreBounded(t *testing.T) {
	r := newReplica(t, running(func(ctx context.Context, t *agent.Turn) error {
		name := t.Conversation + "\xff" + strings.Repeat("é", 500)
		_, err := agent.Generate(ctx, agent.ModelFunc(func(context.Context, agent.ModelRequest) (agent.ModelResponse, error) {
			return agent.ModelResponse{Provider: "house", Model: name}, nil
		}), agent.ModelRequest{})
		return err
	}))
	for i := range 300 {
		r.receive(strconv.Itoa(i), agent.FromContact)
	}
	r.play(time.Minute)
	got := r.metrics("gen_ai")
	expect.Equal(t, len(got), 101)
	expect.Equal(t, got["gen_ai.client.operation.duration:count{gen_ai.operation.name=chat,gen_ai.provider.name=house,gen_ai.request.model=_OTHER}"], 200)
	for _, s := range r.spans.GetSpans() {
		if model := attributesOf(s)["gen_ai.response.model"]; len(model) > 128 || !utf8.ValidString(model) {
			t.Fatalf("a span has the model %q", model)
		}
	}
}

func TestEveryReplicaSeesTheWholeBacklog(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		c := newClock()
		s := open(c)
		intake := replicaOn(t, s, c, turnkeep.Config{})
		backlog := func(r *replica, queue string) [2]float64 {
			all, attrs := r.metrics("turnkeep.backlog"), "{turnkeep.queue="+queue+"}"
			due, ok := all["turnkeep.backlog"+attrs]
			if !ok {
				t.Fatalf("no backlog of %s in %v", queue, all)
			}
			return [2]float64{due, all["turnkeep.backlog.age"+attrs]}
		}
		for i := range 5 {
			intake.receive(strconv.Itoa(i), agent.FromContact)
		}
		expect.Must(intake.Monitors.Arm(t.Context(), monitor.Watch{Ref: agent.Ref{Conversation: "later"}, Type: monitor.TimeWatch, Delay: time.Minute}))
		expect.Equal(t, backlog(intake, "turn"), [2]float64{0, 0}) // the windows are open

		c.Advance(63 * time.Second)
		worker := replicaOn(t, s, c, running(silent))
		for _, r := range []*replica{intake, worker} {
			expect.Equal(t, backlog(r, "turn"), [2]float64{5, 60})
			expect.Equal(t, backlog(r, "monitor.time"), [2]float64{1, 3})
		}
		worker.play(0)
		expect.Equal(t, backlog(intake, "turn"), [2]float64{0, 0})
		expect.Equal(t, backlog(intake, "monitor.time"), [2]float64{0, 0})
	})
}

type uncountable struct{ store.Store }

func (uncountable) Count(context.Context, string, int) (store.Backlog, error) {
	return store.Backlog{}, errors.New("connection refused")
}

func TestAnOutageCostsOnlyTheBacklog(t *testing.T) {
	c := newClock()
	r := replicaOn(t, uncountable{stores.Memory(t, c)}, c, running(silent))
	r.receive("chat", agent.FromContact)
	expect.Equal(t, r.metrics(""), series{"turnkeep.messages{turnkeep.fate=pending}": 1})
}
