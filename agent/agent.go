// Package agent holds the words that the rest of turnkeep shares.
//
// An [Agent] answers one [Turn] at a time. Everything that it does goes through
// that turn: [Turn.Send] is the way to the contact and [Turn.Call] the way to a
// tool. In return the agent falls silent when a human takes over, and a retry
// never repeats a reply or a write, whatever framework it is written on.
package agent

import (
	"context"
	"errors"
)

// An Agent answers turns, of several conversations at once.
type Agent interface {
	// Respond handles the turn's input. If it fails, it is called again with
	// the same input and with what it already did in [Turn.Earlier].
	Respond(ctx context.Context, t *Turn) error
}

// Func adapts a function to [Agent].
type Func func(ctx context.Context, t *Turn) error

// Respond calls f.
func (f Func) Respond(ctx context.Context, t *Turn) error { return f(ctx, t) }

// The reasons why a turn refuses an effect. The first two are also the cause
// with which its context is cancelled.
var (
	ErrHeld     = errors.New("the turn is held: a person has taken over the conversation")
	ErrFenced   = errors.New("the turn is over or has lost its lease")
	ErrDiverged = errors.New("the retry began something new before it had repeated or acknowledged what the earlier attempt did")
)

// ErrUnknown reports an effect that may or may not have happened. It is never
// repeated automatically, and the host's team is told.
var ErrUnknown = errors.New("outcome unknown")

// The kinds of refusal that every package shares.
var (
	ErrInvalid         = errors.New("invalid input")
	ErrNotFound        = errors.New("not found")
	ErrConflict        = errors.New("conflict")
	ErrLimit           = errors.New("limit reached")
	ErrTooLarge        = errors.New("too large")
	ErrUnauthenticated = errors.New("the caller has no principal")
	ErrForbidden       = errors.New("forbidden")
	ErrUnavailable     = errors.New("the store is unavailable")
)

// Fatal reports whether err, from a call or a send, should end the attempt: ctx
// is over, the turn is held or fenced, or the store is down. Any other failure
// is news that a model can act on.
func Fatal(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, ErrHeld) || errors.Is(err, ErrFenced) || errors.Is(err, ErrUnavailable))
}
