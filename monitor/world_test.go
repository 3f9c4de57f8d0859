package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
)

func TestMain(m *testing.M) { stores.Main(m) }

const day = 24 * time.Hour

var (
	start = time.Date(2030, 3, 4, 9, 0, 0, 0, time.UTC)
	chat  = agent.Ref{Tenant: "acme", Conversation: "chat"}
	quiet = slog.New(slog.DiscardHandler)
)

// A world is a host on a manual clock, with documents and one pollable tool.
type world struct {
	*monitor.Service
	t      *testing.T
	clock  *clock.Manual
	store  *faulty
	config monitor.Config
	docs   action.MemoryDocuments

	mu      sync.Mutex
	wakes   []monitor.Wake
	notices []agent.Notice
	polls   []monitor.Poll
	reads   int

	// Tests set these between plays.
	onRead func() error // after the document has been read
	tools  []monitor.Tool
	answer func(context.Context) (monitor.Result, error)
}

// everywhere runs a test on each store.
func everywhere(t *testing.T, test func(*testing.T, *world), adjust ...func(*monitor.Config)) {
	t.Parallel()
	stores.Each(t, func(t *testing.T, open stores.Open) {
		c := clock.NewManual(start)
		test(t, newWorld(t, c, open(c), adjust...))
	})
}

func inMemory(t *testing.T, adjust ...func(*monitor.Config)) *world {
	c := clock.NewManual(start)
	return newWorld(t, c, stores.Memory(t, c), adjust...)
}

func newWorld(t *testing.T, c *clock.Manual, s store.Store, adjust ...func(*monitor.Config)) *world {
	w := &world{t: t, clock: c, store: &faulty{Store: s}}
	w.answers(200, `{"price":120}`)
	w.tools = []monitor.Tool{{
		Parameters: json.RawMessage(`{"type":"object","properties":{"sku":{"type":"string"},"count":{"type":"integer"}}}`),
		Steps:      []agent.Class{agent.Read},
		HasOutput:  true,
		Source:     json.RawMessage(`{"version":1,"url":"/price"}`),
		Run: func(ctx context.Context, p monitor.Poll) (monitor.Result, error) {
			record(w, &w.polls, p)
			return w.answer(ctx)
		},
	}}
	w.config = monitor.Config{
		Sink:      func(_ context.Context, wake monitor.Wake) error { record(w, &w.wakes, wake); return nil },
		Notify:    func(_ context.Context, n agent.Notice) error { record(w, &w.notices, n); return nil },
		Documents: source{w},
		Published: func(_ context.Context, tenant, itemType string) (bool, error) {
			return tenant == "acme" && itemType == "jobs", nil
		},
		Tools: func(_ context.Context, _, _, name string) ([]monitor.Tool, error) {
			if name != "price" {
				return nil, nil
			}
			return w.tools, nil
		},
		Logger: quiet,
	}
	for _, f := range adjust {
		f(&w.config)
	}
	w.Service = w.replica()
	return w
}

func record[T any](w *world, list *[]T, v T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*list = append(*list, v)
}

type source struct{ *world }

func (s source) Get(ctx context.Context, tenant, itemType, id string) (json.RawMessage, error) {
	s.mu.Lock()
	s.reads++
	s.mu.Unlock()
	doc, err := s.docs.Get(ctx, tenant, itemType, id)
	if s.onRead != nil {
		if err := s.onRead(); err != nil {
			return nil, err
		}
	}
	return doc, err
}

func (w *world) replica() *monitor.Service {
	w.t.Helper()
	m, err := monitor.New(w.store, w.config)
	ok(w.t, err)
	return m
}

func (w *world) play(d time.Duration) {
	w.t.Helper()
	ok(w.t, w.clock.Play(w.t.Context(), d, w.RunDue))
}

func (w *world) arm(watch monitor.Watch) string {
	w.t.Helper()
	r, err := w.Arm(w.t.Context(), watch)
	ok(w.t, err)
	return r.ID
}

func (w *world) get(id string) monitor.Monitor {
	w.t.Helper()
	m, err := w.Get(w.t.Context(), chat.Tenant, id)
	ok(w.t, err)
	return m
}

// expect checks a monitor's state and how often it has woken its conversation.
func (w *world) expect(id string, state monitor.State, wakes int) {
	w.t.Helper()
	w.mu.Lock()
	n := len(slices.DeleteFunc(slices.Clone(w.wakes), func(wake monitor.Wake) bool { return wake.ID != id }))
	w.mu.Unlock()
	if m := w.get(id); m.State != state || n != wakes {
		w.t.Fatalf("the monitor is %s (%s) after %d wakes, want %s after %d", m.State, m.Error, n, state, wakes)
	}
}

func (w *world) put(doc string) { w.docs.Put(chat.Tenant, "jobs", "j1", json.RawMessage(doc)) }

func (w *world) hint() {
	w.t.Helper()
	if err := w.DocumentChanged(w.t.Context(), chat.Tenant, "jobs", "j1"); err != nil {
		w.t.Error(err)
	}
}

func (w *world) change(doc string) {
	w.t.Helper()
	w.put(doc)
	w.hint()
	w.play(0)
}

func (w *world) answers(status int, output string) {
	w.gives(monitor.Result{Steps: []monitor.Step{{Status: status}}, Output: json.RawMessage(output)})
}

func (w *world) gives(r monitor.Result) {
	w.answer = func(context.Context) (monitor.Result, error) { return r, nil }
}

// nextPoll plays until the tool has run once more.
func (w *world) nextPoll() {
	w.t.Helper()
	for n, tries := len(w.polls), 0; len(w.polls) == n; tries++ {
		if w.play(min(time.Duration(tries), 1) * 2 * time.Minute); tries > 5 {
			w.t.Fatal("the tool was not polled")
		}
	}
}

func (w *world) records() []store.Record {
	w.t.Helper()
	all, err := w.store.Scan(w.t.Context(), store.Range{End: "\xff", Limit: 10_000})
	ok(w.t, err)
	return all
}

func reminder(ref agent.Ref, in time.Duration) monitor.Watch {
	return monitor.Watch{Ref: ref, Type: monitor.TimeWatch, Delay: in}
}

func jobDone(ref agent.Ref) monitor.Watch {
	return monitor.Watch{Ref: ref, Type: monitor.DocumentWatch, ItemType: "jobs", ItemID: "j1", Condition: `doc.status == "done"`}
}

func cheap(ref agent.Ref) monitor.Watch {
	return monitor.Watch{Ref: ref, Type: monitor.ToolWatch, AgentID: "shop", ToolName: "price", Condition: `data.price < 100`}
}

func with(w monitor.Watch, change func(*monitor.Watch)) monitor.Watch {
	change(&w)
	return w
}

func in(conversation string) agent.Ref {
	return agent.Ref{Tenant: chat.Tenant, Conversation: conversation}
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q does not contain %q", text, part)
	}
}

func refused(t testing.TB, err, kind error, part string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	contains(t, err.Error(), part)
}

var errDown = errors.New("down")

// faulty is a store whose commits can fail, before or after they apply.
type faulty struct {
	store.Store
	refuse, loseAnswers atomic.Int32 // how many more
	scans               atomic.Int32
	afterScan           func(nth int32)
}

func (f *faulty) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	records, err := f.Store.Scan(ctx, r)
	if n := f.scans.Add(1); f.afterScan != nil {
		f.afterScan(n)
	}
	return records, err
}

func (f *faulty) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if f.refuse.Add(-1) >= 0 {
		return nil, errDown
	}
	committed, err := f.Store.Commit(ctx, txs)
	if f.loseAnswers.Add(-1) >= 0 {
		return nil, errDown
	}
	return committed, err
}

// takeOver lets the lease of the work under way lapse, and has another replica do what is due.
func (w *world) takeOver() error {
	w.clock.Advance(20 * time.Second)
	_, err := w.replica().RunDue(w.t.Context())
	return err
}

// rewrite changes the records in a queue behind the library's back.
func (w *world) rewrite(queue string, change func(*store.Record)) {
	w.t.Helper()
	for _, r := range w.records() {
		if r.Due.Queue == queue {
			change(&r)
			_, err := w.store.Commit(w.t.Context(), []store.Tx{{{Kind: store.Put, Record: r}}})
			ok(w.t, err)
		}
	}
}

// crashAfterClaim leases what is due in a queue, as a replica that then dies would.
func (w *world) crashAfterClaim(queue string) {
	w.t.Helper()
	got, err := w.store.Claim(w.t.Context(), store.Claim{Queue: queue, Limit: 100, Lease: 15 * time.Second})
	if ok(w.t, err); len(got.Records) == 0 {
		w.t.Fatalf("nothing is due in %s", queue)
	}
}
