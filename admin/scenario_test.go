package admin_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/internal/expect"
)

var (
	desk = object{"agentId": "desk"}
	ada  = object{"conversationId": "ada"}
)

// with returns a copy of o with more fields, given as name, value, name, value.
func with(o object, pairs ...any) object {
	o = maps.Clone(o)
	for i := 0; i < len(pairs); i += 2 {
		o[pairs[i].(string)] = pairs[i+1]
	}
	return o
}

func (c *client) save(def any) (contentHash string) {
	c.t.Helper()
	return c.ok("saveDraft", with(desk, "definition", def)).text("contentHash")
}

func (c *client) test(h *host, request object) answer {
	c.t.Helper()
	run := c.ok("testDraft", request).is(c.t, "status", "queued")
	h.play(0)
	return c.ok("getTestRun", with(desk, "runId", run.text("runId")))
}

func (c *client) force(def any) (releaseID string) {
	c.t.Helper()
	return c.ok("forcePublish", with(desk, "expectedContentHash", c.save(def), "reason", "urgent")).text("releaseId")
}

func logTool(connectionID string) object {
	return object{
		"connectionId": connectionID, "action": "add", "use_when": "the contact wants a booking",
		"fields": []object{{"key": "book", "value": "repairs"}},
	}
}

func TestShipAndRollBack(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		publishing := func(hash string) object { return with(desk, "expectedContentHash", hash) }

		rude := c.save(h.saying("go away"))
		c.ok("validateDraft", desk).is(t, "contentHash", rude, "testable", "true", "needMocks.0.tool", "crm")
		c.refused("tests_not_passed", "tests", "publish", publishing(rude))
		c.test(h, desk).is(t, "status", "failed", "tests.0.name", "greets", "tests.0.status", "failed")
		c.refused("tests_not_passed", "tests", "publish", publishing(rude))

		hash := c.save(h.saying("hello one"))
		c.test(h, with(desk, "only", []string{"greets"})).is(t, "status", "passed", "partial", "true")
		c.refused("tests_not_passed", "tests", "publish", publishing(hash))
		c.test(h, desk).is(t, "status", "passed", "passed", "2")
		c.refused("stale_draft", "changed", "publish", publishing(rude)).is(t, "draft.contentHash", hash, "draft.definition.model.name", "hello one")
		one := c.ok("publish", publishing(hash)).is(t, "number", "1", "basis", "tested", "publishedBy.id", "olga").text("releaseId")
		expect.Equal(t, h.hello("acme"), "hello one")

		hash = c.save(h.saying("two"))
		c.ok("getReleaseStatus", desk).is(t, "liveReleaseId", one, "draftDiffers", "true", "headersDiffer", "true")
		expect.Equal(t, c.ok("compareReleases", with(desk, "from", one, "to", "draft")).each("changes", "path"),
			[]string{"model.name", `tools["crm"].steps[0].input.headers.X-Key`})
		c.refused("invalid", "reason", "forcePublish", publishing(hash))
		two := c.ok("forcePublish", with(publishing(hash), "reason", "urgent", "activate", false)).is(t, "number", "2").text("releaseId")
		expect.Equal(t, h.hello("acme"), "hello one")
		c.ok("setLiveRelease", with(desk, "releaseId", two, "expectedLiveReleaseId", one))
		expect.Equal(t, h.hello("acme"), "two")

		c.refused("conflict", "live", "setLiveRelease", with(desk, "releaseId", one))
		c.refused("conflict", "live", "setLiveRelease", with(desk, "releaseId", one, "expectedLiveReleaseId", "stale"))
		c.ok("setLiveRelease", with(desk, "releaseId", one, "expectedLiveReleaseId", two))
		expect.Equal(t, h.hello("acme"), "hello one")

		c.ok("getDraft", desk).is(t, "definition.model.name", "two")
		c.ok("getRelease", with(desk, "releaseId", two)).is(t, "reason", "urgent", "definition.model.name", "two")
		expect.Equal(t, c.ok("listReleases", desk).is(t, "liveReleaseId", one).each("releases", "releaseId"), []string{two, one})
		expect.Equal(t, c.ok("listAuditEvents", desk).each("events", "kind"),
			[]string{"activated", "activated", "published", "saved", "published", "saved", "saved"})
	})
}

func TestCancelATestRun(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		c.save(h.saying("hello"))
		run := with(desk, "runId", c.ok("testDraft", desk).text("runId"))
		c.refused("conflict", "cancel it", "testDraft", desk)
		c.ok("cancelTestRun", run).is(t, "status", "cancelled")
		c.test(h, desk)
		expect.Equal(t, c.ok("listTestRuns", desk).each("runs", "status"), []string{"passed", "cancelled"})
	})
}

func TestCreateAndTryAnAppTool(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		c.save(h.saying("hello"))
		c.ok("listApps", object{}).is(t, "apps.0.id", "log")
		c.ok("listAppActions", object{"search": "add"}).is(t, "actions.0.toolName", "log_add")
		expect.Equal(t, c.ok("getAppAction", object{"app": "log", "action": "add"}).each("fields", "key"), []string{"book", "note"})
		connectionID := c.ok("createConnection", object{"app": "log"}).text("connectionId")
		connection, spec := object{"connectionId": connectionID}, logTool(connectionID)

		c.ok("previewAppTool", spec).is(t, "parameters.required", `["note"]`, "hidden.0.value", "repairs")
		c.refused("invalid", "use_when", "createAppTool", with(spec, "use_when", "short"))
		c.refused("invalid", "result_config.max_chars", "createAppTool", with(spec, "result_config", object{"max_chars": 5}))
		c.refused("not_found", "nobody", "createAppTool", with(spec, "agentId", "nobody"))
		id := c.ok("createAppTool", with(spec, "agentId", "desk", "result_config", object{"max_chars": 300})).
			is(t, "name", "log_add", "confirmation", "ask_first", "state", "ready", "result_config.max_chars", "300").text("toolId")
		tool := object{"toolId": id}
		c.ok("getDraft", desk).is(t, "definition.appTools.0", id)

		trial := with(tool, "values", object{"note": "brakes"})
		expect.Contains(t, c.ok("tryAppTool", trial).is(t, "status", "dry_run").text("read_back"), "brakes")
		c.refused("invalid", "confirm_write", "tryAppTool", with(trial, "mode", "live"))
		expect.Equal(t, h.rows.String(), "")
		live := with(trial, "mode", "live", "confirm_write", true)
		expect.Contains(t, c.ok("tryAppTool", live).is(t, "success", "true").text("model_text"), `"saved":true`)
		expect.Equal(t, h.rows.String(), `{"book":"repairs","note":"brakes"}`)

		c.ok("tryAppTool", with(live, "values", object{"note": "vanish"})).is(t, "status", "unknown")
		expect.Equal(t, slices.Sorted(slices.Values(c.ok("listAppToolRuns", tool).each("runs", "status"))), []string{"done", "unknown"})
		lost := c.ok("listAppToolRuns", object{"unresolved": true}).text("runs.0.runId")
		c.refused("invalid", "happened", "resolveAppToolRun", object{"runId": lost})
		c.ok("resolveAppToolRun", object{"runId": lost, "happened": false}).is(t, "resolution.by", "olga", "resolution.happened", "false")
		c.ok("listAppToolRuns", object{"unresolved": true}).is(t, "runs", "[]")

		c.ok("expireConnection", connection).is(t, "expired", "true")
		c.ok("getAppTool", tool).is(t, "state", "reconnect")
		c.ok("renewConnection", with(connection, "expiresAt", "2028-01-01T00:00:00Z")).is(t, "expired", "false", "expiresAt", "2028-01-01T00:00:00Z")
		c.ok("updateAppTool", with(tool, "enabled", false, "name", "note_it")).is(t, "state", "off", "use_when", "the contact wants a booking")
		c.ok("listAppTools", object{}).is(t, "tools.0.name", "note_it", "tools.0.enabled", "false")

		c.refused("conflict", "note_it", "deleteConnection", connection)
		c.refused("conflict", "desk", "deleteAppTool", tool)
		c.save(h.saying("hello"))
		c.ok("deleteAppTool", tool)
		c.ok("deleteConnection", connection)
		c.ok("listConnections", object{}).is(t, "connections", "[]")
	})
}

func TestCancelAMonitor(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		c.save(h.saying("woken"))
		kept, cancelled := object{"monitorId": h.arm("acme", "ada", time.Hour)}, object{"monitorId": h.arm("acme", "bob", time.Hour)}
		c.ok("cancelMonitor", cancelled).is(t, "monitorState", "cancelled")
		expect.Equal(t, c.ok("listMonitors", object{"monitorState": "armed"}).each("monitors", "conversationId"), []string{"ada"})
		c.ok("listMonitors", object{"conversationId": "bob", "monitorState": "armed"}).is(t, "monitors", "[]")

		h.play(2 * time.Hour)
		expect.Equal(t, h.sender.Texts(), []string{"woken"})
		c.ok("getMonitor", kept).is(t, "monitorState", "fired")
		c.refused("conflict", "fired", "cancelMonitor", kept)
	})
}

func TestWhyAMessageGotNoReply(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		fate := func(id string) answer { return c.ok("getMessageFate", with(ada, "messageId", id)) }
		listed := func(filter string) []string {
			return c.ok("listConversations", object{"filter": filter}).each("conversations", "conversationId")
		}
		releaseID := c.force(h.saying("hello"))
		h.say("acme", "bob", "hi")
		h.say("acme", "ada", "hi")
		fate("hi").is(t, "state", "answered", "release", releaseID)
		c.refused("not_found", "never sent", "getMessageFate", with(ada, "messageId", "never sent"))

		// A person took over.
		expect.OK(h.Receive(t.Context(), agent.Message{Tenant: "acme", Conversation: "ada", Author: agent.FromHuman, Text: "I have this"}))
		expect.Equal(t, h.say("acme", "ada", "anyone?"), "")
		fate("anyone?").is(t, "state", "ignored", "reason", "paused")
		c.ok("getHistory", ada).is(t, "entries.0.text", "anyone?", "entries.0.fate.reason", "paused", "entries.1.author", "human")
		c.ok("getConversation", ada).is(t, "paused", "true", "pauseReason", "human_takeover", "pausedUntil", "2027-03-07T10:10:00Z")
		expect.Equal(t, listed("paused"), []string{"ada"})
		c.ok("resumeConversation", with(ada, "requeue", true))
		h.play(0)
		fate("anyone?").is(t, "state", "answered")

		// The turn failed.
		expect.Equal(t, h.say("acme", "ada", "break"), "")
		failed := fate("break").is(t, "state", "failed")
		expect.Contains(t, failed.text("reason"), "the model broke")
		expect.Equal(t, listed("failed"), []string{"ada"})
		c.ok("getConversation", ada).is(t, "failedTurnIds.0", failed.text("turn"))
		c.ok("requeueTurn", with(ada, "turnId", failed.text("turn")))
		fate("break").is(t, "state", "pending")
		h.play(5 * time.Minute)

		// The reply may not have left.
		expect.Equal(t, h.say("acme", "bob", "lose"), "")
		expect.Equal(t, listed("unknown"), []string{"bob"})
		bob := object{"conversationId": "bob"}
		entry := c.ok("getConversation", bob).is(t, "unknown.0.text", "lost on the way").text("unknown.0.id")
		c.ok("resolveUnknown", with(bob, "entryId", entry, "happened", true))
		expect.Equal(t, listed("unknown"), nil)
	})
}

func TestPauseAndReplyDelay(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		c.save(h.saying("hello"))
		h.hello("acme")
		c.ok("pauseConversation", with(ada, "minutes", 30, "reason", "lunch"))
		c.ok("getConversation", ada).is(t, "pausedUntil", "2027-03-07T09:35:00Z", "pauseReason", "lunch")
		c.ok("pauseConversation", ada)
		c.ok("getConversation", ada).is(t, "paused", "true", "pausedUntil", "")
		expect.Equal(t, h.hello("acme"), "")
		c.ok("resumeConversation", ada)
		expect.Equal(t, h.hello("acme"), "hello")

		c.ok("setReplyDelay", with(ada, "delayMs", 0))
		c.ok("getConversation", ada).is(t, "replyDelayMs", "0")
		c.ok("setReplyDelay", with(ada, "delayMs", 60_000))
		c.ok("getConversation", ada).is(t, "replyDelayMs", "60000")
		c.ok("setReplyDelay", ada)
		c.ok("getConversation", ada).is(t, "replyDelayMs", "")
	})
}

func TestListsArePaged(t *testing.T) {
	eachTransport(t, func(t *testing.T, over transport) {
		h := newHost(t, inMemory)
		c := h.owner(t, over, "acme")
		for range 3 {
			c.force(h.saying(h.unique("hello")))
			c.test(h, desk)
			h.hello("acme")
			h.say("acme", h.unique("chat"), "hi")
			h.arm("acme", "ada", time.Hour)
			tool := c.ok("createAppTool", logTool(c.ok("createConnection", object{"app": "log"}).text("connectionId")))
			c.ok("tryAppTool", object{"toolId": tool.text("toolId"), "values": object{"note": "x"}, "mode": "live", "confirm_write": true})
		}
		for _, list := range []struct {
			operation, field string
			request          object
		}{
			{"listReleases", "releases", desk}, {"listAuditEvents", "events", desk}, {"listTestRuns", "runs", desk},
			{"listConnections", "connections", object{}}, {"listAppTools", "tools", object{}}, {"listAppToolRuns", "runs", object{}},
			{"listMonitors", "monitors", object{}}, {"listConversations", "conversations", object{}}, {"getHistory", "entries", ada},
		} {
			var items []string
			pages := 0
			for cursor := ""; pages == 0 || cursor != ""; pages++ {
				page := c.ok(list.operation, with(list.request, "limit", 2, "cursor", cursor))
				items, cursor = append(items, page.each(list.field, "")...), page.text("nextCursor")
			}
			expect.Equal(t, items, c.ok(list.operation, list.request).each(list.field, ""))
			expect.Equal(t, pages > 1, true)
			c.refused("invalid", "limit", list.operation, with(list.request, "limit", -1))
			c.refused("invalid", "cursor", list.operation, with(list.request, "cursor", "!"))
		}
	})
}

// Every client checks every answer for secrets. This test puts them in more places.
func TestSecretsStayIn(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		h.vault.Set("acme", "CRM", agent.Credential{Secret: agent.NewSecret(secret + "-vault"), Endpoint: h.server.URL})
		def := h.saying("hello")
		def["tools"].([]object)[0]["steps"].([]object)[0]["credential"] = "CRM"
		first := c.force(def)

		// The server repeats the header, so the history holds its value.
		expect.Equal(t, h.say("acme", "ada", "look up"), "looked up")
		kept, _, err := h.History(t.Context(), agent.Ref{Tenant: "acme", Conversation: "ada"}, agent.Page{})
		expect.OK(err)
		var outputs strings.Builder
		for _, e := range kept {
			if e.Effect != nil {
				outputs.Write(e.Effect.Output)
			}
		}
		expect.Contains(t, outputs.String(), secret)
		expect.Equal(t, slices.Contains(c.ok("getHistory", ada).each("entries", "effect.name"), "crm"), true)

		// A hidden view can be saved back.
		hidden := c.ok("getDraft", desk)
		expect.Equal(t, c.save(hidden.at("definition").value), hidden.text("contentHash"))
		c.test(h, desk).is(t, "status", "passed")

		def["mcpServers"] = []object{{"name": "crm", "url": h.server.URL, "headers": object{"X-Key": secret + "\n"}}}
		hash := c.save(def)
		c.ok("validateDraft", desk).is(t, "testable", "false")
		c.ok("compareReleases", with(desk, "from", first, "to", "draft"))
		c.refused("invalid", "mcpServers", "forcePublish", with(desk, "expectedContentHash", hash, "reason", "urgent"))
		c.refused("stale_draft", "", "saveDraft", with(desk, "definition", def, "baseVersion", 1))
		c.refused("invalid", "headers", "saveDraft", with(desk, "definition", object{"mcpServers": []object{{"headers": secret}}}))
	})
}

func TestErasureReachesEveryFeature(t *testing.T) {
	everywhere(t, func(t *testing.T, h *host, c *client) {
		// fill leaves a conversation's id and words with every feature that keeps any.
		fill := func(tenant, conversation string) {
			for range 3 { // prepare, confirm, and prepare again
				expect.OK(h.Receive(t.Context(), agent.Message{Tenant: tenant, Conversation: conversation, Text: "book " + conversation}))
				h.play(time.Minute)
			}
			expect.Contains(t, h.rows.String(), conversation)
			h.arm(tenant, conversation, time.Minute)
			h.play(2 * time.Minute)
			h.arm(tenant, conversation, 24*time.Hour)
			h.say(tenant, conversation, "lose "+conversation)
			h.say(tenant, conversation, "break "+conversation)
			expect.OK(h.Receive(t.Context(), agent.Message{Tenant: tenant, Conversation: conversation, Author: agent.FromHuman, Text: conversation}))
			h.play(0)
		}
		for tenant, c := range map[string]*client{"acme": c, "acme-2": h.owner(t, c.over, "acme-2")} {
			c.force(h.saying("hello"))
			c.ok("createAppTool", with(logTool(c.ok("createConnection", object{"app": "log"}).text("connectionId")), "agentId", "desk"))
			c.test(h, desk)
			c.ok("publish", with(desk, "expectedContentHash", c.ok("validateDraft", desk).text("contentHash")))
			fill(tenant, "planted")
		}
		fill("acme", "spared")
		neighbour, spared := h.mentions("acme-2"), h.mentions("spared")
		ofAcme := func(records []string) []string {
			return slices.DeleteFunc(records, func(r string) bool { return strings.HasPrefix(r, "acme-2") })
		}
		expect.Equal(t, len(ofAcme(h.mentions("planted"))) > 20, true)

		planted := object{"conversationId": "planted"}
		c.ok("eraseConversation", planted)
		expect.Equal(t, ofAcme(h.mentions("planted")), []string{})
		expect.Equal(t, h.mentions("spared"), spared)
		for _, operation := range []string{"getConversation", "getHistory", "listMonitors", "pauseConversation", "eraseConversation"} {
			c.refused("not_found", "planted", operation, planted)
		}
		expect.Equal(t, c.ok("listAppToolRuns", object{}).each("runs", "conversationId"), []string{"spared"})

		c.ok("eraseTenant", object{"tenant": "acme"})
		expect.Equal(t, h.records(), neighbour)
		c.refused("not_found", "desk", "getDraft", desk)
	})
}

func TestErasingACallThatLeftOnlyRuns(t *testing.T) {
	h := newHost(t, inMemory)
	c := h.owner(t, overHTTP, "acme")
	spec := with(logTool(c.ok("createConnection", object{"app": "log"}).text("connectionId")), "confirmation", "none")
	caller := appaction.Caller{Ref: agent.Ref{Tenant: "acme", Conversation: "planted"}, Channel: agent.ChannelCall}
	expect.Must(h.Apps.Call(t.Context(), caller, c.ok("createAppTool", spec).text("toolId"), []byte(`{"note": "planted"}`)))
	expect.Equal(t, len(h.mentions("planted")) > 0, true)
	c.refused("not_found", "nothing is stored under its id now", "eraseConversation", object{"conversationId": "planted"})
	expect.Equal(t, h.mentions("planted"), nil)
}

func TestAHostWithOneTenantNamesNone(t *testing.T) {
	h := newHost(t, inMemory)
	c := h.client(t, overHTTP, "", admin.Owner(""))
	c.force(h.saying("hello"))
	expect.Equal(t, h.hello(""), "hello")
	c.refused("invalid", "tenant", "eraseTenant", object{})
	c.ok("eraseTenant", object{"tenant": ""})
	expect.Equal(t, h.records(), nil)
}
