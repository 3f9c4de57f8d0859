package storetest

import (
	"context"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
)

// Check runs one rule and returns its failure instead of failing a test.
func Check(ctx context.Context, name string, open func(clock.Clock) store.Store) error {
	for _, r := range rules {
		if r.name == name {
			c := clock.NewManual(start)
			return r.check(ctx, open(c), c)
		}
	}
	panic("no rule is named " + name)
}
