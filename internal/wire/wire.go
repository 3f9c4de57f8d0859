// Package wire assembles the features on one store, for package turnkeep and
// for the sandbox of package testkit alike.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
)

// Config selects the features: a nil one is off. Where one leaves its Notify
// or Logger unset, it gets that of Debounce.
type Config struct {
	Debounce debounce.Config
	Monitor  *monitor.Config
	Apps     *appaction.Config

	// Definitions turns on drafts and releases.
	Definitions *definition.Config

	// Program has the tools to watch for any agent that has no draft.
	Program *definition.Program
}

// A System is the features, connected. Those that are off are nil.
type System struct {
	DB       *engine.DB
	Debounce *debounce.Debouncer
	Monitors *monitor.Service
	Apps     *appaction.Service
	Releases *release.Service

	// Definitions is Config.Definitions with all that the features add to it.
	Definitions definition.Config
}

// New builds the features on s. It starts nothing and does not touch the store.
func New(s store.Store, cfg Config) (*System, error) {
	if s == nil {
		return nil, fmt.Errorf("%w: the store is nil", agent.ErrInvalid)
	}
	sys := &System{DB: engine.Open(s, cfg.Debounce.Logger)}
	for _, add := range []func(Config) error{sys.addDebounce, sys.addMonitors, sys.addApps, sys.addReleases} {
		if err := add(cfg); err != nil {
			return nil, err
		}
	}
	return sys, nil
}

// Actions returns what the features offer to the steps of a definition.
func (sys *System) Actions() []agent.Action {
	actions := []agent.Action{sys.Debounce.ReplyDelayAction(), sys.Debounce.PauseAction()}
	if sys.Monitors != nil {
		actions = append(actions, sys.Monitors.Actions()...)
	}
	return actions
}

func (sys *System) addDebounce(cfg Config) (err error) {
	c := cfg.Debounce
	if own := c.Agent; cfg.Definitions != nil && c.Sender != nil {
		if own == nil && c.AgentID == "" && c.Resolve == nil {
			return fmt.Errorf("%w: AgentID is empty; set it or Resolve to say which saved agent answers", agent.ErrInvalid)
		}
		c.Agent = agent.Func(func(ctx context.Context, t *agent.Turn) error {
			if t.Release == "" && own != nil {
				return own.Respond(ctx, t)
			}
			return sys.Releases.Respond(ctx, t)
		})
	}
	sys.Debounce, err = debounce.New(sys.DB, c)
	return err
}

func (sys *System) addMonitors(cfg Config) (err error) {
	if cfg.Monitor == nil {
		return nil
	}
	c := *cfg.Monitor
	c.Logger = cmp.Or(c.Logger, cfg.Debounce.Logger)
	if c.Notify == nil {
		c.Notify = cfg.Debounce.Notify
	}
	if resolve := cfg.Debounce.Resolve; c.Location == nil && resolve != nil {
		c.Location = func(ctx context.Context, ref agent.Ref) (*time.Location, error) {
			route, err := resolve(ctx, ref)
			return route.Location, err
		}
	}
	if defs := cfg.Definitions; defs != nil {
		if c.Documents == nil {
			c.Documents = defs.Documents
		}
		if c.Functions == nil {
			c.Functions = defs.Functions
		}
	}
	c.Tools = sys.watchedTools(cfg, c.Tools)
	sys.Monitors, err = monitor.New(sys.DB, c)
	return within("Monitors", err)
}

// watchedTools finds tools in the version that serves, and for an agent that
// has none in the host's own source or program.
func (sys *System) watchedTools(cfg Config, own monitor.Tools) monitor.Tools {
	if own == nil && cfg.Program != nil {
		own = monitor.ProgramTools(func(context.Context, string, string) (*definition.Program, error) { return cfg.Program, nil })
	}
	if cfg.Definitions == nil {
		return own
	}
	return func(ctx context.Context, tenant, agentID, name string) ([]monitor.Tool, error) {
		program, err := sys.Releases.Program(ctx, tenant, agentID, "")
		if own != nil && (agentID == "" || errors.Is(err, agent.ErrNotFound)) {
			return own(ctx, tenant, agentID, name)
		}
		serving := func(context.Context, string, string) (*definition.Program, error) { return program, err }
		return monitor.ProgramTools(serving)(ctx, tenant, agentID, name)
	}
}

func (sys *System) addApps(cfg Config) (err error) {
	if cfg.Apps == nil {
		return nil
	}
	c := *cfg.Apps
	c.Logger = cmp.Or(c.Logger, cfg.Debounce.Logger)
	if c.Notify == nil {
		c.Notify = cfg.Debounce.Notify
	}
	sys.Apps, err = appaction.New(sys.DB, c)
	return within("Apps", err)
}

func (sys *System) addReleases(cfg Config) error {
	if cfg.Definitions == nil {
		return nil
	}
	c := *cfg.Definitions
	c.Logger = cmp.Or(c.Logger, cfg.Debounce.Logger)
	c.Actions = append(sys.Actions(), c.Actions...) // the host's come last and win
	if c.Sender == nil {
		// Through debounce it joins the history, and its echo starts no pause.
		c.Sender = agent.SenderFunc(func(ctx context.Context, m agent.Outgoing) ([]string, error) {
			return sys.Debounce.Send(ctx, m.Message)
		})
	}
	if sys.Monitors != nil {
		types := map[string]action.DocumentReader{monitor.DocumentType: sys.Monitors.Reader()}
		maps.Copy(types, c.ReadOnlyTypes)
		c.ReadOnlyTypes = types
	}
	if sys.Apps != nil {
		if c.AppTools != nil {
			return fmt.Errorf("%w: Definitions.AppTools is set, but Apps supplies the app tools; leave one out", agent.ErrInvalid)
		}
		c.AppTools = sys.Apps.DefinitionTools
	}
	sys.Definitions = c
	builder, err := definition.NewBuilder(c)
	if err == nil {
		sys.Releases, err = release.New(sys.DB, release.Config{Builder: builder})
	}
	return within("Definitions", err)
}

// within says which part of the configuration an error is about.
func within(field string, err error) error {
	if err != nil {
		return fmt.Errorf("configuring %s: %w", field, err)
	}
	return nil
}
