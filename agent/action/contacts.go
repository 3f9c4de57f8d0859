package action

import (
	"context"

	"github.com/turnkeep/turnkeep/agent"
)

// Contacts changes the host's records of a conversation and of its contact.
// Actions change only those of the conversation that they run in.
type Contacts interface {
	UpdateContact(ctx context.Context, in agent.Ref, contactID string, u ContactUpdate) error
	UpdateConversation(ctx context.Context, ref agent.Ref, u ConversationUpdate) error
}

// A ContactUpdate changes the fields that it sets. A nil attribute is removed.
type ContactUpdate struct {
	Name       *string        `json:"name,omitempty"`
	Phone      *string        `json:"phone,omitempty"`
	Email      *string        `json:"email,omitempty"`
	Attributes map[string]any `json:"attributes,omitempty"`
}

// A ConversationUpdate changes the fields that it sets. A nil attribute is removed.
type ConversationUpdate struct {
	Channel    *string        `json:"channel,omitempty"`  // the host's id of the channel to move to
	Assignee   *string        `json:"assignee,omitempty"` // the host's id of the person in charge
	Attributes map[string]any `json:"attributes,omitempty"`
}

type updated struct {
	Updated bool `json:"updated"`
}

func contactActions(host Contacts) []agent.Action {
	if host == nil {
		return nil
	}
	return []agent.Action{
		Func(UpdateContact, "Change this conversation's contact.", agent.Write, func(ctx context.Context, u ContactUpdate) (updated, error) {
			s := ScopeFrom(ctx)
			if s.Conversation == "" && s.Contact.ID == "" {
				return updated{}, invalid("there is no contact to update")
			}
			return updated{true}, host.UpdateContact(ctx, s.Ref, s.Contact.ID, u)
		}),
		Func(UpdateConversation, "Change this conversation.", agent.Write, func(ctx context.Context, u ConversationUpdate) (updated, error) {
			s := ScopeFrom(ctx)
			if s.Conversation == "" {
				return updated{}, invalid("there is no conversation to update")
			}
			return updated{true}, host.UpdateConversation(ctx, s.Ref, u)
		}),
	}
}
