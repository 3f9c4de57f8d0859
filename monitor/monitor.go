// Package monitor wakes a conversation later: at a time, when a document
// matches a condition, or when a tool's answer does.
//
// An agent arms a [Watch], promises to report back and ends its turn. Nothing
// runs a model in the meantime. When the watch matches, one event enters the
// conversation, whatever crashes and however many replicas share the store.
package monitor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// Config sets up [Service]. Replicas that share a store use the same one.
type Config struct {
	// Sink gets each wake at least once, until it returns nil. Leave it unset in
	// package turnkeep, so that a wake enters its conversation directly.
	Sink func(context.Context, Wake) error

	// Notify tells the team of monitors that stopped with an error.
	Notify func(context.Context, agent.Notice) error

	// Documents makes document watches possible.
	Documents Documents

	// Published reports whether a tenant may watch one of the host's own types
	// of document. Custom types, which start with "ct:", need no permission.
	Published func(ctx context.Context, tenant, itemType string) (bool, error)

	// Tools makes tool watches possible.
	Tools Tools

	// Location returns a conversation's time zone, or nil. It is asked only when
	// a fireAt has no offset and does not come from a turn of that conversation.
	Location func(context.Context, agent.Ref) (*time.Location, error)

	// Functions are offered to conditions.
	Functions []celenv.Function

	Limits Limits

	Sweep       time.Duration // between checks of a document without hints; 5 minutes by default
	Retention   time.Duration // of monitors that have ended; 7 days by default
	Lease       time.Duration // after which a crashed replica's work is taken over; 15 s by default
	Concurrency int           // at once in this process, of polls, of hinted checks and of sweeps; 64 by default

	Logger *slog.Logger
}

// Limits bound what agents can arm. They are exact across replicas.
type Limits struct {
	PerConversation int // armed at once; 10 by default
	PerTenant       int // armed at once; 50 by default
	ToolsPerTenant  int // tool watches armed at once; 10 by default
	FiresPerDay     int // wakes of a conversation in any 24 hours; 20 by default
	Chain           int // wakes in a row without a word from the contact; 2 by default
}

// A Service arms, checks and fires the monitors in a store. It is safe for
// concurrent use, and all but the firing works in a process that does not Run.
type Service struct {
	db     *engine.DB
	config Config

	documentEnv, toolEnv *celenv.Env

	wakes   *engine.Outbox[Wake]         // nil without a sink
	notices *engine.Outbox[agent.Notice] // nil without Notify
}

// Each kind of work has its own queue, so that none waits for another.
const (
	timeQueue     = "monitor.time"     // also the expiry of document watches
	documentQueue = "monitor.document" // hints and first checks
	sweepQueue    = "monitor.sweep"    // checks that nobody asked for, and retries
	toolQueue     = "monitor.tool"
	agentQueue    = "monitor.agent"
	tidyQueue     = "monitor.tidy"
	wakeQueue     = "monitor.wake"
	noticeQueue   = "monitor.notice"

	// Time watches call nothing but the store, where many make larger groups.
	timeConcurrency = 4096
)

// New returns the monitors kept in s.
func New(s store.Store, c Config) (*Service, error) {
	if s == nil {
		return nil, invalid("the store is nil")
	}
	if _, shared := s.(*engine.DB); !shared && c.Sink == nil {
		return nil, invalid("Config.Sink is nil, so wakes would have nowhere to go")
	}
	if err := cmp.Or(
		setDefault("Limits.PerConversation", &c.Limits.PerConversation, 10),
		setDefault("Limits.PerTenant", &c.Limits.PerTenant, 50),
		setDefault("Limits.ToolsPerTenant", &c.Limits.ToolsPerTenant, 10),
		setDefault("Limits.FiresPerDay", &c.Limits.FiresPerDay, 20),
		setDefault("Limits.Chain", &c.Limits.Chain, 2),
		setDefault("Sweep", &c.Sweep, 5*time.Minute),
		setDefault("Retention", &c.Retention, 7*day),
		setDefault("Lease", &c.Lease, 15*time.Second),
		setDefault("Concurrency", &c.Concurrency, 64),
	); err != nil {
		return nil, err
	}
	m := &Service{db: engine.Open(s, c.Logger), config: c}
	m.config.Logger = cmp.Or(c.Logger, m.db.Log())

	m.db.Serve(engine.Queue{Name: timeQueue, Concurrency: timeConcurrency, Lease: c.Lease, Handle: m.ring})
	m.db.Serve(engine.Queue{Name: tidyQueue, Lease: c.Lease, Handle: m.tidy})
	if c.Sink != nil {
		m.wakes = engine.NewOutbox(m.db, wakeQueue, c.Sink)
	}
	if c.Notify != nil {
		m.notices = engine.NewOutbox(m.db, noticeQueue, c.Notify)
	}
	var err error
	if c.Documents != nil {
		if m.documentEnv, err = celenv.New(celenv.Config{Variables: []string{"doc", "now"}, Functions: c.Functions}); err != nil {
			return nil, err
		}
		for _, name := range []string{documentQueue, sweepQueue} {
			m.db.Serve(engine.Queue{Name: name, Concurrency: c.Concurrency, Lease: c.Lease, Handle: m.check})
		}
	}
	if c.Tools != nil {
		variables := []string{"output", "outputText", "data", "steps", "now"}
		if m.toolEnv, err = celenv.New(celenv.Config{Variables: variables, Functions: c.Functions}); err != nil {
			return nil, err
		}
		m.db.Serve(engine.Queue{Name: toolQueue, Concurrency: c.Concurrency, Lease: c.Lease, Handle: m.poll})
		m.db.Serve(engine.Queue{Name: agentQueue, Lease: c.Lease, Handle: m.review})
		m.db.Followers = append(m.db.Followers, agentChanged)
	}
	m.db.Erasers = append(m.db.Erasers, m.Erase)
	return m, nil
}

// Run checks and fires monitors until ctx ends. It waits out outages.
func (s *Service) Run(ctx context.Context) error { return s.db.Run(ctx) }

// RunDue does the work that is due and returns when more will be: the zero
// time for never.
func (s *Service) RunDue(ctx context.Context) (next time.Time, err error) { return s.db.RunDue(ctx) }

func setDefault[T int | time.Duration](field string, v *T, fallback T) error {
	if *v < 0 {
		return invalid("Config.%s is %v, want more than 0, or 0 for the default of %v", field, *v, fallback)
	}
	*v = cmp.Or(*v, fallback)
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", agent.ErrInvalid, fmt.Errorf(format, args...))
}
