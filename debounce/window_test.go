package debounce_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
)

func window(d time.Duration) debounce.Channel { return debounce.Channel{Window: &d} }

func TestEachMessageRestartsTheWindow(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		for _, text := range []string{"hi", "I need", "a slot"} {
			r.say(text)
			r.pass(3*time.Second - time.Microsecond)
		}
		r.wantSent()
		r.wantFate("hi", "pending")
		r.pass(time.Microsecond)
		r.wantSent("hi\nI need\na slot")
		r.wantFate("hi", "answered")
	})
}

func TestWindowClosesBeforeAMessageOfTheSameInstant(t *testing.T) {
	r := manual(t, debounce.Config{})
	r.say("one")
	r.clock.Advance(3 * time.Second) // no worker has looked yet
	r.say("two")
	r.pass(0)
	r.wantSent("one")
	r.pass(3 * time.Second)
	r.wantSent("one", "two")
}

func TestWindowPrecedence(t *testing.T) {
	zero, five, nine := new(time.Duration(0)), new(5*time.Second), new(9*time.Second)
	for name, tc := range map[string]struct {
		channel  debounce.Channel
		override *time.Duration
		want     time.Duration
	}{
		"default":         {want: 3 * time.Second},
		"email":           {channel: debounce.Channel{Kind: agent.ChannelEmail}},
		"email, set":      {channel: debounce.Channel{Kind: agent.ChannelEmail, Window: five}, want: *five},
		"zero is a value": {channel: debounce.Channel{Window: zero}},
		"override":        {channel: debounce.Channel{Window: five}, override: nine, want: *nine},
		"zero override":   {channel: debounce.Channel{Window: five}, override: zero},
	} {
		t.Run(name, func(t *testing.T) {
			r := manual(t, debounce.Config{Resolve: func(context.Context, agent.Ref) (debounce.Route, error) {
				return debounce.Route{Channel: tc.channel}, nil
			}})
			r.ok(r.SetReplyDelay(r.ctx(), chat, tc.override))
			r.say("hi")
			equal(t, "window", r.state().Due.Sub(monday), tc.want)
		})
	}
}

func TestSettingsOutOfBoundsAreRefusedByName(t *testing.T) {
	for field, cfg := range map[string]debounce.Config{
		"Channel.Window is -1ms":     {Channel: window(-time.Millisecond)},
		"Channel.Window is 1m0.001s": {Channel: window(60_001 * time.Millisecond)},
		"Channel.Pause is 59s":       {Channel: debounce.Channel{Pause: 59 * time.Second}},
		"Channel.Pause is 168h1m":    {Channel: debounce.Channel{Pause: 10_081 * time.Minute}},
		"Retention":                  {Limits: debounce.Limits{Retention: 6 * day}},
		"Concurrency":                {Limits: debounce.Limits{Concurrency: -1}},
		"Sender":                     {Agent: parrot},
	} {
		_, err := debounce.New(newMemory(), cfg)
		if wantErr(t, field, err, agent.ErrInvalid); err != nil && !strings.Contains(err.Error(), field) {
			t.Errorf("error %q does not say %q", err, field)
		}
	}
	r := manual(t, debounce.Config{})
	wantErr(t, "reply delay", r.SetReplyDelay(r.ctx(), chat, new(61*time.Second)), agent.ErrInvalid)
}

func TestAgentSetsItsReplyDelay(t *testing.T) {
	var r *rig
	var refused error
	r = manual(t, debounce.Config{Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		_, refused = t.Call(ctx, r.ReplyDelayAction(), json.RawMessage(`{"delayMs": 60001}`))
		_, err := t.Call(ctx, r.ReplyDelayAction(), json.RawMessage(t.Text()))
		return err
	})})
	r.say(`{"delayMs": 8000}`)
	r.pass(3 * time.Second)
	wantErr(t, "too long a delay", refused, agent.ErrInvalid)
	equal(t, "override", r.state().ReplyDelay, new(8*time.Second))
	r.say(`{"delayMs": null}`)
	r.pass(7 * time.Second)
	equal(t, "pending", r.state().Pending, 1)
	r.pass(time.Second)
	equal(t, "override", r.state().ReplyDelay, nil)
}

func TestOnlyAdjacentTextOfOneSpeakerIsJoined(t *testing.T) {
	var got []agent.Entry
	r := manual(t, debounce.Config{Agent: agent.Func(func(_ context.Context, t *agent.Turn) error {
		got = t.Input
		return nil
	})})
	photo := message(agent.FromContact, "this one")
	photo.Parts = []agent.Part{{Kind: agent.PartFile, URL: "media/1", MIMEType: "image/jpeg"}}
	photo.SentAt, photo.Metadata = monday.Add(-time.Second), map[string]string{"trace": "7"}
	other := message(agent.FromContact, "me too")
	other.Speaker = "second"

	r.say("a", "b")
	r.ok(r.Receive(r.ctx(), photo))
	r.say("c")
	r.ok(r.Receive(r.ctx(), other))
	r.wake("shipped")
	r.say("d", "e")
	r.pass(time.Minute)
	equal(t, "input", lines(got), []string{"contact: a\nb", "contact: this one", "contact: c", "contact: me too", "automation: shipped", "contact: d\ne"})
	equal(t, "the photo", got[1].Message, photo)
}

func TestSteadyTypingCannotStarveTheContact(t *testing.T) {
	for _, tc := range []struct{ window, maxWait, want time.Duration }{
		{3 * time.Second, 0, time.Minute},
		{20 * time.Second, 0, 100 * time.Second},
		{3 * time.Second, 10 * time.Second, 10 * time.Second},
	} {
		r := manual(t, debounce.Config{Channel: window(tc.window), Limits: debounce.Limits{MaxWait: tc.maxWait}})
		for i := 0; len(r.sender.Sent()) == 0 && i < 90; i++ {
			if i%2 == 0 {
				r.say(fmt.Sprint(i))
			} else {
				r.ok(r.Typing(r.ctx(), chat))
			}
			r.pass(2 * time.Second)
		}
		equal(t, "the wait", r.clock.Now().Sub(monday), tc.want)
	}
}

func TestHundredPendingMessagesStartATurn(t *testing.T) {
	r := manual(t, debounce.Config{})
	for i := range 100 {
		r.pass(time.Millisecond)
		r.wantSent()
		r.say(fmt.Sprint(i))
	}
	r.pass(0)
	equal(t, "replies", len(r.sender.Sent()), 1)
}

func TestTypingRestartsOnlyAnOpenWindow(t *testing.T) {
	r := manual(t, debounce.Config{})
	r.ok(r.Typing(r.ctx(), chat))
	equal(t, "conversations", r.listed(debounce.All), nil)
	r.say("hi")
	r.pass(2 * time.Second)
	r.ok(r.Typing(r.ctx(), chat))
	r.pass(2 * time.Second)
	r.wantSent()
	r.clock.Advance(time.Second)
	r.ok(r.Typing(r.ctx(), chat))
	r.pass(0)
	r.wantSent("hi")
}

func TestUrgentMessageClosesTheWindowForGood(t *testing.T) {
	r := manual(t, debounce.Config{})
	urgent := message(agent.FromContact, "help")
	urgent.Urgent = true
	r.say("hi")
	r.ok(r.Receive(r.ctx(), urgent))
	r.clock.Advance(time.Millisecond)
	r.say("now")
	r.pass(0)
	r.wantSent("hi\nhelp\nnow")
}

func TestRedeliveriesAreDropped(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() { wantErr(r.t, "Receive", r.Receive(r.ctx(), message(agent.FromContact, "hi")), nil) })
		}
		wg.Wait()
		r.pass(7 * day)
		r.say("hi")
		r.pass(time.Minute)
		r.wantSent("hi")

		r.human("I am here")
		r.human("I am here")
		r.wantPause(time.Hour)
	})
}

func TestIdsFromDifferentSourcesDoNotCollide(t *testing.T) {
	r := manual(t, debounce.Config{})
	r.say("hi")
	r.pass(time.Minute)
	r.say("sent-1") // the id that the sender gave the reply
	r.wake("hi")
	elsewhere := message(agent.FromContact, "hi")
	elsewhere.Tenant, elsewhere.Conversation = "clinic\x00\x01c", "\x00"
	r.ok(r.Receive(r.ctx(), elsewhere))
	r.pass(time.Minute)
	equal(t, "replies", len(r.sender.Sent()), 3)
	equal(t, "conversations", r.listed(debounce.All), []agent.Ref{chat})
	r.wantHistory("contact: hi", "agent: hi", "contact: sent-1", "automation: hi", "agent: sent-1\nhi")
}

func TestIntakeNeedsNoAgent(t *testing.T) {
	r := manual(t, debounce.Config{})
	intake, err := debounce.New(r.store, debounce.Config{})
	r.ok(err)
	r.ok(intake.Receive(r.ctx(), message(agent.FromContact, "hi")))
	wantErr(t, "Run", intake.Run(r.ctx()), agent.ErrInvalid)
	r.pass(3 * time.Second)
	r.wantSent("hi")
}

func TestImportStartsNoTurnAndNoPause(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		old := []agent.Message{message(agent.FromHuman, "welcome")}
		for i := range 600 {
			old = append(old, message(agent.FromContact, fmt.Sprint(i)))
		}
		r.ok(r.Import(r.ctx(), old...))
		r.ok(r.Import(r.ctx(), old...))
		r.pass(time.Minute)
		r.wantSent()
		r.wantPause(0)
		r.wantFate("599", "ignored:not_input")
		history := r.history(chat)
		equal(r.t, "entries", len(history), 601)
		equal(r.t, "the last", history[600].Text, "599")
	})
}

func TestBadMessagesAreRefusedWhole(t *testing.T) {
	r := manual(t, debounce.Config{})
	for cause, tc := range map[string]struct {
		spoil func(*agent.Message)
		want  error
	}{
		"conversation is empty": {func(m *agent.Message) { m.Conversation = "" }, agent.ErrInvalid},
		"id has 257 bytes":      {func(m *agent.Message) { m.ID = strings.Repeat("x", 257) }, agent.ErrInvalid},
		"author":                {func(m *agent.Message) { m.Author = "user" }, agent.ErrInvalid},
		"text is not valid":     {func(m *agent.Message) { m.Text = "\xff" }, agent.ErrInvalid},
		"parts[0] has no kind":  {func(m *agent.Message) { m.Parts = []agent.Part{{}} }, agent.ErrInvalid},
		"message has 262145":    {func(m *agent.Message) { m.Text = strings.Repeat("x", 256<<10+1) }, agent.ErrTooLarge},
		"metadata has":          {func(m *agent.Message) { m.Metadata = map[string]string{"k": strings.Repeat("x", 16<<10)} }, agent.ErrTooLarge},
	} {
		m := message(agent.FromContact, "hi")
		tc.spoil(&m)
		err := r.Receive(r.ctx(), m)
		if wantErr(t, cause, err, tc.want); err != nil && !strings.Contains(err.Error(), cause) {
			t.Errorf("error %q does not say %q", err, cause)
		}
	}
	equal(t, "conversations", r.listed(debounce.All), nil)
}

func TestLongestIdsAndTextFitEveryStore(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		id, text := strings.Repeat("\x00", 256), strings.Repeat("\x01", 256<<10)
		r.ok(r.Receive(r.ctx(), agent.Message{Tenant: id, Conversation: id, ID: id, Text: text}))
		r.pass(time.Minute)
		equal(r.t, "the reply is the text", len(r.sender.Sent()) == 1 && r.sender.Texts()[0] == text, true)
	})
}

func TestFullQueueRefusesOnlyTheContact(t *testing.T) {
	r := manual(t, debounce.Config{Limits: debounce.Limits{MaxPending: 2}})
	r.say("a", "b", "a")
	wantErr(t, "a third", r.Receive(r.ctx(), message(agent.FromContact, "c")), agent.ErrLimit)
	r.wake("shipped")
	r.human("hello")
	r.say("c")
	r.wantFate("c", "ignored:paused")
}

func TestPendingInputExpiresMessageByMessage(t *testing.T) {
	onEachStore(t, debounce.Config{}, func(r *rig) {
		r.say("old")
		r.clock.Advance(time.Microsecond)
		r.say("young")
		r.clock.Advance(6*time.Hour - time.Microsecond)
		r.pass(0)
		r.wantSent("young")
		r.wantFate("old", "ignored:stale_queue_expired")
		r.wantFate("young", "answered")

		r.say("alone")
		r.wake("event")
		r.clock.Advance(6 * time.Hour)
		r.pass(0)
		r.wantSent("young")
		r.wantFate("alone", "ignored:stale_queue_expired")
		r.wantFate("event", "ignored:stale_queue_expired")
	})
}

func TestWakeHasNoWindowButJoinsOne(t *testing.T) {
	r := manual(t, debounce.Config{})
	r.wake("shipped")
	r.wake("shipped")
	r.pass(0)
	r.wantSent("shipped")
	r.say("where is it")
	r.wake("delivered")
	r.pass(2 * time.Second)
	r.wantSent("shipped")
	r.pass(time.Second)
	r.wantSent("shipped", "where is it\ndelivered")
}

func TestHostRoutesEachConversation(t *testing.T) {
	var seen agent.Contact
	route := debounce.Route{Release: "v7", Contact: agent.Contact{Phone: "+100"}, Agent: agent.Func(func(ctx context.Context, t *agent.Turn) error {
		seen = t.Contact
		return t.Reply(ctx, "routed")
	})}
	var lookup error
	r := manual(t, debounce.Config{Resolve: func(context.Context, agent.Ref) (debounce.Route, error) { return route, lookup }})
	r.say("on")
	r.pass(time.Minute)
	f, err := r.Fate(r.ctx(), chat, "on")
	r.ok(err)
	equal(t, "release", f.Release, "v7")
	equal(t, "contact", seen, route.Contact)

	r.say("in the window")
	route.Off = "unpaid"
	r.say("off")
	r.wantFate("off", "ignored:unpaid")
	r.pass(time.Minute)
	r.wantFate("in the window", "ignored:unpaid")

	route.Off = ""
	r.say("retried")
	lookup = errBroken
	wantErr(t, "Receive", r.Receive(r.ctx(), message(agent.FromContact, "refused")), errBroken)
	r.pass(3 * time.Second)
	lookup = nil
	r.pass(time.Second)
	r.wantSent("routed", "routed")
}
