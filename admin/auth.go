package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/internal/contain"
)

// An Authenticator checks a request's credential and says who makes the request
// and for which tenant. A host with one tenant leaves that empty.
//
// An error is answered with 401, unless it wraps [agent.ErrForbidden],
// [agent.ErrLimit] or [agent.ErrUnavailable]. The caller never sees its text.
type Authenticator func(r *http.Request) (tenant string, p agent.Principal, err error)

// Bearer accepts the header "Authorization: Bearer TOKEN" as p, acting for a
// tenant. With an empty token it accepts nobody.
func Bearer(token, tenant string, p agent.Principal) Authenticator {
	token = strings.TrimSpace(token)     // as read from a file
	want := sha256.Sum256([]byte(token)) // digests compare in constant time whatever the lengths
	return func(r *http.Request) (string, agent.Principal, error) {
		scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got := sha256.Sum256([]byte(strings.TrimSpace(given)))
		if token == "" || !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) == 0 {
			return "", agent.Principal{}, agent.ErrUnauthenticated
		}
		return tenant, p, nil
	}
}

// Owner returns a person who has every scope. Audit trails show the id.
func Owner(id string) agent.Principal {
	return agent.Principal{Kind: agent.Person, ID: id, Scopes: []string{
		agent.ScopeRead, agent.ScopeWrite, agent.ScopeAdmin, agent.ScopeErase,
		appaction.ScopeReadActions, appaction.ScopeWriteActions, appaction.ScopeReadTools, appaction.ScopeWriteTools,
	}}
}

type caller struct {
	agent.Principal
	tenant  string
	overMCP bool
}

func (a *API) authenticate(r *http.Request) (c caller, _ error) {
	err := contain.Call(func() (err error) {
		c.tenant, c.Principal, err = a.authenticator(r)
		return err
	})
	if _, panicked := errors.AsType[*contain.PanicError](err); panicked || errors.Is(err, agent.ErrUnavailable) {
		return caller{}, err
	}
	for _, kind := range []error{agent.ErrForbidden, agent.ErrLimit} {
		if errors.Is(err, kind) {
			return caller{}, kind
		}
	}
	if err != nil || c.Kind == "" {
		return caller{}, fmt.Errorf("%w: the request's credential is missing or was not accepted", agent.ErrUnauthenticated)
	}
	return c, nil
}

// An access says who may call an operation.
type access struct {
	scopes       []string
	anyOne       bool // of the scopes is enough
	adminOverMCP bool // agent.ScopeAdmin is needed there too
	noAutomation bool
}

// needs returns the scopes that a transport asks for.
func (a access) needs(overMCP bool) []string {
	if overMCP && a.adminOverMCP {
		return slices.Concat(a.scopes, []string{agent.ScopeAdmin})
	}
	return a.scopes
}

func (a access) check(c caller) error {
	if a.noAutomation && c.Kind == agent.Automation {
		return fmt.Errorf("%w: automation cannot do this, whatever its scopes", agent.ErrForbidden)
	}
	has := func(scope string) bool { return slices.Contains(c.Scopes, scope) }
	lacks := func(scope string) bool { return !has(scope) }
	if needs := a.needs(c.overMCP); !slices.ContainsFunc(needs, has) || !a.anyOne && slices.ContainsFunc(needs, lacks) {
		return fmt.Errorf("%w: needs the scope %s", agent.ErrForbidden, a.describe(c.overMCP))
	}
	return nil
}

func (a access) describe(overMCP bool) string {
	if a.anyOne {
		return strings.Join(a.needs(overMCP), " or ")
	}
	return strings.Join(a.needs(overMCP), " and ")
}
