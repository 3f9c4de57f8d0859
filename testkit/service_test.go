package testkit_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/internal/wire"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/testkit"
)

var owner = agent.WithPrincipal(context.Background(), agent.Principal{Kind: agent.Person, ID: "owner", Scopes: []string{
	"automation:admin", "data:read", appaction.ScopeWriteTools, appaction.ScopeWriteActions,
}})

// A replica is a process of a host. Its agent is called "desk".
type replica struct {
	*testkit.Service
	*wire.System
}

var diary = appaction.App{ID: "diary", Actions: []appaction.Action{{
	Name:  "book",
	Input: json.RawMessage(`{"type":"object","properties":{"day":{"type":"string"}},"required":["day"]}`),
	Run:   func(context.Context, appaction.Connection, json.RawMessage) (json.RawMessage, error) { panic("ran") },
}}}

func newReplica(s store.Store, m agent.Model, cfg testkit.ServiceConfig) replica {
	definitions := host(m)
	definitions.Contacts, definitions.Variables = new(action.MemoryContacts), new(action.MemoryVariables)
	sys := must(wire.New(s, wire.Config{
		Debounce: debounce.Config{Logger: slog.New(slog.DiscardHandler)}, Definitions: &definitions,
		Monitor: &monitor.Config{}, Apps: &appaction.Config{Apps: []appaction.App{diary}},
	}))
	cfg.Host = sys.Definitions
	return replica{must(testkit.NewService(sys.DB, cfg)), sys}
}

func inMemory(m agent.Model, cfg testkit.ServiceConfig) replica {
	return newReplica(memory.New(), m, cfg)
}

func (r replica) save(tenant, def string) {
	must(r.Releases.Save(owner, tenant, release.SaveRequest{AgentID: "desk", Definition: must(definition.Parse([]byte(def)))}))
}

// start saves the clinic with n tests and starts a run of them.
func (r replica) start(tenant string, n int, turns string) string {
	r.save(tenant, clinic+"tests:\n"+greetings(n, turns))
	return must(r.Start(owner, tenant, "desk")).ID
}

func (r replica) get(tenant, id string) testkit.Run { return must(r.Get(owner, tenant, "desk", id)) }

func (r replica) finish(id string) testkit.Run {
	must(r.RunDue(context.Background()))
	return r.get("", id)
}

func (r replica) test(only ...string) testkit.Run {
	return r.finish(must(r.Start(owner, "", "desk", only...)).ID)
}

func (r replica) publish() (release.Release, error) {
	hash := must(r.Releases.Validate(owner, "", "desk")).ContentHash
	return r.Releases.Publish(owner, "", release.PublishRequest{AgentID: "desk", ExpectedContentHash: hash})
}

// serve runs the replica until stop is called.
func (r replica) serve(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { _ = r.Run(ctx) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func dump(s store.Store) []byte {
	var all []byte
	for _, r := range must(s.Scan(context.Background(), store.Range{End: "\xff", Limit: 1 << 20})) {
		all = append(append(append(all, r.Key...), r.Value...), '\n')
	}
	return all
}

func TestARunTestsASnapshotAndOpensTheGate(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		clk := clock.NewManual(time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC))
		s := open(clk)
		r := newReplica(s, slow(0), testkit.ServiceConfig{Workers: 2})
		first := r.start("", 5, "{user: hi, expect: {reply_match: [hi]}}")
		if got := r.get("", first); got.Status != testkit.Queued || got.Total != 5 || got.StartedBy.ID != "owner" {
			t.Errorf("a new run: %+v", got)
		}
		if _, err := r.Start(owner, "", "desk"); !errors.Is(err, agent.ErrConflict) {
			t.Errorf("a second run at once: %v", err)
		}
		r.save("", clinic+"tests:\n"+greetings(1, "{user: hi, expect: {reply_match: [bye]}}"))

		got := r.finish(first)
		if got.Status != testkit.Passed || got.Passed != 5 || got.Usage.Total() != 500 || got.Tests[4].Name != "test 4" || got.Tests[4].Usage.Total() != 100 {
			t.Errorf("the snapshot's run: %+v", got)
		}
		second := r.test()
		if _, err := r.publish(); second.Status != testkit.Failed || !errors.Is(err, agent.ErrConflict) {
			t.Errorf("the broken draft is %s, and publishing it gives %v", second.Status, err)
		}
		r.save("", clinic+"tests:\n"+greetings(5, "{user: hi, expect: {reply_match: [hi]}}"))
		published := must(r.publish())

		page, next, err := r.List(owner, "", "desk", agent.Page{Limit: 1})
		rest, _, _ := r.List(owner, "", "desk", agent.Page{Cursor: next})
		if err != nil || len(page) != 1 || page[0].ID != second.ID || page[0].Tests != nil || len(rest) != 1 || rest[0].ID != first {
			t.Errorf("the list is %+v and %+v: %v", page, rest, err)
		}

		if err := clk.Play(t.Context(), 90*24*time.Hour-time.Second, r.RunDue); err != nil || len(r.get("", first).Tests) != 5 {
			t.Fatalf("results went early: %v", err)
		}
		if err := clk.Play(t.Context(), time.Second, r.RunDue); err != nil {
			t.Fatal(err)
		}
		if _, err := r.Get(owner, "", "desk", first); !errors.Is(err, agent.ErrNotFound) || bytes.Contains(dump(s), []byte("You said")) {
			t.Errorf("results are left after 90 days: %v", err)
		}
		kept := must(r.Releases.Get(owner, "", "desk", published.ID))
		if text := string(must(json.Marshal(kept))); !strings.Contains(text, first) {
			t.Errorf("the release has forgotten its run: %s", text)
		}
	})
}

func TestOnlyAFullPassCountsUntilAFullRunFails(t *testing.T) {
	var mood atomic.Value
	mood.Store("")
	r := inMemory(agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
		req.Messages = []agent.ModelMessage{{Role: agent.RoleUser, Text: "hi " + mood.Load().(string)}}
		return clinicModel.Generate(ctx, req)
	}), testkit.ServiceConfig{})
	r.save("", clinic+"tests:\n"+greetings(2, "{user: hi}"))
	for _, step := range []struct {
		mood   string
		only   []string
		status testkit.Status
		open   bool
	}{
		{"", []string{"test 0"}, testkit.Passed, false},
		{"outage", nil, testkit.CouldNotRun, false},
		{"", nil, testkit.Passed, true},
		{"outage", nil, testkit.CouldNotRun, true},
		{"quiet", []string{"test 1"}, testkit.Failed, true},
		{"quiet", nil, testkit.Failed, false},
		{"", nil, testkit.Passed, true},
	} {
		mood.Store(step.mood)
		got := r.test(step.only...)
		if _, err := r.publish(); got.Status != step.status || (err == nil) != step.open {
			t.Errorf("%+v: the run is %s, and publishing gives %v", step, got.Status, err)
		}
	}
}

func TestCancellingAfterAFailureDoesNotSaveThePass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		r := inMemory(agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
			resp, err := slow(time.Minute).Generate(ctx, req)
			if broken.Load() {
				resp.Message.Text = ""
			}
			return resp, err
		}), testkit.ServiceConfig{Workers: 1})
		r.finish(r.start("", 3, "{user: hi}"))
		broken.Store(true)
		r.serve(t)
		id := must(r.Start(owner, "", "desk")).ID
		time.Sleep(90 * time.Second)
		must(r.Cancel(owner, "", "desk", id))
		if _, err := r.publish(); !errors.Is(err, agent.ErrConflict) {
			t.Errorf("publishing gives %v", err)
		}
	})
}

func TestCancellingFreesTheAgentAtOnceAndStopsATurnInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asking, asked atomic.Int64
		model := agent.ModelFunc(func(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
			asked.Add(1)
			asking.Add(1)
			defer asking.Add(-1)
			return slow(time.Minute).Generate(ctx, req)
		})
		s := memory.New()
		api, worker := newReplica(s, model, testkit.ServiceConfig{Workers: 1}), newReplica(s, model, testkit.ServiceConfig{})

		queued := api.start("", 3, "{user: a}, {user: b}")
		if got := must(api.Cancel(owner, "", "desk", queued)); got.Status != testkit.Cancelled {
			t.Errorf("a queued run is %s", got.Status)
		}
		running := must(api.Start(owner, "", "desk")).ID
		worker.serve(t)
		time.Sleep(150 * time.Second)
		if got := api.get("", running); got.Status != testkit.Running || len(got.Tests) != 1 {
			t.Errorf("in its second test the run is %s with %d results", got.Status, len(got.Tests))
		}
		must(api.Cancel(owner, "", "desk", running))
		must(api.Cancel(owner, "", "desk", must(api.Start(owner, "", "desk")).ID))
		time.Sleep(4 * time.Second)
		if n := asking.Load(); n != 0 {
			t.Errorf("%d requests are still under way", n)
		}
		time.Sleep(time.Hour)
		got := must(api.Cancel(owner, "", "desk", running))
		if got.Status != testkit.Cancelled || got.Usage.Total() != 200 || asked.Load() != 3 || len(api.get("", running).Tests) != 1 {
			t.Errorf("after %d requests: %+v", asked.Load(), got)
		}
	})
}

func TestTenantsTakeTurnsBetweenTests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := inMemory(slow(time.Minute), testkit.ServiceConfig{Workers: 2})
		r.serve(t)
		large := r.start("large", 40, "{user: hi}")
		busy := r.start("busy", 40, "{user: hi}")
		time.Sleep(30 * time.Second)
		small := r.start("small", 2, "{user: hi}")
		time.Sleep(5 * time.Minute)
		if a, b, c := r.get("large", large), r.get("busy", busy), r.get("small", small); c.Status != testkit.Passed || a.Passed < 3 || b.Passed < 3 {
			t.Errorf("the small run is %s, and the others have done %d and %d", c.Status, a.Passed, b.Passed)
		}
	})
}

// A mortal is a process's view of a store, which it loses when it crashes.
type mortal struct {
	store.Store
	dead atomic.Bool
}

var errCrashed = errors.New("crashed")

func (m *mortal) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if m.dead.Load() {
		return nil, errCrashed
	}
	return m.Store.Commit(ctx, txs)
}

func (m *mortal) Claim(ctx context.Context, c store.Claim) (store.Claimed, error) {
	if m.dead.Load() {
		return store.Claimed{}, errCrashed
	}
	return m.Store.Claim(ctx, c)
}

func TestARunResumesAndCountsTheTokensOfInterruptedAttempts(t *testing.T) {
	for _, c := range []struct {
		crash  bool
		times  int
		status testkit.Status
		tokens int64
	}{{true, 1, testkit.Passed, 300}, {true, 3, testkit.CouldNotRun, 300}, {false, 4, testkit.Passed, 600}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, budget := memory.New(), new(testkit.MemoryBudget)
				budget.Grant("", 10_000)
				cfg := testkit.ServiceConfig{Workers: 1, Budget: budget}
				api := newReplica(s, slow(time.Minute), cfg)
				id := api.start("", 1, "{user: a}, {user: b}")
				for range c.times {
					view := &mortal{Store: s}
					stop := newReplica(view, slow(time.Minute), cfg).serve(t)
					time.Sleep(90 * time.Second) // into the second turn
					view.dead.Store(c.crash)
					stop()
				}
				api.serve(t)
				time.Sleep(5 * time.Minute)
				got, spent := api.get("", id), 10_000-must(budget.Remaining(owner, ""))
				if got.Status != c.status || got.Usage.Total() != c.tokens || got.Tests[0].Usage != got.Usage || spent != c.tokens {
					t.Errorf("%d tokens were spent: %+v", spent, got)
				}
			})
		})
	}
}

type closedBudget struct {
	testkit.MemoryBudget
	closed atomic.Bool
}

func (b *closedBudget) Remaining(ctx context.Context, tenant string) (int64, error) {
	if b.closed.Load() {
		return 0, errors.New("down for maintenance")
	}
	return b.MemoryBudget.Remaining(ctx, tenant)
}

func TestARunKeepsToItsLimitAndTheTenantsBudget(t *testing.T) {
	budget := new(closedBudget)
	r := inMemory(slow(0), testkit.ServiceConfig{Workers: 1, Budget: budget, MaxTokens: 500})
	r.save("", clinic+"tests:\n"+greetings(5, "{user: a}, {user: b}"))
	if _, err := r.Start(owner, "", "desk"); !errors.Is(err, agent.ErrLimit) {
		t.Errorf("with no budget: %v", err)
	}
	budget.Grant("", 800)
	for _, want := range []struct {
		tests  int
		reason string
	}{{3, "its limit is 500"}, {2, "the tenant has no tokens left"}} {
		got := r.test()
		if got.Status != testkit.OutOfBudget || len(got.Tests) != want.tests {
			t.Fatalf("the run is %s after %d tests", got.Status, len(got.Tests))
		}
		expect(t, got.Tests[want.tests-1], testkit.OutOfBudget, want.reason)
	}
	budget.Grant("", 800)
	id := must(r.Start(owner, "", "desk", "test 0")).ID
	budget.closed.Store(true)
	expect(t, r.finish(id).Tests[0], testkit.CouldNotRun, "maintenance")
}

func TestAnOversizedRunKeepsTheVerdictsOfItsFinalTests(t *testing.T) {
	r := inMemory(clinicModel, testkit.ServiceConfig{Workers: 1, MaxResultBytes: 3000})
	got := r.finish(r.start("", 6, "{user: hi, expect: {reply_match: [bye]}}"))
	if first, last := got.Tests[0], got.Tests[5]; first.Truncated || first.Repetitions == nil || !last.Truncated || last.Repetitions != nil {
		t.Errorf("first %+v\nlast %+v", first, last)
	}
	expect(t, got.Tests[5], testkit.Failed, "matches bye")
}

func TestARunLeavesNoSecretInTheStore(t *testing.T) {
	s := memory.New()
	r := newReplica(s, leakyModel, testkit.ServiceConfig{})
	r.save("", leaky)
	inDraft := bytes.Count(dump(s), []byte("PLANTED"))
	if got := r.test(); got.Status != testkit.Failed || len(got.Tests) != 3 {
		t.Errorf("the run: %+v", got)
	}
	if n := bytes.Count(dump(s), []byte("PLANTED")); n != inDraft {
		t.Errorf("the store has %d secrets, and the draft %d", n, inDraft)
	}
}

func TestValidationSaysWhatTestingTakes(t *testing.T) {
	r := inMemory(clinicModel, testkit.ServiceConfig{UntestableKinds: []string{"voice"}})
	const tests = "tests: [{name: t, turns: [{user: hi}]}]\n"
	r.save("", clinic+`
  - name: escalate
    steps:
      - {action: actions/conversations/update, input: {attributes: {urgent: true}}}
      - {action: actions/conversations/update, input: {assignee: sam}}
      - {action: actions/monitors/create, input: {watchType: time, delayMinutes: 5}}
`+tests)
	got := must(r.Releases.Validate(owner, "", "desk"))
	if diff := cmp.Diff([]release.MockedStep{
		{Path: "tools[0].steps[0]", Tool: "rebook", Action: action.HTTP},
		{Path: "tools[1].steps[0]", Tool: "slots", Action: action.HTTP},
		{Path: "tools[4].steps[1]", Tool: "escalate", Action: action.UpdateConversation},
		{Path: "tools[4].steps[2]", Tool: "escalate", Action: monitor.ActionCreate},
	}, got.NeedMocks); diff != "" || !got.Testable {
		t.Errorf("testable: %v\n%s", got.Testable, diff)
	}

	for def, why := range map[string]string{
		tests + "kind: voice": `kind "voice"`,
		tests + "mcpServers: [{name: crm, url: 'https://crm.example'}]":           "MCP server",
		"tests: [{name: t, turns: [{user: hi, expect: {tools_forbidden: [x]}}]}]": `tests[0].turns[0].expect.tools_forbidden[0]: the agent has no tool "x"`,
	} {
		r.save("", clinic+def)
		got := must(r.Releases.Validate(owner, "", "desk"))
		_, err := r.Start(owner, "", "desk")
		if got.Testable || !strings.Contains(got.NotTestable, why) || !errors.Is(err, agent.ErrInvalid) {
			t.Errorf("want %s: got %q, and starting gives %v", why, got.NotTestable, err)
		}
	}
	r.save("", clinic)
	if _, err := r.Start(owner, "", "desk"); !errors.Is(err, agent.ErrInvalid) {
		t.Errorf("with no tests: %v", err)
	}
	typo := must(definition.Parse([]byte(clinic + "tests: [{name: t, turns: [{user: hi, expects: {}}]}]")))
	if _, err := r.Releases.Save(owner, "", release.SaveRequest{AgentID: "desk", Definition: typo}); err == nil || !strings.Contains(err.Error(), "tests[0].turns[0].expects") {
		t.Errorf("saving a malformed test: %v", err)
	}
}

func TestADraftsAppToolAsksFirstAndIsMocked(t *testing.T) {
	r := inMemory(scripted.Model{scripted.On("", scripted.Call("diary_book", `{"day":"Tuesday"}`), scripted.Say("{result}"))}, testkit.ServiceConfig{})
	r.save("", `
model: {provider: scripted}
tests:
  - name: t
    mocks: [{action: apps/diary/book, tool: diary_book, output: {slot: ten}}]
    turns:
      - {user: Tuesday, expect: {reply_match: [needs_confirmation], effects: [{action: apps/diary/book, max: 0}]}}
      - {user: go ahead, expect: {reply_match: [ten], effects: [{action: apps/diary/book, match: [Tuesday]}]}}
`)
	connection := must(r.Apps.CreateConnection(owner, "", appaction.Connection{App: "diary"}))
	must(r.Apps.CreateTool(owner, "", appaction.Spec{Connection: connection.ID, Action: "book", Agent: "desk", UseWhen: "The contact wants a day."}))
	expect(t, r.test().Tests[0], testkit.Passed)
	want := []release.MockedStep{{Path: "appTools[0]", Tool: "diary_book", Action: "apps/diary/book"}}
	if diff := cmp.Diff(want, must(r.Releases.Validate(owner, "", "desk")).NeedMocks); diff != "" {
		t.Error(diff)
	}
}

func TestRunsAreForThoseWithTheScopesInTheirOwnTenant(t *testing.T) {
	r := inMemory(clinicModel, testkit.ServiceConfig{})
	id := r.start("a", 1, "{user: hi}")
	attempt := func(ctx context.Context, tenant string) (start, cancel, get, list error) {
		_, start = r.Start(ctx, tenant, "desk")
		_, cancel = r.Cancel(ctx, tenant, "desk", id)
		_, get = r.Get(ctx, tenant, "desk", id)
		_, _, list = r.List(ctx, tenant, "desk", agent.Page{})
		return start, cancel, get, list
	}
	as := func(kind agent.PrincipalKind, scopes ...string) context.Context {
		return agent.WithPrincipal(t.Context(), agent.Principal{Kind: kind, Scopes: scopes})
	}
	for name, c := range map[string]struct {
		ctx          context.Context
		tenant       string
		change, read error
	}{
		"nobody":         {t.Context(), "a", agent.ErrUnauthenticated, agent.ErrUnauthenticated},
		"no scopes":      {as(agent.Person), "a", agent.ErrForbidden, agent.ErrForbidden},
		"a reader":       {as(agent.APIKey, "data:read"), "a", agent.ErrForbidden, nil},
		"automation":     {as(agent.Automation, "automation:admin", "data:read"), "a", agent.ErrForbidden, nil},
		"another tenant": {owner, "b", agent.ErrNotFound, agent.ErrNotFound},
	} {
		if start, cancel, get, list := attempt(c.ctx, c.tenant); !errors.Is(start, c.change) || !errors.Is(cancel, c.change) || !errors.Is(get, c.read) || !errors.Is(list, c.read) {
			t.Errorf("%s: start %v, cancel %v, get %v, list %v", name, start, cancel, get, list)
		}
	}
	_, err := agent.Invoke(owner, agent.Action{Name: "tool", Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		_, err := r.Start(ctx, "a", "desk")
		return nil, err
	}}, nil)
	if !errors.Is(err, agent.ErrForbidden) {
		t.Errorf("a tool that starts tests: %v", err)
	}
}

func TestRacingStartsMakeOneRunThatReplicasShare(t *testing.T) {
	s := memory.New()
	replicas := make([]replica, 3)
	for i := range replicas {
		replicas[i] = newReplica(s, slow(0), testkit.ServiceConfig{})
	}
	replicas[0].save("", clinic+"tests:\n"+greetings(30, "{user: hi}"))
	var wg sync.WaitGroup
	for i := range 12 {
		wg.Go(func() {
			if _, err := replicas[i%3].Start(owner, "", "desk"); err != nil && !errors.Is(err, agent.ErrConflict) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for _, r := range replicas {
		wg.Go(func() { must(r.RunDue(t.Context())) })
	}
	wg.Wait()
	runs, _, err := replicas[0].List(owner, "", "desk", agent.Page{})
	if err != nil || len(runs) != 1 || runs[0].Status != testkit.Passed || runs[0].Passed != 30 || runs[0].Usage.Total() != 3000 {
		t.Errorf("got %+v, %v", runs, err)
	}
}
