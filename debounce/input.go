package debounce

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// inputKeys returns, in order, the keys of the batches' messages and of what lies between them.
func inputKeys(ref agent.Ref, batches []batch) (keys []store.Key) {
	for _, b := range batches {
		for seq := b.First; seq <= b.Last; seq++ {
			keys = append(keys, logKey(ref, seq))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// turn loads what the agent is given. records are the input as it was at the claim.
func (a *attempt) turn(ctx context.Context, route *Route, records []store.Record) (*agent.Turn, error) {
	cur := a.head.current()
	t := &agent.Turn{
		Ref: a.ref, ID: a.id, Attempt: cur.Failures + 1, Now: a.now, Due: cur.Due.Time(),
		AgentID: cur.AgentID, Release: cur.Release,
		Contact: route.Contact, Channel: route.Channel.Kind, Location: route.Location,
	}
	keys := inputKeys(a.ref, cur.Batches)
	if !slices.EqualFunc(keys, records, func(k store.Key, r store.Record) bool { return k == r.Key }) {
		var err error // the input changed after the claim
		if records, err = a.d.db.Read(ctx, a.ref.Tenant, keys...); err != nil {
			return nil, err
		}
	}
	t.Fragments = make([]agent.Entry, 0, len(records))
	for _, e := range a.d.decodeLog(ctx, a.ref, records) {
		if contains(cur.Batches, &e) {
			t.Fragments = append(t.Fragments, e.Entry)
		}
	}
	if len(t.Fragments) == 0 {
		return nil, errors.New("none of the turn's input can be read")
	}
	if cur.FirstEffect == 0 {
		return t, nil
	}
	// An effect that is missed would be repeated, so here no record is skipped.
	journal := store.Range{Start: logKey(a.ref, cur.FirstEffect), End: logKey(a.ref, cur.LastEffect+1)}
	return t, a.d.db.Each(ctx, journal, func(records []store.Record) (bool, error) {
		entries := a.d.decodeLog(ctx, a.ref, records)
		for _, e := range entries {
			if e.Turn == a.id {
				t.Earlier = append(t.Earlier, e.Entry)
			}
		}
		if len(entries) < len(records) {
			return false, fmt.Errorf("the turn's journal has an %w", engine.ErrCorrupt)
		}
		return true, nil
	})
}

// contains reports whether e is live input of one of the batches.
func contains(batches []batch, e *logEntry) bool {
	return slices.ContainsFunc(batches, func(b batch) bool { return b.ID == e.Batch && e.Seq >= b.First })
}
