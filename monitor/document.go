package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// Documents is the host's source of documents.
type Documents interface {
	// Get returns a document as JSON. An error that wraps [agent.ErrNotFound],
	// [agent.ErrForbidden] or [agent.ErrInvalid] is a failure of the monitors
	// on it. Any other is an outage, which is waited out.
	Get(ctx context.Context, tenant, itemType, id string) (json.RawMessage, error)
}

// sourceIsDown tells an outage from an answer, among the errors of [Documents].
func sourceIsDown(err error) bool {
	answered := errors.Is(err, agent.ErrNotFound) || errors.Is(err, agent.ErrForbidden) || errors.Is(err, agent.ErrInvalid)
	return !answered || isOutage(err)
}

const customPrefix = "ct:"

// A document is what the watches on one document share. It exists while there
// are any, and is due when some of them need a check.
type document struct {
	Watchers int   `json:"watchers"`
	Last     int64 `json:"last"`             // the number of the newest watch
	Checked  int64 `json:"checked,omitzero"` // the watches up to this number have had their first check

	// Newest is the id of the watch numbered Last, while that is armed. Most
	// documents have no other, and so are checked without a scan.
	Newest string `json:"newest,omitzero"`

	Hints   int64          `json:"hints,omitzero"` // that no finished check has covered
	Sweep   engine.Instant `json:"sweep,omitzero"` // when all are checked without a hint
	Outages int            `json:"outages,omitzero"`
}

// DocumentChanged has the watches on a document checked promptly. Call it once
// the change is visible to [Documents.Get]. If nothing watches the document it
// costs one read, and if the call is lost the next sweep makes up for it.
func (s *Service) DocumentChanged(ctx context.Context, tenant, itemType, id string) error {
	if err := cmp.Or(engine.CheckID("itemType", itemType), engine.CheckID("itemId", id)); err != nil {
		return err
	}
	key := engine.Key(tenant, kindDocument, itemType, id)
	return s.db.Do(ctx, engine.On{Tenant: tenant, Keys: []store.Key{key}}, func(tx *engine.Tx) error {
		var d document
		if !tx.Get(key, &d) {
			return nil
		}
		// A check that has yet to begin covers this hint too, and keeps its place.
		if stored := tx.Raw(key); d.Hints == 0 || stored.Lease != 0 || stored.Due.Queue != documentQueue {
			d.Hints++
			tx.Put(key, &d)
			tx.Schedule(key, documentQueue, tx.Now)
		}
		return nil
	})
}

func (s *Service) prepareDocument(ctx context.Context, w Watch) (*item, error) {
	if s.config.Documents == nil {
		return nil, invalid("this host has no documents to watch; choose another watchType")
	}
	if err := cmp.Or(engine.CheckID("itemType", w.ItemType), engine.CheckID("itemId", w.ItemID),
		checkCondition(s.documentEnv, w.Condition)); err != nil {
		return nil, err
	}
	return &item{Type: w.ItemType, ID: w.ItemID}, s.checkPublished(ctx, w.Tenant, w.ItemType)
}

func (s *Service) checkPublished(ctx context.Context, tenant, itemType string) (err error) {
	ok := strings.HasPrefix(itemType, customPrefix) && itemType != customPrefix
	if !ok && s.config.Published != nil {
		ok, err = ask(ctx, func(ctx context.Context) (bool, error) { return s.config.Published(ctx, tenant, itemType) })
	}
	switch {
	case err != nil:
		return outage("asking which types are published", err)
	case !ok:
		return fmt.Errorf("%w: itemType %q cannot be watched; use a published type or a custom one, which starts with %q",
			agent.ErrForbidden, itemType, customPrefix)
	}
	return nil
}

func addWatcher(tx *engine.Tx, r *record) {
	var d document
	key := r.documentKey()
	tx.Get(key, &d)
	d.Watchers++
	d.Last, d.Newest = d.Last+1, r.ID
	r.Item = &item{Type: r.Item.Type, ID: r.Item.ID, Number: d.Last}
	tx.Put(key, &d)
	tx.Schedule(key, documentQueue, tx.Now)
	tx.Create(r.watcherKey(), r.ID)
}

func removeWatcher(tx *engine.Tx, r *record) {
	tx.Delete(r.watcherKey())
	var d document
	key := r.documentKey()
	tx.Get(key, &d)
	if d.Newest == r.ID {
		d.Newest = ""
	}
	if d.Watchers--; d.Watchers > 0 {
		tx.Put(key, &d)
	} else {
		tx.Delete(key)
	}
}

// check reads a document once and judges its watches: all of them after a hint
// or for a sweep, and otherwise the new ones. Watches armed and hints given
// after the claim are left to the next check, as this one's read may be older.
func (s *Service) check(ctx context.Context, j *engine.Job) error {
	var claimed document
	if err := engine.Decode(j.Record, &claimed); err != nil {
		return err
	}
	all := claimed.Hints > 0 || !j.Now.Before(claimed.Sweep.Time())
	first := claimed.Checked + 1
	if all {
		first = 1
	}
	parts := engine.Parts(j.Key)
	itemType, id := parts[2], parts[3]
	judge, err := s.read(ctx, j, itemType, id)
	judgeAll := func(records []record) error { return s.judgeAll(ctx, j, records, judge) }
	switch {
	case err != nil:
	case claimed.Newest != "" && (claimed.Watchers == 1 || first == claimed.Last):
		err = s.withMonitors(ctx, j.Tenant(), []string{claimed.Newest}, judgeAll)
	default:
		err = s.eachIndexed(ctx, j.Tenant(), store.Range{
			Start: engine.Key(j.Tenant(), kindWatcher, itemType, id, engine.Num(first)),
			End:   engine.Key(j.Tenant(), kindWatcher, itemType, id, engine.Num(claimed.Last+1)),
		}, judgeAll)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		s.config.Logger.WarnContext(ctx, "turnkeep: a document could not be checked and will be tried again",
			"tenant", j.Tenant(), "itemType", itemType, "error", err)
	}
	return j.Finish(func(tx *engine.Tx) error {
		var d document
		tx.Get(j.Key, &d)
		overtaken := d.Hints > claimed.Hints || d.Last > claimed.Last
		var next time.Time
		if err != nil {
			d.Outages++
			next = tx.Now.Add(engine.Backoff(d.Outages, time.Second, s.config.Sweep))
		} else {
			d.Outages, d.Checked, d.Hints = 0, claimed.Last, d.Hints-claimed.Hints
			if all {
				d.Sweep = engine.InstantOf(tx.Now.Add(s.config.Sweep))
			}
			next = d.Sweep.Time()
		}
		if tx.Put(j.Key, &d); overtaken {
			tx.Schedule(j.Key, documentQueue, tx.Now)
		} else {
			tx.Schedule(j.Key, sweepQueue, next)
		}
		return nil
	})
}

// read fetches a document and returns the judge of conditions over it.
// Its error is an outage.
func (s *Service) read(ctx context.Context, j *engine.Job, itemType, id string) (judge func(condition string) verdict, _ error) {
	var raw json.RawMessage
	var doc celenv.Value
	err := s.checkPublished(ctx, j.Tenant(), itemType)
	if err == nil {
		raw, err = ask(ctx, func(ctx context.Context) (json.RawMessage, error) {
			return s.config.Documents.Get(ctx, j.Tenant(), itemType, id)
		})
	}
	switch {
	case err == nil:
		doc, err = celenv.Parse(raw)
	case sourceIsDown(err):
		return nil, err
	}
	if err != nil {
		return func(string) verdict { return verdict{failure: fmt.Errorf("reading the document: %w", err)} }, nil
	}
	vars := celenv.Vars{"doc": doc, "now": j.Now}
	snapshot := sync.OnceValue(func() json.RawMessage { return snapshotOf(raw) })
	return func(condition string) verdict {
		v := evaluate(ctx, s.documentEnv, condition, vars)
		if v.met {
			v.snapshot = snapshot()
		}
		return v
	}, nil
}

func evaluate(ctx context.Context, env *celenv.Env, condition string, vars celenv.Vars) (v verdict) {
	p, err := env.Compile(condition)
	if err == nil {
		v.met, err = p.Bool(ctx, vars)
	}
	if err != nil {
		return verdict{failure: fmt.Errorf("condition: %w", err)}
	}
	return v
}

// judgeAll commits the verdicts that change anything, together.
func (s *Service) judgeAll(ctx context.Context, j *engine.Job, records []record, judge func(string) verdict) error {
	return s.updateAll(ctx, records, func(seen *record) transition {
		v := judge(seen.Condition)
		if !v.met && v.failure == nil && seen.Failures == 0 {
			return nil
		}
		return func(tx *engine.Tx, r *record) error {
			if err := j.Fence(tx); err != nil || r.Item.Check == j.Lease {
				return err
			}
			r.Item.Check = j.Lease
			return s.apply(tx, r, v)
		}
	})
}
