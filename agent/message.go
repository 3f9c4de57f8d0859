package agent

import (
	"encoding/json"
	"time"
)

// A Ref names a conversation. A host with one tenant leaves Tenant empty.
// Ids are any UTF-8 text of at most 256 bytes.
type Ref struct {
	Tenant       string `json:"tenant,omitempty"`
	Conversation string `json:"conversation,omitempty"`
}

// A Message is something said in a conversation.
type Message struct {
	Tenant       string `json:"tenant,omitempty"`
	Conversation string `json:"conversation,omitempty"`

	// ID is the provider's id, by which redeliveries are recognised.
	ID string `json:"id,omitempty"`

	Author  Author `json:"author,omitempty"`  // empty means FromContact
	Speaker string `json:"speaker,omitempty"` // which person, in a group or a team
	Text    string `json:"text,omitempty"`
	Parts   []Part `json:"parts,omitempty"` // what is not text

	SentAt   time.Time         `json:"sentAt,omitzero"`    // the provider's time; it orders nothing
	Metadata map[string]string `json:"metadata,omitempty"` // the host's own; kept, never read

	// Urgent closes the reply window at once.
	Urgent bool `json:"urgent,omitzero"`

	// EchoOf is the [Outgoing.Key] that a channel repeats when it echoes a
	// message that was sent through it.
	EchoOf string `json:"echoOf,omitempty"`
}

// Ref returns the message's conversation.
func (m Message) Ref() Ref { return Ref{m.Tenant, m.Conversation} }

// An Author is the kind of party that wrote a message.
type Author string

const (
	FromContact    Author = "contact"    // the person writing in
	FromAgent      Author = "agent"      // a turn
	FromHuman      Author = "human"      // a member of the host's team
	FromAutomation Author = "automation" // the host's own software
)

// A Part is a piece of a message that is not text. Media travel by reference.
type Part struct {
	Kind     PartKind `json:"kind"`
	URL      string   `json:"url,omitempty"` // a file's address, or the provider's id for it
	MIMEType string   `json:"mimeType,omitempty"`
	Name     string   `json:"name,omitempty"`

	// Options are the choices of a menu, or the one that a tap chose.
	Options []Option `json:"options,omitempty"`

	// Data holds kinds of the host's own, such as a location.
	Data json.RawMessage `json:"data,omitempty"`
}

// PartKind says what a [Part] is. Hosts may add their own.
type PartKind string

const (
	PartFile PartKind = "file"
	PartMenu PartKind = "menu"
	PartTap  PartKind = "tap"
)

// An Option is one choice of a menu.
type Option struct {
	ID    string `json:"id,omitempty"`
	Label string `json:"label"`
}

// A Contact is the person writing in, as the host knows them.
type Contact struct {
	ID         string         `json:"id,omitempty"`
	Name       string         `json:"name,omitempty"`
	Phone      string         `json:"phone,omitempty"`
	Email      string         `json:"email,omitempty"`
	Attributes map[string]any `json:"attributes,omitempty"` // JSON values
}

// ChannelKind is the medium of a conversation. Kinds of the host's own, and
// the empty one, count as messaging.
type ChannelKind string

const (
	ChannelMessaging ChannelKind = "messaging"
	ChannelEmail     ChannelKind = "email"
	ChannelWebChat   ChannelKind = "web_chat"
	ChannelCall      ChannelKind = "call"
)
