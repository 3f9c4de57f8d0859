package testkit

import (
	"cmp"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// Status is the verdict on a repetition, a test or a run, or the state of a
// run that has none.
type Status string

const (
	Passed      Status = "passed"
	Failed      Status = "failed"
	CouldNotRun Status = "could_not_run" // the agent never got to answer, which says nothing about it
	OutOfBudget Status = "out_of_budget"

	Queued    Status = "queued"
	Running   Status = "running"
	Cancelled Status = "cancelled"
)

// worse returns the verdict on two things together. A failure outweighs the
// rest, since it alone is known to be the agent's.
func worse(a, b Status) Status {
	order := []Status{Passed, CouldNotRun, OutOfBudget, Failed}
	if slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}

// A Result is the outcome of a run. Secrets are hidden and long values are cut
// throughout; the checks saw them whole.
type Result struct {
	Status   Status       `json:"status"`
	Reason   string       `json:"reason,omitempty"` // of the test that decided the status
	Total    int          `json:"total"`            // tests selected
	Passed   int          `json:"passed"`
	Partial  bool         `json:"partial,omitzero"`  // some of the suite was left out
	Replayed bool         `json:"replayed,omitzero"` // a recording stood in for the model
	Usage    agent.Usage  `json:"usage"`
	Seconds  float64      `json:"seconds"`
	Tests    []TestResult `json:"tests,omitempty"` // in the suite's order
}

// count adds a test's verdict to the result, and returns the verdict so far.
func (r *Result) count(sofar Status, t *TestResult) Status {
	if t.Status == Passed {
		r.Passed++
	}
	now := worse(sofar, t.Status)
	if now != sofar && now != Passed {
		r.Reason = t.Name + ": " + t.Reason
	}
	return now
}

// A TestResult is the outcome of a test: it passes if all its repetitions do.
type TestResult struct {
	Name    string      `json:"name"`
	Status  Status      `json:"status"`
	Reason  string      `json:"reason,omitempty"` // why it did not pass
	Passed  int         `json:"passed"`           // repetitions, out of Repeat
	Repeat  int         `json:"repeat"`
	Usage   agent.Usage `json:"usage"`
	Seconds float64     `json:"seconds"` // of all repetitions together

	// UnusedMocks are those that no repetition used.
	UnusedMocks []string `json:"unusedMocks,omitempty"`

	// Truncated says that the run had grown too large to keep Repetitions.
	Truncated   bool         `json:"truncated,omitzero"`
	Repetitions []Repetition `json:"repetitions,omitempty"`
}

// A Repetition is one conversation.
type Repetition struct {
	Status Status       `json:"status"`
	Reason string       `json:"reason,omitempty"`
	Usage  agent.Usage  `json:"usage"`
	Turns  []TurnResult `json:"turns,omitempty"` // as far as the conversation got
}

// A TurnResult is what followed one of a test's turns, and how it was judged.
type TurnResult struct {
	Events []Event `json:"events"`
	Checks []Check `json:"checks,omitempty"`
}

// An Event is one line of a transcript.
type Event struct {
	Kind EventKind `json:"kind"`
	At   time.Time `json:"at,omitzero"` // on the test's clock

	Text    string   `json:"text,omitempty"`
	Options []string `json:"options,omitempty"` // the labels of a menu
	To      string   `json:"to,omitempty"`      // the conversation of an [EventMessage]

	// The fields of a call. Input and Output are JSON, unless they were cut.
	Name   string `json:"name,omitempty"`
	Tool   string `json:"tool,omitempty"` // inside which it was made
	Input  string `json:"input,omitempty"`
	Output string `json:"output,omitempty"`
	Error  string `json:"error,omitempty"`
	Mocked bool   `json:"mocked,omitzero"`
}

// EventKind says what an [Event] is.
type EventKind string

const (
	EventUser     EventKind = "user"
	EventTap      EventKind = "tap"
	EventHuman    EventKind = "human"
	EventWait     EventKind = "wait"
	EventDocument EventKind = "document"
	EventWake     EventKind = "wake"    // a monitor fired
	EventReply    EventKind = "reply"   // to the contact
	EventMessage  EventKind = "message" // to anyone else; captured
	EventTool     EventKind = "tool"    // a call of one of the agent's tools
	EventAction   EventKind = "action"  // any other call
	EventError    EventKind = "error"   // an attempt at the turn failed
	EventOmitted  EventKind = "omitted" // stands for events that were left out
)

// A Check is one expectation beside what happened.
type Check struct {
	Name     string `json:"name"`   // as in a test file, or the name of an implicit check
	Status   Status `json:"status"` // Passed, Failed, or CouldNotRun for a judge that gave no grade
	Soft     bool   `json:"soft,omitzero"`
	Implicit bool   `json:"implicit,omitzero"`
	Expected string `json:"expected"`
	Actual   string `json:"actual,omitempty"`
}

// summarize gives a test the verdict of its repetitions.
func summarize(name string, repetitions []Repetition) TestResult {
	t := TestResult{Name: name, Status: Passed, Repeat: len(repetitions), Repetitions: repetitions}
	for _, r := range repetitions {
		t.Usage = t.Usage.Add(r.Usage)
		if r.Status == Passed {
			t.Passed++
		} else if worse(t.Status, r.Status) != t.Status {
			t.Status, t.Reason = r.Status, cmp.Or(r.Reason, string(r.Status))
		}
	}
	return t
}
