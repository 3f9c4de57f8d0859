package engine

import (
	"context"
	"errors"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
)

// errorKinds name the errors that an operator can act on. The first that matches counts.
var errorKinds = []struct {
	err  error
	name string
}{
	{agent.ErrUnknown, "unknown_outcome"},
	{agent.ErrModelRateLimit, "model_rate_limit"},
	{agent.ErrModelCredential, "model_credential"},
	{agent.ErrModelRejected, "model_rejected"},
	{agent.ErrModelOutage, "model_outage"},
	{agent.ErrUnavailable, "store_unavailable"},
	{ErrShutdown, "shutdown"},
	{agent.ErrFenced, "fenced"},
	{agent.ErrDiverged, "diverged"},
	{agent.ErrRejected, "send_rejected"},
	{agent.ErrTooLarge, "too_large"},
	{agent.ErrLimit, "limit"},
	{agent.ErrForbidden, "forbidden"},
	{agent.ErrNotFound, "not_found"},
	{agent.ErrInvalid, "invalid"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "cancelled"},
}

// ErrorKind says what went wrong in a word, for logs and telemetry, which an
// error's text must stay out of. It is empty for an error of the host's own.
func ErrorKind(err error) string {
	if _, ok := errors.AsType[*contain.PanicError](err); ok {
		return "panic"
	}
	for _, t := range errorKinds {
		if errors.Is(err, t.err) {
			return t.name
		}
	}
	if _, ok := errors.AsType[*agent.NotSentError](err); ok {
		return "not_sent"
	}
	return ""
}
