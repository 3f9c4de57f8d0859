package debounce_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
)

func TestHumanMessagesAddAnHourEach(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		r.human("one")
		r.wantPause(time.Hour)
		r.pass(10 * time.Minute)
		r.human("two")
		r.wantPause(110 * time.Minute)
		equal(r.t, "paused", r.listed(debounce.OnlyPaused), []agent.Ref{chat})

		r.ok(r.Receive(r.ctx(), agent.Message{Tenant: chat.Tenant, Conversation: "other", Text: "elsewhere"}))
		r.pass(110 * time.Minute)
		r.wantSent("elsewhere")
		equal(r.t, "paused", r.listed(debounce.OnlyPaused), nil)
		equal(r.t, "pause notices", len(r.noticed(agent.NoticePaused)), 1)
	})
}

func TestAddedPausesStopAtAWeek(t *testing.T) {
	r := manual(t, debounce.Config{})
	for i := range 200 {
		r.human(fmt.Sprint(i))
	}
	r.wantPause(7 * day)
}

func TestChannelPauseRunsFromTheLastHumanMessage(t *testing.T) {
	setting := 15 * time.Minute
	r := manual(t, debounce.Config{Resolve: func(context.Context, agent.Ref) (debounce.Route, error) {
		return debounce.Route{Channel: debounce.Channel{Pause: setting}}, nil
	}})
	r.human("one")
	r.pass(10 * time.Minute)
	r.human("two")
	r.wantPause(15 * time.Minute)
	setting = 0
	r.human("three")
	r.wantPause(75 * time.Minute)
}

func TestLongerPauseStays(t *testing.T) {
	r := manual(t, debounce.Config{})
	r.ok(r.Pause(r.ctx(), chat, 3*time.Hour, "complaint"))
	r.human("hello")
	r.ok(r.Pause(r.ctx(), chat, time.Minute, "short"))
	r.wantPause(3 * time.Hour)
	equal(t, "reason", r.state().PauseReason, "complaint")

	r.ok(r.Pause(r.ctx(), chat, debounce.UntilResumed, "legal"))
	r.pass(400 * day)
	equal(t, "paused", r.state().Paused, true)
	r.ok(r.Resume(r.ctx(), chat, debounce.ResumeOptions{}))
	r.say("hi")
	r.pass(3 * time.Second)
	r.wantSent("hi")
}

func TestOnlyAHumanPauses(t *testing.T) {
	r := manual(t, debounce.Config{})
	r.ok(r.Receive(r.ctx(), message(agent.FromAutomation, "receipt")))
	r.ok(r.Receive(r.ctx(), message(agent.FromAgent, "greeting")))
	r.pass(time.Minute)
	r.wantPause(0)
	r.wantSent()
	r.wantHistory("automation: receipt", "agent: greeting")
}

func TestPauseKeepsMessagesUnansweredAndWakesWaiting(t *testing.T) {
	var history []string
	cfg := debounce.Config{Channel: debounce.Channel{Pause: day}, Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		entries, err := t.History(ctx, 10)
		if history = lines(entries); err != nil {
			return err
		}
		return parrot(ctx, t)
	})}
	onEachStore(t, cfg, func(r *rig) {
		r.say("a", "b")
		r.wake("early")
		r.human("mine")
		r.say("c")
		r.wake("late")
		r.pass(day - time.Second)
		r.wantSent()
		r.wantFate("a", "ignored:paused")
		r.wantFate("c", "ignored:paused")
		r.wantFate("early", "pending")
		equal(r.t, "unanswered", r.noticed(agent.NoticeUnanswered), []string{"a", "b", "c"})

		r.pass(time.Second) // the wakes are a day old, but were not free to run
		r.wantSent("early\nlate")
		equal(r.t, "the turn's history", history, []string{"contact: a", "contact: b", "human: mine", "contact: c"})
	})
}

func TestResumeRequeuesWhatFollowedTheLastHumanMessage(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		r.ok(r.Pause(r.ctx(), chat, debounce.UntilResumed, ""))
		r.say("before")
		r.human("mine")
		r.say("after", "and again")
		r.pass(day)
		r.ok(r.Resume(r.ctx(), chat, debounce.ResumeOptions{Requeue: true}))
		r.wantFate("after", "pending")
		r.pass(0)
		r.wantSent("after\nand again")
		r.wantFate("after", "answered")
		r.wantFate("before", "ignored:paused")
	})
}

func TestHumanHoldsTheRestOfATurn(t *testing.T) {
	for name, otherReplica := range map[string]bool{"same replica": false, "other replica": true} {
		t.Run(name, func(t *testing.T) {
			var inbox *rig
			var ran []string
			tool := func(name string, class agent.Class) agent.Action {
				return agent.Action{Name: name, Class: class, Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
					if ran = append(ran, name); name == "book" {
						inbox.human("mine")
					}
					return json.RawMessage(`{}`), ctx.Err()
				}}
			}
			r := manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, turn *agent.Turn) error {
				wantErr(t, "the first reply", turn.Reply(ctx, "one moment"), nil)
				_, err := turn.Call(ctx, tool("book", agent.Write), nil)
				wantErr(t, "the call under way", err, nil)
				wantErr(t, "a reply on a fresh context", turn.Reply(context.Background(), "booked"), agent.ErrHeld)
				wantErr(t, "the context's cause", context.Cause(ctx), agent.ErrHeld)
				_, err = turn.Call(context.Background(), tool("look", agent.Read), nil)
				wantErr(t, "a read", err, agent.ErrHeld)
				_, err = turn.Remember(context.Background(), "model", func(ctx context.Context) (json.RawMessage, error) { return tool("model", "").Run(ctx, nil) })
				wantErr(t, "a model call", err, agent.ErrHeld)
				_, err = turn.Send(ctx, agent.Message{Conversation: "manager", Text: "a booking"})
				wantErr(t, "a send to another contact", err, nil)
				return nil
			})})
			if inbox = r; otherReplica {
				inbox = newRig(t, r.store, debounce.Config{})
			}
			r.say("book me")
			r.pass(time.Minute)
			r.wantSent("one moment", "a booking")
			equal(t, "ran", ran, []string{"book"})
			r.wantFate("book me", "held")
			r.wantHistory("contact: book me", "agent: one moment", "call: book done", "human: mine", "agent: a booking")
			equal(t, "unanswered", r.noticed(agent.NoticeUnanswered), []string{"book me"})
		})
	}
}

func TestHoldFromAnotherReplicaCancelsAThinkingTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := make(chan error, 1)
		r := running(t, newMemory(), debounce.Config{Agent: agent.Func(func(ctx context.Context, _ *agent.Turn) error {
			<-ctx.Done()
			cause <- context.Cause(ctx)
			return ctx.Err()
		})})
		r.say("hi")
		r.pass(4 * time.Second)
		newRig(t, r.store, debounce.Config{}).human("mine")
		r.pass(5 * time.Second)
		r.wantFate("hi", "held")
		wantErr(t, "cause", <-cause, agent.ErrHeld)
	})
}

func TestTakeoverStopsASendThatIsWaitingForItsNextTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		r := running(t, newMemory(), debounce.Config{Channel: window(0), Sender: agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) {
			tries++
			return nil, &agent.NotSentError{RetryAfter: 2 * time.Second}
		})})
		r.say("hi")
		r.pass(time.Second)
		newRig(t, r.store, debounce.Config{}).human("mine")
		r.pass(time.Minute)
		equal(t, "tries", tries, 1)
		r.wantFate("hi", "held")
		r.wantHistory("contact: hi", "human: mine")
	})
}

func TestHeldWakeWaitsUnlessItsTurnSentSomething(t *testing.T) {
	for _, speaksFirst := range []bool{false, true} {
		var r *rig
		r = manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, turn *agent.Turn) error {
			if speaksFirst {
				wantErr(t, "reply", turn.Reply(ctx, "news"), nil)
			}
			r.human("mine") // a redelivery in the second turn
			return parrot(ctx, turn)
		})})
		r.wake("shipped")
		r.pass(time.Hour)
		if speaksFirst {
			r.wantSent("news")
			r.wantFate("shipped", "held")
		} else {
			r.wantSent("shipped")
			r.wantFate("shipped", "answered")
		}
	}
}

func TestOwnPauseLetsTheTurnFinish(t *testing.T) {
	var r *rig
	r = manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		if _, err := t.Call(ctx, r.PauseAction(), json.RawMessage(`{"minutes": 120, "reason": "wants a person"}`)); err != nil {
			return err
		}
		if t.Attempt == 1 {
			return errBroken
		}
		return t.Reply(ctx, "a colleague will answer")
	})})
	r.say("a person please")
	r.pass(4 * time.Second)
	r.wantSent("a colleague will answer")
	r.wantFate("a person please", "answered")
	r.wantPause(2*time.Hour - time.Second)
	equal(t, "reason", r.state().PauseReason, "wants a person")
}

func TestOperatorsPauseHoldsARetryAndResumeRequeuesIt(t *testing.T) {
	broken := true
	r := manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		if broken {
			return errBroken
		}
		return parrot(ctx, t)
	})})
	r.say("hi")
	r.pass(3 * time.Second)
	r.ok(r.Pause(r.ctx(), chat, time.Hour, ""))
	broken = false
	r.pass(time.Minute)
	r.wantFate("hi", "held")
	r.ok(r.Resume(r.ctx(), chat, debounce.ResumeOptions{Requeue: true}))
	r.pass(0)
	r.wantSent("hi")
}

func TestResumeRequeuesAHeldTurnThatHasNotEndedYet(t *testing.T) {
	var r *rig
	operator := sync.OnceFunc(func() {
		r.ok(r.Pause(r.ctx(), chat, time.Hour, ""))
		r.ok(r.Resume(r.ctx(), chat, debounce.ResumeOptions{Requeue: true}))
	})
	r = manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		operator()
		return parrot(ctx, t)
	})})
	r.say("hi")
	r.pass(3 * time.Second)
	r.wantSent("hi")
	r.wantFate("hi", "answered")
}

func TestNoticeThatTheHostRefusesHoldsUpNoOther(t *testing.T) {
	var mu sync.Mutex
	told := map[string]int{}
	r := manual(t, debounce.Config{Notify: func(_ context.Context, n agent.Notice) error {
		mu.Lock()
		defer mu.Unlock()
		if n.Subject == "b" {
			return errBroken
		}
		told[string(n.Kind)+" "+n.Subject]++
		return nil
	}})
	r.say("a", "b", "c")
	r.human("mine")
	r.pass(time.Minute)
	equal(t, "told", told, map[string]int{"paused ": 1, "unanswered a": 1, "unanswered c": 1})
}

func TestTwoBotsTalkingArePaused(t *testing.T) {
	r := manual(t, debounce.Config{Channel: window(0)})
	chatter := func(prefix string, n int, gap time.Duration) {
		for i := range n {
			r.say(fmt.Sprint(prefix, i))
			r.pass(gap)
		}
	}
	chatter("slow", 150, 9*time.Second) // exactly 100 in any 15 minutes
	equal(t, "paused", r.state().Paused, false)
	r.pass(time.Hour)
	chatter("fast", 101, 100*time.Millisecond)
	equal(t, "replies", len(r.sender.Sent()), 250)
	equal(t, "reason", r.state().PauseReason, debounce.ReasonTooManyTurns)
	equal(t, "notices", len(r.noticed(agent.NoticePaused)), 1)
	r.ok(r.Resume(r.ctx(), chat, debounce.ResumeOptions{Requeue: true}))
	r.pass(0)
	r.wantFate("fast100", "answered")
}
