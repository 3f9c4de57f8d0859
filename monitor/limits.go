package monitor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

const day = 24 * time.Hour

// slots counts armed monitors. Every change commits with the monitor's own.
type slots struct {
	Armed int `json:"armed,omitzero"`
	Tools int `json:"tools,omitzero"`
}

func (s *slots) add(n int, of slots) {
	s.Armed += n * of.Armed
	s.Tools += n * of.Tools
}

func (r *record) slots() slots {
	if r.Tool != nil {
		return slots{Armed: 1, Tools: 1}
	}
	return slots{Armed: 1}
}

// A usage is what a conversation has used of its limits. It is due when its
// ended monitors are next tidied, which spares each of them a place in a queue.
type usage struct {
	Slots slots            `json:"slots,omitzero"`
	Wakes []engine.Instant `json:"wakes,omitzero"` // of the last day, oldest first

	// Mark changes with each arming, so that a scan notices a newcomer. An id
	// would not do, as a key that is armed again has the same one.
	Mark uint64 `json:"mark"`

	// The conversation's last turn that armed monitors in answer to wakes, and
	// how many, here or elsewhere.
	Turn     string `json:"turn,omitzero"`
	TurnArms int    `json:"turnArms,omitzero"`
}

// A chain is what led up to an arming.
type chain struct {
	depth int
	ref   agent.Ref // of the turn
	turn  string
	wakes int // that the turn answers; each allows one monitor
}

// chainOf reads a turn's place in a chain of wakes from its input.
func chainOf(t *agent.Turn) chain {
	c := chain{ref: t.Ref, turn: t.ID}
	for i := range t.Fragments {
		e := &t.Fragments[i]
		if e.Kind == agent.KindMessage && (e.Author == agent.FromContact || e.Author == "") {
			return chain{}
		}
		if e.Depth > 0 {
			c.depth, c.wakes = max(c.depth, e.Depth), c.wakes+1
		}
	}
	return c
}

// extendChain counts one more monitor against the wakes that led up to it.
func (s *Service) extendChain(tx *engine.Tx, c chain) error {
	if c.depth >= s.config.Limits.Chain {
		return limited("monitors have woken this conversation %d times in a row; arm another once the contact has written", c.depth)
	}
	if c.wakes == 0 {
		return nil
	}
	return s.changeUsage(tx, c.ref, func(u *usage) error {
		if u.Turn != c.turn {
			u.Turn, u.TurnArms = c.turn, 0
		}
		if u.TurnArms++; u.TurnArms > c.wakes {
			return limited("a wake allows one further monitor, which is armed; arm another once the contact has written")
		}
		return nil
	})
}

// takeSlots counts r against the limits, or says which one it would pass.
func (s *Service) takeSlots(tx *engine.Tx, r *record) error {
	return s.changeUsage(tx, r.Ref, func(u *usage) error {
		var tenant slots
		tx.Get(slotsKey(r.Tenant), &tenant)
		switch limits := s.config.Limits; {
		case u.Slots.Armed >= limits.PerConversation:
			return limited("the conversation has %d monitors armed; cancel one first", u.Slots.Armed)
		case tenant.Armed >= limits.PerTenant:
			return limited("the tenant has %d monitors armed; cancel one or wait until one ends", tenant.Armed)
		case r.Tool != nil && tenant.Tools >= limits.ToolsPerTenant:
			return limited("the tenant has %d tool watches armed; cancel one or use a time watch", tenant.Tools)
		}
		u.Slots.add(1, r.slots())
		tenant.add(1, r.slots())
		tx.Put(slotsKey(r.Tenant), &tenant)
		return nil
	})
}

// changeUsage is how arming writes a usage, which may be new.
func (s *Service) changeUsage(tx *engine.Tx, ref agent.Ref, change func(*usage) error) error {
	var u usage
	key := usageKey(ref)
	known := tx.Get(key, &u)
	if err := change(&u); err != nil {
		return err
	}
	u.Mark = rand.Uint64()
	tx.Put(key, &u)
	if !known {
		tx.Schedule(key, tidyQueue, tx.Now.Add(s.config.Retention))
	}
	return nil
}

func freeTenantSlots(tx *engine.Tx, freed slots) {
	var tenant slots
	key := slotsKey(tx.Tenant)
	tx.Get(key, &tenant)
	if tenant.add(-1, freed); tenant.Armed > 0 {
		tx.Put(key, &tenant)
	} else {
		tx.Delete(key)
	}
}

// countWake notes a wake, unless the last 24 hours have had their share.
func (u *usage) countWake(now engine.Instant, limit int) bool {
	old, _ := slices.BinarySearch(u.Wakes, now.Add(-day)+1)
	if u.Wakes = u.Wakes[old:]; len(u.Wakes) >= limit {
		return false
	}
	u.Wakes = append(u.Wakes, now)
	return true
}

func limited(format string, args ...any) error {
	return fmt.Errorf("%w: %s", agent.ErrLimit, fmt.Sprintf(format, args...))
}
