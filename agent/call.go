package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/contain"
)

// maxRecorded bounds the input and the output that the journal keeps of a call.
const maxRecorded = 1536 << 10

// Call runs an action, unless the turn is held or over.
//
// A call is identified by its [Key], or else by the action's name, its
// canonical input and how many such calls came before. If an earlier attempt
// made the same call, Call returns the recorded result and runs nothing; only
// a read that failed runs again. A write that has begun is not interrupted by
// a takeover. The result is compact JSON, the same bytes in every attempt.
func (t *Turn) Call(ctx context.Context, a Action, input json.RawMessage, opts ...EffectOption) (json.RawMessage, error) {
	if len(input) > maxRecorded {
		return nil, fmt.Errorf("%w: the input of %s has %d bytes, want at most %d", ErrTooLarge, a.Name, len(input), maxRecorded)
	}
	content, err := canon.JSON(input)
	if err != nil {
		return nil, fmt.Errorf("%w: the input of %s is not JSON: %w", ErrInvalid, a.Name, err)
	}
	f := t.frame(ctx)
	e := t.entry(KindCall, &Effect{
		Name:       a.Name,
		Class:      cmp.Or(a.Class, Write),
		Guarded:    !a.Class.ReadOnly() && !a.Composite,
		Idempotent: a.Idempotent,
	})
	if f.scope == "" {
		e.Effect.Input = content
	}
	return t.journal.once(ctx, f.scope, e.Effect, content, opts, func() (json.RawMessage, bool, error) {
		f.call = &Call{Action: a, Input: input, ID: t.ID + "/" + e.Effect.ID, Parent: f.call}
		f.scope = e.Effect.ID + "/"
		return t.perform(ctx, e, f.run)
	})
}

// Remember returns what an earlier attempt stored under key, or else runs f and
// stores its result, which must be JSON. Like a call, f does not start once the
// turn is held. Remembering a model's answers makes a retry continue where the
// last attempt stopped. The notes stay in the conversation's history.
func (t *Turn) Remember(ctx context.Context, key string, f func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	if key == "" {
		return nil, fmt.Errorf("%w: a note needs a key", ErrInvalid)
	}
	in := t.frame(ctx)
	e := t.entry(KindNote, &Effect{Class: LocalRead})
	return t.journal.once(ctx, in.scope, e.Effect, nil, []EffectOption{Key(key)}, func() (json.RawMessage, bool, error) {
		in.scope = e.Effect.ID + "/"
		return t.perform(ctx, e, func(ctx context.Context) (out json.RawMessage, err error) {
			defer contain.Panic(&err)
			return f(in.attach(ctx))
		})
	})
}

// perform runs a call or a note between its two journal operations. final
// reports whether the result stands for the rest of the turn.
func (t *Turn) perform(ctx context.Context, e Entry, run func(context.Context) (json.RawMessage, error)) (out json.RawMessage, final bool, err error) {
	effect := e.Effect
	// A step that only sends is judged by Send, which knows the recipient.
	relay := effect.Nested && effect.Class == Send && !effect.Guarded
	if !relay {
		if err := t.backend.Begin(ctx, e); err != nil {
			return nil, false, err
		}
	}
	if effect.Guarded {
		var stop func()
		ctx, stop = contain.Shield(ctx, ErrHeld)
		defer stop()
	}
	err = effect.settle(run(ctx))
	if effect.Status == StatusNotSent && !effect.Guarded {
		return nil, false, err
	}
	final = effect.Status != StatusNotSent && effect.Status != StatusBegun
	if lost := t.backend.End(context.WithoutCancel(ctx), e); lost != nil {
		return nil, final, lost
	}
	return effect.Output, final, err
}

// settle notes how a call ended and returns the error for its caller.
func (e *Effect) settle(out json.RawMessage, err error) error {
	if err == nil && len(out) > 0 {
		out, err = recordable(out)
	}
	if err == nil {
		e.Status, e.Output = StatusDone, out
		return nil
	}
	_, notSent := errors.AsType[*NotSentError](err)
	switch {
	case !e.Guarded || notSent:
		e.Status = StatusNotSent
	case !interrupted(err):
		e.Status = StatusFailed
	case e.Idempotent:
		e.Status = StatusBegun // it may have happened, and only another run can tell
	default:
		e.Status, err = StatusUnknown, unknown(err)
	}
	e.Error = contain.Text(err)
	return err
}

// recordable returns a result as the journal will, so that an agent which
// quotes it words a retry the same way.
func recordable(out json.RawMessage) (json.RawMessage, error) {
	out, err := canon.Compact(out)
	if err != nil { // which could quote the result
		return nil, errors.New("the call ran, but its result is not JSON")
	}
	if len(out) > maxRecorded {
		return nil, fmt.Errorf("%w: the call ran, but its result has %d bytes, want at most %d", ErrTooLarge, len(out), maxRecorded)
	}
	return out, nil
}

// interrupted reports whether err leaves open what the action did.
func interrupted(err error) bool {
	_, panicked := errors.AsType[*contain.PanicError](err)
	return panicked || contain.Unanswered(err) || errors.Is(err, ErrUnknown) || errors.Is(err, ErrUnavailable) || errors.Is(err, ErrFenced)
}
