package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
)

// authorizeDraft returns the caller if it has any of the scopes. An action of
// the host's own needs none, since it cannot carry any.
func authorizeDraft(ctx context.Context, scopes ...string) (agent.Principal, error) {
	p, err := agent.Authorize(ctx)
	inAction := agent.TurnFrom(ctx) != nil || agent.CallFrom(ctx) != nil
	if err != nil || inAction || slices.ContainsFunc(scopes, func(s string) bool { return slices.Contains(p.Scopes, s) }) {
		return p, err
	}
	return p, fmt.Errorf("%w: needs one of the scopes %q", agent.ErrForbidden, scopes)
}

// limitAutomation keeps an agent from grading or shipping itself.
func limitAutomation(h *head, next *content) error {
	var what string
	switch {
	case h.Releases == 0:
		what = "save an agent that was never published, since that takes effect at once"
	case next.labels != h.Labels:
		what = "change name or logLevel, since that takes effect at once"
	case next.tests != h.Tests:
		what = "change or remove tests"
	default:
		return nil
	}
	return fmt.Errorf("%w: automation cannot %s", agent.ErrForbidden, what)
}
