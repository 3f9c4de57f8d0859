package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/internal/contain"
)

// A Turn is one run of an agent over the pending input of one conversation.
// Its methods are safe for concurrent use; its fields are not to be changed.
type Turn struct {
	Ref
	ID      string // the same in every attempt
	Attempt int    // from 1

	// Input is what the turn answers: contact messages and events, in order.
	// Adjacent text from one speaker is joined by newlines into one entry,
	// which otherwise is its last fragment. Fragments is the same, unjoined.
	Input, Fragments []Entry

	// Earlier is what earlier attempts of this turn did, in order.
	Earlier []Entry

	AgentID  string
	Release  string // the version of the agent that the turn began with, if it has versions
	Contact  Contact
	Channel  ChannelKind
	Location *time.Location // the conversation's time zone, or nil
	Now      time.Time      // the store's time when this attempt began
	Due      time.Time      // when it could have begun; the rest is lateness

	backend Backend
	root    frame
	journal journal
}

// A Backend gives a [Turn] its history, its journal and its way to the contact.
// Package debounce has the durable one and package agenttest one in memory.
type Backend interface {
	// History implements [Turn.History].
	History(ctx context.Context, limit int) ([]Entry, error)

	// Begin fails with [ErrHeld] or [ErrFenced] if e may not start. It
	// journals a guarded effect atomically with that check.
	Begin(ctx context.Context, e Entry) error

	// End journals the outcome of e, even if the turn is held. An idempotent
	// effect that was cut short stays [StatusBegun], and from then on
	// [StatusNotSent] does not take it back.
	End(ctx context.Context, e Entry) error

	// Send journals and delivers the message e, and returns the provider's ids.
	Send(ctx context.Context, e Entry) (ids []string, err error)

	// Typing implements [Turn.Typing].
	Typing(ctx context.Context) error
}

// Run binds the turn to a backend and has a respond to it, once. Whoever calls
// it has set the fields, but for Input, which Run derives from Fragments.
// A panic in the agent is returned as an error.
func (t *Turn) Run(ctx context.Context, b Backend, a Agent) (err error) {
	t.Input = join(t.Fragments)
	t.backend = b
	t.root = frame{turn: t, interceptors: frameFrom(ctx).interceptors}
	t.journal.load(t.Earlier)
	defer contain.Panic(&err)
	if err := a.Respond(t.root.attach(ctx), t); err != nil {
		return err
	}
	return t.journal.verdict()
}

// TurnFrom returns the turn that ctx belongs to, or nil.
func TurnFrom(ctx context.Context) *Turn { return frameFrom(ctx).turn }

// Text returns the text of the input, joined by newlines.
func (t *Turn) Text() string { return joinText(t.Fragments) }

// History returns the last limit entries of the conversation, oldest first,
// without this turn's input and without input that waits for a later turn. It
// includes what this turn has done so far, in any attempt. A message that
// arrived during a turn comes after that turn's entries.
func (t *Turn) History(ctx context.Context, limit int) ([]Entry, error) {
	if limit <= 0 {
		return nil, fmt.Errorf("%w: history limit %d is not positive", ErrInvalid, limit)
	}
	return t.backend.History(ctx, limit)
}

// Typing shows the contact a typing indicator, if the sender is a [Typist].
// It is not journalled.
func (t *Turn) Typing(ctx context.Context) error { return t.backend.Typing(ctx) }

// Reply sends text to the contact.
func (t *Turn) Reply(ctx context.Context, text string, opts ...EffectOption) error {
	_, err := t.Send(ctx, Message{Text: text}, opts...)
	return err
}

// Send delivers the Text, Parts and Metadata of m to the contact, at most once
// however often the turn is retried, and returns the provider's ids. If m names
// another Conversation of the tenant it goes there, even after a takeover.
func (t *Turn) Send(ctx context.Context, m Message, opts ...EffectOption) (ids []string, err error) {
	if m.Text == "" && len(m.Parts) == 0 {
		return nil, fmt.Errorf("%w: the message has no text and no parts", ErrInvalid)
	}
	if m.Tenant != "" && m.Tenant != t.Tenant {
		return nil, fmt.Errorf("%w: a turn sends within its own tenant", ErrForbidden)
	}
	e := t.entry(KindMessage, &Effect{Class: Send, Guarded: true})
	e.Conversation, e.Text, e.Parts = cmp.Or(m.Conversation, t.Conversation), m.Text, m.Parts
	content, err := json.Marshal(e.Message) // without Metadata, where hosts put trace ids
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	e.Metadata = m.Metadata
	e.Effect.Idempotent = e.Conversation != t.Conversation // that conversation journals it too
	out, err := t.journal.once(ctx, t.frame(ctx).scope, e.Effect, content, opts, func() (json.RawMessage, bool, error) {
		ids, err := t.backend.Send(ctx, e)
		if err != nil {
			return nil, errors.Is(err, ErrUnknown) || errors.Is(err, ErrRejected), err
		}
		out, err := json.Marshal(ids)
		return out, true, err
	})
	if err == nil && len(out) > 0 {
		err = json.Unmarshal(out, &ids)
	}
	return ids, err
}

// Acknowledge declares that the agent has taken [Turn.Earlier] into account.
// Until then a retry must repeat the sends and writes of earlier attempts,
// which return their recorded results, before it begins any new one.
func (t *Turn) Acknowledge() { t.journal.acknowledge() }

func (t *Turn) entry(kind EntryKind, e *Effect) Entry {
	e.Status = StatusBegun
	m := Message{Tenant: t.Tenant, Conversation: t.Conversation, Author: FromAgent}
	return Entry{Message: m, Kind: kind, Turn: t.ID, Effect: e}
}

// frame returns ctx's place in this turn, which is the top if ctx is foreign.
func (t *Turn) frame(ctx context.Context) frame {
	if f := frameFrom(ctx); f.turn == t {
		return f
	}
	return t.root
}

// join merges each run of plain text by one speaker.
func join(fragments []Entry) []Entry {
	plain := func(e *Entry) bool { return e.Kind == KindMessage && len(e.Parts) == 0 }
	var joined []Entry
	for rest := fragments; len(rest) > 0; {
		n := 1
		for n < len(rest) && plain(&rest[0]) && plain(&rest[n]) && rest[n].Speaker == rest[0].Speaker {
			n++
		}
		e := rest[n-1]
		e.Text = joinText(rest[:n])
		joined, rest = append(joined, e), rest[n:]
	}
	return slices.Clip(joined)
}

func joinText(entries []Entry) string {
	texts := make([]string, 0, len(entries))
	for i := range entries {
		if text := entries[i].Text; text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n")
}
