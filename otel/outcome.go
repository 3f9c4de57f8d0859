package otel

import (
	"cmp"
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
		outcome = append(outcome, semconv.ErrorTypeKey.String(cmp.Or(engine.ErrorKind(err), other)))
		span.SetStatus(codes.Error, "")
	}
	span.SetAttributes(outcome...)
	return outcome
}
