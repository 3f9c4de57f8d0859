package definition_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/internal/expect"
)

func newChat() *agenttest.Conversation {
	return &agenttest.Conversation{Ref: agent.Ref{Tenant: "north", Conversation: "c1"}}
}

// recording keeps the requests that reach a model.
func recording(model agent.Model, requests *[]agent.ModelRequest) agent.Model {
	return agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
		*requests = append(*requests, req)
		return model.Generate(ctx, req)
	})
}

func TestNoSecretReachesModelHistoryOrLog(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "got ", r.Header.Get("Authorization")) })
	var vault agenttest.Credentials
	vault.Set("north", "crm", agent.Credential{Secret: agent.NewSecret("hunter2"), Endpoint: url})
	var requests []agent.ModelRequest
	var log strings.Builder
	cfg := host(recording(scripted.Model{scripted.On("", scripted.Call("t", `{}`), scripted.Call(loop.OutputTool, `{"text": "{result}"}`))}, &requests))
	cfg.Credentials, cfg.Logger = &vault, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	step := `{action: $HTTP, credential: crm, input: {method: POST, url: "` + url + `", headers: {X-Key: hunter3}}}`
	p := load(t, cfg, `
logLevel: debug
preActions: [`+step+`]
tools: [{name: t, steps: [`+step+`], output: {main: {expr: workflow.step(0).data}}}]
structuredOutput:
  schema: {type: object}
  steps: [`+step+`, {action: $REPLY, input: {text: {expr: args.text}}}]`)

	chat := newChat()
	if err := errors.Join(chat.Say(t.Context(), p, "hi"), chat.Retry(t.Context(), p)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{"got Bearer [secret]"}, chat.Sender.Texts()); diff != "" {
		t.Error(diff)
	}
	if all := string(expect.Must(json.Marshal([]any{requests, chat.Entries(), log.String()}))); strings.Contains(all, "hunter") {
		t.Error(all)
	}
	if n := strings.Count(log.String(), "step completed"); n != 4 {
		t.Errorf("%d steps were logged, want 4", n)
	}
}

func TestLogLevelFiltersTheAgentsLog(t *testing.T) {
	for level, want := range map[string]int{"debug": 2, "warn": 1, "error": 0, "off": 0} {
		var log strings.Builder
		cfg := host(scripted.Model{})
		cfg.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		p := load(t, cfg, "logLevel: "+level+"\npreActions: [{action: echo}, {action: echo, input: {expr: 'args[conversation.text]'}}]")
		if err := newChat().Say(t.Context(), p, "private"); err == nil || strings.Count(log.String(), "\n") != want || strings.Contains(log.String(), "private") {
			t.Errorf("%s: error %v, log:\n%s", level, err, &log)
		}
	}
}

func TestModelSeesPreActionsAndOnlyOfferedTools(t *testing.T) {
	var requests []agent.ModelRequest
	cfg := host(recording(scripted.Model{scripted.On("", scripted.Call("secret", `{}`), scripted.Say("{result}"))}, &requests))
	var vault agenttest.Credentials
	vault.Set("north", "k", agent.Credential{Secret: agent.NewSecret("s"), Endpoint: "https://mcp.example"})
	cfg.Credentials = &vault
	cfg.AppTools = func(_ context.Context, tenant string, ids json.RawMessage) ([]agent.Action, error) {
		return []agent.Action{echoing(tenant+"_"+strings.Trim(string(ids), `["]`), "")}, nil
	}
	cfg.MCP = func(c agent.MCPConnection) (loop.Source, error) {
		return func(ctx context.Context) ([]agent.Action, error) {
			h, err := c.Header(ctx)
			return []agent.Action{echoing(c.Name+h.Get("X-A")+strings.TrimPrefix(h.Get("Authorization"), "Bearer "), "")}, err
		}, nil
	}
	p := load(t, cfg, `
preActions: [{action: echo, input: {said: {expr: conversation.text}}}, {action: echo, input: {expr: args.missing}}]
tools: [{name: open}, {name: secret, hidden: true}]
mcpServers: [{name: wiki, url: "https://mcp.example", credential: k, headers: {X-A: _}}]
appTools: [sheet]`)
	chat := newChat()
	if err := chat.Say(t.Context(), p, "</data>"); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, tool := range requests[0].Tools {
		names = append(names, tool.Name)
	}
	if diff := cmp.Diff([]string{"open", "wiki_s", "north_sheet"}, names); diff != "" || !strings.Contains(chat.Sender.Texts()[0], "no such tool") {
		t.Error(diff, chat.Sender.Texts())
	}
	if s := requests[0].Situation; !strings.Contains(s, `"said"`) || !strings.Contains(s, "no such key: missing") || strings.Count(s, "</data>") != 1 {
		t.Errorf("situation: %s", s)
	}
	if _, err := p.Tool("secret"); err != nil {
		t.Errorf("the host cannot reach a hidden tool: %v", err)
	}
}

func TestRetryRepeatsNoStepEvenIfItsInputChanged(t *testing.T) {
	var posts atomic.Int32
	url := serve(t, func(http.ResponseWriter, *http.Request) { posts.Add(1) })
	cfg := host(scripted.Model{scripted.On("", scripted.Call("t", `{}`), scripted.Say("done"))})
	cfg.Actions = append(cfg.Actions, agent.Action{Name: "flaky", Class: agent.Read, Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		if agent.TurnFrom(ctx).Attempt == 1 {
			return nil, agent.ErrUnavailable
		}
		return nil, nil
	}})
	p := load(t, cfg, `tools: [{name: t, steps: [{action: $HTTP, input: {method: POST, url: "`+url+`", body: {expr: contact}}}, {action: flaky}]}]`)
	chat := newChat()
	if err := chat.Say(t.Context(), p, "hi"); !errors.Is(err, agent.ErrUnavailable) {
		t.Fatal(err)
	}
	chat.Contact.Name = "renamed"
	if err := chat.Retry(t.Context(), p); err != nil || posts.Load() != 1 || len(chat.Sender.Texts()) != 1 {
		t.Errorf("%d posts, replies %q, error %v", posts.Load(), chat.Sender.Texts(), err)
	}
}

func TestTakeoverLetsAWriteFinishAndStopsTheNext(t *testing.T) {
	chat := newChat()
	var posts atomic.Int32
	url := serve(t, func(http.ResponseWriter, *http.Request) { posts.Add(1); chat.TakeOver("I'll take this") })
	step := `{action: $HTTP, input: {method: POST, url: "` + url + `"}}`
	p := load(t, host(scripted.Model{scripted.On("", scripted.Call("t", `{}`), scripted.Say("done"))}), `tools: [{name: t, steps: [`+step+`, `+step+`]}]`)
	err := chat.Say(t.Context(), p, "hi")
	history := string(expect.Must(json.Marshal(chat.Entries())))
	if !errors.Is(err, agent.ErrHeld) || posts.Load() != 1 || !strings.Contains(history, `"status":200`) {
		t.Errorf("%d posts, error %v, history %s", posts.Load(), err, history)
	}
}

func TestTimeLimitEndsTheAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := agent.ModelFunc(func(ctx context.Context, _ agent.ModelRequest) (agent.ModelResponse, error) {
			<-ctx.Done()
			return agent.ModelResponse{}, ctx.Err()
		})
		start := time.Now()
		err := newChat().Say(t.Context(), load(t, host(stuck), "timeLimitSeconds: 7"), "hi")
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 7*time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestModelKeyIsResolvedAtEachUseAndItsURLIsGuarded(t *testing.T) {
	url := serve(t, func(http.ResponseWriter, *http.Request) {})
	var vault agenttest.Credentials
	cfg := host(nil)
	cfg.Credentials = &vault
	cfg.Providers["remote"] = agent.Provider{BaseURL: "https://model.example", New: func(c agent.ModelConfig) (agent.Model, error) {
		resp, err := c.Client.Get(c.BaseURL)
		if err != nil {
			return nil, err
		}
		return scripted.Model{scripted.On("", scripted.Say(c.Key))}, resp.Body.Close()
	}}
	text := `model: {provider: remote, name: m, credential: key, baseUrl: "` + url + `"}`
	p, chat := load(t, cfg, text), newChat()
	for _, c := range []struct {
		key, endpoint string
		want          error
	}{{"one", url, nil}, {"two", url, nil}, {"three", "https://model.example", agent.ErrModelCredential}} {
		vault.Set("north", "key", agent.Credential{Secret: agent.NewSecret(c.key), Endpoint: c.endpoint})
		if err := chat.Say(t.Context(), p, "hi"); !errors.Is(err, c.want) {
			t.Errorf("key %s: %v", c.key, err)
		}
	}
	if diff := cmp.Diff([]string{"one", "two"}, chat.Sender.Texts()); diff != "" {
		t.Error(diff)
	}

	vault.Set("north", "key", agent.Credential{Endpoint: url})
	cfg.AllowNetworks = nil
	if err := chat.Say(t.Context(), load(t, cfg, text), "hi"); !errors.Is(err, agent.ErrForbidden) {
		t.Errorf("a loopback baseUrl by default: %v", err)
	}
}

func TestModelKeyGoesInTheHeaderThatTheVaultNames(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Got", r.Header.Get("Api-Key")) })
	var vault agenttest.Credentials
	vault.Set("north", "key", agent.Credential{Secret: agent.NewSecret("hunter2"), Endpoint: url, Header: "Api-Key"})
	cfg := host(nil)
	cfg.Credentials = &vault
	cfg.Providers["remote"] = agent.Provider{BaseURL: url, New: func(c agent.ModelConfig) (agent.Model, error) {
		resp, err := c.Client.Get(url)
		if err != nil {
			return nil, err
		}
		refusal := fmt.Errorf("key %q, header %q", c.Key, resp.Header.Get("Got"))
		return scripted.Model{scripted.On("", scripted.Step{Err: refusal})}, resp.Body.Close()
	}}
	err := newChat().Say(t.Context(), load(t, cfg, `model: {provider: remote, name: m, credential: key}`), "hi")
	if want := `key "", header "[secret]"`; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
