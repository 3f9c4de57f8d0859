package monitor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
)

// race arms n watches at once from three replicas and returns how many were taken.
func (w *world) race(n int, watch func(i int) monitor.Watch) int {
	replicas := []*monitor.Service{w.replica(), w.replica(), w.replica()}
	var armed atomic.Int32
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if _, err := replicas[i%3].Arm(w.t.Context(), watch(i)); err == nil {
				armed.Add(1)
			} else if !errors.Is(err, agent.ErrLimit) {
				w.t.Error(err)
			}
		})
	}
	wg.Wait()
	return int(armed.Load())
}

func (w *world) list(f monitor.Filter, limit int) (ids []string) {
	w.t.Helper()
	for page := (agent.Page{Limit: limit}); ; {
		monitors, next, err := w.List(w.t.Context(), chat.Tenant, f, page)
		if ok(w.t, err); len(monitors) > limit {
			w.t.Fatalf("a page has %d monitors, want at most %d", len(monitors), limit)
		}
		for _, m := range monitors {
			ids = append(ids, m.ID)
		}
		if page.Cursor = next; next == "" {
			return ids
		}
	}
}

func TestLimitsAreExactUnderRaces(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		equal(t, "armed in a conversation", w.race(200, func(int) monitor.Watch { return reminder(chat, time.Hour) }), 10)
		equal(t, "tool watches", w.race(30, func(i int) monitor.Watch { return cheap(in(fmt.Sprint(i))) }), 10)
		equal(t, "further in the tenant", w.race(200, func(i int) monitor.Watch { return jobDone(in(fmt.Sprint(i))) }), 30)
		equal(t, "on record in the conversation", len(w.list(monitor.Filter{Conversation: "chat"}, 500)), 10)
		equal(t, "on record in the tenant", len(w.list(monitor.Filter{}, 500)), 50)
		w.arm(reminder(agent.Ref{Tenant: "other", Conversation: "chat"}, time.Hour))
	})
}

func TestEveryEndFreesItsSlots(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		// With one slot of each kind, any leak refuses the next watch.
		watch := with(cheap(chat), func(w *monitor.Watch) { w.TTL = time.Hour })
		for _, c := range []struct {
			state monitor.State
			end   func(id string)
		}{
			{monitor.Expired, func(string) { w.play(time.Hour) }},
			{monitor.Cancelled, func(id string) { _, err := w.Cancel(t.Context(), chat.Tenant, id); ok(t, err) }},
			{monitor.Errored, func(string) { w.answers(200, `{}`); w.play(time.Hour) }},
			{monitor.Fired, func(string) { w.answers(200, `{"price":1}`); w.play(0) }},
			{monitor.Fired, func(string) { w.crashAfterClaim("monitor.tool"); w.play(time.Minute) }},
		} {
			id := w.arm(watch)
			_, err := w.Arm(t.Context(), watch)
			refused(t, err, agent.ErrLimit, "cancel one")
			c.end(id)
			equal(t, "state", w.get(id).State, c.state)
		}
		w.arm(watch)
		ok(t, w.Erase(t.Context(), chat))
		w.arm(watch)
	}, func(c *monitor.Config) {
		c.Limits = monitor.Limits{PerConversation: 1, PerTenant: 1, ToolsPerTenant: 1}
	})
}

func TestFiresAreLimitedOverARollingDay(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		fire := func(ref agent.Ref, after time.Duration) string {
			id := w.arm(with(reminder(ref, after), func(w *monitor.Watch) { w.AlwaysWake = true }))
			w.play(after)
			return id
		}
		for range 20 {
			w.expect(fire(chat, time.Hour), monitor.Fired, 1) // over midnight
		}
		over := fire(chat, 5*time.Hour-time.Second)
		w.expect(over, monitor.Errored, 0)
		equal(t, "notices", w.notices, []agent.Notice{{
			ID: over + "/error", Ref: chat, Kind: agent.NoticeMonitor, At: w.clock.Now(), Subject: over,
			Reason: "monitors have already woken the conversation 20 times in 24 hours",
		}})
		w.expect(fire(chat, time.Second), monitor.Fired, 1) // the first is a day old
		w.expect(fire(chat, time.Second), monitor.Errored, 0)
		w.expect(fire(in("another"), time.Second), monitor.Fired, 1)
		w.expect(over, monitor.Errored, 0)
	})
}

func TestShortRetentionDoesNotResetTheDailyLimit(t *testing.T) {
	w := inMemory(t, func(c *monitor.Config) { c.Retention, c.Limits.FiresPerDay = time.Hour, 1 })
	w.arm(reminder(chat, time.Minute))
	w.play(12 * time.Hour)
	id := w.arm(reminder(chat, time.Minute))
	w.play(time.Minute)
	w.expect(id, monitor.Errored, 0)
}

func TestHostWithoutTurnsPassesTheDepthOn(t *testing.T) {
	w := inMemory(t)
	watch := reminder(chat, time.Minute)
	for i := range 2 {
		w.arm(watch)
		w.play(time.Minute)
		watch.Depth = w.wakes[i].Depth
	}
	_, err := w.Arm(t.Context(), watch)
	refused(t, err, agent.ErrLimit, "2 times in a row")
}

func TestAFilteredListReadsABoundedPart(t *testing.T) {
	const n = 5010
	w := inMemory(t, func(c *monitor.Config) { c.Limits.PerTenant = n })
	for i := range n {
		w.arm(reminder(in(fmt.Sprint(i)), time.Hour))
	}
	none, next, err := w.List(t.Context(), chat.Tenant, monitor.Filter{State: monitor.Fired}, agent.Page{})
	ok(t, err)
	rest, _, err := w.List(t.Context(), chat.Tenant, monitor.Filter{}, agent.Page{Cursor: next})
	ok(t, err)
	equal(t, "the first page and the monitors that it left unread", []int{len(none), len(rest)}, []int{0, 10})
}

func TestListFiltersAndPages(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var fired, ofOne []string
		for i := range 12 {
			id := w.arm(reminder(in(fmt.Sprint(i%3)), time.Duration(i+1)*time.Minute))
			if i < 5 {
				fired = append(fired, id)
			} else if i%3 == 1 {
				ofOne = append(ofOne, id)
			}
		}
		w.arm(reminder(agent.Ref{Tenant: "acme2", Conversation: "1"}, time.Minute))
		w.play(5 * time.Minute)
		slices.Sort(fired)
		slices.Sort(ofOne)
		equal(t, "all", len(w.list(monitor.Filter{}, 5)), 12)
		equal(t, "fired", w.list(monitor.Filter{State: monitor.Fired}, 2), fired)
		equal(t, "armed in one", w.list(monitor.Filter{Conversation: "1", State: monitor.Armed}, 1), ofOne)

		_, _, err := w.List(t.Context(), chat.Tenant, monitor.Filter{State: "done"}, agent.Page{})
		refused(t, err, agent.ErrInvalid, "monitorState")
		_, _, err = w.List(t.Context(), chat.Tenant, monitor.Filter{}, agent.Page{Limit: -1})
		refused(t, err, agent.ErrInvalid, "limit")
		_, _, err = w.List(t.Context(), chat.Tenant, monitor.Filter{}, agent.Page{Cursor: "2"})
		refused(t, err, agent.ErrInvalid, "cursor")
		for _, cursor := range fired { // also of other conversations
			page, _, err := w.List(t.Context(), chat.Tenant, monitor.Filter{Conversation: "1"}, agent.Page{Cursor: cursor})
			ok(t, err)
			if slices.ContainsFunc(page, func(m monitor.Monitor) bool { return m.Conversation != "1" }) {
				t.Errorf("the cursor %s leads out of the conversation", cursor)
			}
		}
	})
}

func TestEndedMonitorsAreKeptForTheRetentionAndThenLeaveNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.put(`{"status":"done"}`)
		w.answers(200, `{"price":1}`)
		early := w.arm(jobDone(chat))
		w.arm(cheap(chat))
		late := w.arm(reminder(chat, 5*day))
		w.play(7*day - time.Second)
		w.expect(early, monitor.Fired, 1)
		w.play(5 * day)
		_, err := w.Get(t.Context(), chat.Tenant, early)
		refused(t, err, agent.ErrNotFound, early)
		w.expect(late, monitor.Fired, 1)
		w.play(day)
		equal(t, "records", len(w.records()), 0)
	})
}

func TestEraseLeavesNoTraceOfTheConversation(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		// A host that is down leaves wakes and notices in the store.
		w.config.Sink = func(context.Context, monitor.Wake) error { return errDown }
		w.config.Notify = func(context.Context, agent.Notice) error { return errDown }
		w.Service = w.replica()
		w.put(`{"status":"running"}`)
		secret := in("planted")
		failing := with(jobDone(secret), func(w *monitor.Watch) { w.ItemID = "planted-item" })
		for _, watch := range []monitor.Watch{reminder(secret, time.Minute), reminder(secret, day), jobDone(secret), cheap(secret), failing} {
			watch.Note = "a planted note"
			w.arm(watch)
		}
		bystander := w.arm(jobDone(chat))
		w.play(11 * time.Minute)

		ok(t, w.Erase(t.Context(), secret))
		for _, r := range w.records() {
			if bytes.Contains(append(r.Value, r.Key...), []byte("planted")) {
				t.Errorf("the record %q is left: %s", r.Key, r.Value)
			}
		}
		equal(t, "slots free", w.race(60, func(i int) monitor.Watch { return reminder(in(fmt.Sprint(i)), day) }), 49)
		w.change(`{"status":"done"}`)
		equal(t, "the bystander", w.get(bystander).State, monitor.Fired)

		ok(t, w.EraseTenant(t.Context(), chat.Tenant))
		equal(t, "records of the tenant", len(w.records()), 0)
	})
}

func damage(r *store.Record) { r.Value = r.Value[:10] }

func TestUndecodableMonitorStopsNoOtherAndCanBeErased(t *testing.T) {
	w := inMemory(t, func(c *monitor.Config) { c.Limits.PerTenant = 2 })
	broken := w.arm(reminder(in("broken"), time.Minute))
	w.rewrite("monitor.time", damage)
	sound := w.arm(reminder(chat, time.Minute))
	w.play(2 * time.Minute)
	w.expect(sound, monitor.Fired, 1)
	equal(t, "listed", w.list(monitor.Filter{}, 10), []string{sound})

	ok(t, w.Erase(t.Context(), in("broken")))
	_, err := w.Get(t.Context(), chat.Tenant, broken)
	refused(t, err, agent.ErrNotFound, broken)
	equal(t, "slots free", w.race(3, func(int) monitor.Watch { return reminder(chat, day) }), 2)
}

func TestKeyArmedAgainDuringAnErasureIsErasedToo(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		watch := with(reminder(chat, time.Hour), func(w *monitor.Watch) { w.Key = "order-7" })
		w.arm(watch)
		w.store.afterScan = func(n int32) {
			if n == 2 { // the monitors are gone, and their slots' record is not
				w.arm(watch)
			}
		}
		ok(t, w.Erase(t.Context(), chat))
		equal(t, "records", len(w.records()), 0)
	})
}

func TestUndecodableCountsDoNotStopAnErasure(t *testing.T) {
	w := inMemory(t)
	w.arm(reminder(chat, time.Minute))
	w.rewrite("monitor.tidy", damage)
	ok(t, w.Erase(t.Context(), chat))
	equal(t, "records", len(w.records()), 0)
}

func TestSmallFilteredPageDoesNotReadOneMonitorAtATime(t *testing.T) {
	w := inMemory(t)
	for i := range 40 {
		w.arm(reminder(in(fmt.Sprint(i)), time.Minute))
	}
	equal(t, "fired", len(w.list(monitor.Filter{State: monitor.Fired}, 1)), 0)
	equal(t, "scans", w.store.scans.Load(), 1)
}

func TestMonitorArmedDuringTheTidyKeepsItsSlot(t *testing.T) {
	w := inMemory(t, func(c *monitor.Config) { c.Limits.PerConversation = 1 })
	w.arm(reminder(chat, time.Minute))
	w.play(7 * day)
	w.store.afterScan = func(int32) {
		w.store.afterScan = nil
		w.arm(reminder(chat, 5*day))
	}
	w.play(day)
	_, err := w.Arm(t.Context(), reminder(chat, time.Minute))
	refused(t, err, agent.ErrLimit, "the conversation has 1")
}
