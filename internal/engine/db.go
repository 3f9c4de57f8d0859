// Package engine is the machinery that every feature runs on: one loop that
// reads, decides and commits in groups, and one worker that leases due records.
//
// A feature is a set of transitions. Each is a function of a [Tx] with no other
// effect, because the loop runs it again after a conflict or a lost answer.
package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/store"
)

// A DB is a store with what the features on it share. It is itself a
// [store.Store], so features that are given the same DB find each other.
// Its links and queues are set while they are constructed, before any use.
type DB struct {
	store.Store

	Inbox    Inbox    // nil without debounce
	Releases Releases // nil without release
	Drafts   Drafts   // nil without release
	Gate     Gate     // nil without testkit
	AppTools AppTools // nil without appaction

	// Followers run in each transition after which another version serves an agent.
	Followers []func(tx *Tx, agentID string)

	// Erasers each remove what one feature keeps about a conversation.
	Erasers []func(context.Context, agent.Ref) error

	// Resolvers each follow a person who resolves the unknown outcome of the
	// call with this [agent.Call.ID]. They may run more than once.
	Resolvers []func(ctx context.Context, ref agent.Ref, callID string, happened bool) error

	workers []*worker
	log     *slog.Logger

	mu      sync.Mutex
	waiting []*request
	busy    map[store.Key]*group
	lanes   int
	grouped int // requests in the groups under way

	failures atomic.Int64
	failed   atomic.Pointer[time.Time] // when the store last did, on its Clock
}

// An Inbox takes events into conversations within another feature's transition.
type Inbox interface {
	// Key returns the record that Wake reads, for [On.Keys].
	Key(agent.Ref) store.Key

	// Wake adds the event to its conversation, which answers it in a turn.
	// It does not deduplicate: the caller's own writes make it happen once.
	// It fails with [ErrErasing] if the conversation is being erased.
	Wake(tx *Tx, event agent.Entry) error
}

// Releases chooses the version of an agent for a turn, in the transition that
// begins it.
type Releases interface {
	// Key returns the record that Pin reads, for [On.Also].
	Key(tenant, agentID string) store.Key

	// Pin returns what becomes [agent.Turn.Release]. It only peeks.
	Pin(tx *Tx, agentID string) (release string, err error)
}

// Open returns s if it is a DB already, and otherwise a new DB on it.
// A nil log means the default logger.
func Open(s store.Store, log *slog.Logger) *DB {
	if db, ok := s.(*DB); ok {
		return db
	}
	if log == nil {
		log = slog.Default()
	}
	db := &DB{Store: s, log: log, busy: map[store.Key]*group{}}
	db.Serve(Queue{Name: expireQueue, Handle: expire})
	db.Serve(Queue{Name: eraseQueue, Concurrency: 2, Handle: db.resumeErasure})
	return db
}

// Log returns the logger.
func (db *DB) Log() *slog.Logger { return db.log }

// FailedSince reports whether a call to the store has failed since t, which is
// a time of the store's Clock.
func (db *DB) FailedSince(t time.Time) bool {
	last := db.failed.Load()
	return last != nil && !last.Before(t)
}

// Failures counts the calls to the store that have failed.
func (db *DB) Failures() int64 { return db.failures.Load() }

func (db *DB) noteFailure() {
	db.failures.Add(1)
	now := db.Clock().Now()
	db.failed.Store(&now)
}
