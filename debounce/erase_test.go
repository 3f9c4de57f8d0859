package debounce_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store"
)

const planted = "zq-planted"

// litter leaves every kind of record about a conversation.
func litter(r *rig, ref agent.Ref) {
	m := agent.Message{Tenant: ref.Tenant, Conversation: ref.Conversation, Text: planted}
	for i := range 450 {
		m.ID = fmt.Sprint(planted, i)
		r.ok(r.Import(r.ctx(), m))
	}
	m.ID = planted
	r.ok(r.Receive(r.ctx(), m))
	r.pass(time.Minute)
	r.ok(r.Wake(r.ctx(), m))
	r.ok(r.Pause(r.ctx(), ref, debounce.UntilResumed, planted))
}

var lossy = agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) { return nil, errBroken })

func TestErasureLeavesNoTrace(t *testing.T) {
	ref := agent.Ref{Tenant: chat.Tenant, Conversation: planted}
	onEachStore(t, debounce.Config{Sender: lossy}, func(r *rig) {
		r.human("kept")
		litter(r, ref)
		r.ok(r.Erase(r.ctx(), ref))
		equal(r.t, "a trace of the conversation", r.holds(planted), false)
		r.wantHistory("human: kept")

		ref := agent.Ref{Tenant: planted, Conversation: "chat"}
		litter(r, ref)
		r.ok(r.EraseTenant(r.ctx(), planted))
		equal(r.t, "a trace of the tenant", r.holds(planted), false)
		r.wantHistory("human: kept")
	})
}

func TestInterruptedErasureRefusesIntakeAndIsFinishedByAWorker(t *testing.T) {
	for name, erase := range map[string]func(*rig) error{
		"conversation": func(r *rig) error { return r.Erase(r.ctx(), chat) },
		"tenant":       func(r *rig) error { return r.EraseTenant(r.ctx(), chat.Tenant) },
	} {
		t.Run(name, func(t *testing.T) {
			r := manual(t, debounce.Config{Sender: lossy})
			litter(r, chat)
			calls := 0
			crashing := newRig(t, &link{Store: r.store, fault: func(bool) bool { calls++; return calls > 9 }}, debounce.Config{})
			wantErr(t, "the erasure", erase(crashing), agent.ErrUnavailable)
			wantErr(t, "Receive", r.Receive(r.ctx(), message(agent.FromContact, planted)), agent.ErrConflict)
			r.pass(time.Minute)
			equal(t, "a trace", r.holds(planted), false)
			r.human("a new start")
			r.wantHistory("human: a new start")
		})
	}
}

// A worker takes up an erasure that lasts, so two erasers are no rarity.
func TestSlowEraserSparesWhatCameAfterAQuickOne(t *testing.T) {
	quick := manual(t, debounce.Config{})
	quick.say(planted)
	slow := newRig(t, &link{Store: quick.store, committed: sync.OnceFunc(func() {
		quick.ok(quick.Erase(quick.ctx(), chat))
		quick.say("anew")
	})}, debounce.Config{})
	slow.ok(slow.Erase(slow.ctx(), chat))
	quick.pass(time.Minute)
	quick.wantHistory("contact: anew", "agent: anew")
}

func TestErasureFencesARunningTurn(t *testing.T) {
	for _, whole := range []bool{false, true} {
		var r, other *rig
		r = manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, turn *agent.Turn) error {
			if turn.Text() != planted {
				return parrot(ctx, turn)
			}
			_, err := turn.Call(ctx, agent.Action{Name: "note", Run: func(ctx context.Context, in json.RawMessage) (json.RawMessage, error) {
				if whole {
					other.ok(other.EraseTenant(other.ctx(), chat.Tenant))
				} else {
					other.ok(other.Erase(other.ctx(), chat))
				}
				other.say("anew")
				wantErr(t, "a write on the turn's behalf", r.Pause(ctx, chat, time.Hour, planted), agent.ErrConflict)
				return in, nil
			}}, json.RawMessage(`"`+planted+`"`))
			wantErr(t, "the call", err, agent.ErrFenced)
			wantErr(t, "the reply", parrot(ctx, turn), agent.ErrFenced)
			return nil
		})})
		other = newRig(t, r.store, debounce.Config{})
		r.say(planted)
		r.pass(time.Minute)
		r.wantSent("anew")
		equal(t, "a trace", r.holds(planted), false)
	}
}

func TestErasureCancelsATurnOfItsOwnProcessAtOnce(t *testing.T) {
	for _, erase := range []func(*rig) error{
		func(r *rig) error { return r.Erase(r.ctx(), chat) },
		func(r *rig) error { return r.EraseTenant(r.ctx(), chat.Tenant) },
	} {
		var r *rig
		var cause error
		r = manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, _ *agent.Turn) error {
			wantErr(t, "the erasure", erase(r), nil)
			cause = context.Cause(ctx)
			return nil
		})})
		r.say(planted)
		r.pass(time.Minute)
		wantErr(t, "cause", cause, agent.ErrFenced)
		equal(t, "a trace", r.holds(chat.Tenant), false)
	}
}

func TestRetentionForgetsIdsAndFailuresButNotHistory(t *testing.T) {
	cfg := debounce.Config{Agent: agent.Func(func(context.Context, *agent.Turn) error { return errBroken })}
	onEachStore(t, cfg, func(r *rig) {
		r.say("hi")
		r.pass(29 * day)
		r.wantFate("hi", "failed")
		r.pass(6 * day)
		_, err := r.Fate(r.ctx(), chat, "hi")
		wantErr(r.t, "Fate", err, agent.ErrNotFound)
		equal(r.t, "listed", r.listed(debounce.OnlyFailed), nil)
		r.pass(400 * day)
		equal(r.t, "the fate in the history", r.history(chat)[0].Fate.State, debounce.Failed)
	})
}

func TestHistoryRetention(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		r.say("old")
		r.pass(40 * day)
		r = newRig(r.t, r.store, debounce.Config{Limits: debounce.Limits{HistoryRetention: 10 * day}})
		r.pass(15 * day)
		r.say("young")
		r.pass(9 * day)
		r.wantHistory("contact: young", "agent: young")
		r.pass(5 * day)
		r.say("young") // its id outlives it
		r.wantHistory()
		r.pass(30 * day)
		equal(r.t, "anything", r.holds(chat.Tenant), false)
	})
}

func TestRetentionSparesPausesWakesAndUnknowns(t *testing.T) {
	r := manual(t, debounce.Config{Sender: lossy, Limits: debounce.Limits{HistoryRetention: day}})
	r.say("hi")
	r.pass(time.Minute)
	r.ok(r.Pause(r.ctx(), chat, debounce.UntilResumed, ""))
	r.wake("shipped")
	r.pass(90 * day)
	r.wantHistory("agent: hi", "automation: shipped")
	equal(t, "paused", r.state().Paused, true)
	equal(t, "unknown", len(r.state().Unknown), 1)
}

func TestResumeRequeuesOnlyWhatIsLeftOfTheHistory(t *testing.T) {
	r := manual(t, debounce.Config{Limits: debounce.Limits{HistoryRetention: day}})
	r.ok(r.Pause(r.ctx(), chat, debounce.UntilResumed, ""))
	r.say("gone")
	r.pass(3 * day)
	r.ok(r.Resume(r.ctx(), chat, debounce.ResumeOptions{Requeue: true}))
	r.pass(time.Minute)
	equal(t, "failed turns", r.state().Failed, nil)

	r.ok(r.Pause(r.ctx(), chat, debounce.UntilResumed, ""))
	r.say("gone too")
	r.pass(20 * time.Hour)
	r.say("left")
	r.pass(20 * time.Hour)
	r.ok(r.Resume(r.ctx(), chat, debounce.ResumeOptions{Requeue: true}))
	r.pass(0)
	r.wantSent("left")
}

func TestUnreadableRecordStopsNothingElse(t *testing.T) {
	for value, want := range map[string]string{"\x01{": "undecodable record", "\x02{}": store.ErrFormat.Error()} {
		var logged strings.Builder
		r := manual(t, debounce.Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))})
		r.say("hi")
		records, err := r.store.Scan(r.ctx(), store.Range{End: "\xff", Limit: 1, Reverse: true}) // the head
		r.ok(err)
		records[0].Value = []byte(value)
		_, err = r.store.Commit(r.ctx(), []store.Tx{{{Kind: store.Put, Record: records[0]}}})
		r.ok(err)

		r.ok(r.Receive(r.ctx(), agent.Message{Tenant: chat.Tenant, Conversation: "other", Text: "fine"}))
		r.pass(5 * time.Second)
		r.wantSent("fine")
		if err := r.Receive(r.ctx(), message(agent.FromContact, "more")); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(logged.String(), want) {
			t.Errorf("got %v and the log %q, want %q in both", err, &logged, want)
		}
		r.ok(r.Erase(r.ctx(), chat))
		r.say("more")
	}
}
