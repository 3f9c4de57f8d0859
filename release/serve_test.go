package release_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/store"
)

// slow is a store whose reads take a second, or fail while it is down.
type slow struct {
	store.Store
	down atomic.Bool
}

func (s *slow) Get(ctx context.Context, keys []store.Key) ([]store.Record, time.Time, error) {
	if s.down.Load() {
		return nil, time.Time{}, errors.New("connection refused")
	}
	<-time.After(time.Second)
	return s.Store.Get(ctx, keys)
}

func TestOneTurnsTroubleLoadingAVersionFailsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &slow{Store: stores.Memory(t, nil)}
		h := hostOn(t, s, nil)
		id := h.ship(saying("one")).ID
		s.down.Store(true)
		expect.Error(t, expect.Failure(h.answer(id, "hello")), agent.ErrUnavailable)
		s.down.Store(false)

		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		first := make(chan error, 1)
		go func() { first <- expect.Failure(h.Program(impatient, tenant, desk, id)) }()
		synctest.Wait()
		expect.Equal(t, expect.Must(h.answer(id, "hello")), "one")
		expect.Error(t, <-first, context.DeadlineExceeded)

		s.down.Store(true)
		expect.Equal(t, expect.Must(h.answer(id, "hello")), "one") // from the cache
	})
}
