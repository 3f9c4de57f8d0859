package sweep

import (
	"context"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/testkit"
)

var releasePoints = []point{
	{"Releases.Save", func(w *world) func() {
		req := release.SaveRequest{AgentID: draft, Definition: w.definition()}
		return func() { expect.Must(w.Releases.Save(w.ctx, tenant, req)) }
	}},
	{"Releases.Validate", func(w *world) func() {
		w.save(draft)
		return func() { want(expect.Must(w.Releases.Validate(w.ctx, tenant, draft)).Testable, true) }
	}},
	{"Releases.Publish", func(w *world) func() {
		req := w.save(draft)
		w.startTests(req)
		expect.Must(w.RunDue(w.ctx))
		return func() { want(expect.Must(w.Releases.Publish(w.ctx, tenant, req)).Basis, release.Tested) }
	}},
	{"Releases.ForcePublish", func(w *world) func() {
		req := w.save(draft)
		return func() { expect.Must(w.Releases.ForcePublish(w.ctx, tenant, req, "an urgent fix")) }
	}},
	{"Releases.SetLive", func(w *world) func() {
		req := release.SetLiveRequest{AgentID: draft, ReleaseID: w.first.ID}
		if req.ExpectedLiveReleaseID = expect.Must(w.Releases.Status(w.ctx, tenant, draft)).LiveReleaseID; req.ExpectedLiveReleaseID == req.ReleaseID {
			req.ReleaseID = w.latest.ID
		}
		return func() { expect.OK(w.Releases.SetLive(w.ctx, tenant, req)) }
	}},
	{"Releases.Draft", just(func(w *world) { expect.Must(w.Releases.Draft(w.ctx, tenant, draft)) })},
	{"Releases.Status", just(func(w *world) { expect.Must(w.Releases.Status(w.ctx, tenant, draft)) })},
	{"Releases.Live", just(func(w *world) { expect.Must(w.Releases.Live(w.ctx, tenant, draft)) })},
	{"Releases.Get", just(func(w *world) { expect.Must(w.Releases.Get(w.ctx, tenant, draft, w.first.ID)) })},
	{"Releases.List", just(func(w *world) { listed(w.Releases.List(w.ctx, tenant, draft, agent.Page{})) })},
	{"Releases.Audit", just(func(w *world) { listed(w.Releases.Audit(w.ctx, tenant, draft, agent.Page{})) })},
	{"Releases.Compare", just(func(w *world) { expect.Must(w.Releases.Compare(w.ctx, tenant, draft, w.first.ID, release.TheDraft)) })},
	{"Releases.Program", just(func(w *world) { expect.Must(w.Releases.Program(w.ctx, tenant, desk, "")) })},
	{"Releases.Respond", func(w *world) func() {
		return w.turn(agent.Func(func(ctx context.Context, t *agent.Turn) error {
			t.AgentID = desk
			return w.Releases.Respond(ctx, t)
		}))
	}},
}

var testPoints = []point{
	{"Tests.Start", func(w *world) func() {
		req, run := w.save(draft), ""
		w.after = func() { expect.Must(w.Tests.Cancel(w.ctx, tenant, draft, run)) }
		return func() { run = w.startTests(req) }
	}},
	{"Tests.Cancel", func(w *world) func() {
		run := w.startTests(release.PublishRequest{AgentID: draft})
		return func() { want(expect.Must(w.Tests.Cancel(w.ctx, tenant, draft, run)).Status, testkit.Cancelled) }
	}},
	{"RunDue:tests", func(w *world) func() {
		run := w.startTests(w.save(draft))
		w.after = func() { want(expect.Must(w.Tests.Get(w.ctx, tenant, draft, run)).Status, testkit.Passed) }
		return func() { expect.Must(w.RunDue(w.ctx)) }
	}},
	{"Tests.Get", just(func(w *world) { want(expect.Must(w.Tests.Get(w.ctx, tenant, draft, w.testRun)).Status, testkit.Passed) })},
	{"Tests.List", just(func(w *world) { listed(w.Tests.List(w.ctx, tenant, draft, agent.Page{})) })},
}

// save saves a new draft, and returns the request that would publish it.
func (w *world) save(agentID string) release.PublishRequest {
	saved := expect.Must(w.Releases.Save(w.ctx, tenant, release.SaveRequest{AgentID: agentID, Definition: w.definition()}))
	return release.PublishRequest{AgentID: agentID, ExpectedContentHash: saved.ContentHash}
}

func (w *world) force(agentID string) release.Release {
	return expect.Must(w.Releases.ForcePublish(w.ctx, tenant, w.save(agentID), "an urgent fix"))
}

func (w *world) startTests(of release.PublishRequest) (runID string) {
	return expect.Must(w.Tests.Start(w.ctx, tenant, of.AgentID)).ID
}
