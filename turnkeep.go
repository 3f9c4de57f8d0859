// Package turnkeep runs conversational agents safely: it waits until the contact
// has finished typing, answers once, stays quiet when a person takes over, wakes
// up later, confirms before changing data, and ships only what passed its tests.
//
// A [Runtime] is all of that as one value, with one [Runtime.Run]. Each feature
// is also a package that works alone: debounce, monitor, release and appaction.
package turnkeep

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/wire"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/testkit"
)

// A Message is something said in a conversation.
type Message = agent.Message

// Config sets up a [Runtime]. Agent and Sender are enough. A process that only
// takes messages in, or only manages agents, needs neither.
type Config struct {
	// Agent answers turns. With Definitions it answers only for agents that
	// have no saved draft, and can be left out.
	Agent agent.Agent

	// AgentID names the agent of every conversation that Resolve gives no other.
	AgentID string

	Sender  agent.Sender
	Channel debounce.Channel // the reply window and the length of a pause

	// Resolve looks a conversation up in the host's own tables: its agent,
	// channel, contact and time zone.
	Resolve func(context.Context, agent.Ref) (debounce.Route, error)

	// Notify gets what needs a person, from every feature, again and again
	// until it returns nil. Without it, notices are logged.
	Notify func(context.Context, agent.Notice) error

	// These are as in [debounce.Config].
	Limits     debounce.Limits
	FailOpen   bool
	Middleware func(agent.Agent) agent.Agent
	OnFate     func(debounce.FateChange)

	// Monitors tunes the monitors, which are always on. What it leaves unset
	// comes from the other fields: notices, time zones, documents and tools.
	Monitors monitor.Config

	// Definitions turns on saved agents, with their drafts, tests and releases.
	// The actions of the features are added to it.
	Definitions *definition.Config

	// Tests tunes the runs of drafts' tests. Its Host is always Definitions.
	Tests testkit.ServiceConfig

	// Apps turns on app tools, for Go agents and for a definition's appTools.
	Apps *appaction.Config

	Logger *slog.Logger // slog.Default() if nil
}

// A Runtime is the features on one store. It is safe for concurrent use, and
// any number of processes can each run one on the same store.
type Runtime struct {
	// The Debouncer has the conversations: Pause, Resume, History, Send and
	// more. Its Erase and EraseTenant reach every feature's records.
	*debounce.Debouncer

	Monitors *monitor.Service
	Apps     *appaction.Service // nil without Config.Apps
	Releases *release.Service   // nil without Config.Definitions
	Tests    *testkit.Service   // nil without Config.Definitions
}

// New returns a runtime that keeps its state in s. It starts nothing.
func New(s store.Store, cfg Config) (*Runtime, error) {
	program, _ := cfg.Agent.(*definition.Program)
	sys, err := wire.New(s, wire.Config{
		Debounce: debounce.Config{
			Agent: cfg.Agent, AgentID: cfg.AgentID, Sender: cfg.Sender, Channel: cfg.Channel,
			Resolve: cfg.Resolve, Notify: cfg.Notify, Limits: cfg.Limits, FailOpen: cfg.FailOpen,
			Middleware: cfg.Middleware, OnFate: cfg.OnFate, Logger: cfg.Logger,
		},
		Monitor:     &cfg.Monitors,
		Apps:        cfg.Apps,
		Definitions: cfg.Definitions,
		Program:     program,
	})
	if err != nil {
		return nil, err
	}
	rt := &Runtime{Debouncer: sys.Debounce, Monitors: sys.Monitors, Apps: sys.Apps, Releases: sys.Releases}
	if cfg.Definitions != nil {
		cfg.Tests.Host = sys.Definitions
		if rt.Tests, err = testkit.NewService(sys.DB, cfg.Tests); err != nil {
			return nil, fmt.Errorf("configuring Tests: %w", err)
		}
	}
	return rt, nil
}

// Receive makes a message durable; call it from the webhook. A contact's
// message is answered once its reply window closes, and a human's pauses the
// agent. Redelivering an ID is harmless.
func (rt *Runtime) Receive(ctx context.Context, m Message) error { return rt.Debouncer.Receive(ctx, m) }

// Run does the work of all features until ctx ends: turns, monitors, tests,
// notices and retention. It then drains and returns nil.
func (rt *Runtime) Run(ctx context.Context) error { return rt.Debouncer.Run(ctx) }

// RunDue is one pass of [Runtime.Run], for tests and cron jobs. It returns when
// more will be due: the zero time for never.
func (rt *Runtime) RunDue(ctx context.Context) (time.Time, error) { return rt.Debouncer.RunDue(ctx) }
