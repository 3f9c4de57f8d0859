package sweep

import (
	"context"
	"encoding/json"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/internal/expect"
)

// The first two stored tools.
const reader, writer = 0, 1

var appPoints = []point{
	{"Apps.Register", func(w *world) func() {
		app := w.app("spare", fields)
		return func() { expect.OK(w.Apps.Register(app)) }
	}},
	{"Apps.Apps", just(func(w *world) { expect.Must(w.Apps.Apps(w.ctx, tenant)) })},
	{"Apps.Action", just(func(w *world) {
		expect.Must(w.Apps.Action(w.ctx, tenant, "crm", w.spec(w.rand.IntN(appActions)).Action))
	})},
	{"Apps.Actions", just(func(w *world) {
		listed(w.Apps.Actions(w.ctx, tenant, appaction.ActionFilter{Search: "action_2"}, agent.Page{}))
	})},

	{"Apps.CreateConnection", just(func(w *world) { w.connect() })},
	{"Apps.Connection", just(func(w *world) { expect.Must(w.Apps.Connection(w.ctx, tenant, w.connection)) })},
	{"Apps.Connections", just(func(w *world) { listed(w.Apps.Connections(w.ctx, tenant, agent.Page{})) })},
	{"Apps.RenewConnection", just(func(w *world) { expect.Must(w.Apps.RenewConnection(w.ctx, tenant, w.connection, time.Time{})) })},
	{"Apps.ExpireConnection", func(w *world) func() {
		id := w.connect().ID
		return func() { expect.Must(w.Apps.ExpireConnection(w.ctx, tenant, id)) }
	}},
	{"Apps.DeleteConnection", func(w *world) func() {
		id := w.connect().ID
		return func() { expect.OK(w.Apps.DeleteConnection(w.ctx, tenant, id)) }
	}},

	{"Apps.Preview", just(func(w *world) { expect.Must(w.Apps.Preview(w.ctx, tenant, "", w.spec(w.rand.IntN(appActions)))) })},
	{"Apps.CreateTool", func(w *world) func() {
		spec, id := w.spec(w.rand.IntN(appActions)), ""
		w.after = func() { expect.OK(w.Apps.DeleteTool(w.ctx, tenant, id)) }
		return func() { id = expect.Must(w.Apps.CreateTool(w.ctx, tenant, spec)).ID }
	}},
	{"Apps.UpdateTool", just(func(w *world) {
		expect.Must(w.Apps.UpdateTool(w.ctx, tenant, w.toolIDs[len(w.toolIDs)-1], appaction.Spec{UseWhen: w.phrase(10)}))
	})},
	{"Apps.DeleteTool", func(w *world) func() {
		id := expect.Must(w.Apps.CreateTool(w.ctx, tenant, w.spec(writer))).ID
		return func() { expect.OK(w.Apps.DeleteTool(w.ctx, tenant, id)) }
	}},
	{"Apps.Tool", just(func(w *world) { expect.Must(w.Apps.Tool(w.ctx, tenant, w.toolIDs[w.rand.IntN(len(w.toolIDs))])) })},
	{"Apps.Tools", just(func(w *world) { listed(w.Apps.Tools(w.ctx, tenant, agent.Page{})) })},
	{"Apps.ModelTools", just(func(w *world) { expect.Must(w.Apps.ModelTools(w.ctx, tenant, w.toolIDs[:tools/3*w.size]...)) })},
	{"Apps.DefinitionTools", func(w *world) func() {
		ids := marshal(w.toolIDs[:tools/3*w.size])
		return func() { expect.Must(w.Apps.DefinitionTools(w.ctx, tenant, ids)) }
	}},

	{"Apps.Try", func(w *world) func() {
		trial := appaction.Trial{Values: w.arguments()}
		return func() {
			want(expect.Must(w.Apps.Try(w.ctx, tenant, w.toolIDs[reader], appaction.Spec{}, trial)).Success, true)
		}
	}},
	{"Apps.Call:read", func(w *world) func() { return w.calling(w.anyRef(), reader, w.arguments(), appaction.StatusDone) }},
	{"Apps.Call:prepare", func(w *world) func() { return w.calling(w.newRef(), writer, w.arguments(), appaction.StatusConfirm) }},
	{"Apps.Call:confirm", func(w *world) func() { return w.confirming(w.arguments(), appaction.StatusDone) }},
	{"Apps.AskFirst", func(w *world) func() {
		return w.inTurn(expect.Must(w.Apps.AskFirst(agent.Action{
			Name: "book", Schema: marshal(w.schema(fields * w.size)),
			Run: func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, nil },
		})), string(w.arguments()))
	}},
	{"Apps.Runs", just(func(w *world) { listed(w.Apps.Runs(w.ctx, tenant, appaction.RunFilter{}, agent.Page{})) })},
	{"Apps.Runs:tool", just(func(w *world) {
		listed(w.Apps.Runs(w.ctx, tenant, appaction.RunFilter{Tool: w.toolIDs[reader]}, agent.Page{}))
	})},
	{"Apps.ResolveUnknown", func(w *world) func() {
		w.confirming(marshal(object{"subject": "lost " + w.text()}), appaction.StatusUnknown)()
		runs, _, err := w.Apps.Runs(w.ctx, tenant, appaction.RunFilter{Unresolved: true}, agent.Page{})
		expect.OK(err)
		return func() { expect.Must(w.Apps.ResolveUnknown(w.ctx, tenant, runs[0].ID, true)) }
	}},
	{"Apps.Erase", func(w *world) func() {
		ref := w.newRef()
		times(w, burst, func(int) appaction.Result { return w.call(ref, reader, w.arguments(), appaction.StatusDone) })
		return func() { expect.OK(w.Apps.Erase(w.ctx, ref)) }
	}},
}

func (w *world) connect() appaction.Connection {
	return expect.Must(w.Apps.CreateConnection(w.ctx, tenant, appaction.Connection{App: "crm", Name: w.id()}))
}

func (w *world) call(ref agent.Ref, tool int, args json.RawMessage, status appaction.Status) appaction.Result {
	result := expect.Must(w.Apps.Call(w.ctx, appaction.Caller{Ref: ref, Channel: agent.ChannelCall}, w.toolIDs[tool], args))
	want(result.Status, status)
	return result
}

func (w *world) calling(ref agent.Ref, tool int, args json.RawMessage, status appaction.Status) func() {
	return func() { w.call(ref, tool, args, status) }
}

// confirming prepares a write, and returns the call that confirms it.
func (w *world) confirming(args json.RawMessage, status appaction.Status) func() {
	ref := w.newRef()
	w.call(ref, writer, args, appaction.StatusConfirm)
	w.clock.Advance(10 * time.Second)
	return w.calling(ref, writer, args, status)
}
