package memory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
	"github.com/turnkeep/turnkeep/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	storetest.Run(t, func(_ *testing.T, c clock.Clock) store.Store {
		return memory.New(memory.Options{Clock: c})
	})
}

func TestDefaultClockFollowsABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		want := time.Now().Add(time.Hour)
		time.Sleep(time.Hour)
		if _, now, err := s.Get(t.Context(), nil); err != nil || !now.Equal(want) {
			t.Errorf("Get returned time %v and error %v, want %v", now, err, want)
		}
	})
}
