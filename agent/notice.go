package agent

import "time"

// A Notice tells the host about something that needs a person. It commits with
// its cause and is delivered at least once, in no promised order.
type Notice struct {
	ID string `json:"id"` // the same on every delivery
	Ref
	Kind NoticeKind `json:"kind"`
	At   time.Time  `json:"at"`

	// Subject is the id of what the notice is about; see [NoticeKind].
	Subject string `json:"subject,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// NoticeKind says what happened.
type NoticeKind string

const (
	NoticePaused     NoticeKind = "paused"     // a pause began
	NoticeUnanswered NoticeKind = "unanswered" // a pause left the message Subject unanswered
	NoticeFailed     NoticeKind = "failed"     // the turn Subject used up its attempts
	NoticeUnknown    NoticeKind = "unknown"    // the send or write Subject may or may not have happened
	NoticeMonitor    NoticeKind = "monitor"    // the monitor Subject stopped with an error
)
