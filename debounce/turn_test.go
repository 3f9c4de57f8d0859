package debounce_test

import (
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

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/debounce"
)

// counter returns a write that answers with how often it has run.
func counter(runs *atomic.Int64) agent.Action {
	return agent.Action{Name: "book", Run: func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return json.Marshal(runs.Add(1))
	}}
}

// slow returns an agent that thinks for a while and then answers.
func slow(d time.Duration) agent.Func {
	return func(ctx context.Context, t *agent.Turn) error {
		select {
		case <-time.After(d):
			return parrot(ctx, t)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestInputDuringATurnIsAnsweredNextWithTheReplyInView(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var histories [][]string
		cfg := debounce.Config{Channel: window(0), Sender: &agenttest.Sender{}, Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			time.Sleep(time.Minute) // four leases
			entries, err := t.History(ctx, 10)
			histories = append(histories, lines(entries))
			return errors.Join(err, parrot(ctx, t))
		})}
		a := running(t, newMemory(), cfg)
		b := running(t, a.store, cfg)
		a.say("one")
		a.pass(time.Second)
		b.say("two")
		a.say("three")
		a.pass(3 * time.Minute)
		b.say("four")
		a.pass(3 * time.Minute)
		equal(t, "histories", histories, [][]string{
			nil,
			{"contact: one", "agent: one"},
			{"contact: one", "agent: one", "contact: two", "contact: three", "agent: two\nthree"},
		})
	})
}

func TestRetryKeepsItsTurnAndReplaysItsEffects(t *testing.T) {
	var runs atomic.Int64
	var attempts []string
	cfg := debounce.Config{
		Resolve: func(context.Context, agent.Ref) (debounce.Route, error) {
			return debounce.Route{Release: fmt.Sprint("v", len(attempts))}, nil
		},
		Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			attempts = append(attempts, fmt.Sprint(t.ID[16:], " ", t.Release, " ", t.Text(), " ", len(t.Earlier)))
			input := []string{`{"a":1,"b":2}`, `{"b": 2.0, "a": 1}`}[t.Attempt%2]
			first, err1 := t.Call(ctx, counter(&runs), json.RawMessage(input))
			second, err2 := t.Call(ctx, counter(&runs), json.RawMessage(input))
			if err := errors.Join(err1, err2, t.Reply(ctx, fmt.Sprintf("%s and %s", first, second))); err != nil {
				return err
			}
			if t.Attempt == 1 {
				panic("after the reply")
			}
			return nil
		}),
	}
	onEachStore(t, cfg, func(r *rig) {
		runs.Store(0)
		attempts = nil
		r.say("hi")
		r.pass(3 * time.Second)
		r.say("later")
		equal(r.t, "last error", r.state().LastError, "panic: after the reply")
		r.pass(time.Second)
		equal(r.t, "attempts", attempts, []string{"-t1 v0 hi 0", "-t1 v0 hi 3"})
		r.wantSent("1 and 2")
		r.wantFate("hi", "answered")
	})
}

func TestRewordedRetryRepeatsNothing(t *testing.T) {
	var runs atomic.Int64
	var refusals []error
	r := manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		_, write := t.Call(ctx, counter(&runs), fmt.Appendf(nil, "%d", t.Attempt))
		reply := t.Reply(ctx, fmt.Sprint("wording ", t.Attempt))
		if t.Attempt > 1 {
			refusals = append(refusals, write, reply)
		}
		return errBroken
	})})
	r.say("hi")
	r.pass(time.Minute)
	r.wantSent("wording 1")
	equal(t, "writes", runs.Load(), 1)
	equal(t, "refusals", len(refusals), 4)
	for _, err := range refusals {
		wantErr(t, "a reworded effect", err, agent.ErrDiverged)
	}
}

func TestFailedTurnIsReportedAndCanBeRequeued(t *testing.T) {
	var runs atomic.Int64
	var began []time.Duration
	var broken bool
	cfg := debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		if t.Text() != "hi" {
			return parrot(ctx, t)
		}
		began = append(began, t.Now.Sub(monday))
		if _, err := t.Call(ctx, counter(&runs), nil); err != nil || broken {
			return errBroken
		}
		return parrot(ctx, t)
	})}
	onEachStore(t, cfg, func(r *rig) {
		runs.Store(0)
		began, broken = nil, true
		r.say("hi")
		r.pass(time.Minute)
		equal(r.t, "attempts", began, []time.Duration{3 * time.Second, 4 * time.Second, 6 * time.Second})
		f, err := r.Fate(r.ctx(), chat, "hi")
		r.ok(err)
		equal(r.t, "fate", f, debounce.Fate{State: debounce.Failed, Reason: "broken", Turn: r.state().Failed[0]})
		equal(r.t, "notices", r.noticed(agent.NoticeFailed), []string{f.Turn})
		equal(r.t, "listed", r.listed(debounce.OnlyFailed), []agent.Ref{chat})

		r.say("the conversation goes on")
		r.pass(day)
		broken = false
		r.ok(r.Requeue(r.ctx(), chat, f.Turn))
		wantErr(r.t, "a second requeue", r.Requeue(r.ctx(), chat, f.Turn), agent.ErrNotFound)
		r.pass(0)
		r.wantSent("the conversation goes on", "hi")
		r.wantFate("hi", "answered")
		equal(r.t, "writes", runs.Load(), 1)
		equal(r.t, "listed", r.listed(debounce.OnlyFailed), nil)
	})
}

func TestRetryIsDroppedIfItIsStaleOrTheConversationIsOff(t *testing.T) {
	for reason, gap := range map[string]time.Duration{debounce.ReasonStale: 6 * time.Hour, "closed": time.Second} {
		off, attempts := "", 0
		r := manual(t, debounce.Config{
			Resolve: func(context.Context, agent.Ref) (debounce.Route, error) { return debounce.Route{Off: off}, nil },
			Agent:   agent.Func(func(context.Context, *agent.Turn) error { attempts++; return errBroken }),
		})
		r.say("hi")
		r.pass(3 * time.Second)
		r.wantFate("hi", "pending")
		if reason != debounce.ReasonStale {
			off = reason
		}
		r.clock.Advance(gap)
		r.pass(0)
		r.wantFate("hi", "ignored:"+reason)
		equal(t, "attempts", attempts, 1)
	}
}

func TestFatesAreObservedThroughAFailureAndItsRequeue(t *testing.T) {
	var changes []string
	broken := true
	r := manual(t, debounce.Config{
		Agent: agent.Func(func(context.Context, *agent.Turn) error {
			if broken {
				return errBroken
			}
			return nil
		}),
		OnFate: func(c debounce.FateChange) {
			changes = append(changes, fmt.Sprint(c.From.State, ">", c.To.State, " ", c.Messages))
			panic("which does no harm")
		},
	})
	r.say("a", "b")
	r.pass(time.Minute)
	turn := r.state().Failed[0]
	r.human("mine")
	wantErr(t, "Requeue in a pause", r.Requeue(r.ctx(), chat, turn), agent.ErrConflict)
	r.pass(time.Hour)
	broken = false
	r.ok(r.Requeue(r.ctx(), chat, turn))
	r.pass(0)
	equal(t, "changes", changes, []string{">pending 1", ">pending 1", "pending>failed 2", "failed>pending 2", "pending>answered 2"})
}

func TestTimeoutFailsEvenAnAgentThatIgnoresIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		late := make(chan error, 3)
		r := running(t, newMemory(), debounce.Config{Limits: debounce.Limits{Timeout: time.Minute}, Agent: agent.Func(func(_ context.Context, t *agent.Turn) error {
			time.Sleep(time.Hour)
			late <- t.Reply(context.Background(), "too late")
			return nil
		})})
		r.say("hi")
		r.pass(4 * time.Minute)
		r.wantFate("hi", "failed")
		r.pass(time.Hour)
		r.wantSent()
		for range 3 {
			if <-late == nil {
				t.Error("an abandoned attempt could still reply")
			}
		}
	})
}

func TestCrashedTurnIsTakenOverWithinItsLeaseAndFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := newMemory()
		cut := &link{Store: shared}
		late := make(chan error, 1)
		a := running(t, cut, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			<-ctx.Done()
			late <- context.Cause(ctx)
			return parrot(context.Background(), t)
		})})
		a.say("hi")
		a.pass(4 * time.Second)
		cut.down.Store(true)
		attempt := 0
		b := running(t, shared, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			attempt = t.Attempt
			return parrot(ctx, t)
		})})
		b.pass(13 * time.Second)
		b.wantSent()
		b.pass(time.Second)
		b.wantSent("hi")
		equal(t, "attempt", attempt, 2)
		wantErr(t, "cause", <-late, agent.ErrFenced)
		cut.down.Store(false)
		a.pass(time.Minute)
		a.wantSent()
	})
}

// The process was frozen, so no timer of its own has told it that the lease is gone.
func TestNewerLeaseFencesATurnThatHasNotNoticed(t *testing.T) {
	var a, b *rig
	a = manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, turn *agent.Turn) error {
		b.pass(15 * time.Second)
		wantErr(t, "the reply", parrot(ctx, turn), agent.ErrFenced)
		return nil
	})})
	b = newRig(t, a.store, debounce.Config{})
	a.say("hi")
	a.pass(3 * time.Second)
	a.wantSent()
	b.wantSent("hi")
	a.wantFate("hi", "answered")
}

func TestSendInterruptedByACrashIsUnknownUntilItsAnswerComes(t *testing.T) {
	var a, b *rig
	a = manual(t, debounce.Config{Sender: agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) {
		b.pass(time.Minute)
		equal(t, "unknown", lines(b.state().Unknown), []string{"agent: hi"})
		equal(t, "notices", len(b.noticed(agent.NoticeUnknown)), 1)
		return []string{"p1"}, nil
	})})
	b = newRig(t, a.store, debounce.Config{})
	a.say("hi")
	a.pass(3 * time.Second)
	b.wantSent()
	equal(t, "listed", a.listed(debounce.OnlyUnknown), nil)
	equal(t, "the late result", string(a.history(chat)[1].Effect.Output), `["p1"]`)
}

func TestUnknownWriteIsReportedAndNeverRepeated(t *testing.T) {
	runs := 0
	cfg := debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		_, err := t.Call(ctx, agent.Action{Name: "pay", Run: func(context.Context, json.RawMessage) (json.RawMessage, error) {
			runs++
			return nil, context.DeadlineExceeded
		}}, nil)
		if t.Attempt == 1 || !errors.Is(err, agent.ErrUnknown) {
			return errBroken
		}
		return t.Reply(ctx, "we will check")
	})}
	onEachStore(t, cfg, func(r *rig) {
		runs = 0
		r.say("pay")
		r.pass(90 * day)
		r.wantSent("we will check")
		equal(r.t, "runs", runs, 1)
		equal(r.t, "listed", r.listed(debounce.OnlyUnknown), []agent.Ref{chat})
		id := r.noticed(agent.NoticeUnknown)[0]
		r.ok(r.ResolveUnknown(r.ctx(), chat, id, true))
		wantErr(r.t, "resolving twice", r.ResolveUnknown(r.ctx(), chat, id, false), agent.ErrNotFound)
		equal(r.t, "listed", r.listed(debounce.OnlyUnknown), nil)
		r.wantHistory("contact: pay", "call: pay done", "agent: we will check")
	})
}

// put returns an idempotent write.
func put(run func(ctx context.Context) error) agent.Action {
	return agent.Action{Name: "put", Idempotent: true, Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		return nil, run(ctx)
	}}
}

func TestIdempotentWriteThatWasCutShortMayHaveHappened(t *testing.T) {
	cut, notSent := context.DeadlineExceeded, &agent.NotSentError{}
	for name, tc := range map[string]struct {
		answers []error
		rewords bool
		status  string
	}{
		"a retry finds out":           {answers: []error{cut, nil}, status: "done"},
		"no retry does":               {answers: []error{cut, cut, cut}, status: "unknown"},
		"later tries do not leave":    {answers: []error{cut, notSent, notSent}, status: "unknown"},
		"a reworded retry is refused": {answers: []error{cut}, rewords: true, status: "unknown"},
	} {
		t.Run(name, func(t *testing.T) {
			runs := 0
			r := manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
				var input []byte
				if tc.rewords {
					input = fmt.Append(nil, t.Attempt)
				}
				_, err := t.Call(ctx, put(func(context.Context) error { runs++; return tc.answers[min(runs, len(tc.answers))-1] }), input)
				return err
			})})
			r.say("hi")
			r.pass(time.Minute)
			equal(t, "runs", runs, len(tc.answers))
			r.wantHistory("contact: hi", "call: put "+tc.status)
			equal(t, "reported", len(r.noticed(agent.NoticeUnknown)) == 1, tc.status == "unknown")
		})
	}
}

func TestFencedAttemptCannotTakeBackTheWriteOfTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := debounce.Config{Channel: window(0), Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			_, err := t.Call(ctx, put(func(ctx context.Context) error {
				time.Sleep(20 * time.Second)
				return ctx.Err()
			}), nil)
			return err
		})}
		cut := &link{Store: newMemory()}
		a := running(t, cut, cfg)
		a.say("hi")
		a.pass(time.Second)
		cut.down.Store(true)
		b := running(t, cut.Store, cfg)
		b.pass(17 * time.Second)
		cut.down.Store(false)
		b.pass(time.Minute)
		b.wantHistory("contact: hi", "call: put done")
	})
}

func TestRetryGetsTheSameBytesFromACall(t *testing.T) {
	look := agent.Action{Name: "look", Class: agent.Read, Run: func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return []byte(`{"z": 1.50, "shop": "A \u0026 B", "odd": "` + "\xff\u2028" + `"}` + "\n"), nil
	}}
	r := manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		out, err := t.Call(ctx, look, nil)
		if err = errors.Join(err, t.Reply(ctx, fmt.Sprintf("%q", out))); t.Attempt == 1 {
			return errBroken
		}
		return err
	})})
	r.say("hi")
	r.pass(time.Minute)
	r.wantFate("hi", "answered")
	equal(t, "replies", len(r.sender.Sent()), 1)
}

func TestSenderOutcomes(t *testing.T) {
	notSent := &agent.NotSentError{RetryAfter: 5 * time.Second}
	for name, tc := range map[string]struct {
		answers []error
		tries   []time.Duration
		fate    string
		unknown int
	}{
		"not sent":       {[]error{notSent, notSent, nil}, []time.Duration{0, 5 * time.Second, 10 * time.Second}, "answered", 0},
		"not for long":   {[]error{&agent.NotSentError{RetryAfter: 20 * time.Minute}, nil}, []time.Duration{0, 20 * time.Minute}, "answered", 0},
		"rejected":       {[]error{agent.ErrRejected}, []time.Duration{0}, "failed", 0},
		"an unexplained": {[]error{errBroken}, []time.Duration{0}, "failed", 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, keys := time.Now(), map[string]bool{}
				var tries []time.Duration
				r := running(t, newMemory(), debounce.Config{Channel: window(0), Sender: agent.SenderFunc(func(_ context.Context, m agent.Outgoing) ([]string, error) {
					tries, keys[m.Key] = append(tries, time.Since(start)), true
					return nil, tc.answers[len(tries)-1]
				})})
				r.say("hi")
				r.pass(21 * time.Minute)
				equal(t, "tries", tries, tc.tries)
				equal(t, "keys", len(keys), 1)
				r.wantFate("hi", tc.fate)
				r.wantHistory("contact: hi", "agent: hi")
				equal(t, "unknown", len(r.state().Unknown), tc.unknown)
			})
		})
	}
}

func TestSendToAnotherContactHappensOnceAndIsReportedThere(t *testing.T) {
	manager := agent.Ref{Tenant: chat.Tenant, Conversation: "manager"}
	tries := 0
	r := manual(t, debounce.Config{
		Sender: agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) { tries++; return nil, errBroken }),
		Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			_, err := t.Send(ctx, agent.Message{Conversation: manager.Conversation, Text: "a booking"})
			return err
		}),
	})
	r.say("hi")
	r.pass(time.Minute)
	equal(t, "tries", tries, 1)
	equal(t, "listed", r.listed(debounce.OnlyUnknown), []agent.Ref{manager})
	r.ok(r.ResolveUnknown(r.ctx(), manager, r.noticed(agent.NoticeUnknown)[0], false))
	equal(t, "status", r.history(manager)[0].Effect.Status, agent.StatusFailed)
}

func TestWriteThatItsCallerGaveUpBeforeItRanLeavesNoEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		l := &link{Store: newMemory(), committed: func() { time.Sleep(time.Second) }}
		r := running(t, l, debounce.Config{Agent: agent.Func(func(ctx context.Context, turn *agent.Turn) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second/2)
			defer cancel()
			_, err := turn.Call(ctx, counter(&runs), nil)
			wantErr(t, "the call", err, context.DeadlineExceeded)
			return nil
		})})
		r.say("hi")
		r.pass(time.Minute)
		equal(t, "runs", runs.Load(), 0)
		r.wantHistory("contact: hi")
	})
}

type typist struct {
	agenttest.Sender
	typed []agent.Ref
}

func (s *typist) Typing(_ context.Context, to agent.Ref) error {
	s.typed = append(s.typed, to)
	return nil
}

func TestTypingIsShownButNotJournalled(t *testing.T) {
	sender := &typist{}
	r := manual(t, debounce.Config{Sender: sender, Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error { return t.Typing(ctx) })})
	r.say("hi")
	r.pass(time.Minute)
	equal(t, "typed", sender.typed, []agent.Ref{chat})
	r.wantHistory("contact: hi")
}

func TestAutomationSendsOncePerId(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		var wg sync.WaitGroup
		for range 5 {
			wg.Go(func() {
				ids, err := r.Send(r.ctx(), message("", "your receipt"))
				wantErr(r.t, "Send", err, nil)
				equal(r.t, "ids", ids, []string{"sent-1"})
			})
		}
		wg.Wait()
		r.ok(r.Receive(r.ctx(), echo("sent-1", "your receipt")))
		r.pass(time.Hour)
		r.wantSent("your receipt")
		r.wantHistory("automation: your receipt")
	})
}

func TestAutomationSendThatNeverReturnsBecomesUnknown(t *testing.T) {
	var r *rig
	r = manual(t, debounce.Config{Sender: agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) {
		r.pass(2 * time.Minute)
		_, err := r.Send(r.ctx(), message("", "receipt"))
		wantErr(t, "a second Send", err, agent.ErrUnknown)
		return nil, nil
	})})
	_, err := r.Send(r.ctx(), message("", "receipt"))
	r.ok(err)
	equal(t, "notices", r.noticed(agent.NoticeUnknown), []string{"receipt"})
}

func TestAutomationSendGivenUpBeforeItLeftCanBeRepeated(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, hangUp := context.WithCancel(t.Context())
		r := newRig(t, &link{Store: newMemory(), committed: func() { hangUp(); time.Sleep(time.Millisecond) }}, debounce.Config{})
		_, err := r.Send(ctx, message("", "receipt"))
		wantErr(t, "the first Send", err, context.Canceled)
		_, err = r.Send(r.ctx(), message("", "receipt"))
		wantErr(t, "the second Send", err, nil)
		r.wantSent("receipt")
		r.wantHistory("automation: receipt")
	})
}

func TestOutage(t *testing.T) {
	for name, tc := range map[string]struct {
		failOpen bool
		length   time.Duration
		during   []string
	}{
		"short, and the reply waits":   {length: 8 * time.Second},
		"long, and it costs no try":    {length: 20 * time.Minute},
		"failing open sends the reply": {failOpen: true, length: 8 * time.Second, during: []string{"hi"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := &link{Store: newMemory()}
				r := running(t, l, debounce.Config{Agent: slow(2 * time.Second), FailOpen: tc.failOpen, Limits: debounce.Limits{Attempts: 1}})
				r.say("hi")
				r.pass(4 * time.Second)
				l.down.Store(true)
				wantErr(t, "Receive", r.Receive(r.ctx(), message(agent.FromContact, "refused")), agent.ErrUnavailable)
				r.pass(tc.length)
				r.wantSent(tc.during...)
				l.down.Store(false)
				r.pass(time.Minute)
				r.wantSent("hi")
				r.wantFate("hi", "answered")
			})
		})
	}
}

func TestFailingOpenGoesOnWhenTheStoreFailsDuringASend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, sender := &link{Store: newMemory()}, &agenttest.Sender{}
		r := running(t, l, debounce.Config{
			FailOpen: true, Channel: window(0),
			Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
				return errors.Join(t.Reply(ctx, "one"), t.Reply(ctx, "two"))
			}),
			Sender: agent.SenderFunc(func(ctx context.Context, m agent.Outgoing) ([]string, error) {
				l.down.Store(true)
				return sender.Send(ctx, m)
			}),
		})
		r.say("hi")
		r.pass(3 * time.Second)
		equal(t, "sent", sender.Texts(), []string{"one", "two"})
		l.down.Store(false)
		r.pass(time.Minute)
		r.wantFate("hi", "answered")
		equal(t, "the first send", r.history(chat)[1].Effect.Status, agent.StatusDone)
	})
}

func TestFailingOpenEndsWithTheLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{Store: newMemory()}
		r := running(t, l, debounce.Config{FailOpen: true, Agent: agent.Func(func(_ context.Context, t *agent.Turn) error {
			l.down.Store(true)
			time.Sleep(16 * time.Second)
			return parrot(context.Background(), t)
		})})
		r.say("hi")
		r.pass(time.Minute)
		r.wantSent()
	})
}

func TestFailingOpenRespectsAHoldThatIsKnown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &link{Store: newMemory()}
		r := running(t, l, debounce.Config{FailOpen: true, Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			<-ctx.Done()
			l.down.Store(true)
			defer l.down.Store(false)
			return parrot(context.Background(), t)
		})})
		r.say("hi")
		r.pass(4 * time.Second)
		r.human("mine")
		r.pass(time.Minute)
		r.wantSent()
		r.wantFate("hi", "held")
	})
}

func TestReplyRefusedAtShutdownIsNoAnswerEvenIfTheAgentSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := running(t, newMemory(), debounce.Config{Channel: window(0), Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			<-ctx.Done()
			_ = parrot(ctx, t) // the fault under test
			return nil
		})})
		a.say("hi")
		a.pass(0)
		a.stop()
		b := running(t, a.store, debounce.Config{})
		b.pass(0)
		b.wantSent("hi")
	})
}

func TestShutdownDrainsThenHandsInputBackAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := debounce.Limits{Attempts: 1}
		a := running(t, newMemory(), debounce.Config{Channel: window(0), Limits: limits, Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
			d, _ := time.ParseDuration(t.Text())
			return slow(d)(ctx, t)
		})})
		a.say("5m")
		a.ok(a.Receive(a.ctx(), agent.Message{Conversation: "quick", Text: "9s"}))
		a.pass(0)
		began := time.Now()
		a.stop()
		equal(t, "the shutdown", time.Since(began), 10*time.Second)
		a.wantSent("9s")

		b := running(t, a.store, debounce.Config{Limits: limits})
		b.pass(0)
		b.wantSent("5m")
	})
}

func TestConcurrencyIsBoundedAndShared(t *testing.T) {
	for name, tc := range map[string]struct {
		slots     int
		turn      time.Duration
		wantPeak  int64
		wantReply time.Duration
	}{
		"slow turns leave room":    {slots: 8, turn: 5 * time.Minute, wantPeak: 7, wantReply: 0},
		"a long queue takes turns": {slots: 1, turn: time.Second, wantPeak: 1, wantReply: 3 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var mu sync.Mutex
				var now, peak int64
				r := running(t, newMemory(), debounce.Config{Channel: window(0), Limits: debounce.Limits{Concurrency: tc.slots}, Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
					add := func(n int64) {
						mu.Lock()
						defer mu.Unlock()
						now += n
						peak = max(peak, now)
					}
					add(1)
					defer add(-1)
					if t.Tenant == "busy" {
						return slow(tc.turn)(ctx, t)
					}
					return nil
				})})
				for i := range 200 {
					r.ok(r.Receive(r.ctx(), agent.Message{Tenant: "busy", Conversation: fmt.Sprint(i), Text: "x"}))
				}
				r.pass(1500 * time.Millisecond)
				r.say("hi")
				r.pass(tc.wantReply)
				r.wantFate("hi", "answered")
				r.stop()
				equal(t, "peak", peak, tc.wantPeak)
			})
		})
	}
}

func TestNoticesAreRetriedWithTheSameId(t *testing.T) {
	var ids []string
	r := manual(t, debounce.Config{Notify: func(_ context.Context, n agent.Notice) error {
		switch ids = append(ids, n.ID); len(ids) {
		case 1:
			return errBroken
		case 2:
			panic("twice")
		}
		return nil
	}})
	r.human("mine")
	r.pass(day)
	equal(t, "deliveries", ids, []string{ids[0], ids[0], ids[0]})
}

func TestLogsHoldNoMessageText(t *testing.T) {
	var logged strings.Builder
	d, err := debounce.New(manual(t, debounce.Config{}).store, debounce.Config{
		Channel: window(0), Sender: &agenttest.Sender{}, Limits: debounce.Limits{Attempts: 1},
		Logger: slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Agent:  agent.Func(func(_ context.Context, t *agent.Turn) error { return errors.New("cannot parse " + t.Text()) }),
	})
	wantErr(t, "New", err, nil)
	wantErr(t, "Receive", d.Receive(t.Context(), agent.Message{Conversation: "c", Text: "my diagnosis"}), nil)
	_, err = d.RunDue(t.Context())
	wantErr(t, "RunDue", err, nil)
	if log := logged.String(); !strings.Contains(log, "kind=failed") || strings.Contains(log, "diagnosis") {
		t.Errorf("want the failure without the text, got:\n%s", log)
	}
}
