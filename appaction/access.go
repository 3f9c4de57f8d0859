package appaction

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// The scopes that managing tools takes. Calling one takes none.
const (
	ScopeReadActions  = "automations:read"  // apps, actions and connections
	ScopeReadTools    = "assistants:read"   // tools, previews and runs
	ScopeWriteTools   = "assistants:write"  // with ScopeWriteActions, any change or trial
	ScopeWriteActions = "automations:write" // with ScopeWriteTools
)

// An Operation is what [Config.Policy] is asked about.
type Operation struct {
	Kind              OperationKind
	Tenant            string
	App, Action, Tool string // as far as the operation has them
	Tools             int    // for OpCreate: how many the tenant has already
}

// OperationKind says what an [Operation] does.
type OperationKind string

const (
	OpRead    OperationKind = "read"    // list, get or preview anything
	OpConnect OperationKind = "connect" // create, renew, expire or delete a connection
	OpCreate  OperationKind = "create"
	OpUpdate  OperationKind = "update"
	OpDelete  OperationKind = "delete"
	OpTry     OperationKind = "try"
	OpResolve OperationKind = "resolve"
	OpCall    OperationKind = "call" // by an agent or a voice host
)

// mayRead checks the caller's scope and the host's policy.
func (s *Service) mayRead(ctx context.Context, scope string, op Operation) error {
	if _, err := agent.Authorize(ctx, scope); err != nil {
		return err
	}
	op.Kind = OpRead
	return s.permit(ctx, op)
}

// mayChange is mayRead for a change.
func (s *Service) mayChange(ctx context.Context, op Operation) error {
	if _, err := editor(ctx); err != nil {
		return err
	}
	return s.permit(ctx, op)
}

func editor(ctx context.Context) (agent.Principal, error) {
	return agent.Authorize(ctx, ScopeWriteTools, ScopeWriteActions)
}

func (s *Service) permit(ctx context.Context, op Operation) error {
	if err := engine.CheckTenant(op.Tenant); err != nil || s.cfg.Policy == nil {
		return err
	}
	err := contain.Call(func() error { return s.cfg.Policy(ctx, op) })
	if err == nil || errors.Is(err, agent.ErrLimit) || errors.Is(err, agent.ErrForbidden) {
		return err
	}
	return fmt.Errorf("%w: %w", agent.ErrForbidden, err)
}
