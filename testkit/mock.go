package testkit

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
)

// mock returns the next answer of the first mock that matches. If none does,
// doubt names the conditions that could not be evaluated.
func (s *sandbox) mock(ctx context.Context, e *Event, args json.RawMessage) (_ *script.Answer, doubt string) {
	for i := range s.test.Mocks {
		m := &s.test.Mocks[i]
		if m.Action != e.Name || m.Tool != "" && m.Tool != e.Tool {
			continue
		}
		if m.When != nil {
			vars := celenv.Vars{"input": json.RawMessage(e.Input), "args": args, "tool": e.Tool, "now": s.clock.Now()}
			holds, err := m.When.Bool(context.WithoutCancel(ctx), vars)
			if err != nil {
				doubt += fmt.Sprintf("; mocks[%d].when failed: %v", i, err)
			}
			if err != nil || !holds {
				continue
			}
		}
		s.used[i].Store(true)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.answered[i]++
		return &m.Answers[min(s.answered[i], len(m.Answers))-1], ""
	}
	return nil, doubt
}

func play(a *script.Answer) (json.RawMessage, error) {
	switch {
	case a.Timeout:
		return nil, &mockError{"the call timed out", context.DeadlineExceeded}
	case a.Error != "":
		return nil, &mockError{text: a.Error}
	}
	return slices.Clone(a.Output), nil
}

// A mockError is a failure that the test asked for.
type mockError struct {
	text string
	kind error
}

func (e *mockError) Error() string { return e.text }

func (e *mockError) Unwrap() error { return e.kind }

func (e *mockError) Timeout() bool { return e.kind != nil }
