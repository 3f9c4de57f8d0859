package debounce_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
)

var timelines = flag.Uint64("timelines", 40, "how many seeds TestRandomTimelines plays")

// TestRandomTimelines plays seeded timelines of messages, redeliveries, humans,
// automation, failing agents, store faults, freezes, crashes and restarts on two
// replicas, and checks the guarantees against what the agent and the sender saw.
func TestRandomTimelines(t *testing.T) {
	met := map[string]int{}
	for seed := range *timelines {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := &world{
					t: t, met: met, latest: map[agent.Ref]*agent.Turn{}, faulty: true,
					script: rand.New(rand.NewPCG(seed, 0)), dice: rand.New(rand.NewPCG(seed, 1)),
					inputOf: map[string]string{}, effects: map[string]int{}, order: map[agent.Ref][]string{}, takeover: map[agent.Ref]time.Time{},
				}
				w.shared = memory.New(memory.Options{Clock: &w.clock})
				w.play()
			})
		})
	}
	for _, what := range []string{"answered", "ignored", "held", "failed", "unknown", "reworded", "lost answer", "overtaken", "human during a send"} {
		if met[what] == 0 {
			t.Errorf("no timeline met %q, so the test proves less than it should: %v", what, met)
		}
	}
}

const (
	worldPause = time.Minute
	worldLease = 3 * time.Second
)

// A jumpy clock can leap ahead of the replicas' own timers, which is how time
// passes for a process that is frozen.
type jumpy struct{ ahead atomic.Int64 }

func (c *jumpy) Now() time.Time { return time.Now().Add(time.Duration(c.ahead.Load())) }

func (c *jumpy) At(t time.Time, f func()) func() bool { return time.AfterFunc(t.Sub(c.Now()), f).Stop }

type world struct {
	t      *testing.T
	clock  jumpy
	shared store.Store
	inbox  *rig       // a third replica, which only takes messages in
	script *rand.Rand // the timeline

	mu       sync.Mutex
	dice     *rand.Rand // the faults
	faulty   bool
	accepted []agent.Message
	met      map[string]int
	inputOf  map[string]string         // message to turn
	effects  map[string]int            // turn and kind to executions
	order    map[agent.Ref][]string    // the turn of each execution
	takeover map[agent.Ref]time.Time   // when the last accepted human message was passed in
	latest   map[agent.Ref]*agent.Turn // the last attempt that began
}

type replica struct {
	*rig
	link *link
}

func (w *world) chance(percent int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.faulty && w.dice.IntN(100) < percent
}

func (w *world) meet(what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.met[what]++
}

func (w *world) start() replica {
	l := &link{Store: w.shared, fault: func(after bool) bool {
		fails := w.chance(6)
		if fails && after {
			w.meet("lost answer")
		}
		return fails
	}}
	return replica{running(w.t, l, debounce.Config{
		Agent: agent.Func(w.respond), Sender: agent.SenderFunc(w.send),
		Channel: debounce.Channel{Window: new(time.Second), Pause: worldPause},
		Limits:  debounce.Limits{Lease: worldLease, Drain: time.Second},
	}), l}
}

func (w *world) play() {
	replicas := []replica{w.start(), w.start()}
	w.inbox = newRig(w.t, w.shared, debounce.Config{Channel: debounce.Channel{Pause: worldPause}})
	var background sync.WaitGroup
	var passed []agent.Message
	for step := range 60 {
		i := w.script.IntN(len(replicas))
		r := replicas[i]
		m := agent.Message{Tenant: chat.Tenant, Conversation: fmt.Sprint(w.script.IntN(3)), ID: fmt.Sprint("m", step), Text: fmt.Sprint("m", step)}
		switch n := w.script.IntN(100); {
		case n < 10:
			r.link.down.Store(n < 6) // a crash, or else a shutdown
			background.Go(r.stop)
			replicas[i] = w.start()
			continue
		case n < 14:
			m.Author = agent.FromHuman
		case n < 30 && len(passed) > 0:
			m = passed[w.script.IntN(len(passed))]
		case n < 38:
			w.clock.ahead.Add(int64(worldLease))
			continue
		case n < 44:
			for _, r := range replicas { // both are asked, and one may send
				background.Go(func() { _, _ = r.Send(r.ctx(), m) })
			}
			continue
		}
		again := slices.ContainsFunc(passed, func(p agent.Message) bool { return p.ID == m.ID })
		passed = append(passed, m)
		w.receive(r.rig, m, again)
		time.Sleep(time.Duration(w.script.IntN(2500)) * time.Millisecond)
	}
	w.mu.Lock()
	w.faulty = false
	w.mu.Unlock()
	background.Wait()
	replicas[0].pass(2 * time.Minute)
	w.check(replicas[0].rig)
}

func (w *world) receive(r *rig, m agent.Message, again bool) {
	began := w.clock.Now()
	if err := r.Receive(r.ctx(), m); err != nil {
		wantErr(w.t, "Receive", err, agent.ErrUnavailable)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.accepted = append(w.accepted, m)
	if m.Author == agent.FromHuman && !again {
		w.takeover[m.Ref()] = began
	}
}

// interrupt has a human write at a moment that the script would seldom hit.
func (w *world) interrupt(ref agent.Ref, id string) {
	w.receive(w.inbox, agent.Message{Tenant: ref.Tenant, Conversation: ref.Conversation, ID: "human " + id, Author: agent.FromHuman, Text: "mine"}, false)
}

// respond makes one write and one reply. Half the time a retry words them anew.
func (w *world) respond(ctx context.Context, t *agent.Turn) error {
	w.mu.Lock()
	for _, m := range t.Fragments {
		if earlier, ok := w.inputOf[m.ID]; ok && earlier != t.ID {
			w.t.Errorf("%s was the input of %s and of %s", m.ID, earlier, t.ID)
		}
		w.inputOf[m.ID] = t.ID
	}
	w.latest[t.Ref] = t
	w.mu.Unlock()
	wording := "the same"
	if len(t.Earlier) > 0 && w.chance(50) {
		wording = fmt.Sprint("anew at ", time.Now())
		w.meet("reworded")
	}
	if w.chance(30) {
		ctx = context.Background() // an agent that ignores its cancellation
	}
	for i, step := range []func(ctx context.Context) error{
		func(ctx context.Context) error {
			_, err := t.Remember(ctx, "thought", func(context.Context) (json.RawMessage, error) { return []byte("1"), nil })
			return err
		},
		func(ctx context.Context) error {
			_, err := t.Call(ctx, agent.Action{Name: "write", Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
				return nil, w.execute(ctx, "write")
			}}, fmt.Appendf(nil, "%q", wording))
			return err
		},
		func(ctx context.Context) error { return t.Reply(ctx, wording) },
		func(context.Context) error { return nil },
	} {
		if w.chance(50) {
			time.Sleep(700 * time.Millisecond)
		}
		if w.chance(10) {
			return errBroken
		} else if w.chance(3) {
			panic("the agent")
		}
		if w.chance(3) {
			w.interrupt(t.Ref, fmt.Sprint(t.ID, t.Now, i))
		} else if w.chance(2) { // frozen until another attempt has begun
			w.clock.ahead.Add(int64(worldLease))
			time.Sleep(time.Second)
		}
		w.mu.Lock()
		asked := request{t, w.takeover[t.Ref], w.latest[t.Ref] != t}
		w.mu.Unlock()
		if asked.overtaken {
			w.meet("overtaken")
		}
		if err := step(context.WithValue(ctx, request{}, asked)); err != nil {
			return err
		}
	}
	return nil
}

// A request says what had happened by the time a turn asked for an effect.
type request struct {
	turn      *agent.Turn
	takeover  time.Time
	overtaken bool // a later attempt had begun
}

func (w *world) send(ctx context.Context, m agent.Outgoing) ([]string, error) {
	if w.chance(10) {
		return nil, &agent.NotSentError{}
	}
	if m.Author == agent.FromAutomation {
		w.once(m.ID, "send")
		if w.chance(50) {
			w.meet("human during a send")
			time.Sleep(time.Second)
			w.interrupt(m.Ref(), m.ID)
		}
		time.Sleep(3 * time.Second)
	} else if err := w.execute(ctx, "send"); err != nil {
		return nil, err
	}
	return []string{m.Key}, nil
}

func (w *world) once(owner, kind string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.effects[owner+kind]++; w.effects[owner+kind] > 1 {
		w.t.Errorf("%s repeated its %s", owner, kind)
	}
}

func (w *world) execute(ctx context.Context, kind string) error {
	asked := ctx.Value(request{}).(request)
	t := asked.turn
	w.once(t.ID, kind)
	w.mu.Lock()
	w.order[t.Ref] = append(w.order[t.Ref], t.ID)
	w.mu.Unlock()
	if asked.overtaken {
		w.t.Errorf("%s began a %s after a newer lease", t.ID, kind)
	}
	if w.clock.Now().Sub(asked.takeover) < worldPause {
		w.t.Errorf("%s began a %s after a human's message was accepted", t.ID, kind)
	}
	if w.chance(40) {
		time.Sleep(time.Second)
	}
	if w.chance(4) {
		w.meet("unknown")
		return context.DeadlineExceeded
	}
	return nil
}

func (w *world) check(r *rig) {
	stored := map[string]debounce.Item{}
	for _, ref := range r.listed(debounce.All) {
		notes := map[string]int{}
		for _, item := range r.history(ref) {
			if _, twice := stored[item.ID]; twice {
				w.t.Errorf("%s is in the history twice", item.ID)
			}
			if stored[item.ID] = item; item.Kind == agent.KindNote {
				notes[item.Turn]++
			}
			if item.Effect != nil && item.Effect.Status == agent.StatusBegun || notes[item.Turn] > 1 {
				w.t.Errorf("the journal is left with %+v", item.Effect)
			}
		}
		runs := slices.Compact(w.order[ref])
		if distinct := slices.Compact(slices.Sorted(slices.Values(runs))); len(distinct) != len(runs) {
			w.t.Errorf("the effects of turns overlap: %v", runs)
		}
	}
	for _, m := range w.accepted {
		item, ok := stored[m.ID]
		if !ok {
			w.t.Errorf("%s was accepted and is lost", m.ID)
		}
		if !ok || m.Author == agent.FromHuman {
			continue
		}
		f, err := r.Fate(r.ctx(), m.Ref(), m.ID)
		r.ok(err)
		equal(w.t, "the fate in the history", item.Fate, &f)
		w.meet(string(f.State))
		switch turn, seen := w.inputOf[m.ID]; {
		case f.State == debounce.Pending:
			w.t.Errorf("%s is still pending", m.ID)
		case seen && f.Turn != turn:
			w.t.Errorf("%s was the input of %s but has the fate %+v", m.ID, turn, f)
		case f.State == debounce.Answered && (w.effects[turn+"send"] != 1 || w.effects[turn+"write"] != 1):
			w.t.Errorf("%s counts as answered without one write and one reply", m.ID)
		}
	}
}
