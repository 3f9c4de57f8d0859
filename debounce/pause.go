package debounce

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// UntilResumed is the length of a pause that does not end by itself.
const UntilResumed time.Duration = math.MaxInt64

const (
	never          engine.Instant = math.MaxInt64
	maxReasonBytes                = 1000
)

type pause struct {
	Until  engine.Instant `json:"until"`
	Reason string         `json:"reason,omitzero"`

	// Human is the end of the part that humans' messages account for. They add
	// to that, not to a longer pause that was set.
	Human engine.Instant `json:"human,omitzero"`
}

// Pause silences the agent in a conversation for a time, or [UntilResumed].
// A longer pause that is running stays. It holds a turn that is under way,
// unless ctx belongs to that turn.
func (d *Debouncer) Pause(ctx context.Context, ref agent.Ref, length time.Duration, reason string) error {
	if length <= 0 {
		return fmt.Errorf("%w: the pause is %v long, want more than 0", agent.ErrInvalid, length)
	}
	if err := within("the reason's length", len(reason), 0, maxReasonBytes); err != nil {
		return err
	}
	var own string
	if t := agent.TurnFrom(ctx); t != nil {
		own = t.ID
	}
	return d.do(ctx, ref, engine.On{Once: true}, func(c *conversation) error {
		until := never
		if length != UntilResumed {
			until = c.now.Add(length)
		}
		c.pause(until, reason, own)
		return nil
	})
}

// ResumeOptions adjusts [Debouncer.Resume].
type ResumeOptions struct {
	// Requeue has the agent answer, at once, what the contact wrote after the
	// last human message and the pause left unanswered.
	Requeue bool
}

// Resume ends a conversation's pause, if it has one.
func (d *Debouncer) Resume(ctx context.Context, ref agent.Ref, opts ResumeOptions) error {
	return d.do(ctx, ref, engine.On{Once: true}, func(c *conversation) error {
		if !c.paused() {
			return nil
		}
		if opts.Requeue {
			if t := c.current(); t != nil {
				t.Requeue = t.Held
			}
			for _, b := range c.Unanswered {
				b.Closes, b.Freed = c.now, c.now
				c.Pending = append(c.Pending, b)
				c.observe(ignored(ReasonPaused), Fate{State: Pending}, b.Count)
			}
		}
		c.Starts = nil
		c.endPause(c.now)
		return nil
	})
}

func (h *head) paused() bool { return h.Pause.Until != 0 }

// ends returns when the pause ends by itself, or 0.
func (p pause) ends() engine.Instant {
	if p.Until == never {
		return 0
	}
	return p.Until
}

// takeOver pauses for a human's message. setting is the channel's pause.
func (c *conversation) takeOver(seq int64, at engine.Instant, setting time.Duration) {
	until := at.Add(setting)
	if setting == 0 {
		until = min(max(at, c.Pause.Human).Add(defaultPause), at.Add(maxPause))
	}
	c.Pause.Human = max(c.Pause.Human, until)
	c.LastHuman = max(c.LastHuman, seq)
	c.Unanswered = slices.DeleteFunc(c.Unanswered, func(b batch) bool { return b.Last < seq })
	c.pause(until, ReasonTakeover, "")
}

// pause silences the agent, but for the turn with the id own.
func (c *conversation) pause(until engine.Instant, reason, own string) {
	if !c.paused() {
		c.tell(agent.NoticePaused, "", reason)
	}
	if until > c.Pause.Until {
		c.Pause.Until, c.Pause.Reason = until, reason
	}
	for i := len(c.Turns) - 1; i >= 0; i-- {
		switch t := &c.Turns[i]; {
		case c.turnID(t) == own:
		case t.Running == 0:
			c.endHeld(i)
		default:
			t.Held, t.Requeue = true, false
			c.holdLocally(c.turnID(t))
		}
	}
	for _, b := range c.takePending(func(b batch) bool { return !b.Wake }) {
		c.settle(&b, Fate{State: Pending}, ignored(ReasonPaused))
		c.leaveUnanswered(b, true)
	}
}

// receivePaused keeps a contact's message without answering it.
func (c *conversation) receivePaused(e agent.Entry) (b batch) {
	// A batch without a window was begun here, so its fate fits.
	if n := len(c.Unanswered); n > 0 && c.Unanswered[n-1].Closes == 0 {
		b, c.Unanswered = c.Unanswered[n-1], c.Unanswered[:n-1]
	}
	c.admit(e, &b)
	c.storeFate(&b, ignored(ReasonPaused))
	c.observe(Fate{}, ignored(ReasonPaused), 1)
	c.Unanswered = append(c.Unanswered, b)
	c.tell(agent.NoticeUnanswered, e.ID, c.Pause.Reason)
	return b
}

// leaveUnanswered tells the host about a batch that a pause has stopped.
func (c *conversation) leaveUnanswered(b batch, requeueable bool) {
	if requeueable && c.paused() && b.Last > c.LastHuman {
		c.Unanswered = append(c.Unanswered, b)
	}
	c.post(notice{Notice: agent.Notice{Kind: agent.NoticeUnanswered, Reason: c.Pause.Reason}, Each: &b})
}

func (c *conversation) expirePause() {
	if reached(c.Pause.Until, c.now) {
		c.endPause(c.Pause.Until)
	}
}

func (c *conversation) endPause(at engine.Instant) {
	c.Pause, c.Unanswered = pause{}, nil
	for i := range c.Pending {
		c.Pending[i].Freed = at
	}
}
