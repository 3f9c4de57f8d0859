package admin_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/testkit"
)

var badRequests = []struct{ operation, body, words string }{
	{"getDraft", `{"agentID": "desk"}`, "agentID: unknown field; want one of agentId"},
	{"getDraft", `{"agentId": "desk", "tenant": "globex"}`, "tenant: unknown field"},
	{"getDraft", `{"agentId": 7}`, "agentId: got a number, want text"},
	{"getDraft", `{"agentId": null}`, "agentId: this field is required"},
	{"getDraft", `{"agentId": ""}`, "agentId"},
	{"getDraft", `{"agentId": "` + strings.Repeat("x", 300) + `"}`, "agentId"},
	{"getDraft", `{"agentId": "a", "agentId": "b"}`, "appears twice"},
	{"getDraft", `["desk"]`, "got a list, want an object"},
	{"listApps", `{"limit": 1}`, "limit: unknown field"},
	{"publish", `{"agentId": "desk", "expectedContentHash": "x", "activate": "false"}`, "activate: got text, want true or false"},
	{"testDraft", `{"agentId": "desk", "only": "greets"}`, "only: got text, want a list"},
	{"testDraft", `{"agentId": "desk", "only": []}`, "selects no test"},
	{"testDraft", `{"agentId": "desk", "only": ["nonesuch"]}`, "nonesuch"},
	{"saveDraft", `{"agentId": "desk"}`, "definition: this field is required"},
	{"saveDraft", `{"agentId": "desk", "definition": ""}`, "definition"},
	{"saveDraft", `{"agentId": "desk", "definition": {"tools": [{"label": "x"}]}}`, "definition.tools[0].label: unknown field"},
	{"saveDraft", `{"agentId": "desk", "definition": {"tests": [{"name": "a", "turns": [{"user": "x", "expect": {"replys": {}}}]}]}}`, "replys"},
	{"saveDraft", `{"agentId": "desk", "definition": "name: a\n\nmodels: b"}`, "line 3: definition.models: unknown field"},
	{"saveDraft", `{"agentId": "desk", "definition": "{\"name\": }"}`, "definition: line 1: not valid JSON"},
	{"listReleases", `{"agentId": "desk", "limit": 1.5}`, "limit: got a number, want a whole number"},
	{"createConnection", `{"app": "log", "expiresAt": "tomorrow"}`, "expiresAt"},
	{"createAppTool", `{"connectionId": "c", "action": "add", "useWhen": "the contact asks"}`, "use_when"},
	{"listMonitors", `{"monitorState": "sleeping"}`, "armed"},
	{"listConversations", `{"filter": "busy"}`, "paused"},
	{"pauseConversation", `{"conversationId": "ada", "minutes": 0}`, "minutes is 0"},
	{"pauseConversation", `{"conversationId": "ada", "minutes": 9007199254740993}`, "minutes"},
	{"setReplyDelay", `{"conversationId": "ada", "delayMs": 60001}`, "delay"},
	{"setReplyDelay", `{"conversationId": "ada", "delayMs": 18446744073710}`, "delayMs"},
	{"resolveUnknown", `{"conversationId": "ada", "entryId": "x"}`, "happened: this field is required"},
	{"eraseConversation", `{"conversationId": ""}`, "onversation"},
}

func TestBadRequestsSayWhatIsWrongAndChangeNothing(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		h := newHost(t, inMemory)
		c := h.owner(t, over, "acme")
		c.save(h.saying("hello"))
		h.hello("acme")
		before := h.records()
		for _, bad := range badRequests {
			c.refused("invalid", bad.words, bad.operation, bad.body)
		}
		expect.Equal(t, c.refused("invalid", "", "publish", `{"a": 1, "agentId": 2}`).each("problems", "path"), []string{"a", "agentId"})
		c.refused("too_large", "bytes", "saveDraft", with(desk, "definition", object{"instructions": strings.Repeat("x", 4<<20)}))
		expect.Equal(t, h.records(), before)
	})
}

func TestBodiesAsPeopleSendThem(t *testing.T) {
	h := newHost(t, inMemory)
	c := h.owner(t, overHTTP, "acme")
	for _, body := range []string{"", " \n", "null", "\uFEFF{}\r\n", "\xff\xfe{\x00}\x00", `{"limit": 5.0, "cursor": null}`} {
		c.ok("listMonitors", body).is(t, "monitors", "[]")
	}
	for _, body := range []string{"{", "{} {}", "limit=5", `{"limit": 5,}`, "{'limit': 5}", "{\"cursor\": \"\xff\"}", strings.Repeat("[", 1e5)} {
		c.refused("invalid", "not valid JSON", "listMonitors", body)
	}
}

func TestADefinitionIsAnObjectOrAFilesText(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		c := newHost(t, inMemory).owner(t, over, "acme")
		const text = `{"instructions": "<é> & 😀", "preActions": [{"action": "a", "input": {"id": 9007199254740993}}]}`
		hash := c.ok("saveDraft", `{"agentId": "desk", "definition": `+text+`}`).text("contentHash")
		expect.Equal(t, c.save(text), hash)
		expect.Equal(t, c.save("# The desk\r\ninstructions: <é> & 😀\r\npreActions:\r\n- action: a\r\n  input: {id: 9007199254740993}\r\n"), hash)
		c.ok("getDraft", desk).is(t, "definition.instructions", "<é> & 😀", "definition.preActions.0.input.id", "9007199254740993")
	})
}

func TestHTTPGuards(t *testing.T) {
	h := newHost(t, inMemory)
	token := "Bearer " + h.token("acme", admin.Owner(""))
	post := func(path string, body io.Reader, header ...string) response {
		return h.fetch(http.MethodPost, path, body, append(header, "Authorization", token)...)
	}
	got := h.fetch(http.MethodGet, "/v1/eraseTenant", nil, "Authorization", token)
	expect.Equal(t, got.status, http.StatusMethodNotAllowed)
	expect.Equal(t, got.header.Get("Allow"), "POST")
	expect.Equal(t, got.header.Get("Cache-Control"), "no-store")
	expect.Equal(t, post("/v1/openapi.json", nil).status, http.StatusMethodNotAllowed)
	expect.Contains(t, parse(post("/v1/nonesuch", nil).body).is(t, "error.code", "not_found").text("error.message"), "openapi.json")

	// A body of unknown length is cut off too.
	huge := func() io.Reader { return io.MultiReader(strings.NewReader(strings.Repeat(" ", 4<<20+128<<10))) }
	asJSON := []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream"}
	expect.Equal(t, post("/v1/listMonitors", huge()).status, http.StatusRequestEntityTooLarge)
	expect.Equal(t, post("/mcp", huge(), asJSON...).status, http.StatusRequestEntityTooLarge)

	// A form on another site is refused; curl -d and a script that passed CORS are not.
	const form = "application/x-www-form-urlencoded"
	expect.Equal(t, post("/v1/listMonitors", nil, "Content-Type", form, "Sec-Fetch-Site", "cross-site").status, http.StatusForbidden)
	expect.Equal(t, post("/v1/listMonitors", nil, "Content-Type", form).status, http.StatusOK)
	expect.Equal(t, post("/v1/listMonitors", nil, "Content-Type", "application/json; charset=utf-8", "Sec-Fetch-Site", "cross-site").status, http.StatusOK)

	// A client of an earlier MCP version, through a reverse proxy that keeps the Host header.
	call := strings.NewReader(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "listMonitors"}}`)
	parse(post("/mcp", call, append(asJSON, "Host", "admin.example", "MCP-Protocol-Version", "2025-06-18")...).body).
		is(t, "result.structuredContent.monitors", "[]")
}

func TestFeaturesThatAreOffHaveNoOperations(t *testing.T) {
	h := newHost(t, inMemory, func(c *turnkeep.Config, _ *admin.Config) { c.Definitions, c.Apps = nil, nil })
	c := h.owner(t, overHTTP, "acme")
	for _, operation := range []string{"getDraft", "testDraft", "listApps"} {
		c.refused("not_found", "no operation", operation, object{})
	}
	c.ok("listMonitors", object{})
}

func TestLimitsAre429(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		h := newHost(t, inMemory, func(c *turnkeep.Config, _ *admin.Config) {
			c.Tests.Budget = new(testkit.MemoryBudget)
			c.Apps.Policy = func(context.Context, appaction.Operation) error { return errors.New("not in this plan") }
		})
		c := h.owner(t, over, "acme")
		c.save(h.saying("hello"))
		c.refused("limit_reached", "no tokens left", "testDraft", desk)
		c.refused("forbidden", "not in this plan", "listApps", object{})
	})
}

type unreachable struct{ store.Store }

var errDown = errors.New("cannot reach postgres://admin:" + secret + "@db")

func (unreachable) Get(context.Context, []store.Key) ([]store.Record, time.Time, error) {
	return nil, time.Time{}, errDown
}
func (unreachable) Scan(context.Context, store.Range) ([]store.Record, error) { return nil, errDown }

func TestAnOutageIsLoggedAndNotShown(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		h := newHost(t, func(c clock.Clock) store.Store { return unreachable{inMemory(c)} })
		h.owner(t, over, "acme").refused("unavailable", "log", "listConversations", object{})
		expect.Contains(t, h.logs.String(), "operation=listConversations")
		expect.Contains(t, h.logs.String(), "cannot reach")
	})
}

// FuzzRequest holds any body to a refusal or a documented answer, never a failure.
func FuzzRequest(f *testing.F) {
	for _, bad := range badRequests {
		f.Add(bad.operation, []byte(bad.body))
	}
	f.Add("saveDraft", []byte(`{"agentId": "desk", "definition": "name: a"}`))
	f.Add("previewAppTool", []byte(`{"app": "log", "action": "add", "fields": [{"key": "book", "value": "{{note}}"}]}`))
	h := newHost(f, inMemory)
	api := expect.Must(admin.New(h.Runtime, admin.Config{Authenticate: func(*http.Request) (string, agent.Principal, error) {
		return "acme", admin.Owner(""), nil
	}}))
	f.Fuzz(func(t *testing.T, operation string, body []byte) {
		req, w := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)), httptest.NewRecorder()
		req.URL.Path = operation
		api.ServeHTTP(w, req)
		switch {
		case w.Code >= http.StatusInternalServerError:
			t.Errorf("%d %s", w.Code, w.Body)
		case w.Code != http.StatusOK:
			conforms(t, "Error", w.Body.Bytes())
		case !strings.Contains(operation, "/"):
			conforms(t, operation+"Response", w.Body.Bytes())
		}
	})
}
