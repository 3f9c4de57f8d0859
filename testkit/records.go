package testkit

import (
	"cmp"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// A run is worked on one test at a time. A few of its tests have a job in the
// queue, and each that ends puts the next at the back, so that runs take turns.
const (
	queue      = "test"
	maxWorkers = 256

	// A worker learns of a cancellation when it renews, every third of this.
	lease = 9 * time.Second
)

// A slot is what an agent has of all its runs.
type slot struct {
	Runs   int64  `json:"runs"`
	Active string `json:"active,omitempty"`
}

// A runRecord is a run without its tests, which are records of their own.
type runRecord struct {
	Run
	Verdict Status `json:"verdict"`        // on the tests so far
	Next    int    `json:"next"`           // the first test that has no job yet
	Open    []int  `json:"open,omitempty"` // the tests that have one
	Bytes   int    `json:"bytes"`          // of the transcripts kept
	Stopped bool   `json:"stopped,omitzero"`
}

// A plan is what a run tests. It holds header values, and goes when the run ends.
type plan struct {
	Draft engine.Snapshot `json:"draft"`
	Only  []string        `json:"only,omitempty"`
}

// A job is a test that waits or is under way.
type job struct {
	Agent  string      `json:"agent"`
	Run    string      `json:"run"`
	Test   int         `json:"test"`
	Starts int         `json:"starts,omitzero"` // that no shutdown ended
	Usage  agent.Usage `json:"usage"`           // of all its attempts
}

type runRef struct{ tenant, agent, id string }

func slotKey(tenant, agentID string) store.Key { return engine.Key(tenant, "tslot", agentID) }
func runsKey(tenant, agentID string) store.Key { return engine.Key(tenant, "trun", agentID) }

// passKey holds the id of the run that vouches for some content.
func passKey(tenant, agentID, hash string) store.Key {
	return engine.Key(tenant, "tpass", agentID, hash)
}

func (r runRef) key() store.Key        { return engine.Key(r.tenant, "trun", r.agent, r.id) }
func (r runRef) planKey() store.Key    { return engine.Key(r.tenant, "tplan", r.agent, r.id) }
func (r runRef) resultsKey() store.Key { return engine.Key(r.tenant, "tresult", r.agent, r.id) }

func (r runRef) resultKey(test int) store.Key {
	return engine.Key(r.tenant, "tresult", r.agent, r.id, engine.Num(int64(test)))
}

func (r runRef) jobKey(test int) store.Key {
	return engine.Key(r.tenant, "tjob", r.agent, r.id, engine.Num(int64(test)))
}

func (r runRef) on(also ...store.Key) engine.On {
	return engine.On{Tenant: r.tenant, Keys: []store.Key{r.key()}, Also: also}
}

func (r runRef) check() error {
	return cmp.Or(engine.CheckID("agentId", r.agent), engine.CheckID("runId", r.id))
}

func (r runRef) notFound() error {
	return fmt.Errorf("%w: test run %q of agent %q", agent.ErrNotFound, r.id, r.agent)
}

// openNext queues the run's next test.
func (r *runRecord) openNext(tx *engine.Tx, ref runRef) {
	key := ref.jobKey(r.Next)
	tx.Create(key, job{Agent: ref.agent, Run: ref.id, Test: r.Next})
	tx.Schedule(key, queue, tx.Now)
	r.Open = append(r.Open, r.Next)
	r.Next++
}

// end gives a run its last status and frees the agent. Deleting a job fences
// whoever is working on it.
func (s *Service) end(tx *engine.Tx, ref runRef, r *runRecord, status Status) {
	for _, test := range r.Open {
		tx.Delete(ref.jobKey(test))
	}
	tx.Delete(ref.planKey())
	r.Status, r.Open, r.EndedAt, r.Seconds = status, nil, tx.Now, tx.Now.Sub(r.StartedAt).Seconds()
	tx.Put(ref.key(), r)
	tx.Expire(ref.key(), s.expiry(r))

	var slot slot
	tx.Get(slotKey(ref.tenant, ref.agent), &slot)
	slot.Active = ""
	tx.Put(slotKey(ref.tenant, ref.agent), slot)

	if status == Passed && !r.Partial {
		pass := passKey(ref.tenant, ref.agent, r.ContentHash)
		tx.Put(pass, r.ID)
		tx.Expire(pass, s.expiry(r))
	}
	tx.After(func() { s.runners.drop(ref) })
}

func (s *Service) expiry(r *runRecord) time.Time { return r.StartedAt.Add(s.cfg.Retention) }
