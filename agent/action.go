package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/internal/contain"
)

// An Action is one named operation: a tool of a Go agent, or a step of a
// definition. Run it with [Turn.Call] or [Invoke], never through Run itself.
type Action struct {
	Name        string
	Description string
	Schema      json.RawMessage // JSON Schema of the input
	Class       Class           // empty means Write

	// Idempotent says that running again with the same [Call.ID] is harmless,
	// so a retry does that after a lost outcome. The outcome counts as unknown
	// only if the turn ends without one.
	Idempotent bool

	// Composite says that the action has effects only through [Invoke] and
	// the turn, which journal each of them. If it fails, a retry runs it again.
	Composite bool

	// Unevaluated names the input's top-level fields whose {"expr": ...} a
	// step passes on as it is.
	Unevaluated []string

	// Run does the work. A write that fails with [ErrUnknown], a timeout, a
	// network error, a cancellation or a panic has an unknown outcome. One that
	// fails with a [*NotSentError] may run again; any other failure is final for
	// the turn.
	Run func(ctx context.Context, input json.RawMessage) (json.RawMessage, error)
}

// A Class is the kind of effect that an action has.
type Class string

const (
	Write     Class = "write"      // changes data
	Read      Class = "read"       // changes nothing, but may reach another system
	LocalRead Class = "local_read" // changes nothing and stays in the process
	Send      Class = "send"       // reaches a person
	Spend     Class = "spend"      // costs money
	Issue     Class = "issue"      // mints a credential
)

// ReadOnly reports whether actions of the class change nothing.
func (c Class) ReadOnly() bool { return c == Read || c == LocalRead }

// A Call is one run of an action.
type Call struct {
	Action Action
	Input  json.RawMessage

	// ID is unique to the call and the same in every attempt of its turn, so
	// it can serve as an idempotency key. It is empty outside a turn.
	ID string

	// Parent is the call inside which this one is made: for a step, its tool.
	Parent *Call
}

// CallFrom returns the call that ctx belongs to, or nil.
func CallFrom(ctx context.Context) *Call { return frameFrom(ctx).call }

// Invoke runs an action: through [Turn.Call] if ctx belongs to a turn, and
// otherwise directly, without a journal.
func Invoke(ctx context.Context, a Action, input json.RawMessage, opts ...EffectOption) (json.RawMessage, error) {
	f := frameFrom(ctx)
	if f.turn != nil {
		return f.turn.Call(ctx, a, input, opts...)
	}
	f.call = &Call{Action: a, Input: input, Parent: f.call}
	return f.run(ctx)
}

// An Interceptor stands between a call and its action, to observe or replace
// it. next runs the action. Calls that a journal answers are not intercepted.
type Interceptor func(ctx context.Context, c *Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error)

// Intercept returns a context whose calls pass through i, inside any
// interceptors that it has already. A turn keeps those of the context that it
// runs under, whatever context the agent passes to it.
func Intercept(ctx context.Context, i Interceptor) context.Context {
	f := frameFrom(ctx)
	f.interceptors = append(slices.Clip(f.interceptors), i)
	return f.attach(ctx)
}

// A frame is what a context knows about the turn and the call that it is in.
type frame struct {
	turn         *Turn
	call         *Call
	scope        string // the prefix of the ids of effects made here
	interceptors []Interceptor
}

type frameKey struct{}

func frameFrom(ctx context.Context) frame {
	f, _ := ctx.Value(frameKey{}).(frame)
	return f
}

func (f frame) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, frameKey{}, f)
}

// run passes the frame's call through the interceptors to its action.
func (f frame) run(ctx context.Context) (out json.RawMessage, err error) {
	c := f.call
	if c.Action.Run == nil {
		return nil, fmt.Errorf("%w: action %q has no Run", ErrInvalid, c.Action.Name)
	}
	next := func(ctx context.Context) (json.RawMessage, error) { return c.Action.Run(ctx, c.Input) }
	for _, i := range slices.Backward(f.interceptors) {
		inner := next
		next = func(ctx context.Context) (json.RawMessage, error) { return i(ctx, c, inner) }
	}
	defer contain.Panic(&err)
	return next(f.attach(ctx))
}
