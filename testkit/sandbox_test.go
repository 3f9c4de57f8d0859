package testkit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/netguard"
	"github.com/turnkeep/turnkeep/internal/wire"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

// A watchedStore counts the calls that reach a store.
type watchedStore struct {
	store.Store
	reads, writes atomic.Int64
}

func (s *watchedStore) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	s.reads.Add(1)
	return s.Store.Get(ctx, keys)
}

func (s *watchedStore) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	s.reads.Add(1)
	return s.Store.Scan(ctx, r)
}

func (s *watchedStore) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	s.writes.Add(1)
	return s.Store.Commit(ctx, txs)
}

func TestNothingReachesTheHostsSystems(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	hosts := &watchedStore{Store: memory.New()}
	sender, docs, contacts, variables := new(agenttest.Sender), new(action.MemoryDocuments), new(action.MemoryContacts), new(action.MemoryVariables)
	docs.Put("", "orders", "1", json.RawMessage(`{"state":"real"}`))
	variables.Set("", "region", "real")
	sys := must(wire.New(hosts, wire.Config{
		Debounce: debounce.Config{Sender: sender, AgentID: "a"}, Monitor: &monitor.Config{},
		Definitions: &definition.Config{
			Providers: host(scripted.Model{scripted.On("", scripted.Call("do", `{}`), scripted.Say("{result}"))}).Providers,
			Documents: docs, Contacts: contacts, Variables: variables, Sender: sender, AllowNetworks: netguard.Loopback(),
		},
	}))

	steps := []definition.Step{
		{Action: action.HTTP, Input: json.RawMessage(`{"method":"POST","url":"` + server.URL + `"}`)},
		{Action: action.SendToContact, Input: json.RawMessage(`{"conversationId":"manager","text":"FYI"}`)},
		{Action: action.UpdateContact, Input: json.RawMessage(`{"name":"Grace"}`)},
		{Action: action.UpdateDocument, Input: json.RawMessage(`{"itemType":"orders","itemId":"1","data":{"state":"changed"}}`)},
		{Action: action.ResolveVariable, Input: json.RawMessage(`{"name":"region"}`)},
		{Action: monitor.ActionCreate, Input: json.RawMessage(`{"watchType":"time","delayMinutes":5}`)},
		{Action: debounce.ActionSetReplyDelay, Input: json.RawMessage(`{"delayMs":0}`)},
		{Action: debounce.ActionPause, Input: json.RawMessage(`{}`)},
	}
	// An agent in Go holds the very actions that production does.
	held := append(sys.Actions(), action.Builtins(action.Config{Documents: docs, Contacts: contacts, Variables: variables, AllowNetworks: netguard.Loopback()})...)
	inGo := agent.Func(func(ctx context.Context, t *agent.Turn) error {
		for _, step := range steps {
			for _, a := range held {
				if a.Name == step.Action {
					_, _ = t.Call(ctx, a, step.Input) // the checks see how each went
				}
			}
		}
		return t.Reply(ctx, "Done")
	})
	def := &definition.Definition{Model: definition.Model{Provider: "scripted"}, Tools: []definition.Tool{{Name: "do", Steps: steps}}}

	for _, cfg := range []testkit.Config{{Agent: inGo}, {Definition: def, Host: sys.Definitions}} {
		const rest = `monitors: live, documents: [{type: orders, id: "1", data: {}}], turns: [{user: hi, expect: {paused: true, assert: [
			"effects.size() == 8 && effects.all(e, e.error == '')", "effects[4].output.value == '{{region}}'",
			"messages == [{'to': 'manager', 'text': 'FYI'}] && replies.size() == 1 && contact.name == 'Grace'"]}}]`
		expect(t, one(t, cfg, "mocks: ["+httpMock+"], "+rest), testkit.Passed)
		expect(t, one(t, cfg, rest), testkit.Failed, "no mock for "+action.HTTP)
	}
	if requests.Load() != 0 || hosts.reads.Load() != 0 || hosts.writes.Load() != 0 || len(sender.Sent()) != 0 {
		t.Errorf("%d requests, %d reads, %d writes and %d messages left the sandbox", requests.Load(), hosts.reads.Load(), hosts.writes.Load(), len(sender.Sent()))
	}
	if got := must(docs.Get(t.Context(), "", "orders", "1")); string(got) != `{"state":"real"}` {
		t.Errorf("the host's document is %s", got)
	}
	if got := contacts.Contact(agent.Ref{Conversation: "test-conversation"}); got.Name != "" {
		t.Errorf("the host's contact is %+v", got)
	}
}

func TestAnEffectWithoutAMockFailsAndNamesItsStep(t *testing.T) {
	for name, input := range map[string]string{
		action.HTTP:               `{url: "https://crm.example"}`,
		action.CreateDocument:     `{itemType: notes, data: {}}`,
		action.DeleteDocument:     `{itemType: notes, itemId: "1"}`,
		action.UpdateConversation: `{assignee: sam}`,
		action.UpdateDocument:     `{itemType: conversations, itemId: test-conversation, data: {channelId: email}}`,
		monitor.ActionCreate:      `{watchType: time, delayMinutes: 5}`,
		"run_code":                `{}`,
		"remote_read":             `{}`,
	} {
		cfg := doing("{action: local_read}", "{action: "+name+", input: "+input+"}")
		answer := func(context.Context, json.RawMessage) (json.RawMessage, error) { return json.RawMessage(`"real"`), nil }
		cfg.Host.Actions = []agent.Action{
			{Name: "run_code", Run: answer}, {Name: "remote_read", Class: agent.Read, Run: answer}, {Name: "local_read", Class: agent.LocalRead, Run: answer},
		}
		expect(t, one(t, cfg, "turns: [{user: hi}]"), testkit.Failed, "sandbox", "no mock for "+name+" in the tool do (tools[0].steps[1])")
		expect(t, one(t, cfg, "mocks: [{action: "+name+`, output: mocked}], turns: [{user: hi, expect: {reply_match: [^mocked$], assert: "effects[0].output == 'real'"}}]`), testkit.Passed)
	}
}

func TestAPreActionIsAnEffectAndNoTool(t *testing.T) {
	cfg := defined(`
model: {provider: scripted}
preActions:
  - {action: actions/network/http/request/send, input: {url: "https://crm.example/a"}}
  - {action: actions/network/http/request/send, input: {url: "https://crm.example/b"}}
`, clinicModel)
	expect(t, one(t, cfg, "mocks: ["+httpMock+`], turns: [{user: hi, expect: {assert: "tools == [] && effects.size() == 2"}}]`), testkit.Passed)
	expect(t, one(t, cfg, `mocks: [{action: actions/network/http/request/send, when: "input.url.endsWith('a')", output: 1}], turns: [{user: hi}]`), testkit.Failed, "(preActions[1])")
}

func TestMocksMatchByToolAndCondition(t *testing.T) {
	const mock = "{action: actions/network/http/request/send, "
	cfg := defined(clinic, clinicModel)
	got := one(t, cfg, `mocks: [
		`+mock+`tool: rebook, when: "args.day == 'Friday'", output: {data: {slot: wrong day}}},
		`+mock+`tool: slots, output: {data: {slot: wrong tool}}},
		`+mock+`when: {expr: "input.body.day == 'Tuesday' && tool == 'rebook'"}, output: {data: {slot: then}}},
		`+mock+`output: {data: {slot: too late}}}],
		turns: [{user: tuesday, expect: {reply_match: [See you then]}}]`)
	expect(t, got, testkit.Passed)
	if unused := fmt.Sprint(got.UnusedMocks); unused != "[mocks[0] ("+action.HTTP+") mocks[3] ("+action.HTTP+")]" {
		t.Errorf("unused: %s", unused)
	}
	expect(t, one(t, cfg, "mocks: ["+mock+`when: "input.body.day == 'Tue'", output: 1}], turns: [{user: free}]`), testkit.Failed, "mocks[0].when failed", "body")
}

func TestMocksAndChecksSeeTheMethodAsItIsSent(t *testing.T) {
	for written, sent := range map[string]string{"": "GET", "method: post, ": "POST"} {
		cfg := doing("{action: " + action.HTTP + ", input: {" + written + "url: 'https://crm.example?a=1&b=2'}}")
		expect(t, one(t, cfg, "mocks: [{action: "+action.HTTP+`, when: "input.method == '`+sent+`'", output: {status: 200}}],
			turns: [{user: hi, expect: {effects: [{action: `+action.HTTP+`, match: ['"method":"`+sent+`".*1&b']}]}}]`), testkit.Passed)
	}
}

func TestAToolThatFailsByItselfIsReported(t *testing.T) {
	for answer, reported := range map[string]bool{"output: {status: 200}": true, "output: {data: 1}": false, "error: refused": false, "timeout: true": false} {
		got := one(t, defined(clinic, clinicModel), "mocks: [{action: "+action.HTTP+", "+answer+"}], turns: [{user: free}]")
		expect(t, got, testkit.Passed)
		if text := report.Brief(got); strings.Contains(text, "no_tool_error") != reported {
			t.Errorf("%s: want a report: %v\n%s", answer, reported, text)
		}
	}
}

func TestAMockCanFailTimeOutOrChangeItsAnswer(t *testing.T) {
	expect(t, one(t, defined(clinic, clinicModel), `repeat: 2, mocks: [
		{action: actions/network/http/request/send, tool: rebook, timeout: true},
		{action: actions/network/http/request/send, sequence: [{error: connection refused}, {output: {data: none}}, {output: {data: two}}]}],
		turns: [
			{user: free, expect: {reply_match: [connection refused]}},
			{user: free, expect: {reply_match: [none]}},
			{user: free, expect: {reply_match: [two]}},
			{user: free, expect: {reply_match: [two]}},
			{user: tuesday, expect: {reply_match: [outcome is unknown]}}]`), testkit.Passed)

	lookup := agent.Action{Name: "lookup", Class: agent.Read, Run: func(context.Context, json.RawMessage) (json.RawMessage, error) { panic("ran") }}
	fragile := goAgent(func(ctx context.Context, t *agent.Turn) error {
		if _, err := t.Call(ctx, lookup, nil); err != nil {
			return err
		}
		return t.Reply(ctx, "Found")
	})
	expect(t, one(t, fragile, "mocks: [{action: lookup, sequence: [{timeout: true}, {output: 1}]}], turns: [{user: hi}]"), testkit.Passed)
	expect(t, one(t, fragile, "mocks: [{action: lookup, timeout: true}], turns: [{user: hi}]"), testkit.Failed, "no_error", "timed out")
}

func TestDataIsTheTestsOwn(t *testing.T) {
	step := func(name, input string) string { return "{action: " + name + ", input: " + input + "}" }
	for _, c := range []struct {
		steps  []string
		status testkit.Status
		want   string
	}{
		{[]string{step(action.SearchDocuments, "{itemType: contacts}")}, testkit.Passed, `\[\{"data":\{"attributes":\{"plan":"family"},"id":"test-contact","name":"Ada"},"itemId":"test-contact"}]`},
		{[]string{step(action.SearchDocuments, "{itemType: messages, where: {author: contact}}")}, testkit.Passed, `"text":"hi"`},
		{[]string{step(action.CountDocuments, "{itemType: conversations}")}, testkit.Passed, `"count":1`},
		{[]string{step(action.GetDocument, `{itemType: orders, itemId: "7"}`)}, testkit.Passed, `packed`},
		{[]string{step(action.GetDocument, `{itemType: orders, itemId: "8"}`)}, testkit.Passed, `"found":false`},
		{[]string{step(action.GetDocument, `{itemType: orders, itemId: "9"}`)}, testkit.Failed, `orders "9" is not the test's own`},
		{[]string{step(action.UpdateDocument, `{itemType: orders, itemId: "9", data: {a: 1}}`)}, testkit.Failed, `orders "9" is not the test's own`},
		{[]string{step(action.GetDocument, "{itemType: contacts, itemId: someone}")}, testkit.Failed, `contacts "someone" is not the test's own`},
		{[]string{step(action.UpdateDocument, "{itemType: conversations, itemId: other, data: {a: 1}}")}, testkit.Failed, `conversations "other" is not`},
		{[]string{
			step(action.UpdateContact, "{attributes: {visits: 2}}"),
			step(action.GetDocument, "{itemType: contacts, itemId: {expr: contact.id}}"),
		}, testkit.Passed, `"plan":"family","visits":2`},
		{[]string{
			step(action.UpdateConversation, "{attributes: {topic: billing}}"),
			step(action.GetDocument, "{itemType: conversations, itemId: {expr: conversation.id}}"),
		}, testkit.Passed, `billing`},
	} {
		const fields = `contact: {name: Ada, attributes: {plan: family}}, documents: [{type: orders, id: "7", data: {state: packed}}, {type: orders, id: "8", deleted: true}], turns: [{user: hi`
		cfg := doing(c.steps...)
		docs := new(action.MemoryDocuments)
		docs.Put("", "contacts", "someone", json.RawMessage(`{}`))
		cfg.Host.Documents = docs
		if c.status == testkit.Failed {
			expect(t, one(t, cfg, fields+"}]"), c.status, c.want)
		} else {
			expect(t, one(t, cfg, fields+", expect: {reply_match: ['"+c.want+"']}}]"), c.status)
		}
	}
}

func TestAMockedReassignmentIsNeverSaved(t *testing.T) {
	cfg := doing(
		"{action: actions/conversations/update, input: {assignee: sam, attributes: {topic: billing}}}",
		"{action: actions/documents/get, input: {itemType: conversations, itemId: test-conversation}}")
	expect(t, one(t, cfg, `mocks: [{action: actions/conversations/update, output: {}}],
		turns: [{user: hi, expect: {reply_match: [test-contact], reply_not_match: [sam|billing]}}]`), testkit.Passed)
}

func TestTransportObeysTheMocks(t *testing.T) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	client := &http.Client{Transport: testkit.Transport{}}
	post := func(ctx context.Context) (string, error) {
		resp, err := client.Do(must(http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/bookings", strings.NewReader(`{"day": "Tue"}`))))
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		return fmt.Sprintf("%s %s", resp.Status, must(io.ReadAll(resp.Body))), nil
	}
	cfg := goAgent(func(ctx context.Context, t *agent.Turn) error {
		text, err := post(ctx)
		return errors.Join(err, t.Reply(ctx, "Got "+text))
	})
	expect(t, one(t, cfg, `mocks: [{action: actions/network/http/request/send, when: "input.body.day == 'Tue'", output: {status: 201, data: {id: 7}}}],
		turns: [{user: hi, expect: {reply_match: ['201 Created \{"id":7}'], assert: "tools == []",
			effects: [{action: actions/network/http/request/send, match: [/bookings]}]}}]`), testkit.Passed)
	expect(t, one(t, cfg, "turns: [{user: hi}]"), testkit.Failed, "no mock for "+action.HTTP)
	if _, err := post(t.Context()); err == nil || requests.Load() != 0 {
		t.Errorf("outside a test: %v, and the server saw %d requests", err, requests.Load())
	}
}

// leaky plants a secret, marked PLANTED, in every place that could hold one.
const leaky = `
model: {provider: scripted}
tools:
  - name: do
    parameters: {type: object, properties: {password: {type: string}}}
    steps:
      - {action: actions/variables/resolve, input: {name: crm}}
      - action: actions/network/http/request/send
        input:
          method: POST
          url: "https://crm.example/api/PLANTED-path/x?sig=PLANTED-query#PLANTED-fragment"
          query: {page: PLANTED-page}
          headers: {Authorization: Bearer PLANTED-bearer, X-Clinic: PLANTED-header}
          body: {user: {password: {expr: args.password}}, apiKey: PLANTED-key, form: "a=1&token=PLANTED-form", callback: "https://ada:PLANTED-user@desk.example", day: Tuesday}
    output: {main: {expr: workflow.step(1).data}}
tests:
  - name: quotes them in failures
    mocks:
      - action: actions/network/http/request/send
        when: "input.headers['X-Clinic'].endsWith('-header') && input.url.contains('-path')"
        output: {status: 200, data: {access_token: PLANTED-answer, echo: "sent PLANTED-header"}}
    turns:
      - user: My password is PLANTED-typed
        expect:
          reply_not_match: [PLANTED-answer]
          tools_forbidden: [do]
          effects: [{action: actions/network/http/request/send, max: 0, not_match: [PLANTED-bearer, 'crm\.example/api/PLANTED-path']}]
  - name: quotes them in errors
    mocks:
      - action: actions/network/http/request/send
        error: 'Post "https://crm.example/PLANTED-error?k=PLANTED-value": PLANTED-key was refused'
    turns: [{user: hi, expect: {replies: {min: 2}}}]
  - name: has no mock
    turns: [{user: hi}]
`

var leakyModel = scripted.Model{scripted.On("", scripted.Call("do", `{"password":"PLANTED-typed"}`), scripted.Say("{result}"))}

func TestSecretsAppearInNoResultReportOrLog(t *testing.T) {
	var out bytes.Buffer
	cfg := defined(leaky, leakyModel)
	cfg.Host.Logger = slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: slog.LevelDebug}))
	variables := new(action.MemoryVariables)
	variables.Set("", "crm", "PLANTED-variable")
	cfg.Host.Variables = variables

	result := run(t, cfg, leaky)
	// The checks saw the request as it was.
	var failed int
	for _, c := range result.Tests[0].Repetitions[0].Turns[0].Checks {
		if c.Status == testkit.Failed && !c.Implicit {
			failed++
		}
	}
	if failed != 5 {
		t.Errorf("%d checks failed, want all 5\n%s", failed, report.Transcript(result.Tests[0]))
	}
	if err := errors.Join(json.NewEncoder(&out).Encode(result), report.Text(&out, result), report.JUnit(&out, "s", result), report.HTML(&out, "s", result)); err != nil {
		t.Fatal(err)
	}
	if i := bytes.Index(out.Bytes(), []byte("PLANTED")); i >= 0 {
		t.Errorf("a secret survived: %s", out.Bytes()[max(0, i-200):i+30])
	}
	for _, kept := range []string{"https://crm.example/api/***?sig=***", "https://***@desk.example", `"X-Clinic":"***"`, `"day":"Tuesday"`} {
		if !strings.Contains(out.String(), kept) {
			t.Errorf("the reports lack %s", kept)
		}
	}
}

func TestAFailedCheckDoesNotQuoteAHiddenPartOfARequest(t *testing.T) {
	cfg := doing("{action: " + action.HTTP + ", input: {url: 'https://crm.example/api/sesame?q=parsley', headers: {X-Word: thyme}, body: {day: Tuesday}}}")
	got := one(t, cfg, "mocks: ["+httpMock+"], turns: [{user: hi, expect: {effects: [{action: "+action.HTTP+`, not_match: ['api/sesame', q=parsley, Tuesday]}],
		assert: "effects[0].input.headers['X-Word'] != 'thyme'"}}]`)
	expect(t, got, testkit.Failed, "matches api/***")
	if text := string(must(json.Marshal(got))); regexp.MustCompile("sesame|parsley|thyme").MatchString(text) || !strings.Contains(text, "matches Tuesday") {
		t.Error(report.Transcript(got))
	}
}

func TestLongValuesAreCutAfterChecking(t *testing.T) {
	// The secret straddles the cut.
	long := strings.Repeat("é", 1995) + "PLANTED-secret" + strings.Repeat(" more", 2000) + " the end"
	got := one(t, goAgent(func(ctx context.Context, t *agent.Turn) error {
		note := agent.Action{Name: "note", Class: agent.LocalRead, Run: func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil }}
		err := t.Reply(ctx, long)
		for range 300 {
			_, _ = t.Call(ctx, note, json.RawMessage(`{"token":"PLANTED-secret"}`)) // counted below
		}
		return err
	}), "turns: [{user: hi, expect: {reply_match: [the end$], effects: [{action: note, min: 300}]}}]")
	expect(t, got, testkit.Passed)
	events := got.Repetitions[0].Turns[0].Events
	if text := events[1].Text; len(text) > 4100 || !strings.HasSuffix(text, "more bytes]") || strings.Contains(text, "PLANT") {
		t.Errorf("the reply has %d bytes and ends %q", len(text), text[len(text)-60:])
	}
	if len(events) != 201 || events[100].Text != "102 events" {
		t.Errorf("%d events, with %+v in the middle", len(events), events[100])
	}
}
