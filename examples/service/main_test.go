//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAnOwnerNeedsNoKey(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db string) {
		s := start(t, nil, "-db", db, "-token", token)
		draft := string(must(os.ReadFile("draft.json")))
		ship := func(draft string) string {
			publish := fmt.Sprintf(`{"agentId": "desk", "expectedContentHash": %q}`, s.api("saveDraft", draft).ContentHash)
			s.post("/v1/publish", token, publish, http.StatusConflict)
			run := fmt.Sprintf(`{"agentId": "desk", "runId": %q}`, s.api("testDraft", `{"agentId": "desk"}`).RunID)
			s.await("getTestRun", run, `"endedAt"`)
			return s.api("publish", publish).ReleaseID
		}
		first, second := ship(draft), ship(strings.Replace(draft, "bicycle", "piano", 1))
		s.api("setLiveRelease", fmt.Sprintf(`{"agentId": "desk", "releaseId": %q, "expectedLiveReleaseId": %q}`, first, second))

		s.say("m1", "remind me")
		contains(t, <-s.stdout, `"text":"I will remind you in an hour."`)
		contains(t, s.await("getMessageFate", fate("m1"), "answered"), first)
		monitor := s.api("listMonitors", `{}`).Monitors[0].MonitorID
		s.await("cancelMonitor", fmt.Sprintf(`{"monitorId": %q}`, monitor), "cancelled")

		s.api("createConnection", `{"app": "demo", "connectionId": "cal"}`)
		tool := s.api("createAppTool", `{"connectionId": "cal", "action": "free_times"}`).ToolID
		s.await("tryAppTool", fmt.Sprintf(`{"toolId": %q, "values": {"day": "Monday"}}`, tool), "09:30")

		s.post("/webhook", token, `{"conversationId": "chat", "id": "m2", "author": "human", "text": "I have this."}`, http.StatusAccepted)
		s.say("m3", "hello?")
		session := must(mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(),
			&mcp.StreamableClientTransport{Endpoint: s.url + "/mcp", HTTPClient: &http.Client{Transport: asOwner{}}}, nil))
		defer session.Close()
		result := must(session.CallTool(t.Context(), &mcp.CallToolParams{Name: "getMessageFate", Arguments: json.RawMessage(fate("m3"))}))
		contains(t, string(must(json.Marshal(result.StructuredContent))), `"reason":"paused"`)
		s.stop()
	})
}

func TestNothingIsOpenByDefault(t *testing.T) {
	const message = `{"conversationId": "chat", "id": "m", "text": "hi"}`
	s := start(t, nil, "-db", sqliteFile(t))
	s.post("/v1/listMonitors", "", `{}`, http.StatusNotFound)
	s.post("/mcp", "", `{}`, http.StatusNotFound)
	s.post("/webhook", "", message, http.StatusUnauthorized)

	s = start(t, []string{"TURNKEEP_TOKEN=" + token + "\n", "TURNKEEP_WEBHOOK_TOKEN=hook", "TURNKEEP_DB=" + sqliteFile(t)})
	s.post("/v1/listMonitors", "hook", `{}`, http.StatusUnauthorized)
	s.post("/mcp", "hook", `{}`, http.StatusUnauthorized)
	s.post("/webhook", token, message, http.StatusUnauthorized)
	s.post("/v1/listMonitors", token, `{}`, http.StatusOK)
	s.post("/webhook", "hook", message, http.StatusAccepted)
	s.post("/webhook", "hook", "\uFEFF"+message, http.StatusAccepted)

	for body, want := range map[string]string{
		`{"conversationId": "chat", "text": "hi"}`:                                 "so is id",
		`{"conversation": "chat", "id": "m"}`:                                      `"conversation"`,
		`{"tenant": "other", "conversationId": "chat", "id": "m"}`:                 `"tenant"`,
		`{"conversationId": "chat", "id": "m", "author": "customer", "text": "x"}`: "want one of",
	} {
		contains(t, s.post("/webhook", "hook", body, http.StatusBadRequest), want)
	}
	for _, size := range []int{300 << 10, maxBody} {
		s.post("/webhook", "hook", strings.Replace(message, "hi", strings.Repeat("x", size), 1), http.StatusRequestEntityTooLarge)
	}
}

func TestABadDatabaseIsRefusedWithoutItsPassword(t *testing.T) {
	for _, db := range []string{"mysql://bot:hunter2@127.0.0.1/bot", "host=127.0.0.1 password=hunter2"} {
		if _, err := open(t.Context(), db); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("open(%q) = %v", db, err)
		}
	}
}

// The model is a stand-in that speaks OpenAI's protocol.
func TestShutdownFinishesTheTurnAndKeepsWhatWaits(t *testing.T) {
	asked, answer, sent := make(chan string, 2), make(chan struct{}), make(chan string, 2)
	var exported sync.Map
	mux := http.NewServeMux()
	mux.HandleFunc("/model/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Header.Get("Authorization")
		<-answer
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"choices": [{"message": {"content": "At nine."}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 9}}`)
	})
	mux.HandleFunc("/send", func(_ http.ResponseWriter, r *http.Request) { sent <- string(must(io.ReadAll(r.Body))) })
	mux.HandleFunc("/v1/{signal}", func(_ http.ResponseWriter, r *http.Request) {
		before, _ := exported.LoadOrStore(r.PathValue("signal"), "")
		exported.Store(r.PathValue("signal"), before.(string)+string(must(io.ReadAll(r.Body))))
	})
	outside := httptest.NewServer(mux)
	t.Cleanup(outside.Close)
	release := sync.OnceFunc(func() { close(answer) })
	defer release()

	env := []string{"MODEL_KEY=k3y", "MODEL_KEY_ENDPOINT=" + outside.URL + "/model", "OTEL_EXPORTER_OTLP_ENDPOINT=" + outside.URL}
	args := []string{"-db", sqliteFile(t), "-token", token, "-send", outside.URL + "/send"}
	s := start(t, env, args...)
	s.api("saveDraft", fmt.Sprintf(`{"agentId": "desk", "definition": {"model":
		{"provider": "openai", "name": "small", "baseUrl": "%s/model", "credential": "MODEL_KEY"}}}`, outside.URL))
	s.say("m1", "When do you open?")
	contains(t, <-asked, "Bearer k3y")
	s.say("m2", "And on Sundays?") // waits for the turn
	s.terminate()
	release()
	s.wait()
	contains(t, <-sent, `"text":"At nine."`)
	for signal, want := range map[string]string{"traces": "chat small", "metrics": "turnkeep.backlog"} {
		got, _ := exported.Load(signal)
		contains(t, fmt.Sprint(got), want)
	}

	s = start(t, env, args...)
	s.say("m1", "When do you open?") // a redelivery
	s.await("getMessageFate", fate("m1"), "answered")
	s.await("getMessageFate", fate("m2"), "answered")
	s.stop()
	if len(asked) != 1 || len(sent) != 1 {
		t.Errorf("after the restart the model was asked %d times and %d replies left, want 1 and 1", len(asked), len(sent))
	}
}

// onEachDatabase runs f on a new SQLite file and, if $SERVICE_TEST_POSTGRES has
// the URL of a server, on a new database there.
func onEachDatabase(t *testing.T, f func(t *testing.T, db string)) {
	t.Run("sqlite", func(t *testing.T) { f(t, sqliteFile(t)) })
	t.Run("postgres", func(t *testing.T) {
		u := must(url.Parse(os.Getenv("SERVICE_TEST_POSTGRES")))
		if u.Scheme == "" {
			t.Skip("$SERVICE_TEST_POSTGRES is not set")
		}
		server, name := must(openPostgres(u.String())), "service_"+strings.ToLower(rand.Text())
		must(server.ExecContext(t.Context(), "CREATE DATABASE "+name))
		t.Cleanup(func() {
			defer server.Close()
			must(server.ExecContext(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)"))
		})
		u.Path = name
		f(t, u.String())
	})
}

func sqliteFile(t *testing.T) string { return filepath.Join(t.TempDir(), "bot.db") }

func fate(id string) string { return fmt.Sprintf(`{"conversationId": "chat", "messageId": %q}`, id) }
