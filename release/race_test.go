package release_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
)

// Each replica saves, has two drafts in three pass, and publishes and activates
// whatever it last reviewed, while the others do the same to the same agent.
func TestRacingReplicasPublishOnlyWhatWasReviewedAndTested(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		const replicas, rounds = 4, 9
		first := hostOn(t, open(nil), nil)
		first.ship(saying("first"))
		var (
			wg                     sync.WaitGroup
			reviewed               sync.Map // from a release's id to the text that its publisher saw
			published, activations atomic.Int64
		)
		won := func(err error) bool {
			if err != nil && !errors.Is(err, agent.ErrConflict) {
				t.Error(err)
			}
			return err == nil
		}
		for r := range replicas {
			h := first.replica()
			wg.Go(func() {
				for round := range rounds {
					text := fmt.Sprintf("draft %d of replica %d", round, r)
					d := h.save(saying(text, someTests))
					if round%3 != 0 {
						h.grade(d, "run of "+text)
					}
					rel, err := h.Publish(h.ctx, tenant, request(d))
					for stale := new(release.StaleError); errors.As(err, &stale); {
						d = stale.Draft
						rel, err = h.Publish(h.ctx, tenant, request(d))
					}
					if !won(err) {
						continue
					}
					published.Add(1)
					reviewed.Store(rel.ID, d.Definition.Model.Name)
					if won(h.setLive(rel)) {
						activations.Add(1)
					}
				}
			})
		}
		wg.Wait()
		if published.Load() == 0 { // whoever passed the very last draft must get through
			t.Fatal("nothing was published")
		}

		list, _, err := first.List(first.ctx, tenant, desk, agent.Page{})
		expect.OK(err)
		slices.Reverse(list)
		expect.Equal(t, int64(len(list)), 1+published.Load())
		for i, rel := range list[1:] {
			text, _ := reviewed.Load(rel.ID)
			expect.Equal(t, rel.Number, int64(i+2))
			expect.Equal[any](t, expect.Must(first.answer(rel.ID, "hello")), text)
			expect.Equal(t, rel.TestRunID, fmt.Sprint("run of ", text))
		}

		events := wholeAudit(first)
		expect.Equal(t, int64(len(events)), 1+replicas*rounds+int64(len(list))+activations.Load())
		live := ""
		for i, e := range events {
			expect.Equal(t, e.Seq, int64(i+1))
			if e.Activated {
				expect.Equal(t, e.PreviousReleaseID, live)
				live = e.ReleaseID
			}
		}
		expect.Equal(t, first.status().Serving, live)
	})
}

// wholeAudit returns the audit trail, oldest first.
func wholeAudit(h *host) (events []release.Event) {
	for page := (agent.Page{}); ; {
		some, next, err := h.Audit(h.ctx, tenant, desk, page)
		expect.OK(err)
		if events, page.Cursor = append(events, some...), next; next == "" {
			slices.Reverse(events)
			return events
		}
	}
}

func TestOneOfRacingActivationsWins(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		h := hostOn(t, open(nil), nil)
		var old []release.Release
		for i := range 4 {
			old = append(old, h.ship(saying(fmt.Sprint(i))))
		}
		live := h.ship(saying("live"))
		errs := make([]error, len(old))
		var wg sync.WaitGroup
		for i, rel := range old {
			replica := h.replica()
			wg.Go(func() {
				errs[i] = replica.SetLive(h.ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: rel.ID, ExpectedLiveReleaseID: live.ID})
			})
		}
		wg.Wait()
		winner := slices.Index(errs, nil)
		h.wantAnswer(fmt.Sprint(winner))
		for _, err := range slices.Delete(errs, winner, winner+1) {
			expect.Error(t, err, agent.ErrConflict)
		}
	})
}

// hooked is a store that lets a test step in around the next commit.
type hooked struct {
	store.Store
	before atomic.Pointer[func()]
	lose   atomic.Bool // the answer
}

func (s *hooked) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	if f := s.before.Swap(nil); f != nil {
		(*f)()
	}
	committed, err := s.Store.Commit(ctx, txs)
	if s.lose.Swap(false) {
		return nil, errors.New("connection reset")
	}
	return committed, err
}

func TestPublishingGuardsDraftToolsAndVerdictInItsCommit(t *testing.T) {
	stores.Each(t, func(t *testing.T, open stores.Open) {
		s := &hooked{Store: open(nil)}
		h := hostOn(t, s, nil)
		other := h.replica()
		for _, change := range []func(release.Draft){
			func(release.Draft) { other.save(saying("two", someTests)) },
			func(release.Draft) { other.putTool("sheet", `{"v": 2}`) },
			func(d release.Draft) { other.grade(d, "") },
		} {
			h.putTool("sheet", `{"v": 1}`)
			d := h.save(saying("one", someTests, `"appTools": ["sheet"]`))
			h.grade(d, "run-1")
			s.before.Store(new(func() { change(d) }))
			expect.Error(t, expect.Failure(h.tryPublish(d)), agent.ErrConflict)
		}
		expect.Equal(t, h.status().Releases, 0)
	})
}

func TestAToolDeletedAtTheLastMomentIsNeverListed(t *testing.T) {
	s := &hooked{Store: stores.Memory(t, nil)}
	h := hostOn(t, s, nil)
	listing := saying("one", `"appTools": ["sheet"]`)
	h.putTool("sheet", `{}`)
	old := h.ship(listing)
	h.ship(saying("two"))
	for _, try := range []func() error{func() error { return h.setLive(old) }, func() error { return expect.Failure(h.trySave(listing)) }} {
		h.putTool("sheet", `{}`)
		s.before.Store(new(func() { expect.OK(h.replica().deleteTool("sheet")) }))
		expect.Error(t, try(), agent.ErrInvalid, "sheet")
	}
}

func TestAConnectionDeletedAtTheLastMomentStopsPublishing(t *testing.T) {
	s := &hooked{Store: stores.Memory(t, nil)}
	h := hostOn(t, s, nil)
	h.putTool("sheet", `{}`)
	d := h.save(saying("one", `"appTools": ["sheet"]`))
	s.before.Store(new(func() {
		expect.OK(h.replica().do(func(tx *engine.Tx) error {
			tx.Put(engine.Key(tenant, "disconnected", "sheet"), true)
			return nil
		}))
	}))
	expect.Error(t, expect.Failure(h.tryPublish(d)), agent.ErrInvalid, "connection")
}

func TestALostAnswerDoublesNothing(t *testing.T) {
	s := &hooked{Store: stores.Memory(t, nil)}
	h := hostOn(t, s, nil)
	first := h.ship(saying("one"))
	s.lose.Store(true)
	d := h.save(saying("two"))
	s.lose.Store(true)
	expect.Equal(t, expect.Must(h.tryPublish(d)).Number, 2)
	s.lose.Store(true)
	expect.OK(h.setLive(first))
	expect.Equal(t, len(wholeAudit(h)), 5)
}
