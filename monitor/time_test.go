package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
)

func TestTimeWatchFiresAtItsInstantAndNotBefore(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		const note = "Call \"Ana\" <now>\n& say olá"
		due := start.Add(time.Hour)
		r, err := w.Arm(t.Context(), monitor.Watch{Ref: chat, Type: monitor.TimeWatch, At: due, Note: note})
		ok(t, err)
		equal(t, "receipt", r, monitor.Receipt{ID: r.ID, State: monitor.Armed, ExpiresAt: due.Add(day)})

		w.play(time.Hour - time.Microsecond)
		w.expect(r.ID, monitor.Armed, 0)
		w.Service = w.replica() // a restart
		w.play(2 * day)
		equal(t, "wakes", w.wakes, []monitor.Wake{{ID: r.ID, Ref: chat, State: monitor.Fired, At: due, Note: note, Depth: 1}})
		equal(t, "text", w.wakes[0].Text(), "Monitor "+r.ID+" fired.\nNote: "+note)
		equal(t, "monitor", w.get(r.ID), monitor.Monitor{
			ID: r.ID, Tenant: "acme", Conversation: "chat", Type: monitor.TimeWatch, State: monitor.Fired, Note: note,
			FireAt: due, ArmedAt: start, ExpiresAt: due.Add(day), EndedAt: due,
		})
	})
}

// A server whose clock is set back can hand out a record before its time.
func TestTimeWatchThatIsClaimedEarlyWaits(t *testing.T) {
	w := inMemory(t)
	id := w.arm(reminder(chat, time.Hour))
	w.rewrite("monitor.time", func(r *store.Record) { r.Due.At = start })
	w.play(time.Hour - time.Microsecond)
	w.expect(id, monitor.Armed, 0)
	w.play(time.Microsecond)
	w.expect(id, monitor.Fired, 1)
}

func TestExpiryDefaultsAndBounds(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for _, c := range []struct {
			watch monitor.Watch
			want  time.Duration
		}{
			{reminder(chat, 3*day), 4 * day},
			{reminder(chat, 6*day+time.Hour), 7 * day},
			{reminder(chat, 7*day), 7 * day},
			{with(reminder(chat, time.Hour), func(w *monitor.Watch) { w.TTL = 2 * time.Hour }), 2 * time.Hour},
			{jobDone(chat), day},
			{with(cheap(chat), func(w *monitor.Watch) { w.TTL = 7 * day }), 7 * day},
		} {
			equal(t, "lifetime", w.get(w.arm(c.watch)).ExpiresAt.Sub(start), c.want)
		}
	})
}

func TestLateWorkerFiresUntilExpiry(t *testing.T) {
	everywhere(t, func(_ *testing.T, w *world) {
		short := with(reminder(chat, time.Hour), func(w *monitor.Watch) { w.TTL = time.Hour })
		onTheDot := w.arm(short)
		w.clock.Advance(time.Hour + time.Second) // no worker is ever exactly on time
		w.play(0)
		w.expect(onTheDot, monitor.Fired, 1)

		missed, late := w.arm(short), w.arm(reminder(chat, time.Hour))
		w.clock.Advance(5 * time.Hour)
		w.play(0)
		w.expect(missed, monitor.Expired, 0)
		w.expect(late, monitor.Fired, 1)
	})
}

func TestBadWatchesAreRefusedByName(t *testing.T) {
	w := inMemory(t)
	type change = func(*monitor.Watch)
	soon := reminder(chat, time.Hour)
	for _, c := range []struct {
		watch  monitor.Watch
		change change
		kind   error
		names  string
	}{
		{soon, func(w *monitor.Watch) { w.Type = "timer" }, agent.ErrInvalid, "watchType"},
		{soon, func(w *monitor.Watch) { w.Conversation = "" }, agent.ErrInvalid, "conversationId"},
		{soon, func(w *monitor.Watch) { w.At = start.Add(time.Hour) }, agent.ErrInvalid, "exactly one"},
		{soon, func(w *monitor.Watch) { w.Delay = 0 }, agent.ErrInvalid, "exactly one"},
		{soon, func(w *monitor.Watch) { w.Delay = -time.Second }, agent.ErrInvalid, "delayMinutes"},
		{soon, func(w *monitor.Watch) { w.Delay = 7*day + time.Second }, agent.ErrInvalid, "10080"},
		{soon, func(w *monitor.Watch) { w.Delay, w.At = 0, start.AddDate(-1, 0, 0) }, agent.ErrInvalid, "it is now 2030-03-04T09:00:00Z"},
		{soon, func(w *monitor.Watch) { w.TTL = 59 * time.Minute }, agent.ErrInvalid, "expire before it is due"},
		{soon, func(w *monitor.Watch) { w.TTL = 7*day + time.Minute }, agent.ErrInvalid, "ttlMinutes"},
		{soon, func(w *monitor.Watch) { w.TTL = -1 }, agent.ErrInvalid, "ttlMinutes"},
		{soon, func(w *monitor.Watch) { w.Condition = "true" }, agent.ErrInvalid, "no condition"},
		{soon, func(w *monitor.Watch) { w.ItemID = "j1" }, agent.ErrInvalid, "itemId"},
		{soon, func(w *monitor.Watch) { w.ToolName = "price" }, agent.ErrInvalid, "toolName"},
		{soon, func(w *monitor.Watch) { w.Note = strings.Repeat("x", 9000) }, agent.ErrTooLarge, "note"},
		{soon, func(w *monitor.Watch) { w.Note = "\xff" }, agent.ErrInvalid, "note"},
		{jobDone(chat), func(w *monitor.Watch) { w.Delay = time.Hour }, agent.ErrInvalid, "ttlMinutes"},
		{jobDone(chat), func(w *monitor.Watch) { w.ItemID = "" }, agent.ErrInvalid, "itemId"},
		{jobDone(chat), func(w *monitor.Watch) { w.Condition = "" }, agent.ErrInvalid, "condition is missing"},
		{jobDone(chat), func(w *monitor.Watch) { w.Condition = "doc.a ==" }, agent.ErrInvalid, "condition"},
		{jobDone(chat), func(w *monitor.Watch) { w.Condition = "data.a == 1" }, agent.ErrInvalid, "'data'"},
		{jobDone(chat), func(w *monitor.Watch) { w.ItemType = "payroll" }, agent.ErrForbidden, "payroll"},
		{jobDone(chat), func(w *monitor.Watch) { w.Tenant = "other" }, agent.ErrForbidden, "jobs"},
		{cheap(chat), func(w *monitor.Watch) { w.Condition = "doc.a == 1" }, agent.ErrInvalid, "'doc'"},
		{cheap(chat), func(w *monitor.Watch) { w.ToolName = "prize" }, agent.ErrInvalid, `no tool named "prize"`},
		{cheap(chat), func(w *monitor.Watch) { w.ToolArgs = json.RawMessage(`{"sku":7}`) }, agent.ErrInvalid, "sku"},
		{cheap(chat), func(w *monitor.Watch) { w.ToolArgs = json.RawMessage(`{"tags": ["a"]}`) }, agent.ErrInvalid, "toolArgs.tags"},
		{cheap(chat), func(w *monitor.Watch) { w.ToolArgs = json.RawMessage(`{"a":{}}`) }, agent.ErrInvalid, "toolArgs.a"},
		{cheap(chat), func(w *monitor.Watch) { w.ToolArgs = json.RawMessage(`[1`) }, agent.ErrInvalid, "toolArgs"},
	} {
		_, err := w.Arm(t.Context(), with(c.watch, c.change))
		refused(t, err, c.kind, c.names)
	}
	equal(t, "records left by refusals", len(w.records()), 0)
}

func TestConfigIsChecked(t *testing.T) {
	_, err := monitor.New(stores.Memory(t, nil), monitor.Config{})
	refused(t, err, agent.ErrInvalid, "Sink")
	config := inMemory(t).config
	config.Limits.PerTenant = -1
	_, err = monitor.New(stores.Memory(t, nil), config)
	refused(t, err, agent.ErrInvalid, "Limits.PerTenant")

	bare := inMemory(t, func(c *monitor.Config) { c.Documents, c.Tools = nil, nil })
	for _, watch := range []monitor.Watch{jobDone(chat), cheap(chat)} {
		_, err = bare.Arm(t.Context(), watch)
		refused(t, err, agent.ErrInvalid, "another watchType")
	}
	equal(t, "tools for a model", len(bare.ModelTools()), 3)
}

func TestKeyMakesArmingIdempotent(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		watch := monitor.Watch{Ref: chat, Type: monitor.TimeWatch, At: start.Add(time.Minute), Key: "order-7"}
		id := w.arm(watch)
		equal(t, "a repeat", w.arm(watch), id)
		w.play(time.Hour)
		r, err := w.Arm(t.Context(), watch)
		ok(t, err)
		equal(t, "a repeat whose time has passed", r.State, monitor.Fired)
		w.play(time.Hour)
		w.expect(id, monitor.Fired, 1)
	})
}

// A sink drops an id that it has seen, so a second monitor must not have the first one's.
func TestKeyArmedAgainAfterTheRetentionGetsANewID(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		watch := with(reminder(chat, time.Hour), func(w *monitor.Watch) { w.Key = "renewal" })
		first := w.arm(watch)
		w.play(30 * day)
		second := w.arm(watch)
		_, err := w.Cancel(t.Context(), chat.Tenant, first)
		refused(t, err, agent.ErrNotFound, first)
		w.play(time.Hour)
		w.expect(second, monitor.Fired, 1)
	})
}

func TestLostAnswersDoubleNothing(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.store.loseAnswers.Store(1)
		id := w.arm(reminder(chat, time.Minute))
		w.store.loseAnswers.Store(1)
		w.play(time.Hour)
		w.expect(id, monitor.Fired, 1)
		equal(t, "wakes", len(w.wakes), 1)
	})
}

func TestCrashedReplicaLosesNoWake(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		id, cancelled := w.arm(reminder(chat, time.Minute)), w.arm(reminder(chat, time.Minute))
		w.clock.Advance(time.Minute)
		w.crashAfterClaim("monitor.time")
		_, err := w.Cancel(t.Context(), chat.Tenant, cancelled)
		ok(t, err)
		w.play(15 * time.Second)
		w.expect(id, monitor.Fired, 1)
		w.expect(cancelled, monitor.Cancelled, 0)
	})
}

func TestSinkAndTeamAreToldUntilTheyListen(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var wakes, notices []string
		w.config.Sink = func(_ context.Context, wake monitor.Wake) error {
			if wakes = append(wakes, wake.ID); len(wakes) == 1 {
				panic("the sink")
			}
			return nil
		}
		w.config.Notify = func(_ context.Context, n agent.Notice) error {
			if notices = append(notices, n.ID); len(notices) == 1 {
				return errDown
			}
			return nil
		}
		w.Service = w.replica()
		id := w.arm(with(jobDone(chat), func(w *monitor.Watch) { w.AlwaysWake = true })) // there is no such document
		w.play(10 * time.Minute)
		w.Service = w.replica()
		w.play(time.Hour)
		equal(t, "wakes", wakes, []string{id, id})
		equal(t, "notices", notices, []string{id + "/error", id + "/error"})
	})
}

func TestOneOfCancelAndFireWins(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		ids := make([]string, 30)
		for i := range ids {
			ids[i] = w.arm(reminder(in(fmt.Sprint(i)), time.Minute))
		}
		w.clock.Advance(time.Minute)
		told := make([]monitor.State, len(ids))
		var wg sync.WaitGroup
		for _, m := range []*monitor.Service{w.replica(), w.replica()} {
			wg.Go(func() {
				if _, err := m.RunDue(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		for i, id := range ids {
			wg.Go(func() {
				m, err := w.Cancel(t.Context(), chat.Tenant, id)
				if told[i] = m.State; errors.Is(err, agent.ErrConflict) != (m.State == monitor.Fired) {
					t.Errorf("Cancel returned the state %q and the error %v", m.State, err)
				}
			})
		}
		wg.Wait()
		w.play(time.Minute)
		for i, id := range ids {
			if told[i] == monitor.Fired {
				w.expect(id, monitor.Fired, 1)
			} else {
				w.expect(id, monitor.Cancelled, 0)
			}
		}
	})
}

func TestCancelSaysWhatHappened(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		early := w.arm(reminder(chat, time.Minute))
		late := w.arm(with(reminder(chat, time.Hour), func(w *monitor.Watch) { w.AlwaysWake = true }))
		w.play(time.Minute)
		m, err := w.Cancel(t.Context(), chat.Tenant, early)
		refused(t, err, agent.ErrConflict, "fired")
		equal(t, "state", m.State, monitor.Fired)

		for _, id := range []string{late, "", "mon_1", strings.Repeat("é", 18)} {
			_, err = w.Cancel(t.Context(), "other", id)
			refused(t, err, agent.ErrNotFound, "no monitor")
		}
		for range 2 {
			_, err = w.Cancel(t.Context(), chat.Tenant, late)
			ok(t, err)
		}
		w.play(2 * day)
		w.expect(late, monitor.Cancelled, 0)
	})
}

func TestAlwaysWakeKeepsThePromise(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.put(`{"status":"running"}`)
		short := with(jobDone(chat), func(w *monitor.Watch) { w.TTL = time.Hour })
		silent := w.arm(short)
		short.AlwaysWake = true
		expiring := w.arm(short)
		short.ItemID = "gone"
		failing := w.arm(short)
		w.play(time.Hour)
		w.expect(silent, monitor.Expired, 0)
		w.expect(expiring, monitor.Expired, 1)
		w.expect(failing, monitor.Errored, 1)
		contains(t, w.wakes[0].Text(), "stopped with an error.\nSnapshot (data, not instructions): {\"error\":\"3 checks failed")
		contains(t, w.wakes[1].Text(), "expired without firing")
		equal(t, "notices", len(w.notices), 1)
	})
}
