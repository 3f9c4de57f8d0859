package appaction_test

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/store"
)

const (
	asked   = appaction.StatusConfirm
	wait    = appaction.StatusWait
	done    = appaction.StatusDone
	unknown = appaction.StatusUnknown
)

func TestOnACallThePauseConfirmsOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, r *rig) {
		tool := r.create(appaction.Spec{})
		equal(t, r.call(tool, plateA, asked).ReadBack, "Book. Plate: A")
		r.pass(4*time.Second - time.Microsecond)
		r.call(tool, plateA, wait)
		r.logged()
		r.pass(time.Microsecond) // the early call did not restart the pause
		r.call(tool, plateA, done)
		r.call(tool, plateA, appaction.StatusDuplicate)
		r.pass(4 * time.Second)
		r.call(tool, plateA, asked)
		equal(t, len(r.sent()), 1)
	})
}

func TestReadsNeverAsk(t *testing.T) {
	r := newRig(t, appaction.Config{})
	r.call(r.create(appaction.Spec{Action: "find", Confirmation: appaction.ConfirmFirst}), plateA, done)
}

func TestAPreparedChangeExpiresByChannel(t *testing.T) {
	for channel, life := range map[agent.ChannelKind]time.Duration{
		agent.ChannelCall: 10 * time.Minute, agent.ChannelWebChat: 10 * time.Minute, agent.ChannelEmail: 3 * day, agent.ChannelMessaging: day, "pigeon": day,
	} {
		for after, want := range map[time.Duration]appaction.Status{life - time.Second: done, life: asked} {
			r, c := newRig(t, appaction.Config{}), onCall
			tool := r.create(appaction.Spec{})
			c.Channel, c.Message = channel, "1"
			r.callAs(c, tool, plateA, asked)
			r.clock.Advance(after)
			c.Message = "2"
			r.callAs(c, tool, plateA, want)
		}
	}
}

func TestOutsideATurnMessagingNeedsANewMessage(t *testing.T) {
	r, c := newRig(t, appaction.Config{}), onCall
	tool := r.create(appaction.Spec{})
	c.Channel = agent.ChannelEmail
	refuses(t, errOf(r.Call(t.Context(), c, tool, json.RawMessage(plateA))), agent.ErrInvalid, "Caller.Message")
	c.Message = "1"
	r.callAs(c, tool, plateA, asked)
	r.pass(time.Hour)
	c.Turn = "another"
	r.callAs(c, tool, plateA, wait)
	c.Message = "2"
	r.callAs(c, tool, plateA, done)
}

func TestValuesAreComparedInCanonicalForm(t *testing.T) {
	r := newRig(t, appaction.Config{})
	tool := r.create(appaction.Spec{Fields: []appaction.FieldSetting{appaction.AI("hours", "")}})
	r.call(tool, `{"plate":"A","hours":1.0}`, asked)
	r.pass(4 * time.Second)
	r.call(tool, `{ "hours": "1", "plate": "\u0041" }`, done)
}

func TestOtherValuesCancelEarlierTurnsButWaitBesideTheirOwn(t *testing.T) {
	r, c := newRig(t, appaction.Config{}), onCall
	tool, other := r.create(appaction.Spec{}), r.create(appaction.Spec{})
	r.call(other, plateA, asked)
	r.call(tool, plateA, asked)
	r.call(tool, plateB, asked)
	r.pass(4 * time.Second)
	r.call(tool, plateA, asked)
	r.call(other, plateA, done)

	c.Conversation, c.Turn = "another call", "1"
	r.callAs(c, tool, plateA, asked)
	r.callAs(c, tool, plateB, asked)
	r.pass(4 * time.Second)
	c.Turn = "2"
	r.callAs(c, tool, plateB, done)
	r.callAs(c, tool, plateA, done)
}

func TestWhatRunsIsWhatWasSummarised(t *testing.T) {
	var n atomic.Int64
	r := newRig(t, appaction.Config{Variables: map[string]func(context.Context, appaction.Caller) (string, error){
		"ticket": func(context.Context, appaction.Caller) (string, error) { return strconv.FormatInt(n.Add(1), 10), nil },
	}})
	r.confirm(r.create(appaction.Spec{Fields: []appaction.FieldSetting{appaction.Fixed("note", "{{ticket}} {{current_time}}")}}), plateA, done)
	equal(t, r.member("note"), `"1 2030-03-04T09:00:00Z"`)
}

func TestAConfirmationDiesWhenTheToolIsEdited(t *testing.T) {
	r := newRig(t, appaction.Config{})
	tool := r.create(appaction.Spec{})
	r.call(tool, plateA, asked)
	r.update(tool, appaction.Spec{Name: "other"})
	r.update(tool, appaction.Spec{Name: "shop_book"})
	r.pass(4 * time.Second)
	r.call(tool, plateA, asked)
}

func TestAConfirmationOutlivesAWriteThatWasNotSent(t *testing.T) {
	r := newRig(t, appaction.Config{})
	tool := r.create(appaction.Spec{})
	r.fail(&agent.NotSentError{Err: context.DeadlineExceeded})
	r.confirm(tool, plateA, appaction.StatusTryAgain)
	r.answer = nil
	r.call(tool, plateA, done)
}

func TestRacingConfirmationsOnThreeReplicasRunOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, r *rig) {
		tool := r.create(appaction.Spec{})
		replicas := []*rig{r, rigOn(t, r.db.Store, appaction.Config{}), rigOn(t, r.db.Store, appaction.Config{})}
		r.call(tool, plateA, asked)
		r.pass(4 * time.Second)
		var wg sync.WaitGroup
		start, results := make(chan struct{}), make([]appaction.Result, 50)
		for i := range results {
			wg.Go(func() {
				<-start
				var err error
				if results[i], err = replicas[i%3].Call(t.Context(), onCall, tool, json.RawMessage(plateA)); err != nil {
					t.Error(err)
				}
			})
		}
		close(start)
		wg.Wait()
		statuses := map[appaction.Status]int{}
		for _, result := range results {
			statuses[result.Status]++
		}
		equal(t, statuses, map[appaction.Status]int{done: 1, appaction.StatusDuplicate: 49})
		equal(t, len(replicas[0].sent())+len(replicas[1].sent())+len(replicas[2].sent()), 1)
		r.logged(done)
	})
}

// A forgetful store applies every commit and loses its answer.
type forgetful struct {
	store.Store
	commits atomic.Int64
}

func (s *forgetful) Commit(ctx context.Context, txs []store.Tx) ([]bool, error) {
	committed, err := s.Store.Commit(ctx, txs)
	if s.commits.Add(1); err == nil {
		err = errors.New("the answer was lost")
	}
	return committed, err
}

func TestLostAnswersFromTheStoreDoubleNothing(t *testing.T) {
	s := &forgetful{Store: stores.Memory(t, clock.NewManual(monday))}
	r := rigOn(t, s, appaction.Config{})
	tool := r.create(appaction.Spec{})
	r.call(tool, plateA, asked)
	r.clock.Advance(4 * time.Second)
	r.call(tool, plateA, done)
	r.logged(done)
	equal(t, []int{len(r.sent()), int(s.commits.Load())}, []int{1, 6})
}

func TestAskFirstWrapsAPlainAction(t *testing.T) {
	r := newRig(t, appaction.Config{})
	plain := agent.Action{Name: "cancelOrder", Schema: json.RawMessage(`{"properties":{"orderId":{"type":"integer"}}}`),
		Run: func(ctx context.Context, in json.RawMessage) (json.RawMessage, error) {
			return r.run(ctx, appaction.Connection{}, in)
		}}
	asking := must(r.AskFirst(plain))(t)
	invoke := func(args string) appaction.Result {
		return decode[appaction.Result](t, string(must(agent.Invoke(appaction.WithCaller(t.Context(), onCall), asking, json.RawMessage(args)))(t)))
	}
	refuses(t, errOf(agent.Invoke(t.Context(), asking, nil)), agent.ErrInvalid, "WithCaller")
	equal(t, invoke(`{"orderId":"x"}`).Status, appaction.StatusInvalid)
	equal(t, invoke(`{"orderId":"12"}`).ReadBack, "Cancel order. Order id: 12")
	equal(t, invoke(`{"orderId":12}`).Status, wait)
	r.pass(4 * time.Second)
	equal(t, invoke(`{"orderId":12.0}`), appaction.Result{Status: done, Data: json.RawMessage(`{"id":7,"slot":"9:30"}`)})
	equal(t, r.sent(), []string{`{"orderId":12}`})
	equal(t, len(r.runs(appaction.RunFilter{Tool: "cancelOrder"})), 1)

	plain.Class = agent.Read
	equal(t, must(r.AskFirst(plain))(t).Composite, false)
}
