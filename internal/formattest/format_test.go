package formattest

import (
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
)

var dumpName = flag.String("dump", "", "write today's format to testdata/`name`.sql")

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Every database was written between these two times.
var (
	began   = time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	stopped = began.Add(time.Minute + 3*time.Second)
)

// If this test passes and the next fails, the stored format has changed.
func TestTodaysDatabase(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bot.db")
	write(newHost(t, path, began))
	text := dump(openSQL(t, path))
	carryOn(t, text)
	if *dumpName != "" && !t.Failed() {
		expect.OK(os.WriteFile(filepath.Join("testdata", *dumpName+".sql"), []byte(text), 0o644))
	}
}

func TestEarlierDatabases(t *testing.T) {
	files := expect.Must(filepath.Glob("testdata/*.sql"))
	if len(files) == 0 {
		t.Fatal("testdata holds no database")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) { carryOn(t, string(expect.Must(os.ReadFile(file)))) })
	}
}

// write leaves finished and unfinished work of every feature.
func write(h *host) {
	save := func(name string) {
		def := expect.Must(definition.Parse(fmt.Appendf(nil, `{
			"model": {"provider": "scripted", "name": %q},
			"tools": [{"name": "quote", "steps": [{"action": "price"}], "output": {"main": {"expr": "workflow.step(0)"}}}],
			"tests": [{"name": "greets", "turns": [{"user": "hello"}]}]}`, name)))
		expect.Must(h.Releases.Save(h.ctx, tenant, release.SaveRequest{AgentID: desk, Definition: def}))
	}
	test := func() {
		expect.Must(h.Tests.Start(h.ctx, tenant, desk))
		h.expect(0)
	}
	save("released")
	conn := expect.Must(h.Apps.CreateConnection(h.ctx, tenant, appaction.Connection{App: "log"}))
	expect.Must(h.Apps.CreateTool(h.ctx, tenant, appaction.Spec{
		Connection: conn.ID, Action: "add", Agent: desk, UseWhen: "the contact asks for it",
		Confirmation: appaction.ConfirmFirst, Fields: []appaction.FieldSetting{appaction.Fixed("book", "garage")},
	}))
	test()
	h.publish()

	h.receive("answered", "m1", "Grüß Gott, it's me")
	h.receive("confirming", "m1", "log it")
	h.docs.Put(tenant, "ct:job", "7", json.RawMessage(`{"done": false}`))
	for _, w := range []monitor.Watch{
		{Ref: ref("time"), Type: monitor.TimeWatch, Delay: 2 * time.Hour, Note: "call back", Key: "once"},
		{Ref: ref("document"), Type: monitor.DocumentWatch, ItemType: "ct:job", ItemID: "7", Condition: "doc.done"},
		{Ref: ref("tool"), Type: monitor.ToolWatch, AgentID: desk, ToolName: "quote", Condition: "data.price < 5"},
	} {
		expect.Must(h.Monitors.Arm(h.ctx, w))
	}
	h.expect(time.Minute, "answered: released", "confirming: called")
	save("drafted")
	test()

	h.down = true
	expect.OK(h.Receive(h.ctx, turnkeep.Message{Tenant: tenant, Conversation: "paused", Author: agent.FromHuman, Text: "I will take this."}))
	h.receive("paused", "m1", "thanks")
	h.receive("retrying", "m1", "hello")
	h.expect(3*time.Second, "retrying: first half")
	h.receive("pending", "m1", "hello")
	expect.Equal(h.t, h.clock.Now(), stopped)
}

// carryOn restores a database and finishes what [write] began.
func carryOn(t *testing.T, dump string) {
	path := filepath.Join(t.TempDir(), "bot.db")
	db := openSQL(t, path)
	expect.Must(db.Exec("BEGIN;\n" + dump + "COMMIT"))
	h := newHost(t, path, stopped)
	h.docs.Put(tenant, "ct:job", "7", json.RawMessage(`{"done": false}`))

	var history []string
	for _, item := range page(h.History(h.ctx, ref("answered"), agent.Page{})) {
		if item.Kind == agent.KindMessage {
			history = append(history, fmt.Sprint(item.At.Sub(began), " ", item.Author, ": ", item.Text))
		}
	}
	expect.Equal(t, history, []string{"3s agent: released", "0s contact: Grüß Gott, it's me"})
	expect.Equal(t, expect.Must(h.Fate(h.ctx, ref("answered"), "m1")).State, debounce.Answered)

	// The redelivery is dropped, the window closes on time, and the journal holds.
	h.receive("answered", "m1", "Grüß Gott, it's me")
	h.expect(2*time.Second, "retrying: second half")
	h.expect(time.Second, "pending: released")

	h.receive("paused", "m2", "still there?")
	h.receive("confirming", "m2", "yes, log it")
	h.expect(time.Minute, "confirming: called", `app: {"book":"garage"}`)
	expect.Equal(t, page(h.Conversations(h.ctx, tenant, debounce.OnlyPaused, agent.Page{})), []agent.Ref{ref("paused")})
	expect.Equal(t, h.paged.Load(), 1)
	expect.OK(h.Resume(h.ctx, ref("paused"), debounce.ResumeOptions{Requeue: true}))
	h.expect(time.Minute, "paused: released")

	// The pass still fits the draft, and the earlier release can be made live again.
	first := page(h.Releases.List(h.ctx, tenant, desk, agent.Page{}))[0]
	second := h.publish()
	expect.Equal(t, []int64{first.Number, second.Number}, []int64{1, 2})
	h.receive("answered", "m2", "hello")
	h.expect(time.Minute, "answered: drafted")
	expect.OK(h.Releases.SetLive(h.ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: first.ID, ExpectedLiveReleaseID: second.ID}))
	h.receive("answered", "m3", "hello")
	h.expect(time.Minute, "answered: released")

	// The key still names its monitor, so this arms no second one.
	again := expect.Must(h.Monitors.Arm(h.ctx, monitor.Watch{Ref: ref("time"), Type: monitor.TimeWatch, Delay: 2 * time.Hour, Note: "call back", Key: "once"}))
	expect.Equal(t, expect.Must(h.Monitors.Get(h.ctx, tenant, again.ID)).FireAt, began.Add(2*time.Hour))
	h.docs.Put(tenant, "ct:job", "7", json.RawMessage(`{"done": true}`))
	h.price = 1
	h.expect(time.Hour, "document: woken", "tool: woken")
	h.expect(time.Hour, "time: woken")

	// A queue that had lost its worker would stay due.
	h.expect(400 * 24 * time.Hour)
	expect.Equal(t, query(db, fmt.Sprint("SELECT queue FROM turnkeep_records WHERE due <= ", h.clock.Now().UnixMicro())), nil)
	expect.OK(h.EraseTenant(h.ctx, tenant))
	expect.Equal(t, query(db, "SELECT CAST(key AS TEXT) FROM turnkeep_records"), nil)
}

func openSQL(t *testing.T, path string) *sql.DB {
	db := expect.Must(sql.Open("sqlite", path))
	t.Cleanup(func() { expect.OK(db.Close()) })
	return db
}
