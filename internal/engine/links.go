package engine

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
)

// A Snapshot is one version of an agent with all that it needs to run. It
// holds real header values, so it never reaches a reader.
type Snapshot struct {
	AgentID     string          `json:"agentId"`
	ContentHash string          `json:"contentHash,omitempty"`
	Definition  json.RawMessage `json:"definition"` // with its tests
	AppTools    []ToolCopy      `json:"appTools,omitempty"`
}

// A ToolCopy is an app tool as a version of an agent holds it.
type ToolCopy struct {
	ID         string `json:"id"`
	Name       string `json:"name,omitempty"`       // as the model sees it
	Connection string `json:"connection,omitempty"` // when it was copied

	// Settings is what an edit has to publish, and is part of the content
	// hash. It leaves out what applies at once and what changes by itself.
	// An agent that was never published has none: the current ones apply.
	Settings json.RawMessage `json:"settings,omitempty"`
}

// Drafts is what package release offers to other features' transitions.
// An unknown agent is [agent.ErrNotFound].
type Drafts interface {
	// Snapshot returns the draft and its content hash, and guards both.
	Snapshot(tx *Tx, agentID string) (Snapshot, error)

	// Listing returns the agents whose draft or serving version lists an app
	// tool, and guards that answer.
	Listing(tx *Tx, toolID string) (agentIDs []string)

	// Assign saves the draft with the tool added to its appTools.
	Assign(tx *Tx, by agent.Principal, agentID, toolID string) error
}

// A Gate judges an agent's tests for package release.
type Gate interface {
	// CheckTests refuses tests that are not well-formed, with [agent.ErrInvalid].
	CheckTests(tests json.RawMessage) error

	// Inspect says what testing a draft would take. It fails only if it cannot tell.
	Inspect(ctx context.Context, tenant string, draft Snapshot) (Inspection, error)

	// Passed returns the full run that vouches for the content, or "" if there
	// is none or its pass was withdrawn. It guards that answer.
	Passed(tx *Tx, agentID, contentHash string) (runID string)
}

// An Inspection is what a [Gate] finds without running anything.
type Inspection struct {
	Untestable string // why the tests cannot run; empty if they can
	NeedMocks  []MockedStep
}

// A MockedStep is a step that runs in a test only if a mock answers it.
type MockedStep struct {
	Path   string // such as tools[0].steps[1]
	Tool   string // empty outside a tool
	Action string
}

// AppTools is what package appaction offers to package release. A definition's
// appTools is a JSON array of their ids.
type AppTools interface {
	// Copy returns a tool as it is now and guards it, or fails with [agent.ErrNotFound].
	Copy(tx *Tx, toolID string) (ToolCopy, error)

	// Check fails with [agent.ErrNotFound], naming it, if the tool or its
	// connection was deleted, and guards both.
	Check(tx *Tx, tool ToolCopy) error
}

// AuthorizeAdmin returns the caller if it may test and ship agents, which
// automation never may.
func AuthorizeAdmin(ctx context.Context) (agent.Principal, error) {
	if p, _ := agent.PrincipalFrom(ctx); p.Kind == agent.Automation {
		return p, fmt.Errorf("%w: automation cannot validate, test, publish or activate an agent", agent.ErrForbidden)
	}
	return agent.Authorize(ctx, agent.ScopeAdmin)
}
