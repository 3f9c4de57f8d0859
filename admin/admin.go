// Package admin lets people and their tools manage a [turnkeep.Runtime] from
// outside the process: drafts, tests and releases, app tools, monitors and
// conversations.
//
// One table of operations is served as JSON over HTTP and as MCP tools, and is
// described by an OpenAPI document. The host says who is calling, and for which
// tenant; the rules are those of the feature packages.
package admin

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
)

// Config sets up an [API].
type Config struct {
	// Authenticate is asked about every request. It is required.
	Authenticate Authenticator

	// Erase, if set, removes the host's own records once the runtime's are gone:
	// those of a conversation or, if the ref has none, of the whole tenant. Its
	// error fails the operation, which the caller can repeat.
	Erase func(context.Context, agent.Ref) error

	// Logger gets the causes of 500 and 503 answers, which callers are not
	// told. It is slog.Default() if nil.
	Logger *slog.Logger
}

// An API serves the operations of the features that its runtime has turned on.
// It keeps nothing between requests, so any replica can answer any of them.
type API struct {
	authenticator Authenticator
	log           *slog.Logger
	operations    map[string]*operation
	openAPI       []byte
	mcp           http.Handler
}

// New returns the API of rt. Test runs that it queues wait for a process that
// calls [turnkeep.Runtime.Run].
func New(rt *turnkeep.Runtime, cfg Config) (*API, error) {
	switch {
	case rt == nil:
		return nil, fmt.Errorf("%w: the runtime is nil", agent.ErrInvalid)
	case cfg.Authenticate == nil:
		return nil, fmt.Errorf("%w: Authenticate is nil; set it, for example with admin.Bearer", agent.ErrInvalid)
	}
	a := &API{authenticator: cfg.Authenticate, log: cmp.Or(cfg.Logger, slog.Default()), operations: map[string]*operation{}}
	operations := table(rt, cfg)
	for _, op := range operations {
		a.operations[op.name] = op
	}
	a.mcp, a.openAPI = a.newMCP(operations), openAPI(operations)
	return a, nil
}

// run is the way of every call, over either transport. The body is not read
// until the caller is known to be allowed.
func (a *API) run(ctx context.Context, c caller, op *operation, body func() ([]byte, error)) (response []byte, err error) {
	defer contain.Panic(&err)
	if err := op.access.check(c); err != nil {
		return nil, err
	}
	request, err := body()
	if err != nil {
		return nil, err
	}
	return op.call(agent.WithPrincipal(ctx, c.Principal), c.tenant, request)
}
