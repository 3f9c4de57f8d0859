package testkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
	"github.com/turnkeep/turnkeep/testkit/internal/tape"
)

// How the contact behaves, on the test's clock.
const (
	typingTime  = time.Second      // between fragments
	readingTime = 10 * time.Second // before answering; more than ask-first waits on a call
)

func windowOf(t *script.Test) time.Duration {
	if t.Channel == agent.ChannelEmail {
		return 0
	}
	return 3 * time.Second
}

// lead is how long before the test's clock the contact must begin to write for
// the agent's first turn to see that time.
func lead(t *script.Test) time.Duration {
	fragments, window := len(t.Turns[0].User), windowOf(t)
	if fragments == 0 || window == 0 {
		return 0
	}
	return time.Duration(fragments-1)*typingTime + window
}

var errTooLong = fmt.Errorf("the repetition took longer than %v", repetitionLimit)

// converse runs the nth repetition of a test.
func (r *Runner) converse(ctx context.Context, test *script.Test, n int, m meter, used []atomic.Bool) (rep Repetition, recorded tape.Tape) {
	s := &sandbox{subject: r.subject, test: test, meter: m, used: used}
	start := time.Now().UTC().Truncate(time.Second)
	if r.cfg.Record != nil {
		s.recorder = new(tape.Recorder)
	}
	if r.cfg.Replay != nil {
		played, ok := r.cfg.Replay.get(test.Name, n)
		if !ok {
			return Repetition{Status: Failed, Reason: fmt.Sprintf("the recording lacks repetition %d of this test; record it again", n+1)}, recorded
		}
		start, s.player = played.Clock, played.Play()
	}
	if !test.Clock.IsZero() {
		start = test.Clock
	}
	if err := s.assemble(r.cfg.Tenant, start.Add(-lead(test))); err != nil {
		return Repetition{Status: CouldNotRun, Reason: err.Error()}, recorded
	}
	s.ctx, s.halt = context.WithCancelCause(s.enter(ctx))
	defer s.halt(nil)
	defer time.AfterFunc(repetitionLimit, func() { s.halt(errTooLong) }).Stop()

	rep = s.run()
	s.mu.Lock()
	defer s.mu.Unlock()
	rep.Usage = s.usage
	conceal(&rep, &s.redactor)
	if s.recorder != nil {
		recorded = s.recorder.Tape(start)
	}
	return rep, recorded
}

// run plays the script. It goes on after a check has failed, but not once the
// conversation has left the script's course.
func (s *sandbox) run() Repetition {
	rep := Repetition{Status: Passed}
	note := func(status Status, reason string) {
		if worse(rep.Status, status) != rep.Status {
			rep.Status, rep.Reason = status, reason
		}
	}
	err := s.admit()
	for _, d := range s.test.Documents {
		err = cmp.Or(err, s.world.Set(s.ctx, d.Type, d.ID, d.Data))
	}
	derailed := false
	for i := 0; i < len(s.test.Turns) && err == nil && !derailed; i++ {
		var o *outcome
		o, err = s.turn(i)
		rep.Turns = append(rep.Turns, TurnResult{Events: o.events})
		var checks []Check
		checks, err = s.check(&s.test.Turns[i], o, rep.Turns, err)
		rep.Turns[i].Checks = checks
		if status, c := verdict(checks); c != nil {
			note(status, fmt.Sprintf("turn %d, %s: expected %s; got %s", i+1, c.Name, c.Expected, c.Actual))
		}
		derailed = o.failure != "" || o.breaches != nil
	}
	if h, ok := errors.AsType[*halt](err); ok {
		note(h.status, h.reason)
	} else if err != nil {
		note(CouldNotRun, err.Error())
	} else if s.player != nil {
		if err := s.player.Finish(); err != nil {
			note(Failed, "the replay diverged: "+err.Error())
		}
	}
	return rep
}

// check judges the last of the turns, unless the agent did not get to answer.
// It returns the error that ends the conversation, if there is one.
func (s *sandbox) check(turn *script.Turn, o *outcome, turns []TurnResult, interruption error) ([]Check, error) {
	c := checker{outcome: o, hide: s.hideJSON, hidePattern: s.hidePattern}
	c.grade = func(criterion string) (Status, string) {
		ctx, cancel := context.WithTimeout(s.ctx, turnGrace)
		defer cancel()
		return grade(ctx, s.subject.judge, criterion, turns)
	}
	if interruption == nil {
		ctx := context.WithoutCancel(s.ctx)
		c.implicit(&turn.Expect)
		c.expect(ctx, &turn.Expect)
		if status, _ := verdict(c.checks); status != Failed || o.excuse == nil {
			c.soft = true
			c.expect(ctx, &turn.Soft)
			return c.checks, context.Cause(s.ctx)
		}
		// Such as an apology for an outage, which says nothing about the agent.
		interruption, c.checks = o.excuse, nil
	}
	c.sandbox()
	return c.checks, interruption
}

// turn plays the script's ith turn, and lets the agent finish with it.
func (s *sandbox) turn(i int) (*outcome, error) {
	turn := &s.test.Turns[i]
	s.mu.Lock()
	first, tokens := len(s.events), s.usage.Total()
	s.findings = findings{}
	s.mu.Unlock()

	var err error
	var state debounce.State
	if i > 0 && turn.Wait == 0 && s.test.Turns[i-1].Wait == 0 {
		err = s.pass(readingTime)
	}
	if err == nil {
		err = s.act(turn)
	}
	if err == nil {
		state, err = s.settle()
	}
	err = cmp.Or(context.Cause(s.ctx), err)

	s.mu.Lock()
	defer s.mu.Unlock()
	o := &outcome{
		asked: turn.User != nil || turn.Tap != "", ignored: s.ignored, paused: state.Paused,
		failure: cmp.Or(s.failure, s.gaveUp), excuse: s.outage, breaches: s.breaches, toolError: s.toolError,
		contact: s.world.Contact(), now: s.clock.Now(), tokens: s.usage.Total() - tokens,
		events: make([]Event, 0, len(s.events)-first),
	}
	for _, e := range s.events[first:] {
		if o.events = append(o.events, *e); e.Kind == EventReply {
			o.replies = append(o.replies, *e)
		}
	}
	for _, e := range s.effects {
		o.effects = append(o.effects, *e)
	}
	if s.ignored != "" && (s.ignored != debounce.ReasonPaused || state.PauseReason == debounce.ReasonTooManyTurns) {
		o.excuse = fmt.Errorf("the message was ignored (%s)", cmp.Or(state.PauseReason, s.ignored))
	}
	if err == nil && s.gaveUp != "" {
		err = s.outage
	}
	return o, err
}

func (s *sandbox) act(turn *script.Turn) error {
	switch {
	case turn.Human != "":
		return s.receive(EventHuman, agent.Message{Author: agent.FromHuman, Text: turn.Human})
	case turn.Tap != "":
		return s.tap(turn.Tap)
	case turn.Wait > 0:
		s.note(&Event{Kind: EventWait, Text: short(turn.Wait)})
		return s.pass(turn.Wait)
	case turn.Document != nil:
		d := turn.Document
		s.note(&Event{Kind: EventDocument, Text: d.Type + " " + d.ID, Input: plain(d.Data)})
		s.due = s.clock.Now()
		return cmp.Or(s.world.Set(s.ctx, d.Type, d.ID, d.Data), s.pass(0))
	}
	for i, text := range turn.User {
		if i > 0 {
			if _, err := s.look(); err != nil {
				return err
			}
			if err := s.pass(typingTime); err != nil {
				return err
			}
		}
		if err := s.receive(EventUser, agent.Message{Author: agent.FromContact, Text: text}); err != nil {
			return err
		}
	}
	return nil
}

// short writes 24h in place of 24h0m0s.
func short(d time.Duration) string {
	return strings.Replace(strings.Replace(d.String(), "m0s", "m", 1), "h0m", "h", 1)
}

func (s *sandbox) tap(choice string) error {
	s.mu.Lock()
	menu := s.menu
	s.mu.Unlock()
	i := slices.IndexFunc(menu, func(o agent.Option) bool { return o.Label == choice })
	if i < 0 {
		i = slices.IndexFunc(menu, func(o agent.Option) bool { return o.ID == choice })
	}
	if i < 0 {
		s.note(&Event{Kind: EventTap, Text: choice})
		if menu == nil {
			return &halt{Failed, "cannot tap " + quote(choice) + ": the agent has sent no menu"}
		}
		return &halt{Failed, fmt.Sprintf("cannot tap %s: the last menu has the options %v", quote(choice), menu)}
	}
	part := agent.Part{Kind: agent.PartTap, Options: menu[i : i+1]}
	return s.receive(EventTap, agent.Message{Author: agent.FromContact, Text: menu[i].Label, Parts: []agent.Part{part}})
}

func (s *sandbox) note(e *Event) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(e)
	return len(s.events)
}

func (s *sandbox) receive(kind EventKind, m agent.Message) error {
	ref := s.world.Ref()
	m.Tenant, m.Conversation, m.ID = ref.Tenant, ref.Conversation, fmt.Sprint("received-", s.note(&Event{Kind: kind, Text: m.Text}))
	s.world.Said(m)
	if kind == EventHuman {
		s.due = s.clock.Now() // the end of the pause is a new deadline
	}
	return s.Debounce.Receive(s.ctx, m)
}

// look returns the conversation's state, and notes when its next turn is due.
func (s *sandbox) look() (debounce.State, error) {
	state, err := s.Debounce.State(s.ctx, s.world.Ref())
	if errors.Is(err, agent.ErrNotFound) {
		return state, nil
	}
	if !state.Due.IsZero() && (s.due.IsZero() || state.Due.Before(s.due)) {
		s.due = state.Due
	}
	return state, err
}

// settle moves the clock until no input waits for its window or a retry.
func (s *sandbox) settle() (debounce.State, error) {
	for {
		state, err := s.look()
		if err != nil || state.Due.IsZero() || state.Paused && state.Turn == "" {
			return state, err
		}
		if err := s.pass(max(0, state.Due.Sub(s.clock.Now()))); err != nil {
			return state, err
		}
	}
}

// pass lets time go by, and does the work that falls due.
func (s *sandbox) pass(d time.Duration) error {
	return s.clock.Play(s.ctx, d, func(ctx context.Context) (_ time.Time, err error) {
		if !s.due.IsZero() && !s.due.After(s.clock.Now()) {
			s.due, err = s.DB.RunDue(ctx)
		}
		return s.due, err
	})
}
