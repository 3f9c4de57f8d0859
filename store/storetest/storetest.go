// Package storetest checks that an adapter keeps the contract of
// [store.Store]. Every store that turnkeep ships passes it.
//
// The suite cannot pull the plug, so durability across a crash is the one rule
// that an adapter must show by itself.
package storetest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
)

// Run checks each rule of the contract in a subtest of its own.
//
// open returns a new, empty store that takes its time from c, and arranges
// with t.Cleanup for it to be closed.
func Run(t *testing.T, open func(t *testing.T, c clock.Clock) store.Store) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			c := clock.NewManual(start)
			if err := r.check(t.Context(), open(t, c), c); err != nil {
				t.Error(err)
			}
		})
	}
}

// start is where the clock stands when a rule begins.
var start = time.Date(2030, time.March, 4, 5, 6, 7, 0, time.UTC)

// A rule is one sentence of the contract and the steps that try it.
type rule struct {
	name string
	text string
	try  func(*trial)
}

var rules = slices.Concat(readRules, commitRules, claimRules, concurrentRules)

func (r rule) check(ctx context.Context, s store.Store, c *clock.Manual) error {
	t := &trial{ctx: ctx, store: s, clock: c}
	t.run(1, func(int) { r.try(t) })
	if failure := t.failure.Load(); failure != nil {
		return fmt.Errorf("broken rule: %s\n%s", r.text, *failure)
	}
	return nil
}
