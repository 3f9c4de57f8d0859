package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/monitor"
)

func TestToolIsPolledThroughErrorPagesUntilItMatches(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		id := w.arm(with(cheap(chat), func(w *monitor.Watch) { w.ToolArgs = json.RawMessage(`{"sku":"A1","count":"2"}`) }))
		w.play(0)
		equal(t, "polls", w.polls, []monitor.Poll{{Ref: chat, Now: start, Args: json.RawMessage(`{"count":2,"sku":"A1"}`)}})

		w.answers(503, `"Service Unavailable"`)
		w.play(30 * time.Minute)
		w.gives(monitor.Result{Steps: []monitor.Step{{Status: 404}}, OutputErr: errors.New("no such key")})
		w.play(30 * time.Minute)
		w.expect(id, monitor.Armed, 0)

		w.answers(200, `{"price":99.5}`)
		w.nextPoll()
		w.expect(id, monitor.Fired, 1)
		equal(t, "snapshot", string(w.wakes[0].Snapshot), `{"output":{"price":99.5},"steps":[{"ok":true,"status":200,"error":null}]}`)
	})
}

func TestIntervalIsClampedAndJittered(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		for asked, want := range map[time.Duration]float64{0: 5, time.Second: 5, time.Hour: 60, 30 * day: 1440} {
			id := w.arm(with(cheap(chat), func(w *monitor.Watch) { w.Interval = asked }))
			equal(t, "interval", w.get(id).IntervalMinutes, want)
			_, err := w.Cancel(t.Context(), chat.Tenant, id)
			ok(t, err)
		}
		w.arm(with(cheap(chat), func(w *monitor.Watch) { w.Interval = time.Minute }))
		w.play(time.Hour)
		gaps := map[time.Duration]bool{}
		for i, p := range w.polls[1:] {
			gap := p.Now.Sub(w.polls[i].Now)
			if gaps[gap] = true; gap < 5*time.Minute || gap > 330*time.Second {
				t.Errorf("two polls are %v apart", gap)
			}
		}
		if len(gaps) < 2 {
			t.Errorf("the gaps between polls are %v, want them to vary", gaps)
		}
	})
}

func TestInterruptedPollIsNotRepeatedEarlyOrCounted(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		id := w.arm(cheap(chat))
		ctx, shutDown := context.WithCancel(t.Context())
		w.answer = func(ctx context.Context) (monitor.Result, error) {
			shutDown()
			<-ctx.Done()
			return monitor.Result{}, ctx.Err()
		}
		ok(t, w.Run(ctx))
		w.play(5*time.Minute - time.Second)
		equal(t, "polls and failures", []int{len(w.polls), w.get(id).Failures}, []int{1, 0})
	})
}

func TestPollThatIsTakenOverIsNotRepeatedEarly(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		w.arm(cheap(chat))
		w.answer = func(context.Context) (monitor.Result, error) {
			w.answers(200, `{"price":120}`)
			return monitor.Result{}, w.takeOver()
		}
		w.play(0)
		w.play(4 * time.Minute)
		equal(t, "polls", len(w.polls), 1)
		w.nextPoll()
	})
}

func TestHowAPollIsJudged(t *testing.T) {
	const met, notMet, failure = "met", "not met", "failure"
	refusedStep, fine := monitor.Step{Err: errors.New("connection refused")}, monitor.Step{Status: 200}
	output := func(text string, steps ...monitor.Step) monitor.Result {
		return monitor.Result{Steps: steps, Output: json.RawMessage(text)}
	}
	long := strings.Repeat("x", 20_000)
	everywhere(t, func(t *testing.T, w *world) {
		for i, c := range []struct {
			condition string
			result    monitor.Result
			want      string
		}{
			{`output.a == 1 && data.a == 1 && outputText == '{"a":1}'`, output(`{"a":1}`, fine), met},
			{`output == '[1]' && data[0] == 1 && outputText == '[1]'`, output(`"[1]"`, fine), met},
			{`output == 7 && data == null && outputText == '7'`, output(`7`, fine), met},
			{`data == null && outputText == '{oops'`, output(`"{oops"`, fine), met},
			{`size(outputText) < 17000 && size(data.a) == 20000`, output(`{"a":"`+long+`"}`, fine), met},
			{`now == timestamp('2030-03-04T09:00:00Z')`, output(`1`), met},
			{`steps[0].ok && steps[0].status == null && size(steps[0]) == 3`, output(`1`, monitor.Step{}), met},
			{`!steps[0].ok && steps[0].status == 503 && steps[0].error == null`, output(`1`, monitor.Step{Status: 503}), met},
			{`!steps[0].ok`, output(`1`, monitor.Step{Status: 304}), met},
			{`!steps[1].ok && steps[1].error.contains('refused')`, output(`1`, fine, refusedStep), met},
			{`steps[1].ok`, output(`1`, fine, refusedStep), notMet},
			{`data.missing`, output(`{}`, fine, refusedStep), notMet},
			{`data.missing`, output(`{}`, monitor.Step{Status: 500}), notMet},
			{`data.missing`, output(`{}`, fine), failure},
			{`data.a`, output(`{"a":"yes"}`, fine), failure},
			{`true`, output(`1`, refusedStep, refusedStep), failure},
			{`true`, monitor.Result{Steps: []monitor.Step{fine}, OutputErr: errors.New("no such key")}, failure},
			{`true`, output(`1`, monitor.Step{Err: agent.ErrUnavailable}), notMet},
		} {
			ref := in(fmt.Sprint(i))
			w.gives(c.result)
			id := w.arm(with(cheap(ref), func(w *monitor.Watch) { w.Condition = c.condition }))
			w.play(0)
			m, got := w.get(id), notMet
			if m.State == monitor.Fired {
				got = met
			} else if m.Failures == 1 {
				got = failure
			}
			if got != c.want {
				t.Errorf("%s: %s (%s), want %s", c.condition, got, m.Error, c.want)
			}
			ok(t, w.Erase(t.Context(), ref))
		}
	})
}

// unfit lists changes after which a tool cannot be watched, by what the refusal says.
var unfit = map[string]func(tool monitor.Tool) []monitor.Tool{
	"no tool named": func(monitor.Tool) []monitor.Tool { return nil },
	"2 tools named": func(t monitor.Tool) []monitor.Tool { return []monitor.Tool{t, t} },
	"output.main":   func(t monitor.Tool) []monitor.Tool { t.HasOutput = false; return []monitor.Tool{t} },
	"6 steps":       withSteps(slices.Repeat([]agent.Class{agent.Read}, 6)...),
	`step 1 of`:     withSteps(agent.LocalRead, ""),
	`"write"`:       withSteps(agent.Write),
	`"send"`:        withSteps(agent.Send),
	`"spend"`:       withSteps(agent.Spend),
	`"issue"`:       withSteps(agent.Issue),
}

func withSteps(steps ...agent.Class) func(monitor.Tool) []monitor.Tool {
	return func(t monitor.Tool) []monitor.Tool { t.Steps = steps; return []monitor.Tool{t} }
}

func TestUnfitToolIsRefusedAtArmingAndAtEveryPoll(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		fit := w.tools[0]
		for says, spoil := range unfit {
			w.tools = withSteps(slices.Repeat([]agent.Class{agent.Read}, 5)...)(fit)
			id := w.arm(cheap(chat))
			w.play(0)
			w.tools, w.polls = spoil(fit), nil
			_, err := w.Arm(t.Context(), cheap(chat))
			refused(t, err, agent.ErrInvalid, says)
			w.play(6 * time.Minute)
			w.expect(id, monitor.Errored, 0)
			contains(t, w.notices[len(w.notices)-1].Reason, says)
			equal(t, "polls of the unfit tool", len(w.polls), 0)
		}
	})
}

func TestChangedToolStopsItsMonitorsAtOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		changed := func() {
			ok(t, w.AgentChanged(t.Context(), chat.Tenant, "shop"))
			w.play(0)
		}
		id := w.arm(cheap(chat))
		w.play(0)
		w.tools[0].Hidden, w.tools[0].Source = true, json.RawMessage(`{ "url": "/price", "version": 1 }`)
		changed()
		w.expect(id, monitor.Armed, 0)

		w.tools[0].Source = json.RawMessage(`{"url":"/price","version":2}`)
		newer := w.arm(cheap(chat))
		changed()
		w.expect(id, monitor.Errored, 0)
		w.expect(newer, monitor.Armed, 0)

		w.tools[0].Parameters = json.RawMessage(`{"type":"object"}`)
		changed()
		w.expect(newer, monitor.Errored, 0)
		equal(t, "notices", len(w.notices), 2)
		contains(t, w.notices[0].Reason, "has changed")
	})
}

func TestAgentChangedDuringAReviewIsReviewedAgain(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		removeNext := false
		w.config.Tools = func(ctx context.Context, tenant, agentID, _ string) (found []monitor.Tool, err error) {
			if found = w.tools; removeNext {
				w.tools, removeNext = nil, false
				err = w.AgentChanged(ctx, tenant, agentID)
			}
			return found, err
		}
		w.Service = w.replica()
		id := w.arm(cheap(chat))
		w.play(0)
		removeNext = true
		ok(t, w.AgentChanged(t.Context(), chat.Tenant, "shop"))
		w.play(0)
		w.expect(id, monitor.Errored, 0)
	})
}

func TestToolsThatCannotBeLookedUpAreNotTakenForRemoved(t *testing.T) {
	everywhere(t, func(t *testing.T, w *world) {
		var trouble error
		w.config.Tools = func(context.Context, string, string, string) ([]monitor.Tool, error) { return w.tools, trouble }
		w.Service = w.replica()
		id := w.arm(with(cheap(chat), func(w *monitor.Watch) { w.Interval = day }))
		trouble = errDown
		w.play(3 * time.Minute)
		equal(t, "polls and failures", []int{len(w.polls), w.get(id).Failures}, []int{0, 0})
		trouble = nil
		w.nextPoll()

		trouble = errDown
		ok(t, w.AgentChanged(t.Context(), chat.Tenant, "shop"))
		w.play(time.Minute)
		w.expect(id, monitor.Armed, 0)
		w.tools, trouble = nil, agent.ErrNotFound
		w.play(time.Minute)
		w.expect(id, monitor.Errored, 0)
	})
}

// runningWorld runs a world in the bubble's time until the test ends.
func runningWorld(t *testing.T, adjust ...func(*monitor.Config)) *world {
	w := newWorld(t, nil, stores.Memory(t, nil), adjust...)
	var wg sync.WaitGroup
	wg.Go(func() { _ = w.Run(t.Context()) })
	t.Cleanup(wg.Wait)
	return w
}

func pass(d time.Duration) {
	time.Sleep(d) // the bubble's time
	synctest.Wait()
}

func TestOverrunningPollIsAFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := runningWorld(t)
		w.answer = func(context.Context) (monitor.Result, error) {
			<-t.Context().Done() // it ignores its own context
			return monitor.Result{}, nil
		}
		id := w.arm(cheap(chat))
		pass(24 * time.Second)
		equal(t, "failures", w.get(id).Failures, 0)
		pass(2 * time.Second)
		equal(t, "error", w.get(id).Error, "no answer within 25s")
		pass(12 * time.Minute)
		w.expect(id, monitor.Errored, 0)
	})
}

func TestHangingPollsAndReadsDoNotDelayATimeWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := runningWorld(t)
		w.answer = func(ctx context.Context) (monitor.Result, error) { <-ctx.Done(); return monitor.Result{}, ctx.Err() }
		w.onRead = func() error { <-t.Context().Done(); return errDown }
		for i := range 100 {
			ref := agent.Ref{Tenant: fmt.Sprint(i), Conversation: "chat"}
			w.arm(cheap(ref))
			w.arm(with(jobDone(ref), func(w *monitor.Watch) { w.ItemType = "ct:jobs" }))
		}
		due := time.Now().Add(5 * time.Second)
		id := w.arm(reminder(chat, 5*time.Second))
		pass(5*time.Second + 10*time.Millisecond)
		w.expect(id, monitor.Fired, 1)
		equal(t, "lateness", w.wakes[0].At.Sub(due), 0)
		equal(t, "polls and reads that hang", []int{len(w.polls), w.reads}, []int{64, 64})
	})
}
