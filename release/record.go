package release

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

func headKey(tenant, agentID string) store.Key   { return engine.Key(tenant, "ra", agentID) }
func listingKey(tenant, toolID string) store.Key { return engine.Key(tenant, "rt", toolID) }

func versionKey(tenant, agentID, id string) store.Key { return engine.Key(tenant, "rv", agentID, id) }

// The kinds of the numbered records under an agent.
const (
	releaseKind = "rn"
	eventKind   = "re"
)

// A head is the one record of an agent that changes. Every change to the agent
// goes through it, which orders them.
type head struct {
	pin
	Secret []byte `json:"secret"` // keys hashes and masks, so that nobody can test a guess offline

	Draft       string    `json:"draft"`                // a version's id
	DraftServed bool      `json:"draftServed,omitzero"` // so a turn may have pinned it
	Saves       int64     `json:"saves"`
	SavedAt     time.Time `json:"savedAt"`
	SavedBy     Actor     `json:"savedBy"`
	Digest      string    `json:"digest"`
	Tests       string    `json:"tests,omitempty"` // their digest
	DraftTools  []string  `json:"draftTools,omitempty"`

	Live         string   `json:"live,omitempty"`
	ServingTools []string `json:"servingTools,omitempty"`
	Releases     int64    `json:"releases"`
	Events       int64    `json:"events"`

	agentID string
	listed  []string // the app tools when it was read
}

// A pin is the part of a head that a turn reads.
type pin struct {
	Serving string `json:"serving"` // a version's id
	Labels  labels `json:"labels"`
}

// labels are the fields of a definition that stand outside its versions.
type labels struct {
	Name     string `json:"name,omitempty"`
	LogLevel string `json:"logLevel,omitempty"`
}

// A version is the content of a save or a release. It is written once.
type version struct {
	Definition json.RawMessage   `json:"definition"`
	AppTools   []engine.ToolCopy `json:"appTools,omitempty"`
	Release    *Release          `json:"release,omitempty"`
}

// newID names a version. The random part keeps an agent that was erased and
// made again from meeting its old self in some replica's cache.
func newID(kind string, n int64) string {
	return fmt.Sprintf("%s-%d-%s", kind, n, strings.ToLower(rand.Text()[:10]))
}

// update runs a transition on an agent that exists.
func update[T any](ctx context.Context, m *Service, on engine.On, agentID string, f func(*engine.Tx, *head) (T, error)) (T, error) {
	var zero T
	if err := engine.CheckID("agentId", agentID); err != nil {
		return zero, err
	}
	on.Keys = []store.Key{headKey(on.Tenant, agentID)}
	return engine.Update(ctx, m.db, on, func(tx *engine.Tx) (T, error) {
		h, err := getHead(tx, agentID)
		if err != nil {
			return zero, err
		}
		return f(tx, h)
	})
}

// getHead returns an empty head with its error if there is no such agent.
func getHead(tx *engine.Tx, agentID string) (*head, error) {
	h := &head{agentID: agentID}
	if !tx.Get(headKey(tx.Tenant, agentID), h) {
		return h, fmt.Errorf("%w: agent %q", agent.ErrNotFound, agentID)
	}
	h.listed = slices.Concat(h.DraftTools, h.ServingTools)
	return h, nil
}

func (h *head) load(tx *engine.Tx, id string) (version, error) {
	var v version
	if !tx.Peek(versionKey(tx.Tenant, h.agentID, id), &v) {
		return v, fmt.Errorf("%w: version %q of agent %q", agent.ErrNotFound, id, h.agentID)
	}
	return v, nil
}

func (h *head) release(tx *engine.Tx, id string) (version, error) {
	if err := engine.CheckID("releaseId", id); err != nil {
		return version{}, err
	}
	v, _ := h.load(tx, id) // a missing one has no Release either
	if v.Release == nil {
		return v, fmt.Errorf("%w: release %q of agent %q", agent.ErrNotFound, id, h.agentID)
	}
	return v, nil
}

// commit stores the head with the event that changed it, and keeps the index
// from app tools to agents in step.
func (h *head) commit(tx *engine.Tx, e Event) {
	h.Events++
	e.Seq, e.At = h.Events, tx.Now
	tx.Create(engine.Key(tx.Tenant, eventKind, h.agentID, engine.Num(e.Seq)), e)
	tx.Put(headKey(tx.Tenant, h.agentID), h)

	listed := slices.Concat(h.DraftTools, h.ServingTools)
	for _, tool := range slices.Concat(h.listed, listed) {
		wanted := slices.Contains(listed, tool)
		if wanted == slices.Contains(h.listed, tool) {
			continue
		}
		key := listingKey(tx.Tenant, tool)
		var agents []string
		tx.Get(key, &agents)
		agents = slices.DeleteFunc(agents, func(id string) bool { return id == h.agentID })
		if wanted {
			agents = append(agents, h.agentID)
		}
		if len(agents) == 0 {
			tx.Delete(key)
		} else {
			tx.Put(key, agents)
		}
	}
}

// sign returns a keyed hash of the parts, in hex.
func (h *head) sign(parts ...string) string {
	mac := hmac.New(sha256.New, h.Secret)
	for _, p := range parts {
		fmt.Fprintf(mac, "%d:%s", len(p), p)
	}
	return hex.EncodeToString(mac.Sum(nil))
}

// digest hashes JSON, whatever its key order and spacing.
func digest(raw []byte) (string, error) {
	canonical, err := canon.JSON(raw)
	if err != nil {
		// The cause could quote a header's value.
		return "", fmt.Errorf("%w: the definition repeats a key or holds text that is not UTF-8", agent.ErrInvalid)
	}
	sum := sha256.Sum256(canonical)
	return hex.EncodeToString(sum[:]), nil
}

func toolIDs(tools []engine.ToolCopy) []string {
	ids := make([]string, len(tools))
	for i, t := range tools {
		ids[i] = t.ID
	}
	return ids
}
