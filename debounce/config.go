package debounce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

const (
	day = 24 * time.Hour

	defaultWindow = 3 * time.Second
	maxWindow     = time.Minute
	defaultPause  = time.Hour
	maxPause      = 7 * day
	staleAfter    = 6 * time.Hour
	minRetention  = 7 * day // providers redeliver for days
)

// Config sets up a [Debouncer]. A process that runs turns needs Sender, and
// Agent or Resolve; one that only takes messages in needs neither. Give all
// processes on a store the same Channel, Resolve and Limits.
type Config struct {
	Agent   agent.Agent
	AgentID string // passed on as [agent.Turn.AgentID]
	Sender  agent.Sender
	Channel Channel

	// Resolve looks a conversation up in the host's own tables, at intake and
	// before each attempt of a turn. What it leaves zero comes from the fields
	// above. Its error refuses the message, or fails the attempt.
	Resolve func(context.Context, agent.Ref) (Route, error)

	// Notify gets what needs a person, again and again until it returns nil.
	// Without it, notices are logged.
	Notify func(context.Context, agent.Notice) error

	// FailOpen lets a reply go out while the store cannot be reached, for as
	// long as the turn's lease lasts. Such a reply is not checked against a
	// takeover and not journalled, so it may repeat. By default it waits.
	FailOpen bool

	Limits

	// Middleware wraps the agent of each attempt, and OnFate sees messages
	// change their fate. Both are for tracing and metrics; OnFate must not block.
	Middleware func(agent.Agent) agent.Agent
	OnFate     func(FateChange)

	Logger *slog.Logger // slog.Default() if nil
}

// Limits are a [Debouncer]'s bounds and timings. Zero means the default.
type Limits struct {
	// A turn starts at the latest MaxWait after the first pending message (by
	// default a minute or five windows, whichever is longer), or when MaxBatch
	// messages are pending (100).
	MaxWait  time.Duration
	MaxBatch int

	MaxPending      int // contact messages waiting in one conversation; 1,000
	MaxMessageBytes int // text, parts and metadata; 256 KiB, at most 512 KiB

	// MaxTurns is how many turns a conversation may have in 15 minutes (100).
	// One more pauses it until it is resumed: two bots are talking.
	MaxTurns int

	Attempts    int           // of one turn; 3
	Timeout     time.Duration // of one attempt; 30 minutes
	Concurrency int           // turns at once in this process; 1,024
	Lease       time.Duration // how long a crashed turn stays untouched; 15 s
	Drain       time.Duration // how long turns may go on at shutdown; 10 s

	// Retention is how long message ids are deduplicated and failed turns can
	// be requeued: 30 days, and at least 7.
	Retention time.Duration

	// HistoryRetention is how long history is kept, at least a day. By default
	// it is kept until it is erased.
	HistoryRetention time.Duration
}

// A Channel is the medium of a conversation, with its settings.
type Channel struct {
	Kind agent.ChannelKind

	// Window is the silence that ends a contact's thought, 0 to 60 s, for
	// example new(5*time.Second). If nil it is 3 s, or 0 for email.
	Window *time.Duration

	// Pause is how long the agent stays silent after the last message from a
	// human, from a minute to 7 days. If 0, each such message adds an hour.
	Pause time.Duration
}

// A Route is what the host knows about a conversation.
type Route struct {
	Agent    agent.Agent
	AgentID  string
	Release  string // the agent's version, for a host that keeps its own
	Channel  Channel
	Contact  agent.Contact
	Location *time.Location

	// Off, if not empty, is the reason to ignore the conversation's input.
	Off string
}

func (c Config) withDefaults() Config {
	c.MaxBatch = cmp.Or(c.MaxBatch, 100)
	c.MaxPending = cmp.Or(c.MaxPending, max(1000, c.MaxBatch))
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, 256<<10)
	c.MaxTurns = cmp.Or(c.MaxTurns, 100)
	c.Attempts = cmp.Or(c.Attempts, 3)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Minute)
	c.Concurrency = cmp.Or(c.Concurrency, 1024)
	c.Lease = cmp.Or(c.Lease, 15*time.Second)
	c.Drain = cmp.Or(c.Drain, 10*time.Second)
	c.Retention = cmp.Or(c.Retention, 30*day)
	return c
}

func (c Config) validate() error {
	const century = 36500 * day
	var sender error
	if c.Agent != nil && c.Sender == nil {
		sender = fmt.Errorf("%w: Sender is nil, so the Agent could not reply", agent.ErrInvalid)
	}
	return errors.Join(sender, c.Channel.validate(),
		within("MaxWait", c.MaxWait, 0, time.Hour),
		within("MaxBatch", c.MaxBatch, 1, math.MaxInt32),
		within("MaxPending", c.MaxPending, 1, math.MaxInt32),
		within("MaxMessageBytes", c.MaxMessageBytes, 1, 512<<10),
		within("MaxTurns", c.MaxTurns, 1, math.MaxInt),
		within("Attempts", c.Attempts, 1, 100),
		within("Timeout", c.Timeout, time.Millisecond, day),
		within("Concurrency", c.Concurrency, 1, 100_000),
		within("Lease", c.Lease, 100*time.Millisecond, time.Hour),
		within("Drain", c.Drain, 1, day),
		within("Retention", c.Retention, minRetention, century),
		within("HistoryRetention", cmp.Or(c.HistoryRetention, day), day, century),
	)
}

func (c Config) canRun() error {
	if c.Sender == nil || c.Agent == nil && c.Resolve == nil {
		return fmt.Errorf("%w: running turns needs Config.Sender, and Config.Agent or Config.Resolve", agent.ErrInvalid)
	}
	return nil
}

func (c Channel) validate() error {
	return errors.Join(checkWindow("Channel.Window", c.Window), within("Channel.Pause", cmp.Or(c.Pause, defaultPause), time.Minute, maxPause))
}

func checkWindow(field string, window *time.Duration) error {
	if window == nil {
		return nil
	}
	return within(field, *window, 0, maxWindow)
}

func within[T int | time.Duration](field string, v, least, most T) error {
	if v < least || v > most {
		return fmt.Errorf("%w: %s is %v, want %v to %v", agent.ErrInvalid, field, v, least, most)
	}
	return nil
}
