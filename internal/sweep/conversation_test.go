package sweep

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/monitor"
)

const window = 3 * time.Second

var conversationPoints = []point{
	{"Receive", func(w *world) func() { return w.receiving(w.message(w.anyRef(), w.text())) }},
	{"Receive:duplicate", func(w *world) func() {
		m := w.message(w.anyRef(), w.text())
		m.ID = "first"
		return w.receiving(m)
	}},
	{"Receive:takeover", func(w *world) func() {
		m := w.message(w.typed(w.newRef()), w.text())
		m.Author = agent.FromHuman
		return w.receiving(m)
	}},
	{"Typing", func(w *world) func() {
		ref := w.typed(w.newRef())
		w.clock.Advance(time.Millisecond)
		return func() { expect.OK(w.Typing(w.ctx, ref)) }
	}},
	{"Wake", func(w *world) func() {
		m := w.message(w.anyRef(), w.text())
		return func() { expect.OK(w.Wake(w.ctx, m)) }
	}},
	{"Send", func(w *world) func() {
		m := w.message(w.anyRef(), w.text())
		return func() { expect.Must(w.Send(w.ctx, m)) }
	}},
	{"Import", func(w *world) func() {
		past := w.dialogue(w.newRef(), erased)
		return func() { expect.OK(w.Import(w.ctx, past...)) }
	}},

	{"RunDue:idle", func(w *world) func() { return w.pass(0, 0) }},
	{"RunDue:fragments", func(w *world) func() { w.typed(w.newRef()); return w.pass(window, 1) }},
	{"RunDue:history", func(w *world) func() { w.say(w.long, w.phrase(words)); return w.pass(window, 1) }},
	{"RunDue:tool", func(w *world) func() { w.say(w.newRef(), "look up "+w.text()); return w.pass(window, 1) }},
	{"RunDue:conversations", func(w *world) func() {
		return w.pass(window, len(times(w, burst, func(int) string { return w.say(w.newRef(), w.phrase(words)) })))
	}},
	{"Run:urgent", func(w *world) func() {
		m := w.message(w.newRef(), w.text())
		m.Urgent = true
		ctx, stop := context.WithCancel(w.ctx)
		done := make(chan error)
		go func() { done <- w.Run(ctx) }()
		w.after = func() { stop(); expect.OK(<-done) }
		w.replied = make(chan struct{}, 1)
		return func() { expect.OK(w.Receive(w.ctx, m)); <-w.replied }
	}},
	{"Backlog", just(func(w *world) { expect.Must(w.Backlog(w.ctx)) })},

	{"State", just(func(w *world) { expect.Must(w.State(w.ctx, w.long)) })},
	{"Fate", just(func(w *world) { want(expect.Must(w.Fate(w.ctx, w.anyRef(), "first")).State, debounce.Answered) })},
	{"History", just(func(w *world) { listed(w.History(w.ctx, w.long, agent.Page{})) })},
	{"Conversations", just(func(w *world) { listed(w.Conversations(w.ctx, tenant, debounce.All, agent.Page{})) })},
	{"Pause", func(w *world) func() {
		ref := w.typed(w.newRef())
		return func() { expect.OK(w.Pause(w.ctx, ref, day, "sweep")) }
	}},
	{"Conversations:paused", func(w *world) func() {
		expect.OK(w.Pause(w.ctx, w.newRef(), day, "sweep"))
		return func() { listed(w.Conversations(w.ctx, tenant, debounce.OnlyPaused, agent.Page{})) }
	}},
	{"Resume", func(w *world) func() {
		ref := w.newRef()
		expect.OK(w.Pause(w.ctx, ref, day, "sweep"))
		w.typed(ref)
		return func() { expect.OK(w.Resume(w.ctx, ref, debounce.ResumeOptions{Requeue: true})) }
	}},
	{"SetReplyDelay", just(func(w *world) {
		expect.OK(w.SetReplyDelay(w.ctx, w.anyRef(), new(time.Duration(w.rand.IntN(3000))*time.Millisecond)))
	})},
	{"PauseAction", func(w *world) func() { return w.inTurn(w.PauseAction(), `{"minutes": 600}`) }},
	{"ReplyDelayAction", func(w *world) func() { return w.inTurn(w.ReplyDelayAction(), `{"delayMs": 1500}`) }},
	{"Requeue", func(w *world) func() {
		ref := w.newRef()
		id := w.say(ref, "fail")
		w.pass(window, 0)()
		turn := expect.Must(w.Fate(w.ctx, ref, id)).Turn
		return func() { expect.OK(w.Requeue(w.ctx, ref, turn)) }
	}},
	{"ResolveUnknown", func(w *world) func() {
		ref := w.newRef()
		_, err := w.Send(w.ctx, w.message(ref, "lost "+w.text()))
		want(errors.Is(err, agent.ErrUnknown), true)
		id := expect.Must(w.State(w.ctx, ref)).Unknown[0].ID
		return func() { expect.OK(w.ResolveUnknown(w.ctx, ref, id, true)) }
	}},
	{"Erase", func(w *world) func() {
		ref := w.newRef()
		expect.OK(w.Import(w.ctx, w.dialogue(ref, erased)...))
		w.remind(ref, day)
		w.call(ref, reader, w.arguments(), appaction.StatusDone)
		return func() { expect.OK(w.Erase(w.ctx, ref)) }
	}},
	{"EraseTenant", func(w *world) func() {
		leaving := w.id()
		times(w, tenancy, func(int) monitor.Receipt {
			ref := agent.Ref{Tenant: leaving, Conversation: w.id()}
			w.say(ref, w.phrase(words))
			return w.remind(ref, day)
		})
		return func() { expect.OK(w.EraseTenant(w.ctx, leaving)) }
	}},
}

func (w *world) receiving(m agent.Message) func() { return func() { expect.OK(w.Receive(w.ctx, m)) } }

func (w *world) say(ref agent.Ref, text string) (id string) {
	m := w.message(ref, text)
	w.receiving(m)()
	return m.ID
}

// typed leaves a burst of fragments pending.
func (w *world) typed(ref agent.Ref) agent.Ref {
	times(w, burst, func(int) string { return w.say(ref, w.phrase(words)) })
	return ref
}

// inTurn returns a call of an action in a new conversation's turn, whose
// journal is in memory.
func (w *world) inTurn(a agent.Action, input string) func() {
	return w.turn(agent.Func(func(ctx context.Context, t *agent.Turn) error {
		_, err := t.Call(ctx, a, json.RawMessage(input))
		return err
	}))
}

func (w *world) turn(a agent.Agent) func() {
	c, text := agenttest.Conversation{Ref: w.newRef()}, w.text()
	return func() { expect.OK(c.Say(w.ctx, a, text)) }
}
