package action

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
)

// Variables holds a tenant's settings, which change without a release. Their
// values are stored with a turn, so a secret belongs in a credential instead.
type Variables interface {
	// Variable returns a value, or fails with [agent.ErrNotFound].
	Variable(ctx context.Context, tenant, name string) (json.RawMessage, error)
}

type variableName struct {
	Name string `json:"name"`
}

type variableValue struct {
	Value json.RawMessage `json:"value"`
}

func variableActions(host Variables) []agent.Action {
	if host == nil {
		return nil
	}
	return []agent.Action{Func(ResolveVariable, "Get the value of a variable.", agent.Read, func(ctx context.Context, in variableName) (variableValue, error) {
		value, err := host.Variable(ctx, ScopeFrom(ctx).Tenant, in.Name)
		if err != nil {
			err = fmt.Errorf("variable %q: %w", in.Name, err)
		}
		return variableValue{value}, err
	})}
}
