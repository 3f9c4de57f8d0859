package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// A Validation is what can be said of a draft without running it.
type Validation struct {
	ContentHash string `json:"contentHash"`

	// Errors are faults in the configuration, its credentials and its app
	// tools. While there is one, not even force publishes the draft.
	Errors definition.Problems `json:"errors,omitempty"`

	HasTests    bool   `json:"hasTests"`
	Testable    bool   `json:"testable"`
	NotTestable string `json:"notTestable,omitempty"` // why

	NeedMocks []MockedStep `json:"needMocks,omitempty"`
}

// A MockedStep is a step that runs in a test only if a mock answers it.
type MockedStep struct {
	Path   string `json:"path"`
	Tool   string `json:"tool,omitempty"`
	Action string `json:"action"`
}

// Validate checks an agent's draft and returns the hash to publish it by.
func (s *Service) Validate(ctx context.Context, tenant, agentID string) (Validation, error) {
	if _, err := engine.AuthorizeAdmin(ctx); err != nil {
		return Validation{}, err
	}
	d, err := update(ctx, s, engine.On{Tenant: tenant}, agentID, s.draft)
	if err != nil {
		return Validation{}, err
	}
	val := Validation{ContentHash: d.hash, HasTests: d.Tests != ""}
	if val.Errors, err = s.problems(ctx, tenant, d.version); err != nil {
		return Validation{}, err
	}
	found, err := s.inspect(ctx, tenant, d)
	if err != nil {
		return Validation{}, err
	}
	val.Testable, val.NotTestable = found.Untestable == "", found.Untestable
	for _, step := range found.NeedMocks {
		val.NeedMocks = append(val.NeedMocks, MockedStep(step))
	}
	return val, nil
}

func (s *Service) inspect(ctx context.Context, tenant string, d draft) (engine.Inspection, error) {
	if s.db.Gate == nil {
		return engine.Inspection{Untestable: "this host does not run tests"}, nil
	}
	return s.db.Gate.Inspect(ctx, tenant, d.snapshot())
}

// problems returns the reasons why v must not serve.
func (s *Service) problems(ctx context.Context, tenant string, v version) (definition.Problems, error) {
	def, err := v.decode(labels{})
	if err != nil {
		return nil, err
	}
	found, err := s.builder.Check(ctx, tenant, def)
	if err != nil {
		return nil, fmt.Errorf("checking credentials: %w", engine.Unavailable(err))
	}
	var problems definition.Problems
	for _, p := range found {
		problems = append(problems, &p)
	}
	var names []string
	for _, tool := range def.Tools {
		names = append(names, tool.Name)
	}
	for i, tool := range v.AppTools {
		if tool.Name != "" && slices.Contains(names, tool.Name) {
			problems = append(problems, appToolProblem(i, fmt.Sprintf("another tool is also named %q; rename one", tool.Name)))
		}
		names = append(names, tool.Name)
	}
	if len(v.AppTools) == 0 {
		return problems, nil
	}
	gone, err := engine.Update(ctx, s.db, engine.On{Tenant: tenant}, func(tx *engine.Tx) (definition.Problems, error) {
		return s.goneTools(tx, v)
	})
	return append(problems, gone...), err
}

// goneTools lists the app tools of v that were deleted or lost their
// connection, and guards the others against that.
func (s *Service) goneTools(tx *engine.Tx, v version) (gone definition.Problems, _ error) {
	if s.db.AppTools == nil {
		return nil, nil // the builder judges them
	}
	for i, tool := range v.AppTools {
		if err := s.db.AppTools.Check(tx, tool); errors.Is(err, agent.ErrNotFound) {
			gone = append(gone, appToolProblem(i, err.Error()))
		} else if err != nil {
			return nil, err
		}
	}
	return gone, nil
}

func appToolProblem(i int, message string) *definition.Problem {
	return &definition.Problem{Path: appToolPath(i), Message: message}
}

// refuse turns the problems that a check found into its error.
func refuse(problems definition.Problems, err error) error {
	if err == nil && len(problems) > 0 {
		return problems
	}
	return err
}
