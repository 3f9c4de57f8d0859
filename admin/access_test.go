package admin_test

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/expect"
)

// A rule is what the manual says of an operation, written apart from the table.
type rule struct {
	// scopes are joined by "+" if all are needed and by "|" if any one is.
	// A "*" adds automation:admin over MCP, and a "!" keeps automation out.
	scopes string

	// request succeeds for the tenant that was furnished.
	request object

	// other is what the same request shows another tenant, if it names no id: a path and its value.
	other []string
}

// furnish gives the tenant acme something for every operation to work on.
func furnish(t *testing.T, h *host) map[string]rule {
	c := h.owner(t, overHTTP, "acme")
	first, live := c.force(h.saying("hello 1")), c.force(h.saying("hello 2"))
	hash := c.save(h.saying("hello 3"))
	run := with(desk, "runId", c.test(h, desk).text("runId"))
	connect := func() object {
		return object{"connectionId": c.ok("createConnection", object{"app": "log"}).text("connectionId")}
	}
	used, spare := connect(), connect()
	spec := logTool(used["connectionId"].(string))
	tool := object{"toolId": c.ok("createAppTool", spec).text("toolId")}
	trial := with(tool, "values", object{"note": "vanish"})
	c.ok("tryAppTool", with(trial, "mode", "live", "confirm_write", true))
	toolRun := c.ok("listAppToolRuns", tool).text("runs.0.runId")
	h.say("acme", "ada", "lose")
	h.say("acme", "ada", "break")
	state := c.ok("getConversation", ada)
	watch := object{"monitorId": h.arm("acme", "ada", time.Hour)}

	const edit = "assistants:write+automations:write"
	return map[string]rule{
		"saveDraft":        {"data:write|automation:admin", with(desk, "definition", h.saying("hello 4")), []string{"version", "1"}},
		"getDraft":         {"data:read|data:write|automation:admin", desk, nil},
		"validateDraft":    {"automation:admin!", desk, nil},
		"publish":          {"automation:admin!", with(desk, "expectedContentHash", hash), nil},
		"forcePublish":     {"automation:admin!", with(desk, "expectedContentHash", hash, "reason", "urgent"), nil},
		"setLiveRelease":   {"automation:admin!", with(desk, "releaseId", first, "expectedLiveReleaseId", live), nil},
		"listReleases":     {"data:read*", desk, nil},
		"getRelease":       {"data:read*", with(desk, "releaseId", first), nil},
		"getReleaseStatus": {"data:read*", desk, nil},
		"compareReleases":  {"data:read*", with(desk, "from", first, "to", live), nil},
		"listAuditEvents":  {"data:read*", desk, nil},
		"testDraft":        {"automation:admin!", desk, nil},
		"getTestRun":       {"data:read*", run, nil},
		"listTestRuns":     {"data:read*", desk, nil},
		"cancelTestRun":    {"automation:admin!", run, nil},

		"listApps":          {"automations:read", object{}, []string{"apps.0.id", "log"}},
		"listAppActions":    {"automations:read", object{}, []string{"actions.0.name", "add"}},
		"getAppAction":      {"automations:read", object{"app": "log", "action": "add"}, []string{"name", "add"}},
		"createConnection":  {edit, object{"app": "log"}, []string{"app", "log"}},
		"getConnection":     {"automations:read", used, nil},
		"listConnections":   {"automations:read", object{}, []string{"connections", "[]"}},
		"renewConnection":   {edit, used, nil},
		"expireConnection":  {edit, used, nil},
		"deleteConnection":  {edit, spare, nil},
		"createAppTool":     {edit, spec, nil},
		"getAppTool":        {"assistants:read", tool, nil},
		"listAppTools":      {"assistants:read", object{}, []string{"tools", "[]"}},
		"updateAppTool":     {edit, with(tool, "connectionId", spare["connectionId"]), nil},
		"previewAppTool":    {"assistants:read", tool, nil},
		"tryAppTool":        {edit, trial, nil},
		"deleteAppTool":     {edit, tool, nil},
		"listAppToolRuns":   {"assistants:read", tool, nil},
		"resolveAppToolRun": {edit + "!", object{"runId": toolRun, "happened": true}, nil},

		"listMonitors":  {"data:read", ada, nil},
		"getMonitor":    {"data:read", watch, nil},
		"cancelMonitor": {"data:write", watch, nil},

		"listConversations":  {"data:read", object{}, []string{"conversations", "[]"}},
		"getConversation":    {"data:read", ada, nil},
		"getHistory":         {"data:read", ada, nil},
		"getMessageFate":     {"data:read", with(ada, "messageId", "break"), nil},
		"pauseConversation":  {"data:write", ada, nil},
		"resumeConversation": {"data:write", ada, nil},
		"setReplyDelay":      {"data:write", with(ada, "delayMs", 5), nil},
		"requeueTurn":        {"data:write", with(ada, "turnId", state.text("failedTurnIds.0")), nil},
		"resolveUnknown":     {"data:write!", with(ada, "entryId", state.text("unknown.0.id"), "happened", true), nil},
		"eraseConversation":  {"data:erase!", ada, nil},
		"eraseTenant":        {"data:erase!", object{"tenant": "acme"}, nil},
	}
}

func TestEveryOperationNeedsItsScopesAndItsTenant(t *testing.T) {
	names := slices.Sorted(slices.Values(operationNames()))
	expect.Equal(t, slices.Sorted(maps.Keys(furnish(t, newHost(t, inMemory)))), names)

	all := admin.Owner("").Scopes
	allBut := func(scopes ...string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(scopes, s) })
	}
	eachTransport(t, func(t *testing.T, over transport) {
		isMCP := strings.HasSuffix(t.Name(), "mcp")
		for _, name := range names {
			t.Run(name, func(t *testing.T) {
				h := newHost(t, inMemory)
				r := furnish(t, h)[name]
				as := func(kind agent.PrincipalKind, scopes []string) *client {
					return h.client(t, over, "acme", agent.Principal{Kind: kind, Scopes: scopes})
				}
				needs := strings.FieldsFunc(r.scopes, func(r rune) bool { return strings.ContainsRune("+|*!", r) })
				if isMCP && strings.HasSuffix(r.scopes, "*") {
					needs = append(needs, "automation:admin")
				}
				before := h.records()

				as(agent.Person, nil).refused("forbidden", needs[0], name, r.request)
				enough := [][]string{needs}
				if strings.Contains(r.scopes, "|") {
					as(agent.Person, allBut(needs...)).refused("forbidden", needs[0], name, r.request)
					enough = slices.Collect(slices.Chunk(needs, 1))
				} else {
					for _, scope := range needs {
						as(agent.Person, allBut(scope)).refused("forbidden", scope, name, r.request)
					}
				}
				if strings.HasSuffix(r.scopes, "!") {
					as(agent.Automation, all).refused("forbidden", "automation", name, r.request)
				}
				expect.Equal(t, h.records(), before)

				if other := h.owner(t, over, "globex"); r.other != nil {
					other.ok(name, r.request).is(t, r.other...)
				} else {
					other.refused("not_found", "", name, r.request)
				}
				expect.Equal(t, slices.DeleteFunc(h.records(), func(r string) bool { return strings.HasPrefix(r, "globex") }), before)

				before = h.records()
				for _, scopes := range enough {
					as(agent.APIKey, scopes).ok(name, r.request)
				}
				if isMCP && readOnly(t, h, name) {
					expect.Equal(t, h.records(), before)
				}
			})
		}
	})
}

func readOnly(t *testing.T, h *host, name string) bool {
	for _, tool := range expect.Must(h.connect(t, h.token("acme", admin.Owner(""))).ListTools(t.Context(), nil)).Tools {
		if tool.Name == name {
			return tool.Annotations.ReadOnlyHint
		}
	}
	panic("no tool " + name)
}

func TestAutomationCannotGradeOrShipItself(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		h := newHost(t, inMemory)
		bot := h.client(t, over, "acme", agent.Principal{Kind: agent.Automation, Scopes: admin.Owner("").Scopes})
		bot.refused("forbidden", "never published", "saveDraft", with(desk, "definition", h.saying("mine")))
		h.owner(t, over, "acme").force(h.saying("hello"))
		bot.refused("forbidden", "tests", "saveDraft", with(desk, "definition", with(h.saying("mine"), "tests", nil)))
		bot.save(h.saying("mine"))
		expect.Equal(t, h.hello("acme"), "hello")
	})
}

func TestMCPListsOnlyWhatTheCallerMayDo(t *testing.T) {
	h := newHost(t, inMemory)
	listed := func(p agent.Principal) (names []string) {
		list := expect.Must(h.connect(t, h.token("acme", p)).ListTools(t.Context(), nil))
		expect.Equal(t, list.CacheScope, "private")
		for _, tool := range list.Tools {
			names = append(names, tool.Name)
		}
		return names
	}
	expect.Equal(t, listed(agent.Principal{Kind: agent.Person}), nil)
	expect.Equal(t, listed(agent.Principal{Kind: agent.APIKey, Scopes: []string{"data:read"}}),
		[]string{"getConversation", "getDraft", "getHistory", "getMessageFate", "getMonitor", "listConversations", "listMonitors"})
	expect.Equal(t, len(listed(admin.Owner(""))), len(operationNames()))
}

func TestMCPAuthenticatesEveryCall(t *testing.T) {
	h := newHost(t, inMemory)
	_, err := h.dial("wrong")
	expect.Contains(t, fmt.Sprint(err), "Unauthorized")

	token := h.token("acme", admin.Owner(""))
	c := &client{t: t, send: overMCP(t, h, token)}
	c.ok("listMonitors", object{})
	h.logins.Store(token, login{"acme", agent.Principal{Kind: agent.Person}})
	c.refused("forbidden", "data:read", "listMonitors", object{})
}

func TestNothingIsServedWithoutAnAuthenticator(t *testing.T) {
	_, err := admin.New(expect.Must(turnkeep.New(inMemory(nil), turnkeep.Config{})), admin.Config{})
	expect.Equal(t, errors.Is(err, agent.ErrInvalid), true)
	expect.Contains(t, err.Error(), "Authenticate")
}

func TestTheAuthenticatorsRefusals(t *testing.T) {
	failing := func(err error) admin.Authenticator {
		return func(*http.Request) (string, agent.Principal, error) {
			return "acme", admin.Owner(""), fmt.Errorf("%s: %w", secret, err)
		}
	}
	for name, tc := range map[string]struct {
		authenticate admin.Authenticator
		code         string
	}{
		"any error":    {failing(agent.ErrNotFound), "unauthenticated"},
		"suspended":    {failing(agent.ErrForbidden), "forbidden"},
		"rate limited": {failing(agent.ErrLimit), "limit_reached"},
		"outage":       {failing(agent.ErrUnavailable), "unavailable"},
		"panic":        {func(*http.Request) (string, agent.Principal, error) { panic(secret) }, "internal"},
		"no principal": {func(*http.Request) (string, agent.Principal, error) { return "acme", agent.Principal{}, nil }, "unauthenticated"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHost(t, inMemory, func(_ *turnkeep.Config, c *admin.Config) { c.Authenticate = tc.authenticate })
			for _, path := range []string{"/v1/listMonitors", "/v1/nonesuch", "/v1/openapi.json", "/mcp"} {
				got := h.fetch(http.MethodPost, path, nil)
				parse(got.body).is(t, "error.code", tc.code)
				expect.Equal(t, got.status, statuses[tc.code])
				expect.Equal(t, got.header.Get("WWW-Authenticate") == "Bearer", got.status == http.StatusUnauthorized)
				expect.Equal(t, strings.Contains(string(got.body), secret), false)
			}
		})
	}
}

func TestBearer(t *testing.T) {
	for _, tc := range []struct {
		token, header string
		accepted      bool
	}{
		{"abc", "Bearer abc", true}, {"abc", "bearer  abc", true}, {"abc\n", "Bearer abc", true},
		{"abc", "Bearer ab", false}, {"abc", "Bearer abcd", false}, {"abc", "Basic abc", false}, {"abc", "abc", false}, {"abc", "", false},
		{"", "Bearer ", false}, {"", "", false}, {" \n", "Bearer ", false},
	} {
		tenant, p, err := admin.Bearer(tc.token, "acme", admin.Owner("olga"))(&http.Request{Header: http.Header{"Authorization": {tc.header}}})
		if (err == nil) != tc.accepted || (tenant+p.ID == "acmeolga") != tc.accepted {
			t.Errorf("%+v: got %q, %v, %v", tc, tenant, p, err)
		}
	}
}
