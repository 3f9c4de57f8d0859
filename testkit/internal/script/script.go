// Package script reads test files. What it returns is checked and compiled, so
// that running a test cannot meet a fault of its text.
package script

import (
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/celenv"
)

// A Suite is the tests of one file or definition.
type Suite struct {
	Tests []*Test

	// Names are the tools and actions that the tests mention, for whoever
	// knows the agent to check.
	Names []Name

	// Judged is where the first judge check stands, if there is one.
	Judged *Place
}

// A Place is a spot in a file.
type Place struct {
	Path string
	Line int
}

// A Name is a mention of a tool or an action.
type Name struct {
	Place
	Text string
	Tool bool // otherwise an action

	// Negative says that the check holds if the name is never called, so that
	// a typo would go unnoticed.
	Negative bool

	// Args are the arguments of a tool that such a check mentions.
	Args []Name
}

// A Test is one scripted conversation.
type Test struct {
	Name         string
	Repeat       int
	Clock        time.Time // zero for the time of the run
	Channel      agent.ChannelKind
	Contact      agent.Contact
	LiveMonitors bool
	Documents    []Document
	Mocks        []Mock
	Turns        []Turn
}

// Mentions reports whether the test sets or deletes a document, at any point.
func (t *Test) Mentions(itemType, id string) bool {
	is := func(d Document) bool { return d.Type == itemType && d.ID == id }
	return slices.ContainsFunc(t.Documents, is) ||
		slices.ContainsFunc(t.Turns, func(turn Turn) bool { return turn.Document != nil && is(*turn.Document) })
}

// A Document is a record of the host's, or without Data its deletion.
type Document struct {
	Type, ID string
	Data     json.RawMessage
}

// A Mock answers in place of an action.
type Mock struct {
	Action, Tool string
	When         *Condition
	Answers      []Answer // in turn; the last one repeats
}

// An Answer is one outcome of a mocked call.
type Answer struct {
	Output  json.RawMessage
	Error   string
	Timeout bool
}

// A Condition is a CEL expression with its text.
type Condition struct {
	Text string
	*celenv.Program
}

// A Turn is one thing that happens, and what is to follow from it. Exactly one
// of its first five fields is set.
type Turn struct {
	User     []string
	Tap      string
	Human    string
	Wait     time.Duration
	Document *Document

	Expect, Soft Expect
}

// Expect is the checks on a turn.
type Expect struct {
	Replies                   *Bounds
	ReplyMatch, ReplyNotMatch []*regexp.Regexp
	Required, Forbidden       []ToolUse
	Order                     []string
	Menu, Paused, Lost        *bool
	Effects                   []Effect
	Assert                    []Condition
	Judge                     []string
}

// Bounds limit a count. A negative Max is no limit.
type Bounds struct{ Min, Max int }

// Hold reports whether n is within the bounds.
func (b Bounds) Hold(n int) bool { return n >= b.Min && (b.Max < 0 || n <= b.Max) }

// A ToolUse describes calls of a tool.
type ToolUse struct {
	Name string
	Args []Argument // by name
}

// An Argument is a pattern for one argument of a tool.
type Argument struct {
	Name    string
	Pattern *regexp.Regexp
}

// An Effect describes the runs of an action.
type Effect struct {
	Action, Tool               string
	Count                      Bounds
	Match, EachMatch, NotMatch []*regexp.Regexp
}
