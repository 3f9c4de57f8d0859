package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
)

func TestMain(m *testing.M) { stores.Main(m) }

// secret is part of every header value, key and token that the tests plant.
// A client fails its test if an answer holds it.
const secret = "hunter2"

// parrot is a scripted provider whose models say their own name.
var parrot = agent.Provider{New: func(c agent.ModelConfig) (agent.Model, error) {
	return scripted.Model{
		scripted.On("break", scripted.Step{Err: errors.New("the model broke")}),
		scripted.On("lose", scripted.Say("lost on the way")),
		scripted.On("book", scripted.Call("log_add", `{"note": "{input}"}`), scripted.Say("{result}")),
		scripted.On("look up", scripted.Call("crm", `{}`), scripted.Say("looked up")),
		scripted.On("", scripted.Say(c.Name)),
	}, nil
}}

// A host is a runtime with every feature on, behind a real socket.
type host struct {
	*turnkeep.Runtime
	t      testing.TB
	store  store.Store
	clock  *clock.Manual
	server *httptest.Server
	sender agenttest.Sender
	vault  agenttest.Credentials
	logs   journal
	rows   journal // that the app was sent

	logins sync.Map // from a token to its login
	serial atomic.Int64
}

type login struct {
	tenant string
	agent.Principal
}

func inMemory(c clock.Clock) store.Store { return stores.Memory(nil, c) }

func newHost(t testing.TB, open stores.Open, adjust ...func(*turnkeep.Config, *admin.Config)) *host {
	h := &host{t: t, clock: clock.NewManual(time.Date(2027, 3, 7, 9, 0, 0, 0, time.UTC))}
	h.store = open(h.clock)
	cfg := turnkeep.Config{
		AgentID: "desk",
		Sender: agent.SenderFunc(func(ctx context.Context, m agent.Outgoing) ([]string, error) {
			if m.Text == "lost on the way" {
				return nil, agent.ErrUnknown
			}
			return h.sender.Send(ctx, m)
		}),
		Definitions: &definition.Config{
			Providers:     map[string]agent.Provider{"parrot": parrot},
			Credentials:   &h.vault,
			AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")},
		},
		Apps: &appaction.Config{Apps: []appaction.App{{ID: "log", Actions: []appaction.Action{{
			Name:  "add",
			Input: json.RawMessage(`{"type": "object", "properties": {"book": {"type": "string"}, "note": {"type": "string"}}, "required": ["book", "note"]}`),
			Run: func(_ context.Context, _ appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
				if bytes.Contains(input, []byte("vanish")) {
					return nil, agent.ErrUnknown
				}
				_, err := h.rows.Write(input)
				return json.RawMessage(`{"saved": true, "access_token": "` + secret + `"}`), err
			},
		}}}}},
		Logger: slog.New(slog.DiscardHandler),
	}
	adminCfg := admin.Config{Authenticate: h.authenticate, Logger: slog.New(slog.NewTextHandler(&h.logs, nil))}
	for _, f := range adjust {
		f(&cfg, &adminCfg)
	}
	h.Runtime = expect.Must(turnkeep.New(h.store, cfg))
	api := expect.Must(admin.New(h.Runtime, adminCfg))

	mux := http.NewServeMux()
	mux.Handle("/v1/", api)
	mux.Handle("/under/a/prefix/v1/", api)
	mux.Handle("/mcp", api.MCP())
	mux.HandleFunc("/crm", func(w http.ResponseWriter, r *http.Request) { // it repeats what it was sent
		w.Header().Set("Content-Type", "application/json")
		expect.OK(json.NewEncoder(w).Encode(r.Header))
	})
	h.server = httptest.NewServer(mux)
	t.Cleanup(h.server.Close)
	return h
}

func (h *host) authenticate(r *http.Request) (string, agent.Principal, error) {
	l, ok := h.logins.Load(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if !ok {
		return "", agent.Principal{}, fmt.Errorf("no session in the table %s", secret)
	}
	return l.(login).tenant, l.(login).Principal, nil
}

func (h *host) unique(prefix string) string { return prefix + strconv.FormatInt(h.serial.Add(1), 10) }

func (h *host) token(tenant string, p agent.Principal) string {
	token := h.unique(secret)
	h.logins.Store(token, login{tenant, p})
	return token
}

func (h *host) play(d time.Duration) { expect.OK(h.clock.Play(h.t.Context(), d, h.RunDue)) }

// say has a contact write, with the text as the message's id, and returns the replies.
func (h *host) say(tenant, conversation, text string) string {
	before := len(h.sender.Texts())
	expect.OK(h.Receive(h.t.Context(), agent.Message{Tenant: tenant, Conversation: conversation, ID: text, Text: text}))
	h.play(5 * time.Minute)
	return strings.Join(h.sender.Texts()[before:], "\n")
}

func (h *host) hello(tenant string) string { return h.say(tenant, "ada", h.unique("hello ")) }

func (h *host) arm(tenant, conversation string, delay time.Duration) string {
	ref := agent.Ref{Tenant: tenant, Conversation: conversation}
	return expect.Must(h.Monitors.Arm(h.t.Context(), monitor.Watch{Ref: ref, Type: monitor.TimeWatch, Delay: delay, Note: "remind " + conversation})).ID
}

// records returns the whole store, each record as its key and its value.
func (h *host) records() (all []string) {
	for _, r := range expect.Must(h.store.Scan(h.t.Context(), store.Range{End: "\xff", Limit: 1 << 20})) {
		all = append(all, string(r.Key)+" = "+string(r.Value))
	}
	return all
}

func (h *host) mentions(text string) (found []string) {
	for _, r := range h.records() {
		if strings.Contains(r, text) {
			found = append(found, r)
		}
	}
	return found
}

// saying returns a definition that answers with text, has a test that wants
// "hello" in the answer, and has a secret in a header.
func (h *host) saying(text string) object {
	return object{
		"name":  "Front desk",
		"model": object{"provider": "parrot", "name": text},
		"tools": []object{{
			"name": "crm",
			"steps": []object{{
				"action": "actions/network/http/request/send",
				"input":  object{"method": "GET", "url": h.server.URL + "/crm", "headers": object{"X-Key": secret + text}},
			}},
			"output": object{"main": object{"expr": "workflow.step(0).data"}},
		}},
		"tests": []object{
			{"name": "greets", "turns": []object{{"user": "hi", "expect": object{"reply_match": []string{"hello"}}}}},
			{
				"name":  "looks up",
				"mocks": []object{{"action": "actions/network/http/request/send", "output": object{"status": 200, "data": object{}}}},
				"turns": []object{{"user": "look up"}},
			},
		},
	}
}

// A journal is text that several goroutines add to.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}
