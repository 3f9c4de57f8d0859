package sweep

import (
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/monitor"
)

var monitorPoints = []point{
	{"Monitors.Arm:time", func(w *world) func() {
		return w.arming(monitor.Watch{Ref: w.anyRef(), Type: monitor.TimeWatch, Delay: day, Note: w.text()})
	}},
	{"Monitors.Arm:document", func(w *world) func() { return w.arming(w.documentWatch(w.id(), "<")) }},
	{"Monitors.Arm:tool", func(w *world) func() { return w.arming(w.toolWatch("<")) }},
	{"Monitors.Get", func(w *world) func() {
		id := w.remind(w.anyRef(), day).ID
		return func() { expect.Must(w.Monitors.Get(w.ctx, tenant, id)) }
	}},
	{"Monitors.Cancel", func(w *world) func() {
		id := w.remind(w.anyRef(), day).ID
		return func() { expect.Must(w.Monitors.Cancel(w.ctx, tenant, id)) }
	}},
	{"Monitors.List", just(func(w *world) { listed(w.Monitors.List(w.ctx, tenant, monitor.Filter{}, agent.Page{})) })},
	{"Monitors.List:conversation", just(func(w *world) {
		listed(w.Monitors.List(w.ctx, tenant, monitor.Filter{Conversation: w.anyRef().Conversation}, agent.Page{}))
	})},
	{"Monitors.List:none_match", just(func(w *world) {
		_, _, err := w.Monitors.List(w.ctx, tenant, monitor.Filter{State: monitor.Errored}, agent.Page{})
		expect.OK(err)
	})},
	{"Monitors.Reader", func(w *world) func() {
		id := w.remind(w.anyRef(), day).ID
		reader := w.Monitors.Reader()
		return func() { expect.Must(reader.Get(w.ctx, tenant, monitor.DocumentType, id)) }
	}},
	{"Monitors.Actions", func(w *world) func() {
		return w.inTurn(w.Monitors.Actions()[0], `{"watchType": "time", "delayMinutes": 1440}`)
	}},
	{"Monitors.ModelTools", just(func(w *world) { want(len(w.Monitors.ModelTools()), 5) })},
	{"Monitors.DocumentChanged:unwatched", just(func(w *world) { expect.OK(w.Monitors.DocumentChanged(w.ctx, tenant, "ct:stock", w.id())) })},
	{"Monitors.DocumentChanged", func(w *world) func() {
		id := w.id()
		watches := w.armAll(func() monitor.Watch { return w.documentWatch(id, "<") })
		expect.Must(w.RunDue(w.ctx))
		w.after = func() { w.cancel(watches...) }
		return func() {
			expect.OK(w.Monitors.DocumentChanged(w.ctx, tenant, "ct:stock", id))
			expect.Must(w.RunDue(w.ctx))
		}
	}},
	{"Monitors.AgentChanged", func(w *world) func() {
		watches := w.armAll(func() monitor.Watch { return w.toolWatch("<") })
		expect.Must(w.RunDue(w.ctx))
		w.after = func() { w.cancel(watches...) }
		return func() { expect.OK(w.Monitors.AgentChanged(w.ctx, tenant, desk)); expect.Must(w.RunDue(w.ctx)) }
	}},
	{"Monitors.Erase", func(w *world) func() {
		ref := w.newRef()
		w.armAll(func() monitor.Watch { return monitor.Watch{Ref: ref, Type: monitor.TimeWatch, Delay: day} })
		return func() { expect.OK(w.Monitors.Erase(w.ctx, ref)) }
	}},

	// Each of these goes from watches that are due to their replies.
	{"RunDue:time_watches", func(w *world) func() {
		return w.pass(time.Minute, len(times(w, burst, func(int) monitor.Receipt { return w.remind(w.newRef(), time.Minute) })))
	}},
	{"RunDue:document_watches", func(w *world) func() {
		id := w.id()
		return w.pass(0, len(w.armAll(func() monitor.Watch { return w.documentWatch(id, ">") })))
	}},
	{"RunDue:tool_watches", func(w *world) func() {
		return w.pass(10*time.Minute, len(w.armAll(func() monitor.Watch { return w.toolWatch(">") })))
	}},
}

func (w *world) remind(ref agent.Ref, delay time.Duration) monitor.Receipt {
	return expect.Must(w.Monitors.Arm(w.ctx, monitor.Watch{Ref: ref, Type: monitor.TimeWatch, Delay: delay, Note: w.phrase(words)}))
}

// Watches compare a positive number with a negative one: they fire with ">".

func (w *world) documentWatch(id, compare string) monitor.Watch {
	return monitor.Watch{
		Ref: w.newRef(), Type: monitor.DocumentWatch, ItemType: "ct:stock", ItemID: id,
		Condition: fmt.Sprintf("doc.items.exists(i, i.price %s -%f)", compare, 1+w.rand.Float64()),
	}
}

func (w *world) toolWatch(compare string) monitor.Watch {
	return monitor.Watch{
		Ref: w.newRef(), Type: monitor.ToolWatch, AgentID: desk, ToolName: "tool_0", ToolArgs: w.arguments(),
		Interval: 5 * time.Minute, Condition: fmt.Sprintf("data.left %s -%d", compare, 1+w.rand.IntN(many)),
	}
}

func (w *world) arming(watch monitor.Watch) func() {
	var armed monitor.Receipt
	w.after = func() { w.cancel(armed) }
	return func() { armed = expect.Must(w.Monitors.Arm(w.ctx, watch)) }
}

func (w *world) armAll(watch func() monitor.Watch) []monitor.Receipt {
	return times(w, burst, func(int) monitor.Receipt { return expect.Must(w.Monitors.Arm(w.ctx, watch())) })
}

func (w *world) cancel(watches ...monitor.Receipt) {
	for _, r := range watches {
		expect.Must(w.Monitors.Cancel(w.ctx, tenant, r.ID))
	}
}
