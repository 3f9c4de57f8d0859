package agenttest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// A Conversation runs an agent's turns one after another, with the history,
// journal and hold that debounce gives them, but with no window and no store.
// The zero value is ready to use.
type Conversation struct {
	agent.Ref
	Contact agent.Contact
	Channel agent.ChannelKind
	Sender  Sender // gets the replies

	mu     sync.Mutex
	log    []agent.Entry
	seq    int64
	last   *agent.Turn
	held   bool
	cancel context.CancelCauseFunc
}

// Say has a answer the contact's fragments in a new turn.
func (c *Conversation) Say(ctx context.Context, a agent.Agent, fragments ...string) error {
	c.mu.Lock()
	t := &agent.Turn{ID: "turn-" + strconv.FormatInt(c.seq+1, 10), Attempt: 1, Now: time.Now()}
	for _, text := range fragments {
		m := agent.Message{Tenant: c.Tenant, Conversation: c.Conversation, Author: agent.FromContact, Text: text}
		t.Fragments = append(t.Fragments, c.append(agent.Entry{Message: m, Kind: agent.KindMessage}))
	}
	c.held = false
	c.mu.Unlock()
	return c.run(ctx, a, t)
}

// Retry has a attempt the last turn again.
func (c *Conversation) Retry(ctx context.Context, a agent.Agent) error {
	c.mu.Lock()
	if c.last == nil {
		c.mu.Unlock()
		return fmt.Errorf("%w: there is no turn to retry; call Say first", agent.ErrInvalid)
	}
	t := &agent.Turn{ID: c.last.ID, Attempt: c.last.Attempt + 1, Now: c.last.Now, Fragments: c.last.Fragments}
	t.Earlier = slices.DeleteFunc(slices.Clone(c.log), func(e agent.Entry) bool { return e.Turn != t.ID })
	c.mu.Unlock()
	return c.run(ctx, a, t)
}

// TakeOver adds a human's message, which holds the current turn.
func (c *Conversation) TakeOver(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := agent.Message{Tenant: c.Tenant, Conversation: c.Conversation, Author: agent.FromHuman, Text: text}
	c.append(agent.Entry{Message: m, Kind: agent.KindMessage})
	if c.held = true; c.cancel != nil {
		c.cancel(agent.ErrHeld)
	}
}

// Entries returns the whole history, oldest first.
func (c *Conversation) Entries() []agent.Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.log)
}

func (c *Conversation) run(ctx context.Context, a agent.Agent, t *agent.Turn) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(agent.ErrFenced)
	t.Ref, t.Contact, t.Channel = c.Ref, c.Contact, c.Channel
	c.mu.Lock()
	c.last, c.cancel = t, cancel
	c.mu.Unlock()
	return t.Run(ctx, backend{c, t}, a)
}

func (c *Conversation) append(e agent.Entry) agent.Entry {
	c.seq++
	e.Seq, e.At = c.seq, time.Now()
	c.log = append(c.log, e)
	return e
}

// record adds, replaces or forgets the entry of an effect.
func (c *Conversation) record(e agent.Entry) {
	effect := *e.Effect
	e.Effect = &effect
	i := len(c.log) - 1
	for i >= 0 && (c.log[i].Turn != e.Turn || c.log[i].Effect.ID != effect.ID) {
		i--
	}
	switch {
	case i < 0:
		c.append(e)
	case c.log[i].Effect.Error != "" && (effect.Status == agent.StatusBegun || effect.Status == agent.StatusNotSent):
		// An earlier run was cut short, and may have happened.
	case effect.Status == agent.StatusNotSent:
		c.log = slices.Delete(c.log, i, i+1)
	default:
		c.log[i].Effect = &effect
	}
}

type backend struct {
	*Conversation
	turn *agent.Turn
}

func (b backend) History(_ context.Context, limit int) ([]agent.Entry, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	var history []agent.Entry
	for _, e := range slices.Backward(b.log) {
		if len(history) == limit {
			break
		}
		if !slices.ContainsFunc(b.turn.Fragments, func(in agent.Entry) bool { return in.Seq == e.Seq }) {
			history = append(history, e)
		}
	}
	slices.Reverse(history)
	return history, nil
}

func (b backend) Begin(ctx context.Context, e agent.Entry) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held && e.Conversation == b.turn.Conversation {
		return agent.ErrHeld
	}
	if !b.held && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if e.Effect.Guarded {
		b.record(e)
	}
	return nil
}

func (b backend) End(_ context.Context, e agent.Entry) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.record(e)
	return nil
}

func (b backend) Send(ctx context.Context, e agent.Entry) ([]string, error) {
	if err := b.Begin(ctx, e); err != nil {
		return nil, err
	}
	ids, _ := b.Sender.Send(ctx, agent.Outgoing{Message: e.Message, Key: e.Turn + "/" + e.Effect.ID})
	e.Effect.Status = agent.StatusDone
	e.Effect.Output, _ = json.Marshal(ids) // strings always encode
	return ids, b.End(ctx, e)
}

func (backend) Typing(context.Context) error { return nil }
