package appaction

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/shape"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

const (
	// grace is how long past its timeout a run's process has to record the outcome.
	grace = 15 * time.Second

	blockTime      = 24 * time.Hour
	maxLoggedInput = 8000
	lostProblem    = "the process stopped before it recorded the outcome"
)

// A runRecord is written before its action starts. If it is still running at
// its deadline, its process has died.
type runRecord struct {
	Run
	Call     string         `json:"call"` // a digest of the id
	InTurn   bool           `json:"inTurn,omitzero"`
	Mark     string         `json:"mark,omitempty"`  // of a write: its values
	Block    string         `json:"block,omitempty"` // and with its variables
	Deadline engine.Instant `json:"deadline"`        // of the run, or once it has ended of the record
}

// A mark refuses the same write. A conversation has one while the write runs.
// If the outcome is unknown it stays, and the tenant gets one too, for when the
// contact comes back in another conversation.
type mark struct {
	Run     string         `json:"run"`
	Until   engine.Instant `json:"until"`
	Unknown bool           `json:"unknown,omitzero"`
}

func runKey(tenant, id string) store.Key { return engine.Key(tenant, kindRun, id) }

func (r *runRecord) key() store.Key        { return runKey(r.Tenant, r.ID) }
func (r *runRecord) unknownKey() store.Key { return engine.Key(r.Tenant, kindUnknown, r.ID) }

func (r *runRecord) indexKeys() []store.Key {
	return []store.Key{engine.Key(r.Tenant, kindToolRun, r.Tool, r.ID), conversationKey(r.Ref, ofRun, r.Call, r.ID)}
}

func (r *runRecord) markKeys() []store.Key {
	if r.Mark == "" {
		return nil
	}
	return []store.Key{conversationKey(r.Ref, ofMark, r.Mark), engine.Key(r.Tenant, kindBlock, r.Block)}
}

func (c *call) markKey() store.Key  { return conversationKey(c.Ref, ofMark, c.values) }
func (c *call) blockKey() store.Key { return engine.Key(c.Tenant, kindBlock, c.block()) }

// block identifies a write across conversations, and so leaves out the time.
func (c *call) block() string {
	parts := []string{c.values}
	for _, name := range slices.Sorted(maps.Keys(c.vars)) {
		if clockVariables[name] == "" {
			parts = append(parts, c.vars[name])
		}
	}
	return digest(parts...)
}

// blocked returns why this write may not start, or "". own is the caller's run.
func (c *call) blocked(tx *engine.Tx, own string) Status {
	now := engine.InstantOf(tx.Now)
	var m, block mark
	marked, blocked := tx.Get(c.markKey(), &m), tx.Peek(c.blockKey(), &block)
	switch {
	case marked && m.Run == own:
	case marked && m.Unknown && now < m.Until || blocked && now < block.Until:
		return StatusUnknown
	case marked && !m.Unknown && now < m.Until:
		return StatusDuplicate
	case marked && !m.Unknown:
		if r := new(runRecord); tx.Get(runKey(c.Tenant, m.Run), r) {
			c.svc.end(tx, r, r.lost())
			return StatusUnknown
		}
	}
	return ""
}

var runCount atomic.Int64 // orders the runs of one instant

func (c *call) newRun(input json.RawMessage) runRecord {
	r := runRecord{Call: digest(c.id), InTurn: c.turn != nil, Run: Run{
		ID:  engine.Num(max(0, c.now.UnixMicro())) + engine.Num(runCount.Add(1)) + "_" + rand.Text()[:8],
		Ref: c.Ref, Tool: c.tool, Action: c.target.Name, Kind: Read, Channel: c.Channel, Trial: c.trial, Status: StatusRunning,
	}}
	if len(input) > 0 {
		r.Input = shape.Redact(input, maxLoggedInput)
	}
	if c.writes() {
		r.Kind = Write
	}
	if c.writes() && c.values != "" {
		r.Mark, r.Block = c.values, c.block()
	}
	return r
}

func (c *call) start(tx *engine.Tx, r *runRecord) {
	r.StartedAt, r.Deadline = tx.Now, engine.InstantOf(tx.Now).Add(c.svc.cfg.Timeout+grace)
	tx.Create(r.key(), r)
	tx.Schedule(r.key(), runQueue, r.Deadline.Time())
	for _, key := range r.indexKeys() {
		tx.Create(key, r.ID)
	}
	if r.Mark != "" {
		tx.Put(r.markKeys()[0], mark{Run: r.ID, Until: r.Deadline})
	}
}

// begin logs a run, if the tool is still as it was and no mark is in the way.
func (c *call) begin(ctx context.Context, input json.RawMessage) (*runRecord, Connection, error) {
	type start struct {
		refusal    error
		connection Connection
	}
	run := c.newRun(input)
	on := engine.On{Tenant: c.Tenant, Keys: run.markKeys()[:min(1, len(run.markKeys()))], Also: run.markKeys()}
	if c.live.Connection != "" {
		on.Also = append(on.Also, connectionKey(c.Tenant, c.live.Connection), toolKey(c.Tenant, c.tool))
	}
	got, err := engine.Update(ctx, c.db, on, func(tx *engine.Tx) (got start, _ error) {
		got.connection, got.refusal = c.recheck(tx)
		if tx.Doubt && tx.Get(run.key(), nil) {
			return start{connection: got.connection}, nil
		}
		if got.refusal == nil && c.writes() {
			if status := c.blocked(tx, run.ID); status != "" {
				got.refusal = refused(status)
			}
		}
		if r := run; got.refusal == nil {
			c.start(tx, &r)
		}
		return got, nil
	})
	if err != nil && (errors.Is(err, agent.ErrUnavailable) || ctx.Err() != nil) {
		c.finish(&run, ending{status: StatusFailed, problem: "it was not started"}) // in case that committed
	}
	return &run, got.connection, errors.Join(err, got.refusal)
}

// recheck returns the connection to run on, as it is now.
func (c *call) recheck(tx *engine.Tx) (Connection, error) {
	if c.live.ID == "" {
		return c.live.connection, nil
	}
	t, err := getLive(tx, tx.Peek, c.tool)
	switch {
	case err != nil:
		return t.connection, refused(StatusUnavailable)
	case t.Revision != c.live.Revision && !t.Off:
		return t.connection, refuse(StatusTryAgain, "Nothing was done: the tool was edited a moment ago. Call it again.")
	}
	return t.connection, t.usable()
}

// An ending is the outcome of a run.
type ending struct {
	status  Status
	problem string
	took    time.Duration
	expired *Connection // that the app refused
}

func (r *runRecord) lost() ending {
	if r.Kind == Read {
		return ending{status: StatusFailed, problem: lostProblem}
	}
	return ending{status: StatusUnknown, problem: lostProblem}
}

// finish records an outcome, even if the turn is held or the caller has gone.
// If the store stays away, the run ends as lost.
func (c *call) finish(run *runRecord, e ending) {
	ctx, cancel := context.WithTimeout(context.Background(), grace/2)
	defer cancel()
	on := engine.On{Tenant: c.Tenant, Keys: []store.Key{run.key()}, Also: run.markKeys(), Persist: true}
	err := c.db.Do(ctx, on, func(tx *engine.Tx) error {
		// An answer that comes after the run was given up on is still the truth.
		if r := new(runRecord); tx.Get(run.key(), r) && (r.Status == StatusRunning || r.unresolved() && e.status != StatusUnknown) {
			c.svc.end(tx, r, e)
		}
		if used := e.expired; used != nil && used.ID != "" {
			// A refusal of the old credential says nothing about a renewed one.
			if now, err := getConnection(tx, tx.Get, used.ID); err == nil && now.Renewals == used.Renewals {
				now.Expired = true
				tx.Put(connectionKey(c.Tenant, now.ID), now)
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, engine.ErrErasing) {
		c.db.Log().ErrorContext(ctx, "turnkeep: the outcome of a run was not recorded", "run", run.ID, "status", e.status, "error", err)
	}
}

// end gives a run its outcome.
func (s *Service) end(tx *engine.Tx, r *runRecord, e ending) {
	if r.Status == StatusUnknown {
		tx.Delete(r.unknownKey())
	}
	r.Status, r.Error, r.DurationMS = e.status, e.problem, e.took.Milliseconds()
	if r.Status != StatusUnknown {
		s.close(tx, r)
		return
	}
	r.Deadline = 0
	r.put(tx)
	tx.Create(r.unknownKey(), r.ID)
	for _, key := range r.markKeys() {
		tx.Put(key, mark{Run: r.ID, Until: engine.InstantOf(tx.Now).Add(blockTime), Unknown: true})
	}
	if !r.InTurn { // else the turn's journal has the same unknown, and reports it
		s.notices.Add(tx, conversationKey(r.Ref, ofNotice, r.ID),
			agent.Notice{ID: r.ID, Ref: r.Ref, Kind: agent.NoticeUnknown, At: tx.Now, Subject: r.ID, Reason: r.Action})
	}
}

// close lifts a run's marks and starts its retention.
func (s *Service) close(tx *engine.Tx, r *runRecord) {
	r.unmark(tx)
	r.Deadline = engine.InstantOf(tx.Now).Add(s.cfg.Retention)
	r.put(tx)
}

func (r *runRecord) put(tx *engine.Tx) {
	tx.Put(r.key(), r)
	tx.Schedule(r.key(), runQueue, r.Deadline.Time())
}

func (r *runRecord) unmark(tx *engine.Tx) {
	for _, key := range r.markKeys() {
		if m := new(mark); tx.Peek(key, m) && m.Run == r.ID {
			tx.Delete(key)
		}
	}
}

func (r *runRecord) remove(tx *engine.Tx) {
	r.unmark(tx)
	for _, key := range append(r.indexKeys(), r.key(), r.unknownKey()) {
		tx.Delete(key)
	}
}

// tend handles a run whose deadline has come.
func (s *Service) tend(_ context.Context, j *engine.Job) error {
	var claimed runRecord
	if err := engine.Decode(j.Record, &claimed); err != nil {
		return err
	}
	return j.Finish(func(tx *engine.Tx) error {
		switch r := new(runRecord); {
		case !tx.Get(j.Key, r):
		case r.Deadline == 0 || tx.Now.Before(r.Deadline.Time()):
			r.put(tx)
		case r.Status == StatusRunning:
			s.end(tx, r, r.lost())
		default:
			r.remove(tx)
		}
		return nil
	}, slices.Concat(claimed.indexKeys(), claimed.markKeys(), []store.Key{claimed.unknownKey()})...)
}

// recoverLost handles an unknown that this process did not see: the journal
// found the write begun by an earlier attempt, or a mock stood in for it.
func (c *call) recoverLost(ctx context.Context) (Result, error) {
	id, err := lastRun(ctx, c.db, c.Ref, c.id)
	if err != nil || id == "" && c.values == "" { // then the attempt stopped before it sent anything
		return resultOf(StatusUnknown), err
	}
	fresh := c.newRun(c.input)
	run, err := engine.Update(ctx, c.db, engine.On{Tenant: c.Tenant, Once: true}, func(tx *engine.Tx) (r runRecord, _ error) {
		if id == "" || !tx.Get(runKey(c.Tenant, id), &r) {
			r = fresh
			c.start(tx, &r)
		}
		if r.Status == StatusRunning {
			c.svc.end(tx, &r, r.lost())
		}
		return r, nil
	})
	if run.Status == StatusDone {
		return Result{Status: StatusDone}, nil
	}
	return resultOf(StatusUnknown), err
}

// lastRun returns the id of a call's latest run, or "".
func lastRun(ctx context.Context, db *engine.DB, ref agent.Ref, callID string) (string, error) {
	ids, _, err := engine.ListOf[string](ctx, db, conversationKey(ref, ofRun, digest(callID)), agent.Page{Limit: 1}, engine.Descending)
	if len(ids) == 0 {
		return "", err
	}
	return ids[0], nil
}
