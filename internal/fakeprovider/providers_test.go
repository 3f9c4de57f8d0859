package fakeprovider_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/anthropic"
	"github.com/turnkeep/turnkeep/agent/openai"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/fakeprovider"
)

// The tests of both providers live here, so that their SDKs are linked once.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type dialect struct {
	agent.Provider
	serve func(testing.TB, agent.Model) *fakeprovider.Server
}

var dialects = map[string]dialect{
	"openai":    {openai.Provider(), fakeprovider.OpenAI},
	"anthropic": {anthropic.Provider(), fakeprovider.Anthropic},
}

func eachDialect(t *testing.T, test func(*testing.T, dialect)) {
	t.Helper()
	for name, d := range dialects {
		t.Run(name, func(t *testing.T) { test(t, d) })
	}
}

// over returns model as seen through the dialect's provider and server.
func (d dialect) over(t *testing.T, model agent.Model) agent.Model {
	t.Helper()
	return expect.Must(d.New(d.serve(t, model).Config))
}

// canned returns a model whose server is handler.
func (d dialect) canned(t *testing.T, key string, handler http.HandlerFunc) agent.Model {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Should-Retry", "false")
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return expect.Must(d.New(agent.ModelConfig{Name: "m", BaseURL: server.URL + "/v1", Key: key, Client: server.Client()}))
}

func respond(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func always(resp agent.ModelResponse) agent.Model {
	return agent.ModelFunc(func(context.Context, agent.ModelRequest) (agent.ModelResponse, error) { return resp, nil })
}

func request(after ...agent.ModelMessage) agent.ModelRequest {
	return agent.ModelRequest{Messages: append([]agent.ModelMessage{{Role: agent.RoleUser, Text: "hi"}}, after...)}
}

var (
	lookup = agent.ModelResponse{
		Message: agent.ModelMessage{Role: agent.RoleAssistant, Text: "One moment.", Calls: []agent.ToolCall{
			{ID: "a", Name: "find", Arguments: `{"id":12345678901234567891}`},
		}},
		Usage:     agent.Usage{Input: 100, Output: 30, Cached: 60, Reasoning: 20},
		Truncated: true,
	}
	found = agent.ModelMessage{Role: agent.RoleTool, CallID: "a", Text: "found"}
)

func TestCallsUsageAndLargeIntegersSurviveTheWire(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		var seen agent.ModelRequest
		model := d.over(t, agent.ModelFunc(func(_ context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
			seen = req
			return lookup, nil
		}))
		answer := expect.Must(model.Generate(t.Context(), request()))
		got := agent.ModelResponse{Message: answer.Message, Usage: answer.Usage, Truncated: answer.Truncated}
		got.Message.Opaque = nil
		if diff := cmp.Diff(lookup, got); diff != "" {
			t.Error(diff)
		}
		req := request(answer.Message, found)
		req.MaxTokens = 50_000
		req.Tools = []agent.ToolSpec{{Name: "find", Schema: json.RawMessage(`{"anyOf":[{"required":["id"]}]}`)}}
		expect.Must(model.Generate(t.Context(), req))
		want := request(lookup.Message, found)
		want.MaxTokens = 50_000
		want.Tools = []agent.ToolSpec{{Name: "find", Schema: json.RawMessage(`{"properties":{},"type":"object"}`)}}
		if diff := cmp.Diff(want, seen); diff != "" {
			t.Error(diff)
		}
	})
}

func TestServersRefuseWhatTheRealOnesDo(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		server := d.serve(t, always(lookup))
		model := expect.Must(d.New(server.Config))
		call := expect.Must(model.Generate(t.Context(), request())).Message
		stripped, changed := call, call
		stripped.Opaque, changed.Opaque = nil, map[string]json.RawMessage{}
		for name, raw := range call.Opaque {
			changed.Opaque[name] = json.RawMessage(strings.NewReplacer("Private", "Public", "c2ln", "AAAA").Replace(string(raw)))
		}
		badName := request()
		badName.Tools = []agent.ToolSpec{{Name: "a.b"}}
		event := agent.ModelMessage{Role: agent.RoleUser, Text: "event"}
		for _, c := range []struct {
			req  agent.ModelRequest
			want string
		}{
			{request(call, event), "without a result"},
			{request(call, event, found), "without a result"},
			{request(found), "without a call"},
			{badName, "tool name"},
			{request(changed, found), "thinking|thought signature"},
			{request(stripped, found), "thinking|thought signature"},
		} {
			before := len(server.Refusals())
			_, err := model.Generate(t.Context(), c.req)
			if !errors.Is(err, agent.ErrModelRejected) || len(server.Refusals()) != before+1 || !regexp.MustCompile(c.want).MatchString(err.Error()) {
				t.Errorf("got %v, want a refusal about %q", err, c.want)
			}
		}
	})
}

func TestFailuresHaveTheirKindAndHoldNoKey(t *testing.T) {
	const key = "secret-key-value"
	eachDialect(t, func(t *testing.T, d dialect) {
		for _, c := range []struct {
			status int
			body   string
			want   error
		}{
			{401, `{"error":{"message":"Incorrect key secret-k***lue"}}`, agent.ErrModelCredential},
			{403, `{"error":{"message":"no access for ` + key + `"}}`, agent.ErrModelCredential},
			{400, `[{"error":{"message":"API key not valid."}}]`, agent.ErrModelCredential},
			{429, `{"error":{"message":"slow down"}}`, agent.ErrModelRateLimit},
			{400, `{"error":{"message":"Your credit balance is too low."}}`, agent.ErrModelRateLimit},
			{429, `{"error":{"message":"Request too large for m on tokens per min"}}`, agent.ErrTooLarge},
			{529, `{"error":{"type":"overloaded_error"}}`, agent.ErrModelOutage},
			{502, `<html>Bad gateway</html>`, agent.ErrModelOutage},
			{200, `<html>Welcome</html>`, agent.ErrModelOutage},
			{200, `{}`, agent.ErrModelOutage},
			{200, `null`, agent.ErrModelOutage},
			{404, `{"error":"model not found"}`, agent.ErrModelRejected},
			{400, `{"error":{"code":"context_length_exceeded"}}`, agent.ErrTooLarge},
			{400, `{"error":{"message":"prompt is too long: 9 tokens"}}`, agent.ErrTooLarge},
		} {
			_, err := d.canned(t, key, respond(c.status, c.body)).Generate(t.Context(), request())
			if !errors.Is(err, c.want) || strings.Contains(err.Error(), key[:8]) {
				t.Errorf("%d %s: got %v, want %v and no key", c.status, c.body, err, c.want)
			}
		}
	})
}

func TestALongWaitIsLeftToTheCaller(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		for name, value := range map[string]string{"Retry-After": "11.5", "Retry-After-Ms": "11500"} {
			var requests atomic.Int32
			_, err := d.canned(t, "", func(w http.ResponseWriter, r *http.Request) {
				requests.Add(1)
				w.Header().Del("X-Should-Retry")
				w.Header().Set(name, value)
				respond(429, `{}`)(w, r)
			}).Generate(t.Context(), request())
			if e, ok := errors.AsType[*agent.ModelError](err); !ok || e.RetryAfter != 11500*time.Millisecond || requests.Load() != 1 {
				t.Errorf("%s: got %#v after %d requests", name, err, requests.Load())
			}
		}
	})
}

func TestHistoryWithCallsIsAcceptedWithoutTools(t *testing.T) {
	eachDialect(t, func(t *testing.T, d dialect) {
		model := d.over(t, agent.ModelFunc(func(_ context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
			if len(req.Tools) > 0 {
				t.Errorf("the model may call %v", req.Tools)
			}
			return lookup, nil
		}))
		expect.Must(model.Generate(t.Context(), request(expect.Must(model.Generate(t.Context(), request())).Message, found)))
	})
}

func TestNothingComesFromTheEnvironmentAndNoKeyFollowsARedirect(t *testing.T) {
	var strays atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strays.Add(1) }))
	defer other.Close()
	for _, vendor := range []string{"OPENAI_", "ANTHROPIC_"} {
		for _, name := range []string{"API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"} {
			t.Setenv(vendor+name, "planted")
		}
		t.Setenv(vendor+"CUSTOM_HEADERS", "X-Extra: planted")
		t.Setenv(vendor+"BASE_URL", other.URL)
	}
	eachDialect(t, func(t *testing.T, d dialect) {
		for _, key := range []string{"", "given"} {
			var header strings.Builder
			_, err := d.canned(t, key, func(w http.ResponseWriter, r *http.Request) {
				_ = r.Header.Write(&header)
				http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
			}).Generate(t.Context(), request())
			sent := header.String()
			if err == nil || sent == "" || strings.Contains(sent, "planted") || !strings.Contains(sent, key) || strays.Load() > 0 {
				t.Errorf("error %v, %d requests elsewhere, header:\n%s", err, strays.Load(), sent)
			}
		}
	})
}

func TestCompatibleServersQuirks(t *testing.T) {
	for _, c := range []struct {
		name, choice, text string
		err                error
	}{
		{"inline reasoning", `"message":{"content":"<think>hm</think>\n\nHello"}`, "Hello", nil},
		{"reasoning opened by the template", `"message":{"content":"hm</think>Hello"}`, "Hello", nil},
		{"unfinished reasoning", `"message":{"content":"<think>hm"},"finish_reason":"length"`, "", nil},
		{"reasoning twice", `"message":{"content":"<thinking>hm</thinking>Hel<think>so</think>lo <think>and"}`, "Hello", nil},
		{"reasoning in a chunk", `"message":{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"text","text":"Hello"}]}`, "Hello", nil},
		{"text like chunks", `"message":{"content":"[{}] "}`, "[{}] ", nil},
		{"reasoning in a field", `"message":{"content":"Hello","reasoning_content":"hm"}`, "Hello", nil},
		{"refusal", `"message":{"refusal":"No."}`, "No.", nil},
		{"filtered", `"message":{"content":"Hel"},"finish_reason":"content_filter"`, "Hel", agent.ErrModelRejected},
		{"unparsed call", `"message":{},"finish_reason":"malformed_function_call"`, "", agent.ErrModelOutage},
	} {
		body := `{"choices":[{` + c.choice + `}],"usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":19}}`
		got, err := dialects["openai"].canned(t, "", respond(200, body)).Generate(t.Context(), request())
		if !errors.Is(err, c.err) || got.Message.Text != c.text || got.Usage != (agent.Usage{Input: 10, Output: 9, Reasoning: 7}) {
			t.Errorf("%s: got %+v, %v", c.name, got, err)
		}
	}
}

func TestThinkingReturnsInItsPlace(t *testing.T) {
	const content = `[{"type":"thinking","thinking":"a","signature":"s","future":1},{"type":"text","text":"é, "},` +
		`{"type":"redacted_thinking","data":"x"},{"type":"text","text":"then"},{"type":"tool_use","id":"a","name":"find","input":{}}]`
	var sent struct{ Messages []struct{ Content any } }
	model := dialects["anthropic"].canned(t, "", func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewDecoder(r.Body).Decode(&sent)
		respond(200, `{"content":`+content+`}`)(w, r)
	})
	answer := expect.Must(model.Generate(t.Context(), request())).Message
	expect.Must(model.Generate(t.Context(), request(answer, found)))
	var want any
	if err := json.Unmarshal([]byte(content), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, sent.Messages[1].Content); diff != "" || answer.Text != "é, then" {
		t.Errorf("text %q, blocks:\n%s", answer.Text, diff)
	}
}

func TestBoundThinkingOutlivesAChangedPrompt(t *testing.T) {
	server, provider := fakeprovider.Anthropic(t, always(lookup)), anthropic.Provider()
	model := expect.Must(provider.New(server.Config))
	req := request(expect.Must(model.Generate(t.Context(), request())).Message, found)
	req.Situation = "It is later."
	expect.Must(model.Generate(t.Context(), req))
	expect.Must(expect.Must(provider.New(server.Config)).Generate(t.Context(), req))
	if n := server.Stale(); n != 1 {
		t.Errorf("%d requests were refused, want only the first", n)
	}
}
