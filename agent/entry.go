package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// An Entry is one item of a conversation's history.
type Entry struct {
	// Of a call or a note, Message has only the ids and the author. Of a message
	// that a turn sent to another contact, it names that conversation.
	Message

	Kind EntryKind `json:"kind,omitempty"`
	Seq  int64     `json:"seq,omitzero"` // grows with each entry of the conversation
	At   time.Time `json:"at,omitzero"`  // the store's time

	// Turn is the id of the turn that made the entry, if one did.
	Turn string `json:"turn,omitempty"`

	// Depth is the length of the chain of monitors that led to an event: 1
	// when the monitor was armed by the host or in answer to the contact.
	Depth int `json:"depth,omitzero"`

	// Effect is set on calls, notes and the messages that turnkeep sent.
	Effect *Effect `json:"effect,omitempty"`
}

// EntryKind says what an [Entry] records.
type EntryKind string

const (
	KindMessage EntryKind = "message" // something said, by any author
	KindEvent   EntryKind = "event"   // a wake: seen by the agent, not by the contact
	KindCall    EntryKind = "call"    // a [Turn.Call]
	KindNote    EntryKind = "note"    // a [Turn.Remember]
)

// An Effect is the journal's record of a send, a call or a note.
type Effect struct {
	// ID is unique in the turn and the same in every attempt. An effect made
	// inside a call has that call's ID and a slash in front of its own.
	ID    string `json:"id"`
	Key   string `json:"key,omitempty"`  // as the agent gave it
	Name  string `json:"name,omitempty"` // of the action
	Class Class  `json:"class,omitempty"`

	// Nested marks an effect made inside a call. Its Input is not kept,
	// because steps put header values there.
	Nested bool `json:"nested,omitzero"`

	// Guarded marks an effect that is journalled before it runs: a send, or a
	// call that changes something by itself.
	Guarded bool `json:"guarded,omitzero"`

	// Idempotent marks an effect that runs again if its outcome was lost.
	Idempotent bool `json:"idempotent,omitzero"`

	Status Status          `json:"status"`
	Input  json.RawMessage `json:"input,omitempty"`
	Output json.RawMessage `json:"output,omitempty"` // of a send, the provider's ids
	Error  string          `json:"error,omitempty"`
}

// Status is how far an [Effect] got.
type Status string

const (
	StatusBegun   Status = "begun"
	StatusDone    Status = "done"
	StatusFailed  Status = "failed"
	StatusUnknown Status = "unknown"

	// StatusNotSent takes a begun effect back: nothing happened, and the
	// journal forgets it.
	StatusNotSent Status = "not_sent"
)

// result returns what the effect's caller got, as far as it was recorded.
func (e *Effect) result() (json.RawMessage, error) {
	switch {
	case e.Status == StatusDone:
		return e.Output, nil
	case e.Status != StatusFailed:
		return nil, &recordedError{e.Error, ErrUnknown}
	case e.Class == Send:
		return nil, &recordedError{e.Error, ErrRejected}
	}
	return nil, errors.New(e.Error)
}

// A recordedError reads as the original did, so that an agent which quotes it
// words a retry the same way.
type recordedError struct {
	text string
	kind error
}

func (e *recordedError) Unwrap() error { return e.kind }

func (e *recordedError) Error() string {
	if e.text == "" {
		return e.kind.Error()
	}
	return e.text
}

// unknown marks err as leaving the outcome open.
func unknown(err error) error {
	if errors.Is(err, ErrUnknown) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrUnknown, err)
}
