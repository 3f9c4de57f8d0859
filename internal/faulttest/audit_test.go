//go:build unix

package faulttest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/monitor"
)

// An audit compares what was accepted, what the witness saw and what the store
// says, once the load has ended.
type audit struct {
	*testing.T
	*scene
	*Replica

	turns, unknown, fired int
}

// awaitQuiet waits until no monitor is armed and no input is pending.
func (a *audit) awaitQuiet() {
	ctx := a.Context()
	for m := range a.load.monitors {
		must(a.T, await(ctx, fmt.Sprint("monitor ", m), func() error {
			got, err := a.monitors.Get(ctx, m.Tenant, m.ID)
			if err == nil && got.State == monitor.Armed {
				err = fmt.Errorf("it is still %+v", got)
			}
			return err
		}))
	}
	for ref := range a.load.accepted {
		must(a.T, await(ctx, fmt.Sprint("conversation ", ref), func() error {
			state, err := a.debouncer.State(ctx, ref)
			if err == nil && state.Pending > 0 {
				err = fmt.Errorf("it is still %+v", state)
			}
			return err
		}))
	}
}

func (a *audit) check() {
	for _, r := range a.witness.late {
		a.Errorf("a fenced turn began the send %v", r)
	}
	wakes := a.checkMonitors()
	for ref, messages := range a.load.accepted {
		a.checkConversation(ref, slices.Concat(messages, wakes[ref]))
	}
	a.Logf("%d messages (%d delivered twice on purpose), %d monitors (%d fired), %d turns in %d runs, %d sends (%d unknown)",
		a.load.begun.Load(), a.load.redelivered.Load(), len(a.load.monitors), a.fired,
		a.turns, len(a.witness.runs), len(a.witness.sends), a.unknown)
}

// checkMonitors returns the ids of the wakes that each conversation is owed.
func (a *audit) checkMonitors() map[agent.Ref][]string {
	wakes, found := map[agent.Ref][]string{}, 0
	for _, tenant := range tenants {
		for _, m := range all(a.T, func(p agent.Page) ([]monitor.Monitor, string, error) {
			return a.monitors.List(a.Context(), tenant, monitor.Filter{}, p)
		}) {
			found++
			key := id{agent.Ref{Tenant: tenant, Conversation: m.Conversation}, m.ID}
			if want := a.load.monitors[key]; m.State != want {
				a.Errorf("monitor %v ended as %q, want %q", key, m.State, want)
			}
			if m.State == monitor.Fired {
				a.fired++
				wakes[key.Ref] = append(wakes[key.Ref], m.ID)
			}
			if seen := a.witness.sightings[key]; len(seen) > 0 && seen[0].at.Before(m.FireAt) {
				a.Errorf("monitor %v woke the agent at %v, before %v", key, seen[0].at, m.FireAt)
			}
		}
	}
	if found != len(a.load.monitors) {
		a.Errorf("%d monitors are on record, but %d were armed", found, len(a.load.monitors))
	}
	return wakes
}

// checkConversation requires that exactly the given inputs are in the history,
// each answered by the only turn that saw it.
func (a *audit) checkConversation(ref agent.Ref, want []string) {
	var got []string
	turns, statuses := map[string]bool{}, map[reply][]agent.Status{}
	for _, item := range all(a.T, func(p agent.Page) ([]debounce.Item, string, error) {
		return a.debouncer.History(a.Context(), ref, p)
	}) {
		if e := item.Effect; e != nil && e.Status != agent.StatusNotSent {
			r := reply{id{ref, item.Turn}, e.Key}
			statuses[r] = append(statuses[r], e.Status)
		}
		if item.Fate == nil {
			continue
		}
		got, turns[item.Fate.Turn] = append(got, item.ID), true
		seen := a.witness.sightings[id{ref, item.ID}]
		elsewhere := func(s sighting) bool { return s.turn != item.Fate.Turn }
		if item.Fate.State != debounce.Answered || len(seen) == 0 || slices.ContainsFunc(seen, elsewhere) {
			a.Errorf("input %v has the fate %+v and was seen in %v", id{ref, item.ID}, *item.Fate, seen)
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		a.Errorf("conversation %v has the inputs %q, want %q", ref, got, want)
	}
	for turn := range turns {
		a.turns++
		for _, part := range parts {
			r := reply{id{ref, turn}, part}
			a.checkReply(r, statuses[r])
		}
	}
}

// checkReply requires one send, or none if the history admits that it is unknown.
func (a *audit) checkReply(r reply, statuses []agent.Status) {
	switch sends := a.witness.sends[r]; {
	case sends == 1 && slices.Equal(statuses, []agent.Status{agent.StatusDone}):
	case sends <= 1 && slices.Equal(statuses, []agent.Status{agent.StatusUnknown}):
		a.unknown++
	default:
		a.Errorf("reply %v was sent %d times and is on record as %q", r, sends, statuses)
	}
}

func all[T any](t *testing.T, list func(agent.Page) ([]T, string, error)) (items []T) {
	for page := (agent.Page{}); ; {
		more, next, err := list(page)
		must(t, err)
		if items, page.Cursor = append(items, more...), next; next == "" {
			return items
		}
	}
}
