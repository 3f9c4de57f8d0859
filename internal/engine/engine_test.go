package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A slowStore takes a millisecond per commit, counts, and can lose answers.
type slowStore struct {
	store.Store
	commits, ops, lose atomic.Int64
}

func newSlowStore() *slowStore { return &slowStore{Store: memory.New()} }

func (s *slowStore) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	s.commits.Add(1)
	s.ops.Add(int64(len(slices.Concat(txs...))))
	time.Sleep(time.Millisecond) // in a bubble
	committed, err := s.Store.Commit(ctx, txs)
	if s.lose.Add(-1) >= 0 {
		return nil, errors.New("the answer was lost")
	}
	return committed, err
}

func increment(ctx context.Context, db *engine.DB, on engine.On, name string) (int, error) {
	key := engine.Key("", name)
	return engine.Update(ctx, db, on, func(tx *engine.Tx) (n int, _ error) {
		tx.Get(key, &n)
		tx.Put(key, n+1)
		return n + 1, nil
	})
}

func named(name string) engine.On { return engine.On{Keys: []store.Key{engine.Key("", name)}} }

func TestTransitionsOnOneKeyShareAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlowStore()
		db := engine.Open(s, nil)
		results := make([]int, 200)
		var wg sync.WaitGroup
		for i := range results {
			wg.Go(func() { results[i], _ = increment(t.Context(), db, named("n"), "n") })
		}
		wg.Wait()
		slices.Sort(results)
		if results[0] != 1 || len(slices.Compact(results)) != 200 || s.ops.Load() > 2 {
			t.Errorf("%d writes gave %v, want 1 to 200 from the first caller's write and the others'", s.ops.Load(), results)
		}
	})
}

func TestReplicasAndUnnamedKeysLoseNoUpdate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlowStore()
		var wg sync.WaitGroup
		for _, db := range []*engine.DB{engine.Open(s, nil), engine.Open(s, nil), engine.Open(s, nil)} {
			for range 50 {
				wg.Go(func() {
					if _, err := increment(t.Context(), db, engine.On{}, "n"); err != nil {
						t.Error(err)
					}
				})
			}
		}
		wg.Wait()
		if n, err := increment(t.Context(), engine.Open(s, nil), engine.On{}, "n"); n != 151 {
			t.Errorf("got %d and %v, want 151", n, err)
		}
	})
}

func TestOneCallersFailureIsItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := engine.Open(newSlowStore(), nil)
		key := engine.Key("", "n")
		hasty, cancel := context.WithTimeout(t.Context(), 1500*time.Microsecond) // during its commit
		defer cancel()
		var wg sync.WaitGroup
		fail := func(ctx context.Context, want string, f func(*engine.Tx)) {
			wg.Go(func() {
				err := db.Do(ctx, named("n"), func(tx *engine.Tx) error { f(tx); return nil })
				if err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			})
		}
		succeed := func() {
			wg.Go(func() {
				if _, err := increment(t.Context(), db, named("n"), "n"); err != nil {
					t.Error(err)
				}
			})
		}
		succeed()
		synctest.Wait() // the rest form one group
		succeed()
		fail(hasty, "deadline", func(tx *engine.Tx) { tx.Create(engine.Key("", "other"), 1) })
		fail(t.Context(), "panic", func(tx *engine.Tx) { tx.Put(key, 100); panic("no") })
		fail(t.Context(), "too large", func(tx *engine.Tx) { tx.Put(key, strings.Repeat("x", store.MaxValueBytes)) })
		fail(t.Context(), "too large", func(tx *engine.Tx) {
			for i := range int64(store.MaxTxOps + 1) {
				tx.Create(engine.Key("", engine.Num(i)), i)
			}
		})
		succeed()
		wg.Wait()
		if n, _ := increment(t.Context(), db, named("n"), "n"); n != 4 {
			t.Errorf("got %d, want 4", n)
		}
	})
}

func TestOnceSurvivesALostAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSlowStore()
		db := engine.Open(s, nil)
		s.lose.Store(1)
		first, err := increment(t.Context(), db, engine.On{Once: true}, "n")
		second, _ := increment(t.Context(), db, engine.On{}, "n")
		if first != 1 || second != 2 || err != nil {
			t.Errorf("got %d, %d and %v, want 1 and 2", first, second, err)
		}

		time.Sleep(25 * time.Hour)
		if _, err := db.RunDue(t.Context()); err != nil {
			t.Fatal(err)
		}
		if left, _ := s.Scan(t.Context(), engine.Under(engine.Key(""), 10)); len(left) != 1 {
			t.Errorf("%d records are left, want the operation's to have expired", len(left))
		}
	})
}

func TestCreatingWhatExistsFails(t *testing.T) {
	db := engine.Open(memory.New(), nil)
	create := func(tx *engine.Tx) error { tx.Create(engine.Key("", "k"), 1); return nil }
	first, second := db.Do(t.Context(), engine.On{}, create), db.Do(t.Context(), engine.On{}, create)
	if first != nil || !errors.Is(second, agent.ErrConflict) {
		t.Errorf("got %v and %v, want only the second to conflict", first, second)
	}
}

// FuzzKeys checks that keys keep their parts and their order, and that one
// tenant's range holds no key of another.
func FuzzKeys(f *testing.F) {
	f.Add("a", "b", "a\x00\x01b", "", int64(35), int64(36))
	f.Add("", "\x00", "\x00", "", int64(0), int64(1<<63-1))
	f.Add("a\x00", "\x01", "a", "\xff", int64(1296), int64(1295))
	f.Fuzz(func(t *testing.T, tenantA, idA, tenantB, idB string, m, n int64) {
		a, b := []string{tenantA, idA}, []string{tenantB, idB}
		keyA, keyB := engine.Key(tenantA, idA), engine.Key(tenantB, idB)
		if diff := cmp.Diff(a, engine.Parts(keyA)); diff != "" {
			t.Errorf("parts (-want +got):\n%s", diff)
		}
		if strings.Compare(string(keyA), string(keyB)) != slices.Compare(a, b) {
			t.Errorf("%q and %q sort unlike their keys", a, b)
		}
		if r := engine.Under(engine.Key(tenantA), 1); (r.Start <= keyB && keyB < r.End) != (tenantA == tenantB) {
			t.Errorf("the range of %q is wrong about %q", tenantA, b)
		}
		if m >= 0 && n >= 0 && (engine.Num(m) < engine.Num(n)) != (m < n) {
			t.Errorf("%d and %d sort unlike their parts", m, n)
		}
	})
}

func TestAStaleClaimedRecordDecidesNothing(t *testing.T) {
	for name, onStale := range map[string]func(*engine.Tx) error{
		"a write":   func(tx *engine.Tx) error { tx.Put(engine.Key("", "n"), -1); return nil },
		"a refusal": func(*engine.Tx) error { return agent.ErrInvalid },
		"a read":    func(*engine.Tx) error { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, db, key := t.Context(), engine.Open(memory.New(), nil), engine.Key("", "n")
			_, first := increment(ctx, db, named("n"), "n")
			stale, read := db.Read(ctx, "", key)
			_, second := increment(ctx, db, named("n"), "n")
			if err := errors.Join(first, read, second); err != nil {
				t.Fatal(err)
			}
			var seen []int
			err := db.Do(ctx, engine.On{Keys: []store.Key{key}, Claimed: &stale[0]}, func(tx *engine.Tx) error {
				var n int
				tx.Get(key, &n)
				if seen = append(seen, n); n == 1 {
					return onStale(tx)
				}
				return nil
			})
			if diff := cmp.Diff([]int{1, 2}, seen); err != nil || diff != "" {
				t.Errorf("got %v and runs that saw (-want +got):\n%s", err, diff)
			}
		})
	}
}

func TestALoneCallerCanGiveUpOnAStoreThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := engine.Open(hanging{memory.New()}, nil)
		for range 3 { // more than there are lanes
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			began := time.Now()
			_, err := increment(ctx, db, named("n"), "n")
			cancel()
			if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took != time.Second {
				t.Errorf("got %v after %v, want the deadline after 1s", err, took)
			}
		}
		if _, err := db.Read(t.Context(), "", engine.Key("", "n")); err != nil || db.Failures() != 0 {
			t.Errorf("got %v and %d failures of the store, want neither", err, db.Failures())
		}
	})
}

// A hanging store never answers a commit.
type hanging struct{ store.Store }

func (hanging) Commit(ctx context.Context, _ []store.Tx) ([]bool, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}
