package appaction

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// A Run is one real execution of an action.
type Run struct {
	ID string `json:"id"`
	agent.Ref
	Tool    string            `json:"toolId"` // of [Service.AskFirst], the action's name; empty for settings that were not saved
	Action  string            `json:"action"`
	Kind    Kind              `json:"kind"`
	Channel agent.ChannelKind `json:"channel,omitempty"`
	Trial   bool              `json:"trial,omitzero"`

	// Input is what the app was sent, without secrets and cut short if long.
	Input json.RawMessage `json:"input,omitempty"`

	Status     Status      `json:"status"`          // running, done, failed or unknown
	Error      string      `json:"error,omitempty"` // set if it failed or is unknown
	StartedAt  time.Time   `json:"startedAt"`
	DurationMS int64       `json:"durationMs"`
	Resolution *Resolution `json:"resolution,omitempty"`
}

// A Resolution is what a person found out about an unknown outcome.
type Resolution struct {
	Happened bool      `json:"happened"`
	By       string    `json:"by,omitempty"`
	At       time.Time `json:"at"`
}

func (r *Run) unresolved() bool { return r.Status == StatusUnknown && r.Resolution == nil }

// A RunFilter selects runs by at most one of its fields.
type RunFilter struct {
	Tool       string `json:"toolId,omitempty"`
	Unresolved bool   `json:"unresolved,omitzero"` // the unknown outcomes that wait for a person
}

// Runs lists the run log, newest first.
func (s *Service) Runs(ctx context.Context, tenant string, q RunFilter, page agent.Page) (_ []Run, next string, _ error) {
	if err := s.mayRead(ctx, ScopeReadTools, Operation{Tenant: tenant, Tool: q.Tool}); err != nil {
		return nil, "", err
	}
	index := engine.Key(tenant, kindToolRun, q.Tool)
	switch {
	case q.Tool == "" && !q.Unresolved:
		return engine.ListOf[Run](ctx, s.db, engine.Key(tenant, kindRun), page, engine.Descending)
	case q.Tool != "" && q.Unresolved || len(q.Tool) > engine.MaxIDBytes:
		return nil, "", invalid("select runs by a tool's id, or the unresolved ones")
	case q.Unresolved:
		index = engine.Key(tenant, kindUnknown)
	}
	entries, next, err := s.db.List(ctx, index, page, engine.Descending)
	if err != nil {
		return nil, "", err
	}
	records, err := s.db.Read(ctx, tenant, s.runKeys(ctx, tenant, entries)...)
	return engine.DecodeAll[Run](ctx, s.db, records), next, err
}

func (s *Service) runKeys(ctx context.Context, tenant string, index []store.Record) (keys []store.Key) {
	for _, id := range engine.DecodeAll[string](ctx, s.db, index) {
		keys = append(keys, runKey(tenant, id))
	}
	return keys
}

// ResolveUnknown records whether a write with an unknown outcome happened. The same
// values can then be used again. It is for people: automation is refused.
func (s *Service) ResolveUnknown(ctx context.Context, tenant, runID string, happened bool) (Run, error) {
	if err := s.mayChange(ctx, Operation{Kind: OpResolve, Tenant: tenant}); err != nil {
		return Run{}, err
	}
	if by, _ := agent.PrincipalFrom(ctx); by.Kind == agent.Automation {
		return Run{}, fmt.Errorf("%w: only a person can resolve an unknown outcome", agent.ErrForbidden)
	}
	if err := engine.CheckID("the run's id", runID); err != nil {
		return Run{}, err
	}
	return s.resolve(ctx, tenant, runID, happened)
}

func (s *Service) resolve(ctx context.Context, tenant, id string, happened bool) (Run, error) {
	by, _ := agent.PrincipalFrom(ctx)
	key := runKey(tenant, id)
	return engine.Update(ctx, s.db, engine.On{Tenant: tenant, Keys: []store.Key{key}, Once: true}, func(tx *engine.Tx) (Run, error) {
		var r runRecord
		if !tx.Get(key, &r) {
			return Run{}, notFound("run", id)
		}
		// A turn can know of a lost write before its run's deadline has come.
		if r.Status == StatusRunning && r.InTurn && r.Kind == Write {
			s.end(tx, &r, r.lost())
		}
		if !r.unresolved() {
			return Run{}, fmt.Errorf("%w: the run is not waiting to be resolved", agent.ErrConflict)
		}
		r.Resolution = &Resolution{happened, by.ID, tx.Now}
		tx.Delete(r.unknownKey())
		s.close(tx, &r)
		return r.Run, nil
	})
}

// resolveCall follows a person who resolves an unknown in a turn's journal.
func (s *Service) resolveCall(ctx context.Context, ref agent.Ref, callID string, happened bool) error {
	id, err := lastRun(ctx, s.db, ref, callID[:max(0, strings.LastIndexByte(callID, '/'))])
	if id == "" {
		return err
	}
	if _, err = s.resolve(ctx, ref.Tenant, id, happened); errors.Is(err, agent.ErrUnavailable) || ctx.Err() != nil {
		return err
	}
	return nil // it was resolved here first, or is gone
}
