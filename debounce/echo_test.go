package debounce_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
)

func echo(id, text string) agent.Message {
	m := message(agent.FromHuman, text)
	m.ID = id
	return m
}

func TestEchoIsKnownByIdOrKey(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		r.say("hi")
		r.pass(time.Minute)
		byKey := echo("other", "hi")
		byKey.EchoOf = r.sender.Sent()[0].Key
		r.ok(r.Receive(r.ctx(), echo("sent-1", "hi")))
		r.ok(r.Receive(r.ctx(), byKey))
		r.wantPause(0)
		r.wantHistory("contact: hi", "agent: hi")

		r.ok(r.Receive(r.ctx(), echo("typed", "hi"))) // equal text is not enough
		r.wantPause(time.Hour)
	})
}

func TestHumanMessageDuringASend(t *testing.T) {
	for name, tc := range map[string]struct {
		arrives agent.Message
		ids     []string
		err     error
		pauses  bool
	}{
		"is a piece of it":              {arrives: echo("p2", "fir"), ids: []string{"p1", "p2"}},
		"has another id":                {arrives: echo("x", "first"), ids: []string{"p1"}, pauses: true},
		"equals a send that is unknown": {arrives: echo("x", "first"), err: errBroken},
		"differs from an unknown":       {arrives: echo("x", "mine"), err: errBroken, pauses: true},
		"equals a rejected send":        {arrives: echo("x", "first"), err: agent.ErrRejected, pauses: true},
	} {
		t.Run(name, func(t *testing.T) {
			var r *rig
			var second error
			r = manual(t, debounce.Config{
				Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
					_ = t.Reply(ctx, "first") // its outcome is the test's to choose
					second = t.Reply(ctx, "second")
					return nil
				}),
				Sender: agent.SenderFunc(func(ctx context.Context, m agent.Outgoing) ([]string, error) {
					if m.Text == "second" {
						return nil, nil
					}
					wantErr(t, "Receive", r.Receive(ctx, tc.arrives), nil)
					return tc.ids, tc.err
				}),
			})
			r.say("hi")
			r.pass(3 * time.Second)
			if tc.pauses {
				r.wantPause(time.Hour)
				wantErr(t, "the second send", second, agent.ErrHeld)
				r.wantHistory("contact: hi", "agent: first", "human: "+tc.arrives.Text)
			} else {
				r.wantPause(0)
				r.wantHistory("contact: hi", "agent: first", "agent: second")
			}
		})
	}
}

func TestLateEchoOfAnUnknownSendIsKnownOnceByText(t *testing.T) {
	r := manual(t, debounce.Config{Sender: agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) { return nil, errBroken })})
	r.say("hi")
	r.pass(time.Minute)
	r.ok(r.Receive(r.ctx(), echo("a", "hi")))
	r.wantPause(0)
	r.ok(r.Receive(r.ctx(), echo("b", "hi")))
	r.wantPause(time.Hour)
}

func TestUnknownSendStopsPassingForAHumansEqualText(t *testing.T) {
	for name, meanwhile := range map[string]func(r *rig, key string){
		"after a day": func(r *rig, _ string) { r.pass(day) },
		"after its echo by key": func(r *rig, key string) {
			m := echo("a", "hi")
			m.EchoOf = key
			r.ok(r.Receive(r.ctx(), m))
		},
	} {
		t.Run(name, func(t *testing.T) {
			var key string
			r := manual(t, debounce.Config{Sender: agent.SenderFunc(func(_ context.Context, m agent.Outgoing) ([]string, error) {
				key = m.Key
				return nil, errBroken
			})})
			r.say("hi")
			r.pass(time.Minute)
			meanwhile(r, key)
			r.wantPause(0)
			r.ok(r.Receive(r.ctx(), echo("b", "hi")))
			r.wantPause(time.Hour)
		})
	}
}

func TestEchoOfASlowSendIsKnownByTextAfterTenSeconds(t *testing.T) {
	var r *rig
	r = manual(t, debounce.Config{Sender: agent.SenderFunc(func(ctx context.Context, m agent.Outgoing) ([]string, error) {
		wantErr(t, "Receive", r.Receive(ctx, echo("p1", m.Text)), nil)
		r.clock.Advance(10 * time.Second)
		r.wantPause(0)
		return []string{"p1"}, nil
	})})
	r.say("hi")
	r.pass(time.Minute)
	r.wantPause(0)
	r.wantHistory("contact: hi", "agent: hi")
}

func TestLaterSendsWaitTenSecondsAtMostForAProvisionalMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		second := make(chan error, 1)
		r := running(t, newMemory(), debounce.Config{
			Channel: window(0),
			Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
				time.AfterFunc(2*time.Second, func() { second <- t.Reply(ctx, "second") })
				return t.Reply(ctx, "slow")
			}),
			Sender: agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) {
				time.Sleep(30 * time.Second)
				return []string{"p1"}, nil
			}),
		})
		r.say("hi")
		r.pass(time.Second)
		r.human("mine")
		r.pass(9900 * time.Millisecond)
		equal(t, "sends that have stopped waiting", len(second), 0)
		r.pass(200 * time.Millisecond)
		equal(t, "sends that have stopped waiting", len(second), 1)
		wantErr(t, "the second send", <-second, agent.ErrHeld)
		r.wantPause(time.Hour - 10100*time.Millisecond)
		r.pass(time.Minute)
		equal(t, "the slow send", r.history(chat)[1].Effect.Status, agent.StatusDone)
	})
}
