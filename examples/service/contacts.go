package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/debounce"
)

// The types of record that document actions can read but not write.
const (
	contacts      = "contacts"      // an agent.Contact, by the id of its conversation
	conversations = "conversations" // the sum of a conversation's updates
	variables     = "variables"     // {"value": ...}, by name
)

// resolve gives each turn the contact as it was last updated.
func (r *records) resolve(ctx context.Context, ref agent.Ref) (route debounce.Route, _ error) {
	data, err := r.Get(ctx, ref.Tenant, contacts, ref.Conversation)
	if errors.Is(err, agent.ErrNotFound) {
		return route, nil
	} else if err != nil {
		return route, err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber() // long numbers among the attributes stay exact
	err = dec.Decode(&route.Contact)
	return route, err
}

func (r *records) UpdateContact(ctx context.Context, in agent.Ref, _ string, u action.ContactUpdate) error {
	return r.merge(ctx, in, contacts, u)
}

func (r *records) UpdateConversation(ctx context.Context, ref agent.Ref, u action.ConversationUpdate) error {
	return r.merge(ctx, ref, conversations, u)
}

// merge applies the fields that an update sets, and its attributes one by one.
func (r *records) merge(ctx context.Context, ref agent.Ref, itemType string, update any) error {
	patch, err := json.Marshal(update)
	if err != nil {
		return err
	}
	if err := r.insert(ctx, ref.Tenant, itemType, ref.Conversation, `{}`); err != nil {
		return err
	}
	_, err = r.change(ctx, ref.Tenant, itemType, ref.Conversation, func(old json.RawMessage) (json.RawMessage, error) {
		return action.Patch(old, patch, "attributes")
	})
	return err
}

func (r *records) Variable(ctx context.Context, tenant, name string) (json.RawMessage, error) {
	var v struct{ Value json.RawMessage }
	data, err := r.Get(ctx, tenant, variables, name)
	if err == nil {
		err = json.Unmarshal(data, &v)
	}
	return v.Value, err
}

// erase removes the records of a conversation or, with none, of the tenant.
func (r *records) erase(ctx context.Context, ref agent.Ref) error {
	_, err := r.db.ExecContext(ctx, `DELETE FROM records WHERE tenant = $1 AND ($2 = '' OR id = $2 AND type IN ($3, $4))`,
		ref.Tenant, ref.Conversation, contacts, conversations)
	return err
}
