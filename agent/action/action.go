// Package action makes actions from Go functions, and has the built-in ones:
// HTTP, messages, documents, contacts and variables.
package action

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// The names of the built-in actions.
const (
	HTTP               = "actions/network/http/request/send"
	SendToContact      = "actions/messaging/contact/send"
	Reply              = "actions/messaging/reply/send"
	GetDocument        = "actions/documents/get"
	SearchDocuments    = "actions/documents/search"
	CountDocuments     = "actions/documents/count"
	CreateDocument     = "actions/documents/create"
	UpdateDocument     = "actions/documents/update"
	DeleteDocument     = "actions/documents/delete"
	UpdateContact      = "actions/contacts/update"
	UpdateConversation = "actions/conversations/update"
	ResolveVariable    = "actions/variables/resolve"
)

// Config connects the built-in actions to the host. All of it is optional.
type Config struct {
	Credentials agent.Credentials

	// AllowNetworks lists the private, loopback or link-local networks that
	// HTTP may reach. By default it reaches public addresses only.
	AllowNetworks []netip.Prefix

	Documents Documents

	// ReadOnlyTypes are document types with a source of their own, which no
	// action can write.
	ReadOnlyTypes map[string]DocumentReader

	Contacts  Contacts
	Variables Variables

	// Sender delivers the messages of steps that run outside a turn.
	Sender agent.Sender
}

// Builtins returns the built-in actions, but for those whose source c lacks.
func Builtins(c Config) []agent.Action {
	return slices.Concat([]agent.Action{httpAction(c)}, messageActions(c.Sender), documentActions(c), contactActions(c.Contacts), variableActions(c.Variables))
}

// A Scope says on whose behalf an action runs.
type Scope struct {
	agent.Ref // Conversation is empty where there is none
	Contact   agent.Contact
	Now       time.Time

	// Credential is the name of the credential that the step was given.
	Credential string
}

type scopeKey struct{}

// WithScope returns a context whose actions run in s. Inside a turn only its
// Credential counts.
func WithScope(ctx context.Context, s Scope) context.Context {
	return context.WithValue(ctx, scopeKey{}, s)
}

// ScopeFrom returns the scope of ctx's turn, or else the one from [WithScope].
func ScopeFrom(ctx context.Context) Scope {
	s, _ := ctx.Value(scopeKey{}).(Scope)
	if t := agent.TurnFrom(ctx); t != nil {
		s.Ref, s.Contact, s.Now = t.Ref, t.Contact, t.Now
	}
	return s
}

// An object is a JSON object whose values are kept as they were written.
type object = map[string]json.RawMessage

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", agent.ErrInvalid, fmt.Sprintf(format, args...))
}
