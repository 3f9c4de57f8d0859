package monitor

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// The kinds of record, and what follows the kind in their keys.
const (
	kindMonitor  = "m"  // both halves of the id: a record
	kindUsage    = "mc" // conversation: a usage
	kindSlots    = "mt" // the tenant's slots
	kindDocument = "md" // type, id: a document
	kindWatcher  = "mw" // type, id, number: the id of an armed document watch
	kindPoller   = "mp" // agent, monitor: the id of an armed tool watch
	kindAgent    = "ma" // agent: how often it changed since its watches were reviewed
	kindOutbox   = "mo" // conversation, monitor, queue: a wake or a notice
)

// An id is a digest of the conversation followed by a digest of the arming key.
// One key therefore finds a monitor by its id and by its conversation, with no
// index to maintain. Conversations may share a digest, so scans compare names.
// If the key is the host's, which may use it again, the time of arming follows.
const (
	idPrefix = "mon_"
	idHalf   = 16
)

func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:idHalf/2])
}

func newID(conversation, key string) string {
	return idPrefix + digest(conversation) + digest(conversation+"\xff"+key)
}

func wellFormed(id string) bool {
	return len(id) >= len(idPrefix)+2*idHalf && strings.HasPrefix(id, idPrefix)
}

func monitorKey(tenant, id string) store.Key {
	return engine.Key(tenant, kindMonitor, id[len(idPrefix):][:idHalf], id[len(idPrefix)+idHalf:][:idHalf])
}

func monitorsOf(ref agent.Ref) store.Key {
	return engine.Key(ref.Tenant, kindMonitor, digest(ref.Conversation))
}

func usageKey(ref agent.Ref) store.Key { return engine.Key(ref.Tenant, kindUsage, ref.Conversation) }

func slotsKey(tenant string) store.Key { return engine.Key(tenant, kindSlots) }

// A record is a monitor as it is stored. While armed it is due when it should
// next fire, poll or expire.
type record struct {
	ID string `json:"id"`
	agent.Ref
	Type       Type   `json:"type"`
	State      State  `json:"state"`
	Note       string `json:"note,omitzero"`
	Condition  string `json:"condition,omitzero"`
	AlwaysWake bool   `json:"alwaysWake,omitzero"`
	Depth      int    `json:"depth,omitzero"`

	ArmedAt   engine.Instant `json:"armed"`
	FireAt    engine.Instant `json:"fire,omitzero"`
	ExpiresAt engine.Instant `json:"expires"`
	EndedAt   engine.Instant `json:"ended,omitzero"`

	Item *item   `json:"item,omitzero"`
	Tool *polled `json:"tool,omitzero"`

	Failures int    `json:"failures,omitzero"`
	Error    string `json:"error,omitzero"`
}

// An item is the document of a document watch.
type item struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Number int64  `json:"number"` // of this watch among the document's

	// Check is the lease of the last check that changed the monitor, so that a
	// commit whose answer was lost does not count one failure twice.
	Check store.Version `json:"check,omitzero"`
}

// polled is the tool of a tool watch.
type polled struct {
	Agent       string          `json:"agent"`
	Name        string          `json:"name"`
	Args        json.RawMessage `json:"args"`
	Fingerprint string          `json:"fingerprint"`
	Contact     agent.Contact   `json:"contact,omitzero"`
	Seconds     int64           `json:"seconds"` // between polls

	Next engine.Instant `json:"next,omitzero"` // no poll begins earlier
}

func (p *polled) interval() time.Duration { return time.Duration(p.Seconds) * time.Second }

func (r *record) key() store.Key { return monitorKey(r.Tenant, r.ID) }

func (r *record) documentKey() store.Key {
	return engine.Key(r.Tenant, kindDocument, r.Item.Type, r.Item.ID)
}

func (r *record) watcherKey() store.Key {
	return engine.Key(r.Tenant, kindWatcher, r.Item.Type, r.Item.ID, engine.Num(r.Item.Number))
}

func (r *record) pollerKey() store.Key { return engine.Key(r.Tenant, kindPoller, r.Tool.Agent, r.ID) }

func (r *record) outboxKey(queue string) store.Key {
	return engine.Key(r.Tenant, kindOutbox, r.Conversation, r.ID, queue)
}

// on names the records that arming or ending r touches.
func (r *record) on() engine.On {
	on := engine.On{Tenant: r.Tenant, Keys: append(make([]store.Key, 0, 5), r.key(), usageKey(r.Ref), slotsKey(r.Tenant))}
	switch {
	case r.Item != nil:
		on.Keys, on.Also = append(on.Keys, r.documentKey()), []store.Key{r.watcherKey()}
	case r.Tool != nil:
		on.Also = []store.Key{r.pollerKey()}
	}
	return on
}

// save stores r and makes it due when it next needs attention.
func (r *record) save(tx *engine.Tx) {
	key := r.key()
	tx.Put(key, r)
	switch {
	case r.State != Armed:
		tx.Schedule(key, "", time.Time{})
	case r.Tool != nil:
		tx.Schedule(key, toolQueue, min(r.Tool.Next, r.ExpiresAt).Time())
	case r.Item != nil:
		tx.Schedule(key, timeQueue, r.ExpiresAt.Time())
	default:
		tx.Schedule(key, timeQueue, r.FireAt.Time())
	}
}

func (r *record) receipt() Receipt { return Receipt{r.ID, r.State, r.ExpiresAt.Time()} }

func (r *record) monitor() Monitor {
	m := Monitor{
		ID: r.ID, Tenant: r.Tenant, Conversation: r.Conversation, Type: r.Type, State: r.State, Note: r.Note,
		FireAt: r.FireAt.Time(), Condition: r.Condition, AlwaysWake: r.AlwaysWake, Depth: r.Depth,
		ArmedAt: r.ArmedAt.Time(), ExpiresAt: r.ExpiresAt.Time(), EndedAt: r.EndedAt.Time(),
		Failures: r.Failures, Error: r.Error,
	}
	if r.Item != nil {
		m.ItemType, m.ItemID = r.Item.Type, r.Item.ID
	}
	if t := r.Tool; t != nil {
		m.AgentID, m.ToolName, m.ToolArgs, m.IntervalMinutes = t.Agent, t.Name, t.Args, t.interval().Minutes()
	}
	return m
}
