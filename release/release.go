// Package release keeps an editable draft of each agent, publishes it as
// numbered, immutable releases, and serves each turn from the live one.
//
// Publishing names the content that was reviewed and, if the agent has tests,
// needs a passing run of exactly that content. Rolling back moves one pointer.
// Every operation takes its caller from [agent.WithPrincipal], and none ever
// shows a header's value.
package release

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// Config is what a [Service] needs besides its store.
type Config struct {
	// Builder checks definitions and turns them into agents. It is required.
	Builder *definition.Builder

	Logger *slog.Logger
}

// A Service keeps the drafts and releases of all tenants' agents. It is also
// the [agent.Agent] that answers a turn with the version that serves.
// Any number of processes can share a store.
type Service struct {
	db       *engine.DB
	builder  *definition.Builder
	programs programs
}

// New returns a service on s.
func New(s store.Store, cfg Config) (*Service, error) {
	switch {
	case s == nil:
		return nil, fmt.Errorf("%w: the store is nil", agent.ErrInvalid)
	case cfg.Builder == nil:
		return nil, fmt.Errorf("%w: Config.Builder is nil; make one with definition.NewBuilder", agent.ErrInvalid)
	}
	m := &Service{db: engine.Open(s, cfg.Logger), builder: cfg.Builder}
	m.db.Releases, m.db.Drafts = links{m}, links{m}
	return m, nil
}

// Run removes superseded saves and other spent records until ctx ends.
// Nothing else depends on it.
func (s *Service) Run(ctx context.Context) error { return s.db.Run(ctx) }

// RunDue is one pass of [Service.Run]. It returns when more will be due: the
// zero time for never.
func (s *Service) RunDue(ctx context.Context) (time.Time, error) { return s.db.RunDue(ctx) }

// EraseTenant removes every record that turnkeep has of a tenant in the store,
// of releases and of any other feature. Once begun, Run finishes it. It is for
// the host's own use and checks no scope.
func (s *Service) EraseTenant(ctx context.Context, tenant string) error {
	return s.db.EraseTenant(ctx, tenant)
}

// A Draft is the editable version of an agent.
type Draft struct {
	AgentID string `json:"agentId"`
	Version int64  `json:"version"` // counts the saves, from 1

	// ContentHash identifies the definition, its tests and the settings of its
	// app tools, but not its name, its log level or any credential.
	ContentHash string `json:"contentHash"`

	// Definition has a mask in place of each header value.
	Definition *definition.Definition `json:"definition"`

	SavedAt time.Time `json:"savedAt"`
	SavedBy Actor     `json:"savedBy"`
}

// A Release is a published version of an agent. It never changes or expires.
type Release struct {
	ID          string    `json:"releaseId"`
	Number      int64     `json:"number"` // from 1, without gaps
	AgentID     string    `json:"agentId"`
	ContentHash string    `json:"contentHash"`
	PublishedAt time.Time `json:"publishedAt"`
	PublishedBy Actor     `json:"publishedBy"`

	Basis     Basis  `json:"basis"`
	TestRunID string `json:"testRunId,omitempty"` // if it is [Tested]
	Reason    string `json:"reason,omitempty"`    // if it is [Forced]

	// Definition has a mask in place of each header value, and no name or log
	// level. Only [Service.Get] sets it.
	Definition *definition.Definition `json:"definition,omitempty"`
}

// A Basis is the ground on which a release was published.
type Basis string

const (
	Tested   Basis = "tested"   // a full run of its tests passed
	Untested Basis = "untested" // it has no tests
	Forced   Basis = "forced"   // someone waived the tests and said why
)

// An Actor is a principal as the records keep it.
type Actor struct {
	Kind agent.PrincipalKind `json:"kind"`
	ID   string              `json:"id,omitempty"`
}

func actor(p agent.Principal) Actor { return Actor{p.Kind, p.ID} }
