package agent

import (
	"context"
	"fmt"
	"slices"
)

// A Principal is whoever makes a call.
type Principal struct {
	Kind   PrincipalKind `json:"kind"`
	ID     string        `json:"id,omitempty"`
	Scopes []string      `json:"scopes,omitempty"`
}

// PrincipalKind tells people and their keys from software that acts alone.
type PrincipalKind string

const (
	Person     PrincipalKind = "person"
	APIKey     PrincipalKind = "api_key"
	Automation PrincipalKind = "automation" // a step, a tool, or a token minted by one
)

// The scopes that a host maps its roles to. Package appaction adds its own.
const (
	ScopeRead  = "data:read"        // read drafts, releases, test runs, monitors and conversations
	ScopeWrite = "data:write"       // read and save drafts; change monitors and conversations
	ScopeErase = "data:erase"       // erase a conversation or the tenant
	ScopeAdmin = "automation:admin" // read and save drafts; validate, test, publish and activate them
)

type principalKey struct{}

// WithPrincipal returns a context whose calls are made by p. It has no effect
// inside a turn or an action.
func WithPrincipal(ctx context.Context, p Principal) context.Context {
	return context.WithValue(ctx, principalKey{}, p)
}

// PrincipalFrom returns the caller. Inside a turn or an action it is always
// automation, without scopes.
func PrincipalFrom(ctx context.Context) (Principal, bool) {
	if f := frameFrom(ctx); f.turn != nil {
		return Principal{Kind: Automation, ID: f.turn.AgentID}, true
	} else if f.call != nil {
		return Principal{Kind: Automation}, true
	}
	p, _ := ctx.Value(principalKey{}).(Principal)
	return p, p.Kind != ""
}

// Authorize returns the caller if it has all the scopes. Otherwise it fails
// with [ErrUnauthenticated] or [ErrForbidden].
func Authorize(ctx context.Context, scopes ...string) (Principal, error) {
	p, ok := PrincipalFrom(ctx)
	if !ok {
		return p, ErrUnauthenticated
	}
	for _, s := range scopes {
		if !slices.Contains(p.Scopes, s) {
			return p, fmt.Errorf("%w: needs the scope %s", ErrForbidden, s)
		}
	}
	return p, nil
}
