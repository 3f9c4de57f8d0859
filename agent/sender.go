package agent

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// A Sender delivers messages to contacts through the host's channels.
type Sender interface {
	// Send delivers m and returns the provider's ids for it: several if it was
	// split, none if the channel has no ids.
	//
	// It fails with a [*NotSentError] if nothing left and another try may
	// work, and with [ErrRejected] if none ever will. Any other error means
	// that the message may have left: it counts as [ErrUnknown].
	Send(ctx context.Context, m Outgoing) (ids []string, err error)
}

// SenderFunc adapts a function to [Sender].
type SenderFunc func(ctx context.Context, m Outgoing) (ids []string, err error)

// Send calls f.
func (f SenderFunc) Send(ctx context.Context, m Outgoing) ([]string, error) { return f(ctx, m) }

// A Typist is a [Sender] that can show the contact a typing indicator.
type Typist interface {
	Typing(ctx context.Context, to Ref) error
}

// An Outgoing is a message as a [Sender] gets it.
type Outgoing struct {
	Message

	// Key is unique to the message and the same on every try. Pass it to the
	// provider as the idempotency key.
	Key string
}

// ErrRejected reports a message that the provider refused for good.
var ErrRejected = errors.New("the message was rejected")

// A NotSentError reports that a message or a write certainly did not leave, so
// that it may be tried again.
type NotSentError struct {
	RetryAfter time.Duration // the least time to wait; may be zero
	Err        error
}

func (e *NotSentError) Error() string {
	if e.Err == nil {
		return "not sent"
	}
	return fmt.Sprintf("not sent: %v", e.Err)
}

func (e *NotSentError) Unwrap() error { return e.Err }
