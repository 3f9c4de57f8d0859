package action

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
)

type composition struct {
	Text  string         `json:"text,omitempty"`
	Parts []string       `json:"parts,omitempty" jsonschema:"further texts, each sent as a message of its own"`
	Files []file         `json:"files,omitempty" jsonschema:"attached to the last message"`
	Menu  []agent.Option `json:"menu,omitempty" jsonschema:"choices, offered with the last message"`
}

type file struct {
	URL      string `json:"url"`
	MIMEType string `json:"mimeType,omitempty"`
	Name     string `json:"name,omitempty"`
}

type addressed struct {
	ConversationID string `json:"conversationId,omitempty" jsonschema:"the current conversation by default"`
	composition
}

type sent struct {
	MessageIDs []string `json:"messageIds"`
}

func messageActions(outside agent.Sender) []agent.Action {
	actions := []agent.Action{
		Func(Reply, "Reply in this conversation.", agent.Send, func(ctx context.Context, in composition) (sent, error) {
			return send(ctx, outside, addressed{composition: in})
		}),
		Func(SendToContact, "Send a message to the contact of a conversation.", agent.Send, func(ctx context.Context, in addressed) (sent, error) {
			return send(ctx, outside, in)
		}),
	}
	for i := range actions {
		actions[i].Composite = true
	}
	return actions
}

func (c composition) messages() []agent.Message {
	var messages []agent.Message
	for _, text := range slices.Concat([]string{c.Text}, c.Parts) {
		if strings.TrimSpace(text) != "" {
			messages = append(messages, agent.Message{Text: text})
		}
	}
	var parts []agent.Part
	for _, f := range c.Files {
		parts = append(parts, agent.Part{Kind: agent.PartFile, URL: f.URL, MIMEType: f.MIMEType, Name: f.Name})
	}
	if len(c.Menu) > 0 {
		parts = append(parts, agent.Part{Kind: agent.PartMenu, Options: c.Menu})
	}
	if len(messages) > 0 {
		messages[len(messages)-1].Parts = parts
	} else if parts != nil {
		messages = []agent.Message{{Parts: parts}}
	}
	return messages
}

func send(ctx context.Context, outside agent.Sender, in addressed) (sent, error) {
	const maxMessages = 20
	turn, scope, messages := agent.TurnFrom(ctx), ScopeFrom(ctx), in.messages()
	to := cmp.Or(in.ConversationID, scope.Conversation)
	switch {
	case len(messages) > maxMessages:
		return sent{}, invalid("parts: %d messages, want at most %d", len(messages), maxMessages)
	case to == "":
		return sent{}, invalid("there is no conversation to send to")
	case turn == nil && outside == nil:
		return sent{}, invalid("sending outside a turn needs a Sender in the host's configuration")
	}
	out := sent{MessageIDs: []string{}}
	for i, m := range messages {
		var ids []string
		var err error
		m.Tenant, m.Conversation = scope.Tenant, to
		if turn != nil {
			ids, err = turn.Send(ctx, m, agent.Key(strconv.Itoa(i)))
		} else {
			m.Author = agent.FromAutomation
			ids, err = outside.Send(ctx, agent.Outgoing{Message: m, Key: rand.Text()})
		}
		if err != nil {
			return sent{}, err
		}
		out.MessageIDs = append(out.MessageIDs, ids...)
	}
	return out, nil
}
