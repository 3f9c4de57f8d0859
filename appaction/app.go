package appaction

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
)

// An App is another system and what can be done in it.
type App struct {
	ID      string // such as google_sheets: letters, digits, _ and -
	Name    string // for people
	Actions []Action

	// LeftOut is what the app's source has but cannot offer.
	LeftOut []LeftOut
}

// An Action is one operation of an app.
type Action struct {
	Name        string // unique in the app
	Title       string // for people; by default made from Name
	Description string
	Version     string // by default a digest of Kind and Input

	// Kind is by default [Delete] if a word of Name is delete or remove, and
	// otherwise [Write].
	Kind Kind

	// Input is the JSON Schema of an object. Its members, and those of the
	// objects in it, are the action's fields. An array with "format": "row" is
	// a spreadsheet row, and "x-mode" suggests a field's [Mode].
	Input json.RawMessage

	// Run does the work, once, with valid input, and ends when ctx does.
	//
	// It fails with [ErrReconnect] if the connection has expired, and with an
	// [*agent.NotSentError] if nothing left. A write's outcome is unknown after
	// [agent.ErrUnknown], a timeout, a broken connection or a panic. Any other
	// error is the app's refusal, and the model gets its text.
	Run func(ctx context.Context, c Connection, input json.RawMessage) (json.RawMessage, error)
}

// Kind is what an action does to the app's data.
type Kind string

const (
	Read   Kind = "read"
	Write  Kind = "write"
	Delete Kind = "delete" // not offered
)

// LeftOut names an action that is not offered.
type LeftOut struct {
	Action string `json:"action"`
	Reason string `json:"reason"`
}

// ErrReconnect reports that an app no longer accepts a connection's credential.
var ErrReconnect = errors.New("the connection has expired")

// Overrule sets the kind of an action, in place of what its source says.
func (a *App) Overrule(action string, kind Kind) error {
	for i := range a.Actions {
		if a.Actions[i].Name == action {
			a.Actions[i].Kind = kind
			return nil
		}
	}
	return notFound("action", action)
}

// A ClientFunc returns the host's authenticated client for a connection, or
// fails with [ErrReconnect]. The client must not retry requests.
type ClientFunc func(context.Context, Connection) (*http.Client, error)

// OneClient uses c for every connection, as a host with one account does.
func OneClient(c *http.Client) ClientFunc {
	return func(context.Context, Connection) (*http.Client, error) { return c, nil }
}
