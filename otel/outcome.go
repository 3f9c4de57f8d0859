package otel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// errPanic stands for the error of a function until it has returned.
var errPanic error = &contain.PanicError{}

// errorTypes are the values of error.type. The first that matches counts.
var errorTypes = []struct {
	err  error
	name string
}{
	{agent.ErrUnknown, "unknown_outcome"},
	{agent.ErrModelRateLimit, "model_rate_limit"},
	{agent.ErrModelCredential, "model_credential"},
	{agent.ErrModelRejected, "model_rejected"},
	{agent.ErrModelOutage, "model_outage"},
	{agent.ErrUnavailable, "store_unavailable"},
	{engine.ErrShutdown, "shutdown"},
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

// end ends a span and returns the attributes that say how, for its metric. Only
// the kind of an error is reported, since its text may quote the contact.
func end(ctx context.Context, span trace.Span, err error) (outcome []attribute.KeyValue) {
	defer span.End()
	if errors.Is(err, context.Canceled) {
		err = errors.Join(err, context.Cause(ctx))
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, agent.ErrHeld): // a takeover is no failure
		outcome = append(outcome, keyHeld.Bool(true))
	default:
		outcome = append(outcome, semconv.ErrorTypeKey.String(errorType(err)))
		span.SetStatus(codes.Error, "")
	}
	span.SetAttributes(outcome...)
	return outcome
}

func errorType(err error) string {
	if _, ok := errors.AsType[*contain.PanicError](err); ok {
		return "panic"
	}
	for _, t := range errorTypes {
		if errors.Is(err, t.err) {
			return t.name
		}
	}
	if _, ok := errors.AsType[*agent.NotSentError](err); ok {
		return "not_sent"
	}
	return other
}
