package debounce_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
)

func TestMain(m *testing.M) { stores.Main(m) }

const day = 24 * time.Hour

var (
	monday = time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)
	chat   = agent.Ref{Tenant: "clinic", Conversation: "chat"}
	quiet  = slog.New(slog.DiscardHandler)

	errBroken = errors.New("broken")

	// parrot answers with its input.
	parrot = agent.Func(func(ctx context.Context, t *agent.Turn) error { return t.Reply(ctx, t.Text()) })
)

// A rig is one replica with what it has sent and reported. Its time is either a
// manual clock's or a synctest bubble's.
type rig struct {
	*debounce.Debouncer
	t      *testing.T
	store  store.Store
	clock  *clock.Manual // nil in a bubble
	sender *agenttest.Sender
	stop   func() // ends Run and waits for it

	mu      sync.Mutex
	notices []agent.Notice
}

func newRig(t *testing.T, s store.Store, cfg debounce.Config) *rig {
	t.Helper()
	r := &rig{t: t, store: s, sender: &agenttest.Sender{}}
	r.clock, _ = s.Clock().(*clock.Manual)
	if cfg.Agent == nil {
		cfg.Agent = parrot
	}
	if cfg.Sender == nil {
		cfg.Sender = r.sender
	}
	if cfg.Notify == nil {
		cfg.Notify = func(_ context.Context, n agent.Notice) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.notices = append(r.notices, n)
			return nil
		}
	}
	if cfg.Logger == nil {
		cfg.Logger = quiet
	}
	var err error
	r.Debouncer, err = debounce.New(s, cfg)
	r.ok(err)
	return r
}

// manual returns a rig on a manual clock.
func manual(t *testing.T, cfg debounce.Config) *rig {
	return newRig(t, memory.New(memory.Options{Clock: clock.NewManual(monday)}), cfg)
}

// onEachStore runs f with a rig on a manual clock, once per store.
func onEachStore(t *testing.T, cfg debounce.Config, f func(*rig)) {
	stores.Each(t, func(t *testing.T, open stores.Open) { f(newRig(t, open(clock.NewManual(monday)), cfg)) })
}

// running returns a rig that runs, in a bubble.
func running(t *testing.T, s store.Store, cfg debounce.Config) *rig {
	r := newRig(t, s, cfg)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		r.ok(<-done)
	})
	t.Cleanup(r.stop)
	return r
}

func newMemory() store.Store { return memory.New() }

func (r *rig) ctx() context.Context { return r.t.Context() }

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// pass lets time go by and the work that it makes due finish.
func (r *rig) pass(d time.Duration) {
	r.t.Helper()
	if r.clock != nil {
		r.ok(r.clock.Play(r.ctx(), d, r.RunDue))
		return
	}
	time.Sleep(d) // the bubble's time
	synctest.Wait()
}

// message returns one whose id is its text.
func message(author agent.Author, text string) agent.Message {
	return agent.Message{Tenant: chat.Tenant, Conversation: chat.Conversation, ID: text, Author: author, Text: text}
}

func (r *rig) say(texts ...string) {
	r.t.Helper()
	for _, text := range texts {
		r.ok(r.Receive(r.ctx(), message(agent.FromContact, text)))
	}
}

func (r *rig) human(text string) {
	r.t.Helper()
	r.ok(r.Receive(r.ctx(), message(agent.FromHuman, text)))
}

func (r *rig) wake(text string) {
	r.t.Helper()
	r.ok(r.Wake(r.ctx(), message("", text)))
}

func (r *rig) state() debounce.State {
	r.t.Helper()
	s, err := r.State(r.ctx(), chat)
	r.ok(err)
	return s
}

func (r *rig) wantSent(texts ...string) {
	r.t.Helper()
	equal(r.t, "sent", r.sender.Texts(), texts)
}

// wantFate takes "state" or "ignored:reason".
func (r *rig) wantFate(id, want string) {
	r.t.Helper()
	f, err := r.Fate(r.ctx(), chat, id)
	r.ok(err)
	got := string(f.State)
	if f.State == debounce.Ignored {
		got += ":" + f.Reason
	}
	equal(r.t, "the fate of "+id, got, want)
}

func (r *rig) wantPause(left time.Duration) {
	r.t.Helper()
	var got time.Duration
	if s := r.state(); s.Paused {
		got = s.PausedUntil.Sub(r.store.Clock().Now())
	}
	equal(r.t, "the rest of the pause", got, left)
}

// noticed returns the sorted subjects of the notices of a kind.
func (r *rig) noticed(kind agent.NoticeKind) (subjects []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, n := range r.notices {
		if n.Kind == kind {
			subjects = append(subjects, n.Subject)
		}
	}
	slices.Sort(subjects)
	return subjects
}

func (r *rig) listed(f debounce.Filter) []agent.Ref {
	r.t.Helper()
	refs, _, err := r.Conversations(r.ctx(), chat.Tenant, f, agent.Page{})
	r.ok(err)
	return refs
}

// history returns all of it, oldest first.
func (r *rig) history(ref agent.Ref) (items []debounce.Item) {
	r.t.Helper()
	for page := (agent.Page{Limit: 7}); ; {
		more, next, err := r.History(r.ctx(), ref, page)
		r.ok(err)
		if items, page.Cursor = append(items, more...), next; next == "" {
			slices.Reverse(items)
			return items
		}
	}
}

func (r *rig) wantHistory(want ...string) {
	r.t.Helper()
	var entries []agent.Entry
	for _, item := range r.history(chat) {
		entries = append(entries, item.Entry)
	}
	equal(r.t, "history", lines(entries), want)
}

// holds reports whether text is anywhere in the store.
func (r *rig) holds(text string) bool {
	r.t.Helper()
	records, err := r.store.Scan(r.ctx(), store.Range{End: "\xff", Limit: 100_000})
	r.ok(err)
	return slices.ContainsFunc(records, func(rec store.Record) bool {
		return strings.Contains(string(rec.Key)+string(rec.Value)+rec.Due.Tenant, text)
	})
}

func lines(entries []agent.Entry) (lines []string) {
	for _, e := range entries {
		if e.Kind == agent.KindCall {
			lines = append(lines, "call: "+e.Effect.Name+" "+string(e.Effect.Status))
		} else {
			lines = append(lines, string(e.Author)+": "+e.Text)
		}
	}
	return lines
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got error %v, want %v", what, got, want)
	}
}

// A link is one replica's connection to a store, which can fail.
type link struct {
	store.Store
	down atomic.Bool

	// fault, if set, is asked before and after each call whether it fails.
	fault func(after bool) bool

	// committed, if set, is called between a commit and its answer.
	committed func()
}

func (l *link) fails(after bool) bool { return l.down.Load() || l.fault != nil && l.fault(after) }

func (l *link) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	if l.fails(false) {
		return nil, time.Time{}, errBroken
	}
	return l.Store.Get(ctx, keys)
}

func (l *link) Scan(ctx context.Context, r store.Range) ([]store.Record, error) {
	if l.fails(false) {
		return nil, errBroken
	}
	return l.Store.Scan(ctx, r)
}

func (l *link) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if l.committed != nil {
		defer l.committed()
	}
	return through(l, func() ([]bool, error) { return l.Store.Commit(ctx, txs) })
}

func (l *link) Claim(ctx context.Context, c store.Claim) (store.Claimed, error) {
	return through(l, func() (store.Claimed, error) { return l.Store.Claim(ctx, c) })
}

func through[T any](l *link, call func() (T, error)) (zero T, _ error) {
	if l.fails(false) {
		return zero, errBroken
	}
	v, err := call()
	if l.fails(true) {
		return zero, errBroken
	}
	return v, err
}
