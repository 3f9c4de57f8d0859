package monitor_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/monitor"
)

// talk replaces a world's sink by conversations, in Lisbon, that a answers.
func (w *world) talk(a agent.Func) *debounce.Debouncer {
	w.t.Helper()
	lisbon, err := time.LoadLocation("Europe/Lisbon")
	ok(w.t, err)
	db := engine.Open(w.store, quiet)
	d, err := debounce.New(db, debounce.Config{
		Agent: a, AgentID: "shop", Sender: &agenttest.Sender{}, Logger: quiet,
		Resolve: func(context.Context, agent.Ref) (debounce.Route, error) {
			return debounce.Route{Location: lisbon, Contact: agent.Contact{ID: "c1"}}, nil
		},
	})
	ok(w.t, err)
	w.config.Sink = nil
	w.Service, err = monitor.New(db, w.config)
	ok(w.t, err)
	return d
}

func (w *world) say(d *debounce.Debouncer, author agent.Author, text string) {
	w.t.Helper()
	ok(w.t, d.Receive(w.t.Context(), agent.Message{Tenant: chat.Tenant, Conversation: chat.Conversation, Author: author, Text: text}))
}

// transcript returns an agent that notes when it ran and over what.
func transcript(turns *[]string) agent.Func {
	return func(_ context.Context, t *agent.Turn) error {
		line := t.Now.Sub(start).String()
		for _, e := range t.Fragments {
			line += " " + string(e.Kind)
		}
		*turns = append(*turns, line)
		return nil
	}
}

func TestWakeIsATurnWithoutAWindow(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var turns []*agent.Turn
		d := w.talk(func(_ context.Context, t *agent.Turn) error { turns = append(turns, t); return nil })
		id := w.arm(with(reminder(chat, time.Hour), func(w *monitor.Watch) { w.Note = "the oven" }))
		w.store.loseAnswers.Store(1)
		w.play(day)
		equal(t, "turns", len(turns), 1)
		equal(t, "time", turns[0].Now, start.Add(time.Hour))
		equal(t, "input", turns[0].Text(), "Monitor "+id+" fired.\nNote: the oven")
		equal(t, "kind", turns[0].Input[0].Kind, agent.KindEvent)
		history, _, err := d.History(t.Context(), chat, agent.Page{})
		ok(t, err)
		equal(t, "history", []string{history[0].ID, string(history[0].Fate.State)}, []string{id, "answered"})
	})
}

func TestWakeJoinsPendingInput(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var turns []string
		d := w.talk(transcript(&turns))
		w.arm(reminder(chat, time.Second))
		w.say(d, agent.FromContact, "any news?")
		w.play(time.Minute)
		equal(t, "turns", turns, []string{"3s message event"})
	})
}

func TestWakeWaitsOutAPause(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var turns []string
		d := w.talk(transcript(&turns))
		w.arm(reminder(chat, time.Minute))
		ok(t, d.Pause(t.Context(), chat, 10*time.Hour, "")) // longer than input stays fresh
		w.play(day)
		equal(t, "turns", turns, []string{"10h0m0s event"})
	})
}

func TestRetriedTurnArmsOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		// The first attempt's monitor commits, but its answer never reaches the journal.
		lost := false
		ctx := agent.Intercept(t.Context(), func(ctx context.Context, _ *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
			out, err := next(ctx)
			if !lost {
				lost, err = true, agent.ErrUnknown
			}
			return out, err
		})
		var ids []string
		d := w.talk(func(ctx context.Context, t *agent.Turn) error {
			for range 2 {
				r, err := w.Arm(ctx, reminder(agent.Ref{}, time.Hour))
				if err != nil {
					return err
				}
				ids = append(ids, r.ID)
			}
			if t.Attempt == 2 {
				return errDown
			}
			return nil
		})
		w.say(d, agent.FromContact, "remind me twice")
		ok(t, w.clock.Play(ctx, 30*time.Minute, w.RunDue))
		equal(t, "arms in the last two attempts", len(ids), 4)
		equal(t, "the third attempt's monitors", ids[2:], ids[:2])
		equal(t, "monitors", len(w.list(monitor.Filter{}, 10)), 2)
	})
}

func TestChainOfWakesEnds(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var turns []string
		d := w.talk(func(ctx context.Context, t *agent.Turn) error {
			// Each turn tries to arm two, and gives up the second if it gets it.
			_, first := w.Arm(ctx, reminder(agent.Ref{}, time.Hour))
			spare, second := w.Arm(ctx, reminder(agent.Ref{}, day))
			turns = append(turns, fmt.Sprint(len(t.Fragments), first == nil, second == nil))
			if second == nil {
				_, err := w.Cancel(ctx, t.Tenant, spare.ID)
				return err
			}
			return nil
		})
		w.say(d, agent.FromContact, "keep me posted")
		w.play(10 * time.Hour)
		equal(t, "turns", turns, []string{"1 true true", "1 true false", "1 false false"})

		turns = nil
		w.say(d, agent.FromContact, "again")
		w.play(2*time.Hour + 2*time.Second)
		w.say(d, agent.FromContact, "still here") // in its window the second wake arrives
		w.play(10 * time.Hour)
		equal(t, "turns", turns, []string{"1 true true", "1 true false", "2 true true", "1 true false", "1 false false"})
	})
}

func TestWokenTurnArmsOneInAllConversationsTogether(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var errs []error
		w.talk(func(ctx context.Context, _ *agent.Turn) error {
			for _, ref := range []agent.Ref{in("a"), in("b"), chat} {
				_, err := w.Arm(ctx, reminder(ref, day))
				errs = append(errs, err)
			}
			return nil
		})
		w.arm(reminder(chat, time.Minute))
		w.play(time.Hour)
		ok(t, errs[0])
		refused(t, errs[1], agent.ErrLimit, "one further monitor")
		refused(t, errs[2], agent.ErrLimit, "one further monitor")
	})
}

func TestTurnArmsWithItsOwnAgentContactAndZone(t *testing.T) {
	w := inMemory(t)
	w.clock.Advance(90 * day) // into summer time
	var errs []error
	d := w.talk(func(ctx context.Context, t *agent.Turn) error {
		_, err := t.Call(ctx, named(w.Actions(), monitor.ActionCreate), json.RawMessage(`{"watchType":"time","fireAt":"2030-06-03T09:00"}`))
		errs = append(errs, err)
		_, err = w.Arm(ctx, with(cheap(agent.Ref{}), func(w *monitor.Watch) { w.AgentID = "" }))
		errs = append(errs, err)
		_, err = w.Arm(ctx, reminder(agent.Ref{Tenant: "other", Conversation: "chat"}, time.Hour))
		errs = append(errs, err)
		return nil
	})
	w.say(d, agent.FromContact, "hello")
	w.play(time.Minute)
	ok(t, errs[0])
	ok(t, errs[1])
	refused(t, errs[2], agent.ErrForbidden, "tenant")
	for _, id := range w.list(monitor.Filter{Conversation: "chat"}, 10) {
		if m := w.get(id); m.Type == monitor.TimeWatch {
			equal(t, "fireAt", m.FireAt, time.Date(2030, 6, 3, 8, 0, 0, 0, time.UTC))
		} else {
			equal(t, "agent", m.AgentID, "shop")
		}
	}
	equal(t, "contact", w.polls[0].Contact.ID, "c1")
}

func TestContactDoesNotFollowAWatchIntoAnotherConversation(t *testing.T) {
	w := inMemory(t)
	d := w.talk(func(ctx context.Context, _ *agent.Turn) error {
		_, err := w.Arm(ctx, cheap(in("another")))
		return err
	})
	w.say(d, agent.FromContact, "hello")
	w.play(time.Minute)
	equal(t, "contact", w.polls[0].Contact.ID, "")
}

func TestErasingAConversationFreesItsSlots(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var turns []string
		d := w.talk(transcript(&turns))
		w.arm(with(reminder(in("planted"), time.Minute), func(w *monitor.Watch) { w.Note = "planted" }))
		ok(t, d.Erase(t.Context(), in("planted")))
		w.arm(reminder(chat, time.Hour))
		w.play(time.Hour)
		equal(t, "turns", turns, []string{"1h0m0s event"})
		for _, r := range w.records() {
			if bytes.Contains(append(r.Value, r.Key...), []byte("planted")) {
				t.Errorf("the record %q is left", r.Key)
			}
		}
	}, func(c *monitor.Config) { c.Limits.PerTenant = 1 })
}
