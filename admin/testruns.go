package admin

import (
	"context"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/testkit"
)

type tests struct{ service *testkit.Service }

type testRequest struct {
	agentRef
	Only []string `json:"only,omitempty" jsonschema:"The names of the tests to run; all by default. A partial run does not count for publishing."`
}

type testRunRef struct {
	agentRef
	RunID string `json:"runId"`
}

type testRunList struct {
	Runs []testkit.Run `json:"runs"`
	more
}

func (t tests) start(ctx context.Context, tenant string, req testRequest) (testkit.Run, error) {
	if req.Only != nil && len(req.Only) == 0 {
		return testkit.Run{}, fmt.Errorf("%w: only selects no test; name some, or leave it out to run all", agent.ErrInvalid)
	}
	return t.service.Start(ctx, tenant, req.AgentID, req.Only...)
}

func (t tests) get(ctx context.Context, tenant string, req testRunRef) (testkit.Run, error) {
	return t.service.Get(ctx, tenant, req.AgentID, req.RunID)
}

func (t tests) list(ctx context.Context, tenant string, req agentPage) (list testRunList, err error) {
	list.Runs, list.NextCursor, err = t.service.List(ctx, tenant, req.AgentID, req.page())
	return list, err
}

func (t tests) cancel(ctx context.Context, tenant string, req testRunRef) (testkit.Run, error) {
	return t.service.Cancel(ctx, tenant, req.AgentID, req.RunID)
}
