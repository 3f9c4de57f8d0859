package agent

import (
	"errors"
	"fmt"
	"time"
)

// The kinds of [ModelError]. A request that exceeds the model's context window
// has the kind [ErrTooLarge].
var (
	ErrModelOutage     = errors.New("the model is unavailable")
	ErrModelRateLimit  = errors.New("the model's rate limit or quota is reached")
	ErrModelCredential = errors.New("the model's provider refused the credential")
	ErrModelRejected   = errors.New("the model's provider rejected the request")
)

// A ModelError is a provider's failure. [errors.Is] matches its kind.
type ModelError struct {
	Kind       error
	Status     int           // the HTTP status, if there was an answer
	RetryAfter time.Duration // the wait that the provider asked for, if any
	Err        error         // the cause; it holds no credential
}

func (e *ModelError) Error() string {
	text := e.Kind.Error()
	if e.Status != 0 {
		text += fmt.Sprintf(" (HTTP %d)", e.Status)
	}
	if e.Err != nil {
		text += ": " + e.Err.Error()
	}
	return text
}

// Is reports whether target is the error's kind.
func (e *ModelError) Is(target error) bool { return errors.Is(e.Kind, target) }

func (e *ModelError) Unwrap() error { return e.Err }
