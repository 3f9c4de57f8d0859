package debounce

import (
	"crypto/sha256"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// The kinds of record that are listed across conversations. Each key is tenant,
// kind and what the comment names.
const (
	kindHead = "c"    // conversation: head
	kindFlag = "flag" // Filter, conversation: nothing
)

// A conversation's other records lie together, so that a message touches few of
// the store's pages. Each key is tenant, body, conversation, kind and what the
// comment names.
const (
	body = "b"

	kindLog     = "l"       // seq: logEntry
	kindID      = "i"       // id space, id: idRecord
	kindFate    = "f"       // batch: fateRecord
	kindFailed  = "failed"  // turn id: turn
	kindUnknown = "unknown" // seq: the same, of an entry whose outcome is unknown
	kindNotice  = "notice"  // number: notice
)

// Ids from different sources may coincide, so each has a space of its own.
const (
	spaceReceived   = "r" // the provider's, of what it delivered
	spaceSent       = "s" // the provider's, of what it was given
	spaceWake       = "w" // the host's
	spaceAutomation = "a" // the host's
)

func headKey(r agent.Ref) store.Key { return engine.Key(r.Tenant, kindHead, r.Conversation) }

func key(r agent.Ref, kind, last string) store.Key {
	return engine.Key(r.Tenant, body, r.Conversation, kind, last)
}

func prefix(r agent.Ref, kind string) store.Key {
	return engine.Key(r.Tenant, body, r.Conversation, kind)
}

func logKey(r agent.Ref, seq int64) store.Key { return key(r, kindLog, engine.Num(seq)) }

func fateKey(r agent.Ref, batch int64) store.Key { return key(r, kindFate, engine.Num(batch)) }

func idKey(r agent.Ref, space, id string) store.Key {
	return engine.Key(r.Tenant, body, r.Conversation, kindID, space, id)
}

func flagKey(r agent.Ref, f Filter) store.Key {
	return engine.Key(r.Tenant, kindFlag, string(f), r.Conversation)
}

// refOf returns the conversation of a head's or a flag's key.
func refOf(k store.Key) agent.Ref {
	parts := engine.Parts(k)
	return agent.Ref{Tenant: parts[0], Conversation: parts[len(parts)-1]}
}

// A head is a conversation's present. Every message rewrites it, so it holds
// nothing that grows with history.
type head struct {
	// Epoch is random. It keeps ids unique across conversations, and tells a
	// conversation from one of the same name that was erased.
	Epoch string `json:"e,omitzero"`

	Seq      int64 `json:"s,omitzero"` // of the last entry
	TurnNo   int64 `json:"n,omitzero"` // of the last turn
	NoticeNo int64 `json:"notice,omitzero"`

	Pending []batch `json:"p,omitempty"`
	Turns   []turn  `json:"t,omitempty"` // the current one, then requeued ones
	Starts  []tally `json:"r,omitempty"` // of recent turns

	Window *time.Duration `json:"window,omitzero"` // the override

	Pause      pause   `json:"pause,omitzero"`
	LastHuman  int64   `json:"human,omitzero"`       // seq
	Unanswered []batch `json:"unanswered,omitempty"` // what Resume can requeue

	Open        []opening     `json:"o,omitempty"`
	Provisional []provisional `json:"provisional,omitempty"`
	Unechoed    []unechoed    `json:"unechoed,omitempty"`

	Failed  int `json:"failed,omitzero"`  // turns that can be requeued
	Unknown int `json:"unknown,omitzero"` // effects that nobody has resolved

	SweepAt engine.Instant `json:"w,omitzero"`
	Erasing bool           `json:"erasing,omitzero"`
}

// A batch is input that shares a fate. Each message names its batch when it is
// written, so settling any number of them takes one record.
type batch struct {
	ID    int64 `json:"i"` // the seq of its first message
	First int64 `json:"f"` // messages before this one went stale
	Last  int64 `json:"l"`
	Count int   `json:"n"` // from First to Last

	Wake    bool `json:"wake,omitzero"`    // events, which have no window
	Settled bool `json:"settled,omitzero"` // it has had a fate before

	Opened engine.Instant `json:"o"`
	Closes engine.Instant `json:"c,omitzero"`
	Window time.Duration  `json:"w,omitzero"`
	Urgent bool           `json:"urgent,omitzero"` // nothing reopens the window

	// Freed is when a pause let go of the batch. Staleness counts from then.
	Freed engine.Instant `json:"freed,omitzero"`
}

// A turn is input that an agent has begun to answer.
type turn struct {
	No      int64   `json:"n"`
	Batches []batch `json:"b"`

	AgentID string `json:"a,omitzero"`
	Release string `json:"v,omitzero"`
	Pinned  bool   `json:"p,omitzero"` // the two above are chosen

	Began    engine.Instant `json:"at"`
	Due      engine.Instant `json:"d"`          // its next attempt
	Running  store.Version  `json:"r,omitzero"` // the lease of the attempt under way
	Failures int            `json:"failures,omitzero"`
	Error    string         `json:"error,omitzero"` // of the last one

	// Its effects lie between these entries.
	FirstEffect int64 `json:"fe,omitzero"`
	LastEffect  int64 `json:"le,omitzero"`

	Sends int  `json:"s,omitzero"` // to the contact, unless surely not sent
	Held  bool `json:"held,omitzero"`

	// Requeue says that the pause which holds it was resumed with that option.
	Requeue bool `json:"requeue,omitzero"`
}

// A logEntry is an [agent.Entry] without its conversation, which is in the key.
type logEntry struct {
	agent.Entry
	Batch  int64  `json:"batch,omitzero"`  // of input
	During string `json:"during,omitzero"` // the turn that was under way when input came
}

// An idRecord says that a message with some id has been seen.
type idRecord struct {
	Seq   int64          `json:"s"`
	Batch int64          `json:"b,omitzero"`
	At    engine.Instant `json:"t"`
}

// A fateRecord is the fate of a batch's messages from First to Last.
type fateRecord struct {
	Fate
	First int64 `json:"f"`
	Last  int64 `json:"l"`
}

func (h *head) turnID(t *turn) string { return h.Epoch + "-t" + strconv.FormatInt(t.No, 10) }

// effectID is the id of an effect's entry, and a send's idempotency key.
func (h *head) effectID(owner, effect string) string {
	return h.Epoch + "-" + digest(owner+"/"+effect)
}

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:10])
}
