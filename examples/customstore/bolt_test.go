package customstore_test

import (
	"path/filepath"
	"testing"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/examples/customstore"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T, c clock.Clock) store.Store {
		s, err := customstore.Open(filepath.Join(t.TempDir(), "test.db"), c)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { s.Close() })
		return s
	})
}
