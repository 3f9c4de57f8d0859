package admin

import (
	"context"
	"errors"
	"net/http"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/release"
)

type errorResponse struct {
	Error refusal `json:"error"`
}

type refusal struct {
	Code     string              `json:"code"`
	Message  string              `json:"message"`
	Problems definition.Problems `json:"problems,omitempty" jsonschema:"Each fault in the request or the definition."`
	Draft    *release.Draft      `json:"draft,omitempty" jsonschema:"With stale_draft: the draft as it is now."`
}

var (
	errMethod   = errors.New("wrong method")
	errInternal = errors.New("internal error")
)

// kinds maps errors to answers. The first that matches counts, and the last
// takes the rest.
var kinds = []struct {
	err    error
	status int
	code   string
}{
	{agent.ErrUnavailable, http.StatusServiceUnavailable, "unavailable"},
	{agent.ErrUnauthenticated, http.StatusUnauthorized, "unauthenticated"},
	{agent.ErrForbidden, http.StatusForbidden, "forbidden"},
	{agent.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{agent.ErrLimit, http.StatusTooManyRequests, "limit_reached"},
	{agent.ErrInvalid, http.StatusBadRequest, "invalid"},
	{agent.ErrNotFound, http.StatusNotFound, "not_found"},
	{release.ErrNotPassed, http.StatusConflict, "tests_not_passed"},
	{agent.ErrConflict, http.StatusConflict, "conflict"},
	{errMethod, http.StatusMethodNotAllowed, "method_not_allowed"},
	{context.DeadlineExceeded, http.StatusServiceUnavailable, "unavailable"},
	{errInternal, http.StatusInternalServerError, "internal"},
}

// refuse words err for the caller.
func (a *API) refuse(ctx context.Context, operation string, err error) (status int, body []byte) {
	var r refusal
	for _, kind := range kinds {
		if status, r.Code = kind.status, kind.code; errors.Is(err, kind.err) {
			break
		}
	}
	if status < http.StatusInternalServerError {
		r.Message = err.Error()
		r.Problems, _ = errors.AsType[definition.Problems](err)
		if stale, ok := errors.AsType[*release.StaleError](err); ok {
			r.Code, r.Draft = "stale_draft", &stale.Draft
		}
	} else {
		// The cause may name the host's database or vault.
		r.Message = "the server could not finish the operation, and its log says why; a change may still have been made"
		a.logFailure(ctx, operation, err)
	}
	if body, err = encode(errorResponse{r}); err != nil {
		return a.refuse(ctx, operation, err)
	}
	return status, body
}

func (a *API) logFailure(ctx context.Context, operation string, err error) {
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return // the caller has left
	}
	attrs := []any{"operation", operation, "error", err}
	if p, ok := errors.AsType[*contain.PanicError](err); ok {
		attrs = append(attrs, "stack", string(p.Stack))
	}
	a.log.ErrorContext(ctx, "turnkeep: an admin operation failed", attrs...)
}
