package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/internal/netguard"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
)

func named(actions []agent.Action, name string) agent.Action {
	return actions[slices.IndexFunc(actions, func(a agent.Action) bool { return a.Name == name })]
}

// call runs one of the actions, the model's tools or the data actions, outside a turn.
func (w *world) call(ref agent.Ref, name, input string) (string, error) {
	data := action.Builtins(action.Config{Documents: &w.docs, ReadOnlyTypes: map[string]action.DocumentReader{monitor.DocumentType: w.Reader()}})
	a := named(slices.Concat(w.Actions(), w.ModelTools(), data), name)
	out, err := agent.Invoke(action.WithScope(w.t.Context(), action.Scope{Ref: ref}), a, json.RawMessage(input))
	return string(out), err
}

func (w *world) mustCall(ref agent.Ref, name, input string) string {
	w.t.Helper()
	out, err := w.call(ref, name, input)
	ok(w.t, err)
	return out
}

func idIn(t *testing.T, receipt string) string {
	var r monitor.Receipt
	ok(t, json.Unmarshal([]byte(receipt), &r))
	return r.ID
}

func TestActionsArmAndCancel(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		tenant := agent.Ref{Tenant: chat.Tenant}
		_, err := w.call(tenant, monitor.ActionCreate, `{"watchType":"time","delayMinutes":5}`)
		refused(t, err, agent.ErrInvalid, "conversationId")
		_, err = w.call(chat, monitor.ActionCreate, `{"watchType":"time","delayMinute":5}`)
		refused(t, err, agent.ErrInvalid, "delayMinute")
		_, err = w.call(chat, monitor.ActionCreate, `{"watchType":"time","delayMinutes":1e30}`)
		refused(t, err, agent.ErrInvalid, "10080")

		out := w.mustCall(tenant, monitor.ActionCreate, `{"watchType":"time","delayMinutes":"0.5","conversationId":"chat"}`)
		first := idIn(t, out)
		equal(t, "answer", out, `{"monitorId":"`+first+`","monitorState":"armed","expiresAtIso":"2030-03-05T09:00:30Z"}`)
		second := idIn(t, w.mustCall(chat, monitor.ActionCreate,
			`{"watchType":"dynadata_doc","itemType":"jobs","itemId":"j1","condition":{"expr":"doc.ready"},"ttlMinutes":90}`))
		equal(t, "expiry", w.get(second).ExpiresAt, start.Add(90*time.Minute))

		w.play(30 * time.Second)
		equal(t, "a late cancel", w.mustCall(tenant, monitor.ActionCancel, `{"monitorId":"`+first+`"}`),
			`{"monitorId":"`+first+`","monitorState":"fired","cancelled":false}`)
		contains(t, w.mustCall(tenant, monitor.ActionCancel, `{"monitorId":"`+second+`"}`), `"cancelled","cancelled":true`)
	})
}

func (w *world) armAt(fireAt string) (time.Time, error) {
	input, err := json.Marshal(map[string]string{"watchType": "time", "fireAt": fireAt})
	ok(w.t, err)
	out, err := w.call(chat, monitor.ActionCreate, string(input))
	if err != nil {
		return time.Time{}, err
	}
	m, err := w.Cancel(w.t.Context(), chat.Tenant, idIn(w.t, out))
	return m.FireAt, err
}

func TestFireAtIsReadInTheConversationsZoneOrRefused(t *testing.T) {
	var zone *time.Location
	w := inMemory(t, func(c *monitor.Config) {
		c.Location = func(context.Context, agent.Ref) (*time.Location, error) { return zone, nil }
	})
	_, err := w.armAt("2030-03-05T10:00:00")
	refused(t, err, agent.ErrInvalid, "fireAt has no offset")

	zone, err = time.LoadLocation("America/New_York")
	ok(t, err)
	for _, text := range []string{
		"2030-03-05T15:00:00Z", "2030-03-05t15:00:00.000z", "2030-03-05T15:00Z", "2030-03-05T12:00:00-03:00",
		"2030-03-05T20:30+0530", "2030-03-05 16:00:00+01", "2030-03-05T10:00:00", " 2030-03-05 10:00 ",
	} {
		at, err := w.armAt(text)
		ok(t, err)
		equal(t, text, at, time.Date(2030, 3, 5, 15, 0, 0, 0, time.UTC))
	}
	at, err := w.armAt("2030-03-10T03:30") // just after the clocks went forward
	ok(t, err)
	equal(t, "summer time", at, time.Date(2030, 3, 10, 7, 30, 0, 0, time.UTC))
	for text, says := range map[string]string{
		"2030-03-10T02:30": "skipped or repeated", "2030-11-03T01:30": "skipped or repeated",
		"2030-03-05": "ISO date and time", "05/03/2030 10:00": "ISO date and time", "tomorrow": "ISO date and time",
	} {
		_, err := w.armAt(text)
		refused(t, err, agent.ErrInvalid, says)
	}
}

func FuzzFireAt(f *testing.F) {
	for _, seed := range []string{"2030-03-05T15:00:00Z", "2030-03-05 10:00", "0001-01-01T00:00:00Z", "9999-12-31T23:59+2359", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := inMemory(t).armAt(text)
		if wait := at.Sub(start); !errors.Is(err, agent.ErrInvalid) && (err != nil || wait < -time.Minute || wait > 7*day) {
			t.Fatalf("armed for %v with the error %v", at, err)
		}
	})
}

func TestModelReachesOnlyItsOwnConversation(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		foreign := w.arm(reminder(in("another"), time.Hour))
		for name, input := range map[string]string{
			"remind_later":   `{"note":"n","delayMinutes":5,"conversationId":"another"}`,
			"watch_document": `{"note":"n","itemType":"jobs","itemId":"j1","condition":"true","ConversationID":"another"}`,
			"watch_tool":     `{"note":"n","toolName":"price","condition":"true","agentId":"another"}`,
		} {
			_, err := w.call(chat, name, input)
			refused(t, err, agent.ErrInvalid, "not allowed")
		}
		_, err := w.call(chat, "cancel_watch", `{"monitorId":"`+foreign+`"}`)
		refused(t, err, agent.ErrNotFound, "list the monitors")
		_, err = w.call(agent.Ref{Tenant: chat.Tenant}, "list_watches", `{}`)
		refused(t, err, agent.ErrInvalid, "only in a conversation")

		silent := w.mustCall(chat, "watch_document", `{"note":"the job","itemType":"jobs","itemId":"j1","condition":"doc.ready","alwaysWake":false}`)
		equal(t, "always wakes when turned off", w.get(idIn(t, silent)).AlwaysWake, false)
		own := idIn(t, w.mustCall(chat, "watch_tool", `{"note":"the price","toolName":"price","condition":"data.price < 1"}`))
		equal(t, "always wakes", w.get(own).AlwaysWake, true)
		w.mustCall(chat, "cancel_watch", `{"monitorId":"`+own+`"}`)
		if list := w.mustCall(chat, "list_watches", `{}`); strings.Count(list, "monitorId") != 1 || !strings.Contains(list, "the job") {
			t.Errorf("listed %s, want only the armed watch of this conversation", list)
		}

		w.tools[0].Hidden = true
		_, err = w.call(chat, "watch_tool", `{"note":"n","toolName":"price","condition":"true"}`)
		refused(t, err, agent.ErrInvalid, "no tool named")
		w.arm(cheap(chat))
	})
}

func TestModelMendsARefusalAndIsWoken(t *testing.T) {
	w := inMemory(t)
	var heard []string
	model := scripted.Model{
		scripted.On("fired", scripted.Say("Tea is ready.")),
		scripted.On("",
			scripted.Call("remind_later", `{"note":"tea"}`),
			scripted.Call("remind_later", `{"note":"tea","delayMinutes":4}`),
			scripted.Say("Will do.")),
	}
	var a *loop.Agent
	d := w.talk(func(ctx context.Context, t *agent.Turn) error { return a.Respond(ctx, t) })
	a, err := loop.New(loop.Config{Tools: w.ModelTools(), Model: agent.ModelFunc(func(ctx context.Context, r agent.ModelRequest) (agent.ModelResponse, error) {
		heard = append(heard, r.Messages[len(r.Messages)-1].Text)
		return model.Generate(ctx, r)
	})})
	ok(t, err)
	w.say(d, agent.FromContact, "tell me when the tea is ready")
	w.play(time.Hour)
	equal(t, "model calls", len(heard), 4)
	contains(t, heard[1], "exactly one of fireAt and delayMinutes")
	contains(t, heard[3], "fired.\nNote: tea")
}

func TestMonitorsAreReadOnlyDocuments(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		id := w.arm(jobDone(chat))
		w.arm(reminder(chat, time.Hour))
		w.arm(jobDone(in("another")))
		ref := `"itemType":"monitors","itemId":"` + id + `"`
		contains(t, w.mustCall(chat, action.GetDocument, `{`+ref+`}`), `"monitorState":"armed"`)
		contains(t, w.mustCall(agent.Ref{Tenant: "other"}, action.GetDocument, `{`+ref+`}`), `"found":false`)
		equal(t, "count", w.mustCall(chat, action.CountDocuments, `{"itemType":"monitors","where":{"watchType":"dynadata_doc"}}`), `{"count":2}`)
		found := w.mustCall(chat, action.SearchDocuments, `{"itemType":"monitors","where":{"conversationId":"chat","itemId":"j1"}}`)
		if strings.Count(found, "monitorId") != 1 || !strings.Contains(found, id) {
			t.Errorf("found %s, want only %s", found, id)
		}
		_, err := w.call(chat, action.UpdateDocument, `{`+ref+`,"data":{"monitorState":"fired"}}`)
		refused(t, err, agent.ErrForbidden, "read-only")
		_, err = w.call(chat, action.DeleteDocument, `{`+ref+`}`)
		refused(t, err, agent.ErrForbidden, "read-only")
	})
}

const shop = `
model: {provider: scripted}
tools:
  - name: price
    description: Look up a price.
    parameters: {type: object, properties: {sku: {type: string}}, required: [sku]}
    steps:
      - action: actions/network/http/request/send
        input: {method: GET, url: {expr: "'SERVER/' + args.sku"}}
    output: {main: {price: {expr: workflow.step(0).data.price}}}
  - name: alert
    parameters: {type: object, properties: {sku: {type: string}}}
    steps:
      - action: actions/monitors/create
        input:
          watchType: agent_tool
          toolName: price
          toolArgs: {sku: {expr: args.sku}}
          condition: {expr: data.price < 100}
    output: {main: {expr: workflow.step(0)}}
`

// A shopWorld serves the definition shop, whose prices come from a real server.
type shopWorld struct {
	*world
	server  *httptest.Server
	price   atomic.Int32 // 0 answers 503
	program *definition.Program
}

func newShop(t *testing.T) *shopWorld {
	s := &shopWorld{}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.price.Load() == 0 || r.URL.Path != "/kettle" {
			http.Error(w, "back soon", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"price":%d,"supplier":"confidential"}`, s.price.Load())
	}))
	t.Cleanup(s.server.Close)
	s.world = inMemory(t, func(c *monitor.Config) {
		c.Tools = monitor.ProgramTools(func(context.Context, string, string) (*definition.Program, error) { return s.program, nil })
	})
	s.serve()
	return s
}

// serve releases the definition with some of its text replaced.
func (s *shopWorld) serve(replacements ...string) {
	s.t.Helper()
	b, err := definition.NewBuilder(definition.Config{
		Providers: map[string]agent.Provider{"scripted": scripted.Model{}.Provider()},
		Actions:   s.Actions(), AllowNetworks: netguard.Loopback(), Logger: quiet,
	})
	ok(s.t, err)
	s.program, err = b.Load([]byte(strings.ReplaceAll(strings.NewReplacer(replacements...).Replace(shop), "SERVER", s.server.URL)))
	ok(s.t, err)
	ok(s.t, s.AgentChanged(s.t.Context(), chat.Tenant, ""))
	s.play(0)
}

func (s *shopWorld) alert() (string, error) {
	tool, err := s.program.Tool("alert")
	ok(s.t, err)
	out, err := agent.Invoke(action.WithScope(s.t.Context(), action.Scope{Ref: chat}), tool.Action(), json.RawMessage(`{"sku":"kettle"}`))
	if err != nil {
		return "", err
	}
	return idIn(s.t, string(out)), nil
}

func TestStepArmsAWatchOnADefinitionsTool(t *testing.T) {
	s := newShop(t)
	id, err := s.alert()
	ok(t, err)
	s.play(time.Hour)
	s.price.Store(120)
	s.play(time.Hour)
	s.expect(id, monitor.Armed, 0)
	s.price.Store(95)
	s.play(6 * time.Minute)
	s.expect(id, monitor.Fired, 1)
	equal(t, "snapshot", string(s.wakes[0].Snapshot), `{"output":{"price":95},"steps":[{"ok":true,"status":200,"error":null}]}`)

	s.server.Close()
	id, err = s.alert()
	ok(t, err)
	s.play(time.Hour)
	s.expect(id, monitor.Errored, 0)
	contains(t, s.get(id).Error, "no step completed")
}

// flakyDocuments fails every Get with err.
type flakyDocuments struct {
	action.MemoryDocuments
	err error
}

func (d *flakyDocuments) Get(context.Context, string, string, string) (json.RawMessage, error) {
	return nil, d.err
}

func TestDocumentSourceThatIsDownUnderAToolIsNotCounted(t *testing.T) {
	docs := &flakyDocuments{err: errDown}
	b, err := definition.NewBuilder(definition.Config{
		Providers: map[string]agent.Provider{"scripted": scripted.Model{}.Provider()}, Documents: docs, Logger: quiet,
	})
	ok(t, err)
	program, err := b.Load([]byte(`{model: {provider: scripted}, tools: [{name: price, output: {main: {expr: workflow.step(0)}},
  steps: [{action: ` + action.GetDocument + `, input: {itemType: "ct:prices", itemId: kettle}}]}]}`))
	ok(t, err)
	w := inMemory(t, func(c *monitor.Config) {
		c.Tools = monitor.ProgramTools(func(context.Context, string, string) (*definition.Program, error) { return program, nil })
	})
	id := w.arm(cheap(chat))
	w.play(time.Hour)
	w.expect(id, monitor.Armed, 0)
	docs.err = agent.ErrForbidden
	w.play(time.Hour)
	w.expect(id, monitor.Errored, 0)
}

func TestOnlyRequestsThatReadCanBeWatched(t *testing.T) {
	s := newShop(t)
	s.serve("GET", "POST")
	_, err := s.alert()
	refused(t, err, agent.ErrInvalid, "only reads")
	for _, edit := range []string{"input: {method: HEAD", "readOnly: true\n        input: {method: POST"} {
		s.serve("input: {method: GET", edit)
		_, err = s.alert()
		ok(t, err)
	}
}

func TestWhichEditsOfADefinitionStopAMonitor(t *testing.T) {
	for _, c := range []struct {
		from, to string
		want     monitor.State
	}{
		{"Look up a price.", "Find a price.", monitor.Armed},
		{"description: Look", "hidden: true\n    description: Look", monitor.Armed},
		{"data.price < 100", "data.price < 90", monitor.Armed}, // of another tool
		{"name: price", "name: cost", monitor.Errored},
		{", required: [sku]", "", monitor.Errored},
		{"SERVER/", "SERVER/v2/", monitor.Errored},
		{"main: {price:", "main: {amount:", monitor.Errored},
	} {
		s := newShop(t)
		id, err := s.alert()
		ok(t, err)
		s.play(0)
		s.serve(c.from, c.to)
		equal(t, "after the edit "+c.to, s.get(id).State, c.want)
	}
}

func TestAnotherServingVersionStopsAMonitorAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		rt, err := turnkeep.New(w.store, turnkeep.Config{
			Notify: w.config.Notify, Logger: quiet,
			Definitions: &definition.Config{Providers: map[string]agent.Provider{"scripted": scripted.Model{}.Provider()}},
		})
		ok(t, err)
		w.Service = rt.Monitors
		save := func(text string) {
			def, err := definition.Parse([]byte(text))
			ok(t, err)
			ctx := agent.WithPrincipal(t.Context(), agent.Principal{Kind: agent.Person, ID: "author", Scopes: []string{"automation:admin"}})
			_, err = rt.Releases.Save(ctx, chat.Tenant, release.SaveRequest{AgentID: "shop", Definition: def})
			ok(t, err)
			w.play(0)
		}
		const text = "model: {provider: scripted}\ntools: [{name: price, description: first, output: {main: {price: 120}}}]"
		save(text)
		id := w.arm(cheap(chat))
		save(strings.Replace(text, "first", "second", 1))
		w.expect(id, monitor.Armed, 0)
		save(strings.Replace(text, "120", "80", 1))
		w.expect(id, monitor.Errored, 0)
		contains(t, w.notices[0].Reason, "has changed")
	})
}
