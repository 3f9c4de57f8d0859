package appaction_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/store"
)

func TestMain(m *testing.M) { stores.Main(m) }

const (
	tenant = "garage"
	phone  = "+12025550123"
	day    = 24 * time.Hour

	bookInput = `{"type":"object","required":["plate"],"properties":{
		"plate":{"type":"string"},"hours":{"type":"number"},"note":{"type":"string"},"phone":{"type":"string"}}}`
	plateA, plateB = `{"plate":"A"}`, `{"plate":"B"}`
)

var (
	monday = time.Date(2030, 3, 4, 9, 0, 0, 0, time.UTC)
	quiet  = slog.New(slog.DiscardHandler)
	owner  = as(agent.Person, appaction.ScopeReadActions, appaction.ScopeWriteActions, appaction.ScopeReadTools, appaction.ScopeWriteTools, "automation:admin", "data:read")
	onCall = appaction.Caller{Ref: agent.Ref{Tenant: tenant, Conversation: "call"}, Channel: agent.ChannelCall, Contact: agent.Contact{Phone: phone}}
)

func as(kind agent.PrincipalKind, scopes ...string) context.Context {
	return agent.WithPrincipal(context.Background(), agent.Principal{Kind: kind, ID: "ann", Scopes: scopes})
}

// A rig is one replica with the app "shop", connected as "main".
type rig struct {
	*appaction.Service
	t     testing.TB
	db    *engine.DB
	clock *clock.Manual

	mu      sync.Mutex
	inputs  []string // that reached the app
	notices []agent.Notice
	answer  func(context.Context, appaction.Connection) (json.RawMessage, error)
}

func newRig(t testing.TB, cfg appaction.Config) *rig {
	return rigOn(t, stores.Memory(t, clock.NewManual(monday)), cfg)
}

func onEachStore(t *testing.T, f func(*testing.T, *rig)) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		f(t, rigOn(t, open(clock.NewManual(monday)), appaction.Config{}))
	})
}

func rigOn(t testing.TB, s store.Store, cfg appaction.Config) *rig {
	t.Helper()
	r := &rig{t: t, db: engine.Open(s, quiet), clock: s.Clock().(*clock.Manual)}
	cfg.Notify = r.notify
	r.Service = must(appaction.New(r.db, cfg))(t)
	r.offer(appaction.Action{Name: "book", Input: json.RawMessage(bookInput)}, appaction.Action{Name: "find", Kind: appaction.Read, Input: json.RawMessage(bookInput)})
	if _, err := r.CreateConnection(owner, tenant, appaction.Connection{ID: "main", App: "shop"}); !errors.Is(err, agent.ErrConflict) {
		ok(t, err)
	}
	return r
}

func (r *rig) notify(_ context.Context, n agent.Notice) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notices = append(r.notices, n)
	return nil
}

// offer replaces the app's actions.
func (r *rig) offer(actions ...appaction.Action) {
	for i := range actions {
		actions[i].Run = r.run
	}
	ok(r.t, r.Register(appaction.App{ID: "shop", Actions: actions}))
}

func (r *rig) run(ctx context.Context, c appaction.Connection, input json.RawMessage) (json.RawMessage, error) {
	r.mu.Lock()
	r.inputs = append(r.inputs, string(input))
	answer := r.answer
	r.mu.Unlock()
	if answer != nil {
		return answer(ctx, c)
	}
	return json.RawMessage(`{"id":7,"slot":"9:30"}`), nil
}

func (r *rig) fail(err error) {
	r.answer = func(context.Context, appaction.Connection) (json.RawMessage, error) { return nil, err }
}

func (r *rig) sent() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.inputs)
}

// spec fills in the connection, and the action "book".
func spec(s appaction.Spec) appaction.Spec {
	if s.Connection = "main"; s.Action == "" {
		s.Action = "book"
	}
	return s
}

func (r *rig) create(s appaction.Spec) string {
	r.t.Helper()
	return must(r.CreateTool(owner, tenant, spec(s)))(r.t).ID
}

// direct creates a tool that does not ask first.
func (r *rig) direct(fields ...appaction.FieldSetting) string {
	r.t.Helper()
	return r.create(appaction.Spec{Confirmation: appaction.ConfirmNone, Fields: fields})
}

func (r *rig) update(id string, s appaction.Spec) appaction.Tool {
	r.t.Helper()
	return must(r.UpdateTool(owner, tenant, id, s))(r.t)
}

func (r *rig) callAs(c appaction.Caller, tool, args string, want appaction.Status) appaction.Result {
	r.t.Helper()
	result := must(r.Call(context.Background(), c, tool, json.RawMessage(args)))(r.t)
	if result.Status != want {
		r.t.Fatalf("%s gave %s, want the status %s", args, result.Text(), want)
	}
	return result
}

func (r *rig) call(tool, args string, want appaction.Status) appaction.Result {
	r.t.Helper()
	return r.callAs(onCall, tool, args, want)
}

// confirm calls twice, with the pause between.
func (r *rig) confirm(tool, args string, want appaction.Status) appaction.Result {
	r.t.Helper()
	return r.confirmAs(onCall, tool, args, want)
}

func (r *rig) confirmAs(c appaction.Caller, tool, args string, want appaction.Status) appaction.Result {
	r.t.Helper()
	r.callAs(c, tool, args, appaction.StatusConfirm)
	r.pass(4 * time.Second)
	return r.callAs(c, tool, args, want)
}

func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	ok(r.t, r.clock.Play(context.Background(), d, r.RunDue))
}

func (r *rig) runs(q appaction.RunFilter) []appaction.Run {
	r.t.Helper()
	runs, _, err := r.Runs(owner, tenant, q, agent.Page{})
	ok(r.t, err)
	return runs
}

// logged checks the statuses in the run log, oldest first.
func (r *rig) logged(want ...appaction.Status) {
	r.t.Helper()
	var got []appaction.Status
	for _, run := range slices.Backward(r.runs(appaction.RunFilter{})) {
		got = append(got, run.Status)
	}
	equal(r.t, got, want)
}

// records returns all that the store holds.
func (r *rig) records() (all []string) {
	for _, record := range must(r.db.Scan(context.Background(), store.Range{End: "\xff", Limit: 10000}))(r.t) {
		all = append(all, string(record.Key)+string(record.Value))
	}
	return all
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		ok(t, err)
		return v
	}
}

func errOf[T any](_ T, err error) error { return err }

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func holds(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%s\nlacks %q", text, part)
		}
	}
}

func refuses(t testing.TB, err, kind error, parts ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got %v, want %v", err, kind)
	}
	holds(t, err.Error(), parts...)
}

// decode reads JSON as the admin API does.
func decode[T any](t testing.TB, text string) (v T) {
	t.Helper()
	ok(t, json.Unmarshal([]byte(text), &v))
	return v
}

func fields(t testing.TB, text string) []appaction.FieldSetting {
	t.Helper()
	return decode[[]appaction.FieldSetting](t, text)
}
