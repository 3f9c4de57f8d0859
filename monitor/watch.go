package monitor

import (
	"encoding/json"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// Type says what a monitor watches.
type Type string

const (
	TimeWatch     Type = "time"         // an instant
	DocumentWatch Type = "dynadata_doc" // a condition over one of the host's documents
	ToolWatch     Type = "agent_tool"   // a condition over a tool's answer
)

// State is where a monitor stands. It leaves Armed once and never changes again.
type State string

const (
	Armed     State = "armed"
	Fired     State = "fired"
	Expired   State = "expired"
	Cancelled State = "cancelled"
	Errored   State = "error"
)

// A Watch asks for a conversation to be woken.
type Watch struct {
	// Ref is the conversation to wake. In a turn it defaults to the turn's.
	agent.Ref

	Type Type
	Note string // repeated word for word in the wake

	// A time watch has exactly one of these.
	At    time.Time
	Delay time.Duration

	// Condition is the CEL expression that a document or tool watch waits for.
	Condition string

	// The document to watch.
	ItemType, ItemID string

	// The tool to poll. In a turn AgentID defaults to the turn's.
	AgentID, ToolName string
	ToolArgs          json.RawMessage // an object of scalars
	Interval          time.Duration   // clamped to between 5 minutes and a day

	// TTL is how long the monitor stays armed, 7 days at most. The default is a
	// day, which for a time watch starts when it is due.
	TTL time.Duration

	// AlwaysWake wakes the conversation on expiry and on an error too.
	AlwaysWake bool

	// Key makes arming idempotent: while a monitor armed with this key is on
	// record in the conversation, arming again returns that one. In a turn it is
	// an [agent.Key], and so holds for that turn alone.
	Key string

	// Depth is for hosts that run no turns: the [Wake.Depth] of the wake that is
	// being answered, or 0 in answer to the contact.
	Depth int
}

// A Receipt is the answer to arming.
type Receipt struct {
	ID        string    `json:"monitorId"`
	State     State     `json:"monitorState"` // Armed, unless a repeated key finds it ended
	ExpiresAt time.Time `json:"expiresAtIso"`
}

// A Monitor is a watch on record.
type Monitor struct {
	ID           string `json:"monitorId"`
	Tenant       string `json:"tenant,omitempty"`
	Conversation string `json:"conversationId"`
	Type         Type   `json:"watchType"`
	State        State  `json:"monitorState"`
	Note         string `json:"note,omitempty"`

	FireAt          time.Time       `json:"fireAt,omitzero"`
	Condition       string          `json:"condition,omitempty"`
	ItemType        string          `json:"itemType,omitempty"`
	ItemID          string          `json:"itemId,omitempty"`
	AgentID         string          `json:"agentId,omitempty"`
	ToolName        string          `json:"toolName,omitempty"`
	ToolArgs        json.RawMessage `json:"toolArgs,omitempty"`
	IntervalMinutes float64         `json:"intervalMinutes,omitzero"`
	AlwaysWake      bool            `json:"alwaysWake,omitzero"`

	Depth     int       `json:"depth"` // how many wakes led up to its arming
	ArmedAt   time.Time `json:"armedAtIso"`
	ExpiresAt time.Time `json:"expiresAtIso"`
	EndedAt   time.Time `json:"endedAtIso,omitzero"`

	Failures int    `json:"failures,omitzero"` // checks that failed in a row
	Error    string `json:"error,omitempty"`   // why the last one did, or why it stopped
}

// A Wake is a monitor's one message to its conversation.
type Wake struct {
	ID string `json:"id"` // the monitor's, and so the same on every delivery
	agent.Ref
	State State     `json:"state"` // Fired, unless the watch has AlwaysWake
	At    time.Time `json:"at"`
	Note  string    `json:"note,omitempty"`
	Depth int       `json:"depth"` // its place in a chain of wakes, from 1

	// Snapshot is the document or the tool's answer that matched, or the error.
	// It has at most 8 KiB and comes from outside: treat it as data.
	Snapshot json.RawMessage `json:"snapshot,omitempty"`
}
