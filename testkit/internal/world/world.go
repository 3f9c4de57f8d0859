// Package world is the data that an agent finds in a test: the test's contact,
// conversation, messages and documents, and nothing of the host's.
package world

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
)

// The ids of the test's own contact and conversation. They never vary, so that
// a model's requests can be replayed.
const (
	ContactID      = "test-contact"
	ConversationID = "test-conversation"
)

// The types of the documents that every test has.
const (
	contacts      = "contacts"
	conversations = "conversations"
	messages      = "messages"
)

// ErrForeign reports a reach for a record that is not the test's own.
var ErrForeign = errors.New("not the test's own")

// A World is one conversation's data. It is safe for concurrent use.
type World struct {
	ref  agent.Ref
	test *script.Test
	docs action.MemoryDocuments

	mu       sync.Mutex
	people   action.MemoryContacts
	said     []agent.Message
	shelved  int // how many of them docs has
	stocked  bool
	onChange func(ctx context.Context, itemType, id string) error
}

// New returns a world with the test's contact in it. onChange hears of each
// change to a document.
func New(tenant string, test *script.Test, onChange func(ctx context.Context, itemType, id string) error) *World {
	w := &World{ref: agent.Ref{Tenant: tenant, Conversation: ConversationID}, test: test, onChange: onChange}
	// Through JSON, so that repetitions share no attributes.
	contact, _ := json.Marshal(test.Contact) // it came from JSON
	_ = w.setContact(contact)
	return w
}

func (w *World) setContact(data json.RawMessage) error {
	var c agent.Contact
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	if err := d.Decode(&c); err != nil {
		return fmt.Errorf("%w: the contact's document: %w", agent.ErrInvalid, err)
	}
	c.ID = ContactID
	w.people.Put(w.ref, c)
	return nil
}

// Ref returns the test's conversation.
func (w *World) Ref() agent.Ref { return w.ref }

// Contact returns the contact as the agent has left it.
func (w *World) Contact() agent.Contact { return w.people.Contact(w.ref) }

// Said adds a message of the conversation.
func (w *World) Said(m agent.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.said = append(w.said, m)
}

// Set replaces a document, or deletes it if data is empty.
func (w *World) Set(ctx context.Context, itemType, id string, data json.RawMessage) error {
	w.stock()
	if len(data) == 0 {
		_ = w.docs.Delete(ctx, w.ref.Tenant, itemType, id) // absent either way
		return w.onChange(ctx, itemType, id)
	}
	w.docs.Put(w.ref.Tenant, itemType, id, data)
	return w.changed(ctx, itemType, id, data)
}

// changed keeps the contact and its document the same, and tells of the change.
func (w *World) changed(ctx context.Context, itemType, id string, data json.RawMessage) error {
	if itemType == contacts && id == ContactID {
		if err := w.setContact(data); err != nil {
			return err
		}
	}
	return w.onChange(ctx, itemType, id)
}

// stock makes documents of the test's own records. Most tests never need them.
func (w *World) stock() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stocked {
		w.stocked = true
		w.put(contacts, ContactID, w.Contact())
		w.put(conversations, ConversationID, map[string]string{"id": ConversationID, "contactId": ContactID})
	}
	for ; w.shelved < len(w.said); w.shelved++ {
		m, id := w.said[w.shelved], fmt.Sprintf("message-%04d", w.shelved+1)
		w.put(messages, id, map[string]string{"id": id, "conversationId": ConversationID, "author": string(m.Author), "text": m.Text})
	}
}

func (w *World) put(itemType, id string, v any) {
	data, _ := json.Marshal(v) // all of it came from JSON
	w.docs.Put(w.ref.Tenant, itemType, id, data)
}

// own lets a document be absent only if the test says so. Any other may well
// exist in production, where the agent would go another way.
func (w *World) own(itemType, id string, err error) error {
	if errors.Is(err, agent.ErrNotFound) && !w.test.Mentions(itemType, id) {
		return fmt.Errorf("%s %q is %w; list it in documents, or mock the call", itemType, id, ErrForeign)
	}
	return err
}

// Get implements [action.Documents].
func (w *World) Get(ctx context.Context, _, itemType, id string) (json.RawMessage, error) {
	w.stock()
	data, err := w.docs.Get(ctx, w.ref.Tenant, itemType, id)
	return data, w.own(itemType, id, err)
}

// Search implements [action.Documents].
func (w *World) Search(ctx context.Context, _ string, q action.Query) ([]action.Document, string, error) {
	w.stock()
	return w.docs.Search(ctx, w.ref.Tenant, q)
}

// Count implements [action.Documents].
func (w *World) Count(ctx context.Context, _ string, q action.Query) (int, error) {
	w.stock()
	return w.docs.Count(ctx, w.ref.Tenant, q)
}

// Update implements [action.Documents].
func (w *World) Update(ctx context.Context, _, itemType, id string, patch json.RawMessage) (json.RawMessage, error) {
	w.stock()
	data, err := w.docs.Update(ctx, w.ref.Tenant, itemType, id, patch)
	if err != nil {
		return nil, w.own(itemType, id, err)
	}
	return data, w.changed(ctx, itemType, id, data)
}

// Create refuses: only a mock answers it.
func (*World) Create(context.Context, string, string, json.RawMessage) (string, error) {
	return "", errors.ErrUnsupported
}

// Delete refuses: only a mock answers it.
func (*World) Delete(context.Context, string, string, string) error { return errors.ErrUnsupported }

// UpdateContact implements [action.Contacts].
func (w *World) UpdateContact(ctx context.Context, _ agent.Ref, _ string, u action.ContactUpdate) error {
	w.stock()
	if err := w.people.UpdateContact(ctx, w.ref, ContactID, u); err != nil {
		return err
	}
	w.put(contacts, ContactID, w.Contact())
	return w.onChange(ctx, contacts, ContactID)
}

// UpdateConversation implements [action.Contacts].
func (w *World) UpdateConversation(ctx context.Context, _ agent.Ref, u action.ConversationUpdate) error {
	if err := w.people.UpdateConversation(ctx, w.ref, u); err != nil {
		return err
	}
	patch, err := json.Marshal(action.ConversationUpdate{Attributes: w.people.Conversation(w.ref).Attributes})
	if err == nil {
		_, err = w.Update(ctx, "", conversations, ConversationID, patch)
	}
	return err
}

// Variable implements [action.Variables] with a placeholder for every name.
func (*World) Variable(_ context.Context, _, name string) (json.RawMessage, error) {
	return json.Marshal("{{" + name + "}}")
}

// Reassigns reports whether a call moves a conversation to another channel or person.
func Reassigns(name string, input json.RawMessage) bool {
	var fields map[string]json.RawMessage
	switch name {
	case action.UpdateConversation:
		_ = json.Unmarshal(input, &fields) // bad input is the action's to refuse
	case action.UpdateDocument:
		var in struct {
			ItemType string
			Data     map[string]json.RawMessage
		}
		if json.Unmarshal(input, &in) == nil && in.ItemType == conversations {
			fields = in.Data
		}
	}
	for field := range fields {
		if slices.Contains([]string{"channel", "assignee", "contact"}, strings.TrimSuffix(field, "Id")) {
			return true
		}
	}
	return false
}
