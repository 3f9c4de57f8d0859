package admin_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/store"
)

// sized returns a definition with 10 tools, 5 tests and 4 KB of instructions
// for each unit of scale.
func sized(h *host, scale int, version string) object {
	def := h.saying("hello " + version)
	var tools, tests []object
	for i := range 10 * scale {
		tools = append(tools, with(def["tools"].([]object)[0],
			"name", fmt.Sprint("tool_", i), "description", strings.Repeat("Looks a customer up. ", 5),
			"parameters", object{"type": "object", "properties": object{fmt.Sprint("id_", i): object{"type": "string"}}}))
	}
	for i := range 5 * scale {
		tests = append(tests, with(def["tests"].([]object)[0], "name", fmt.Sprint("test ", i)))
	}
	return with(def, "tools", tools, "tests", tests, "instructions", strings.Repeat("Be brief and kind. \n", 200*scale))
}

type benchCase struct {
	operation string
	requests  []object // sent in turn, so that each is a change
}

// populate gives a tenant, for each unit of scale, 5 releases, 5 app tools, 5
// monitors, 50 conversations and 50 messages in one of them.
func populate(b *testing.B, h *host, scale int) []benchCase {
	c := h.owner(b, overHTTP, "acme")
	one, two := sized(h, scale, "one"), sized(h, scale, "two")
	first, live := c.force(one), c.force(two)
	forced := with(desk, "expectedContentHash", c.save(two), "reason", "urgent", "activate", false)
	run := c.test(h, desk).is(b, "status", "passed")
	connectionID := c.ok("createConnection", object{"app": "log"}).text("connectionId")
	var toolID string
	for i := range 5 * scale {
		if i >= 2 {
			c.ok("forcePublish", forced)
		}
		toolID = c.ok("createAppTool", logTool(connectionID)).text("toolId")
		h.arm("acme", h.unique("chat"), 100*time.Hour)
	}
	var messages []agent.Message
	for range 50 * scale {
		messages = append(messages,
			agent.Message{Tenant: "acme", Conversation: h.unique("chat"), Text: "hello"},
			agent.Message{Tenant: "acme", Conversation: "ada", ID: h.unique("m"), Text: strings.Repeat("Is my car ready? ", 5)})
	}
	expect.OK(h.Import(b.Context(), messages...))
	h.say("acme", "ada", "hi")

	page := object{"limit": 50 * scale}
	edited := object{"agentId": "edited"}
	return []benchCase{
		{"saveDraft", []object{with(edited, "definition", one), with(edited, "definition", two)}},
		{"getDraft", []object{desk}},
		{"validateDraft", []object{desk}},
		{"listReleases", []object{desk}},
		{"compareReleases", []object{with(desk, "from", first, "to", "draft")}},
		{"getTestRun", []object{with(desk, "runId", run.text("runId"))}},
		{"setLiveRelease", []object{
			with(desk, "releaseId", first, "expectedLiveReleaseId", live), with(desk, "releaseId", live, "expectedLiveReleaseId", first),
		}},
		{"forcePublish", []object{forced}},
		{"listAppTools", []object{page}},
		{"tryAppTool", []object{{"toolId": toolID, "values": object{"note": "brakes"}}}},
		{"listMonitors", []object{page}},
		{"listConversations", []object{page}},
		{"getHistory", []object{with(page, "conversationId", "ada")}},
		{"getMessageFate", []object{with(ada, "messageId", "hi")}},
		{"setReplyDelay", []object{with(ada, "delayMs", 1), with(ada, "delayMs", 2)}},
	}
}

// BenchmarkOperations calls the main operations over a socket, at a usual size
// and at ten times that. Its figures include the client's work.
func BenchmarkOperations(b *testing.B) {
	for _, s := range []struct {
		name string
		open func(testing.TB, clock.Clock) store.Store
	}{{"memory", stores.Memory}, {"sqlite", stores.SQLite}, {"postgres", stores.Postgres}} {
		for _, scale := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/%dx", s.name, scale), func(b *testing.B) {
				h := newHost(b, func(c clock.Clock) store.Store { return s.open(b, c) })
				for _, bc := range populate(b, h, scale) {
					var bodies [][]byte
					for _, r := range bc.requests {
						bodies = append(bodies, expect.Must(json.Marshal(r)))
					}
					sent := 0
					measure := func(over transport) func(*testing.B) {
						return func(b *testing.B) {
							send := over(b, h, h.token("acme", admin.Owner("olga")))
							b.ReportAllocs()
							for ; b.Loop(); sent++ {
								if body, failed := send(bc.operation, bodies[sent%len(bodies)]); failed {
									b.Fatalf("%s", body)
								}
							}
						}
					}
					b.Run(bc.operation+"/http", measure(overHTTP))
					b.Run(bc.operation+"/mcp", measure(overMCP))
				}
			})
		}
	}
}

func BenchmarkNew(b *testing.B) {
	h := newHost(b, inMemory)
	b.ReportAllocs()
	for b.Loop() {
		expect.Must(admin.New(h.Runtime, admin.Config{Authenticate: h.authenticate}))
	}
}

func BenchmarkListTools(b *testing.B) {
	h := newHost(b, inMemory)
	session := h.connect(b, h.token("acme", admin.Owner("olga")))
	b.ReportAllocs()
	for b.Loop() {
		expect.Must(session.ListTools(b.Context(), nil))
	}
}
