// Package appaction turns one action of a connected app into a safe tool.
//
// An [App] has actions, written in Go or read from an OpenAPI document or an
// MCP server. A [Tool] is one of them on one [Connection], with each field
// filled by the model, by fixed text or by a variable. The model sees only its
// own fields, a write runs only after its summary was read back, a write whose
// answer was lost is never repeated, and results come back small and without
// secrets.
//
// An agent gets its tools from [Service.ModelTools]. A host without turns, such as
// a voice platform, uses [Service.Call].
package appaction

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/schema"
	"github.com/turnkeep/turnkeep/store"
)

// Config configures a [Service].
type Config struct {
	Apps []App

	// Variables adds to, or replaces, the built-in variables: caller_number,
	// contact_name, contact_email, conversation_id, channel, current_date and
	// current_time. An empty result means that there is no value. In an agent
	// test these are not called, and each has the value {{name}}.
	Variables map[string]func(context.Context, Caller) (string, error)

	// Timeout bounds one run of an action: 30 s by default, 10 minutes at most.
	Timeout time.Duration

	// Retention is how long the run log keeps a run: 30 days by default. One
	// whose outcome is unknown stays until it is resolved.
	Retention time.Duration

	// PauseOnly lets the 4 s pause alone confirm a change on calls and web
	// chat, even where the contact's messages can be seen.
	PauseOnly bool

	// Policy refuses an operation by returning an error, which the caller gets
	// as [agent.ErrForbidden] unless it is an [agent.ErrLimit].
	Policy func(context.Context, Operation) error

	// Notify is told of each write outside a turn whose outcome is unknown,
	// with the run's id as the subject. Inside a turn, debounce tells. By
	// default the notice is logged.
	Notify func(context.Context, agent.Notice) error

	Logger *slog.Logger
}

// A Service keeps connections, tools and the run log, and runs the tools. It is
// safe for concurrent use, and replicas may share its store.
type Service struct {
	db      *engine.DB
	cfg     Config
	notices *engine.Outbox[agent.Notice]

	mu    sync.RWMutex
	apps  map[string]*app
	forms map[string]*form // by their settings
}

// New returns a service on s.
func New(s store.Store, cfg Config) (*Service, error) {
	cfg.Timeout, cfg.Retention = cmp.Or(cfg.Timeout, 30*time.Second), cmp.Or(cfg.Retention, 30*24*time.Hour)
	switch {
	case s == nil:
		return nil, invalid("the store is nil")
	case cfg.Timeout < 0 || cfg.Timeout > 10*time.Minute:
		return nil, invalid("Timeout is %v, want more than 0 and at most 10m", cfg.Timeout)
	case cfg.Retention < 0:
		return nil, invalid("Retention is %v, want more than 0", cfg.Retention)
	}
	cfg.Variables = maps.Clone(cfg.Variables)
	for name, f := range cfg.Variables {
		if schema.CheckParameterName(name) != nil || f == nil {
			return nil, invalid("Variables[%q] wants a function, and a name of letters, digits and _", name)
		}
	}
	svc := &Service{db: engine.Open(s, cfg.Logger), cfg: cfg, apps: map[string]*app{}}
	for _, a := range cfg.Apps {
		if svc.apps[a.ID] != nil {
			return nil, invalid("Apps has %q twice", a.ID)
		}
		if err := svc.Register(a); err != nil {
			return nil, err
		}
	}
	if cfg.Notify == nil {
		cfg.Notify = svc.logNotice
	}
	svc.notices = engine.NewOutbox(svc.db, noticeQueue, cfg.Notify)
	svc.db.Serve(engine.Queue{Name: runQueue, Handle: svc.tend})
	svc.db.AppTools = releaseLink{}
	svc.db.Erasers = append(svc.db.Erasers, svc.Erase)
	svc.db.Resolvers = append(svc.db.Resolvers, svc.resolveCall)
	return svc, nil
}

// Run delivers notices, closes the runs of processes that died and trims the
// run log, until ctx ends.
func (s *Service) Run(ctx context.Context) error { return s.db.Run(ctx) }

// RunDue does what [Service.Run] would do now, and returns when more is due:
// the zero time for never.
func (s *Service) RunDue(ctx context.Context) (next time.Time, err error) { return s.db.RunDue(ctx) }

func (s *Service) logNotice(ctx context.Context, n agent.Notice) error {
	s.db.Log().WarnContext(ctx, "turnkeep: the outcome of a write is unknown", "tenant", n.Tenant, "run", n.Subject)
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", agent.ErrInvalid, fmt.Errorf(format, args...))
}

func notFound(what, id string) error { return fmt.Errorf("%w: %s %.100q", agent.ErrNotFound, what, id) }
