package testkit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// ServiceConfig configures a [Service].
type ServiceConfig struct {
	// Host is what production builds definitions with.
	Host definition.Config

	// UntestableKinds are the kinds of definition that the host cannot test,
	// such as agents that talk on the phone.
	UntestableKinds []string

	// Judge grades judge checks. The default is each definition's own model.
	Judge agent.Model

	Budget    Budget // nil means that tenants have no limit
	MaxTokens int64  // of one run; 10,000,000 by default

	Workers   int           // tests at once in this process; 8 by default
	Retention time.Duration // of a run, from its start; 90 days by default

	// MaxResultBytes bounds the transcripts that a run keeps. Tests that end
	// after it is reached keep only their verdicts. 2 MiB by default and at most.
	MaxResultBytes int

	Logger *slog.Logger
}

const maxResultBytes = 2 << 20

// A Service runs the tests of drafts. Its runs are in the store, so any replica
// can work on them and they survive a crash. It is also the gate that package
// release asks before it publishes.
//
// Starting and cancelling need the scope automation:admin, and are refused to
// automation. Reading needs data:read.
type Service struct {
	cfg     ServiceConfig
	db      *engine.DB
	runners runnerCache
}

// NewService returns a service for the drafts of the release service that
// shares s. Package turnkeep connects the two.
func NewService(s store.Store, cfg ServiceConfig) (*Service, error) {
	cfg.MaxTokens = cmp.Or(cfg.MaxTokens, 10_000_000)
	cfg.Workers = cmp.Or(cfg.Workers, 8)
	cfg.Retention = cmp.Or(cfg.Retention, 90*24*time.Hour)
	cfg.MaxResultBytes = cmp.Or(cfg.MaxResultBytes, maxResultBytes)
	switch {
	case s == nil:
		return nil, fmt.Errorf("%w: the store is nil", agent.ErrInvalid)
	case cfg.MaxTokens < 0:
		return nil, fmt.Errorf("%w: MaxTokens is %d, want a positive limit", agent.ErrInvalid, cfg.MaxTokens)
	case cfg.Workers < 0 || cfg.Workers > maxWorkers:
		return nil, fmt.Errorf("%w: Workers is %d, want 1 to %d", agent.ErrInvalid, cfg.Workers, maxWorkers)
	case cfg.Retention < time.Hour:
		return nil, fmt.Errorf("%w: Retention is %v, want at least an hour", agent.ErrInvalid, cfg.Retention)
	case cfg.MaxResultBytes < 0 || cfg.MaxResultBytes > maxResultBytes:
		return nil, fmt.Errorf("%w: MaxResultBytes is %d, want 1 to %d", agent.ErrInvalid, cfg.MaxResultBytes, maxResultBytes)
	}
	svc := &Service{cfg: cfg, db: engine.Open(s, cfg.Logger)}
	svc.db.Gate = gate{svc}
	svc.db.Serve(engine.Queue{Name: queue, Concurrency: cfg.Workers, Lease: lease, Handle: svc.work})
	return svc, nil
}

// Run works on test runs until ctx ends. Tests under way are then handed back,
// to begin again on any replica.
func (s *Service) Run(ctx context.Context) error { return s.db.Run(ctx) }

// RunDue does the work that is due, and returns when more will be.
func (s *Service) RunDue(ctx context.Context) (next time.Time, err error) { return s.db.RunDue(ctx) }

// A Run is a durable run of a draft's tests. Until it ends, its status is
// [Queued] or [Running] and its tests are those that have finished.
type Run struct {
	ID          string          `json:"runId"`
	AgentID     string          `json:"agentId"`
	ContentHash string          `json:"contentHash"` // of the draft, when the run began
	StartedBy   agent.Principal `json:"startedBy"`
	StartedAt   time.Time       `json:"startedAt"`
	EndedAt     time.Time       `json:"endedAt,omitzero"`
	Result
}

// Start queues a run on the agent's draft as it is now: of the named tests, or
// of all. It fails with [agent.ErrInvalid] if they cannot run, with
// [agent.ErrConflict] while the agent has another run, and with
// [agent.ErrLimit] if the tenant has no budget.
func (s *Service) Start(ctx context.Context, tenant, agentID string, only ...string) (Run, error) {
	by, err := engine.AuthorizeAdmin(ctx)
	if err = cmp.Or(err, engine.CheckID("agentId", agentID)); err != nil {
		return Run{}, err
	}
	if s.db.Drafts == nil {
		return Run{}, fmt.Errorf("%w: agent %q: this host keeps no drafts", agent.ErrNotFound, agentID)
	}
	draft, err := engine.Update(ctx, s.db, engine.On{Tenant: tenant}, func(tx *engine.Tx) (engine.Snapshot, error) {
		return s.db.Drafts.Snapshot(tx, agentID)
	})
	if err != nil {
		return Run{}, err
	}
	p, err := s.prepare(tenant, plan{draft, only})
	if err != nil {
		return Run{}, err
	}
	err = s.afford(ctx, tenant)
	if _, spent := errors.AsType[*halt](err); spent {
		err = fmt.Errorf("%w: %w", agent.ErrLimit, err)
	}
	if err != nil {
		return Run{}, err
	}

	by.Scopes = nil
	slotKey, unique := slotKey(tenant, agentID), rand.Text()[:10]
	return engine.Update(ctx, s.db, engine.On{Tenant: tenant, Keys: []store.Key{slotKey}, Once: true}, func(tx *engine.Tx) (Run, error) {
		var slot slot
		if tx.Get(slotKey, &slot); slot.Active != "" {
			return Run{}, fmt.Errorf("%w: the test run %s of agent %q has not ended; wait for it or cancel it", agent.ErrConflict, slot.Active, agentID)
		}
		slot.Runs++
		slot.Active = "run_" + engine.Num(slot.Runs) + "_" + unique // sorts by age
		tx.Put(slotKey, slot)

		ref := runRef{tenant, agentID, slot.Active}
		r := runRecord{Verdict: Passed, Run: Run{
			ID: ref.id, AgentID: agentID, ContentHash: draft.ContentHash, StartedBy: by, StartedAt: tx.Now,
			Result: Result{Status: Queued, Total: len(p.tests), Partial: len(p.tests) < len(p.runner.suite.Tests)},
		}}
		for range min(s.cfg.Workers, r.Total) {
			r.openNext(tx, ref)
		}
		tx.Create(ref.planKey(), plan{draft, only})
		tx.Create(ref.key(), r)
		return r.Run, nil
	})
}

// Cancel ends a run, which frees the agent for another at once. Tests under way
// stop within seconds. A run that has ended is returned as it is.
func (s *Service) Cancel(ctx context.Context, tenant, agentID, runID string) (Run, error) {
	ref := runRef{tenant, agentID, runID}
	_, err := engine.AuthorizeAdmin(ctx)
	if err = cmp.Or(err, ref.check()); err != nil {
		return Run{}, err
	}
	return engine.Update(ctx, s.db, ref.on(), func(tx *engine.Tx) (Run, error) {
		var r runRecord
		if !tx.Get(ref.key(), &r) {
			return Run{}, ref.notFound()
		}
		if r.EndedAt.IsZero() {
			s.end(tx, ref, &r, Cancelled)
		}
		return r.Run, nil
	})
}

// Get returns a run with the results of its tests so far.
func (s *Service) Get(ctx context.Context, tenant, agentID, runID string) (Run, error) {
	ref := runRef{tenant, agentID, runID}
	_, err := agent.Authorize(ctx, agent.ScopeRead)
	if err = cmp.Or(err, ref.check()); err != nil {
		return Run{}, err
	}
	run, err := s.read(ctx, ref)
	if err != nil {
		return Run{}, err
	}
	err = s.db.Each(ctx, engine.Under(ref.resultsKey(), 0), func(records []store.Record) (bool, error) {
		run.Tests = append(run.Tests, engine.DecodeAll[TestResult](ctx, s.db, records)...)
		return true, nil
	})
	return run, err
}

func (s *Service) read(ctx context.Context, ref runRef) (Run, error) {
	return engine.Update(ctx, s.db, engine.On{Tenant: ref.tenant, Also: []store.Key{ref.key()}}, func(tx *engine.Tx) (run Run, err error) {
		if !tx.Peek(ref.key(), &run) {
			err = ref.notFound()
		}
		return run, err
	})
}

// List returns a page of an agent's runs, newest first, without their tests.
func (s *Service) List(ctx context.Context, tenant, agentID string, page agent.Page) (_ []Run, next string, _ error) {
	_, err := agent.Authorize(ctx, agent.ScopeRead)
	if err = cmp.Or(err, engine.CheckID("agentId", agentID), engine.CheckTenant(tenant)); err != nil {
		return nil, "", err
	}
	runs, next, err := engine.ListOf[Run](ctx, s.db, runsKey(tenant, agentID), page, engine.Descending)
	if err == nil && len(runs) == 0 && s.db.Drafts != nil {
		// No runs and no such agent are different answers.
		err = s.db.Do(ctx, engine.On{Tenant: tenant}, func(tx *engine.Tx) error {
			_, err := s.db.Drafts.Snapshot(tx, agentID)
			return err
		})
	}
	return runs, next, err
}
