package release

import (
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
)

// ErrNotPassed refuses to publish a draft whose tests have no full passing run.
// It is an [agent.ErrConflict].
var ErrNotPassed = fmt.Errorf("%w: the draft has not passed its tests", agent.ErrConflict)

// A StaleError says that the draft is no longer the one that the caller saw.
// It is an [agent.ErrConflict].
type StaleError struct {
	Draft Draft // as it is now
}

func (e *StaleError) Error() string {
	return fmt.Sprintf("%v: the draft of agent %q has changed; review version %d and try again",
		agent.ErrConflict, e.Draft.AgentID, e.Draft.Version)
}

// Unwrap returns [agent.ErrConflict].
func (e *StaleError) Unwrap() error { return agent.ErrConflict }
