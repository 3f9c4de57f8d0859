package monitor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/engine"
)

const (
	maxTTL  = 7 * day
	maxNote = 8 << 10

	// grace is how late a time watch may be armed, and how late it still fires
	// when it expires at the very instant that it is due.
	grace = time.Minute
)

// Arm records a watch and returns at once. In a turn it is a call of the action
// [ActionCreate], so a retry of the turn gets the same monitor. Give a
// [Watch.Key] if the retry could ask for something else, such as a later At.
//
// Refusals wrap [agent.ErrInvalid], [agent.ErrTooLarge], [agent.ErrForbidden]
// or [agent.ErrLimit], and say what to change.
func (s *Service) Arm(ctx context.Context, w Watch) (Receipt, error) {
	t := agent.TurnFrom(ctx)
	if t == nil {
		return s.arm(ctx, w, origin{chain: chain{depth: w.Depth}, ownKey: w.Key != ""})
	}
	if w.Tenant != "" && w.Tenant != t.Tenant {
		return Receipt{}, fmt.Errorf("%w: a turn arms monitors within its own tenant", agent.ErrForbidden)
	}
	input, err := json.Marshal(requestFor(w))
	if err != nil {
		return Receipt{}, invalid("toolArgs is not JSON")
	}
	out, err := t.Call(ctx, s.createAction(), input, agent.Key(w.Key))
	if err != nil {
		return Receipt{}, err
	}
	var receipt Receipt
	err = json.Unmarshal(out, &receipt)
	return receipt, err
}

// An origin is who arms a watch.
type origin struct {
	chain
	contact agent.Contact
	model   bool // which may not reach what is hidden from it
	ownKey  bool // which may come again once its monitor is off the record
}

func (s *Service) arm(ctx context.Context, w Watch, from origin) (Receipt, error) {
	if err := cmp.Or(engine.CheckTenant(w.Tenant), engine.CheckID("conversationId", w.Conversation)); err != nil {
		return Receipt{}, err
	}
	if w.Key == "" {
		w.Key = rand.Text() // still needed, to recognise a commit whose answer was lost
	}
	draft := record{
		ID: newID(w.Conversation, w.Key), Ref: w.Ref, Type: w.Type, State: Armed,
		Note: w.Note, Condition: w.Condition, AlwaysWake: w.AlwaysWake, Depth: from.depth,
	}
	// A repeat gets the first one's monitor, even if it would be refused by now.
	refusal := s.prepare(ctx, &draft, w, from)
	return engine.Update(ctx, s.db, draft.on(), func(tx *engine.Tx) (Receipt, error) {
		var known record
		if tx.Get(draft.key(), &known) {
			return known.receipt(), nil
		}
		if refusal != nil {
			return Receipt{}, refusal
		}
		r := draft
		if err := r.setTimes(w, tx.Now); err != nil {
			return Receipt{}, err
		}
		if from.ownKey {
			r.ID += "_" + engine.Num(int64(r.ArmedAt))
		}
		if err := cmp.Or(s.extendChain(tx, from.chain), s.takeSlots(tx, &r)); err != nil {
			return Receipt{}, err
		}
		switch r.Type {
		case DocumentWatch:
			addWatcher(tx, &r)
		case ToolWatch:
			addPoller(tx, &r)
		}
		r.save(tx)
		return r.receipt(), nil
	})
}

// prepare checks all of a watch that does not depend on the store, and gives r
// its document or its tool.
func (s *Service) prepare(ctx context.Context, r *record, w Watch, from origin) (err error) {
	timed, ofDocument, ofTool := !w.At.IsZero() || w.Delay != 0, w.ItemType != "" || w.ItemID != "", w.ToolName != ""
	switch {
	case w.Type != TimeWatch && w.Type != DocumentWatch && w.Type != ToolWatch:
		return invalid("watchType is %.40q, want %s, %s or %s", w.Type, TimeWatch, DocumentWatch, ToolWatch)
	case len(w.Note) > maxNote:
		return fmt.Errorf("%w: note has %d bytes, want at most %d", agent.ErrTooLarge, len(w.Note), maxNote)
	case !utf8.ValidString(w.Note):
		return invalid("note is not valid UTF-8")
	case w.TTL < 0 || w.TTL > maxTTL:
		return invalid("ttlMinutes is %g, want more than 0 and at most %g", w.TTL.Minutes(), maxTTL.Minutes())
	case w.Depth < 0:
		return invalid("Depth is %d, want 0 or more", w.Depth)
	case timed && w.Type != TimeWatch:
		return invalid("fireAt and delayMinutes are for watchType %s; to end this watch, set ttlMinutes", TimeWatch)
	case ofDocument && w.Type != DocumentWatch:
		return invalid("itemType and itemId are for watchType %s; leave them out", DocumentWatch)
	case ofTool && w.Type != ToolWatch:
		return invalid("toolName is for watchType %s; leave it out", ToolWatch)
	case w.Type == DocumentWatch:
		r.Item, err = s.prepareDocument(ctx, w)
	case w.Type == ToolWatch:
		r.Tool, err = s.prepareTool(ctx, w, from)
	case w.Condition != "":
		return invalid("a time watch has no condition; leave it out")
	case w.At.IsZero() == (w.Delay == 0):
		return invalid("a time watch needs exactly one of fireAt and delayMinutes (more than 0)")
	case w.Delay < 0:
		return invalid("delayMinutes is %g, want more than 0", w.Delay.Minutes())
	}
	return err
}

func checkCondition(env *celenv.Env, condition string) error {
	if condition == "" {
		return invalid("condition is missing; give a CEL expression that is true once the wait is over")
	}
	if _, err := env.Compile(condition); err != nil {
		return invalid("condition: %w", err)
	}
	return nil
}

func (r *record) setTimes(w Watch, now time.Time) error {
	expires := now.Add(cmp.Or(w.TTL, day))
	if w.Type == TimeWatch {
		due := w.At
		if due.IsZero() {
			due = now.Add(w.Delay)
		}
		switch wait := due.Sub(now); {
		case wait < -grace:
			return invalid("fireAt is in the past: it is now %s", now.In(due.Location()).Format(time.RFC3339))
		case wait > maxTTL:
			return invalid("fireAt or delayMinutes is %.0f minutes away, but a monitor expires after %g at most; choose an earlier time",
				wait.Minutes(), maxTTL.Minutes())
		case w.TTL == 0:
			expires = now.Add(min(wait+day, maxTTL))
		case w.TTL < wait:
			return invalid("ttlMinutes is %g, so the monitor would expire before it is due in %.6g minutes; raise it or leave it out",
				w.TTL.Minutes(), wait.Minutes())
		}
		r.FireAt = engine.InstantOf(due)
	}
	r.ArmedAt, r.ExpiresAt = engine.InstantOf(now), engine.InstantOf(expires)
	return nil
}
