package appaction

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

const (
	pause       = 4 * time.Second
	maxPrepared = 50 // changes of one tool in one conversation; the oldest give way
)

// A change is a write that was summarised and waits for its confirmation.
type change struct {
	Values  string            `json:"values"`
	Stamp   string            `json:"stamp"`
	Vars    map[string]string `json:"vars,omitempty"`
	At      engine.Instant    `json:"at"`
	Expires engine.Instant    `json:"expires"`

	// Where it was prepared.
	Call     string   `json:"call"`
	Turn     string   `json:"turn,omitempty"`
	Message  string   `json:"message,omitempty"`
	Speakers []string `json:"speakers,omitempty"`

	// Used stays for a while, so that the same call can be run again and
	// others that raced it do not start over.
	Used *confirmation `json:"used,omitempty"`
}

type confirmation struct {
	Call string         `json:"call"`
	Turn string         `json:"turn,omitempty"`
	At   engine.Instant `json:"at"`
}

// live reports whether a channel is one on which the contact is waiting.
func live(channel agent.ChannelKind) bool {
	return channel == agent.ChannelCall || channel == agent.ChannelWebChat
}

func lifetime(channel agent.ChannelKind) time.Duration {
	switch {
	case live(channel):
		return 10 * time.Minute
	case channel == agent.ChannelEmail:
		return 72 * time.Hour
	}
	return 24 * time.Hour
}

// A verdict is what a call does about a change.
type verdict struct {
	status Status // empty if the write may run
	vars   map[string]string
	check  *change // first find out whether the contact has answered this
	now    time.Time
}

// A finding is what the conversation's history says about a change.
type finding struct {
	call   string // that prepared it
	answer response
}

type response int

const (
	unanswered response = iota
	answered
	unasked // no summary reached the contact who should confirm
)

// admit returns once a write may run, with the variables to run it with.
// Otherwise it fails with a refusal.
func (c *call) admit(ctx context.Context) (map[string]string, error) {
	if c.asks && c.turn == nil && c.Message == "" && !live(c.Channel) {
		return nil, invalid("Caller.Message is empty, but on this channel only a new message confirms a change")
	}
	on := engine.On{Tenant: c.Tenant, Keys: []store.Key{c.markKey()}, Also: []store.Key{c.blockKey()}}
	if c.asks {
		on.Keys = append(on.Keys, c.preparedKey())
	}
	for found := (finding{}); ; {
		v, err := engine.Update(ctx, c.db, on, func(tx *engine.Tx) (verdict, error) {
			if status := c.blocked(tx, ""); status != "" || !c.asks {
				return verdict{status: status, vars: c.vars, now: tx.Now}, nil
			}
			return c.decide(tx, found), nil
		})
		switch {
		case err != nil:
			return nil, err
		case v.check != nil:
			response, err := c.response(ctx, v.check)
			if err != nil {
				return nil, err
			}
			found = finding{v.check.Call, response}
		case v.status == "":
			c.now = v.now
			return v.vars, nil
		case v.status == StatusConfirm || v.status == StatusWait:
			return nil, &refusal{Result{Status: v.status, Message: messages[v.status], ReadBack: c.readBack}}
		default:
			return nil, refused(v.status)
		}
	}
}

func (c *call) preparedKey() store.Key { return conversationKey(c.Ref, ofPrepared, c.tool) }

// decide is the transition of ask-first. Running it again for the same call
// gives the same verdict.
func (c *call) decide(tx *engine.Tx, found finding) verdict {
	now := engine.InstantOf(tx.Now)
	var changes []change
	tx.Get(c.preparedKey(), &changes)
	changes = slices.DeleteFunc(changes, func(ch change) bool {
		if u := ch.Used; u != nil {
			return u.Call != c.id && !c.sameTurn(u.Turn) && (c.turn != nil || now >= u.At.Add(pause))
		}
		return now >= ch.Expires || ch.Stamp != c.stamp
	})
	i := slices.IndexFunc(changes, func(ch change) bool { return ch.Values == c.values })
	if i < 0 {
		return c.prepare(tx, changes)
	}
	ch := &changes[i]
	switch {
	case ch.Used != nil && ch.Used.Call == c.id && ch.Stamp == c.stamp:
		return verdict{vars: ch.Vars, now: tx.Now}
	case ch.Used != nil && ch.Used.Call == c.id:
		return c.prepare(tx, slices.Delete(changes, i, i+1))
	case ch.Used != nil:
		return verdict{status: StatusDuplicate}
	case ch.Call == c.id:
		return verdict{status: StatusConfirm}
	case live(c.Channel) && now < ch.At.Add(pause):
		return verdict{status: StatusWait}
	case live(c.Channel) && (c.svc.cfg.PauseOnly || c.turn == nil && c.Message == ""):
		// The pause is all that there is to go by.
	case c.sameTurn(ch.Turn) || c.turn == nil && c.Message == ch.Message:
		return verdict{status: StatusWait}
	case c.turn == nil:
		// The host says that there is a new message.
	case found.call != ch.Call:
		return verdict{check: ch}
	case found.answer == unanswered:
		return verdict{status: StatusWait}
	case found.answer == unasked:
		return c.prepare(tx, slices.Delete(changes, i, i+1))
	}
	ch.Used = &confirmation{c.id, c.Turn, now}
	c.putChanges(tx, changes)
	return verdict{vars: ch.Vars, now: tx.Now}
}

func (c *call) sameTurn(turn string) bool { return turn != "" && turn == c.Turn }

// prepare adds this call's change, and cancels those of earlier turns.
func (c *call) prepare(tx *engine.Tx, changes []change) verdict {
	now := engine.InstantOf(tx.Now)
	changes = slices.DeleteFunc(changes, func(ch change) bool { return ch.Used == nil && !c.sameTurn(ch.Turn) })
	changes = append(changes[max(0, len(changes)-maxPrepared+1):], change{
		Values: c.values, Stamp: c.stamp, Vars: c.vars, At: now, Expires: now.Add(lifetime(c.Channel)),
		Call: c.id, Turn: c.Turn, Message: c.Message, Speakers: c.speakers(0),
	})
	c.putChanges(tx, changes)
	return verdict{status: StatusConfirm}
}

func (c *call) putChanges(tx *engine.Tx, changes []change) {
	key := c.preparedKey()
	tx.Delete(key) // which takes it back from an expiry that is under way
	tx.Put(key, changes)
	tx.Expire(key, tx.Now.Add(lifetime(c.Channel)))
}

// giveBack undoes this call's use of its confirmation, after nothing was sent.
// If it fails, the contact is merely asked again.
func (c *call) giveBack(ctx context.Context) {
	err := c.db.Do(ctx, engine.On{Tenant: c.Tenant, Keys: []store.Key{c.preparedKey()}}, func(tx *engine.Tx) error {
		var changes []change
		tx.Get(c.preparedKey(), &changes)
		if i := slices.IndexFunc(changes, func(ch change) bool { return ch.Used != nil && ch.Used.Call == c.id }); i >= 0 {
			changes[i].Used = nil
			c.putChanges(tx, changes)
		}
		return nil
	})
	if errors.Is(err, agent.ErrUnavailable) {
		c.db.Log().WarnContext(ctx, "turnkeep: an unused confirmation was lost", "tool", c.tool, "error", err)
	}
}

// speakers returns who, on the contact's side, wrote this turn's input after an entry.
func (c *call) speakers(after int64) (speakers []string) {
	if c.turn == nil {
		return nil
	}
	for _, e := range c.turn.Fragments {
		if e.Kind != agent.KindEvent && (e.Author == agent.FromContact || e.Author == "") && e.Seq > after && !slices.Contains(speakers, e.Speaker) {
			speakers = append(speakers, e.Speaker)
		}
	}
	return speakers
}

// response finds out whether this turn's input answers a change's summary.
func (c *call) response(ctx context.Context, ch *change) (response, error) {
	if len(c.speakers(0)) == 0 {
		return unanswered, nil
	}
	summary, err := c.summarySeq(ctx, ch)
	if err != nil || summary == 0 {
		return unasked, err
	}
	since := c.speakers(summary)
	switch {
	case len(since) > 0 && !slices.ContainsFunc(ch.Speakers, func(s string) bool { return !slices.Contains(since, s) }):
		return answered, nil
	case len(ch.Speakers) > 1:
		return unasked, nil // it is not known which of them wanted it, so ask the one who does now
	}
	return unanswered, nil
}

// summarySeq returns the place of the last message that the preparing turn sent
// after it had the summary, or 0 if it sent none.
func (c *call) summarySeq(ctx context.Context, ch *change) (int64, error) {
	for _, limit := range []int{32, 500} {
		history, err := c.turn.History(ctx, limit)
		if err != nil {
			return 0, err
		}
		var sent int64
		for _, e := range slices.Backward(history) {
			switch {
			case e.Turn != ch.Turn || e.Effect == nil:
			case e.Effect.ID == effectID(ch.Turn, ch.Call):
				return sent, nil
			case e.Kind == agent.KindMessage && (e.Conversation == c.Conversation || e.Conversation == "") && e.Effect.Status != agent.StatusFailed:
				sent = max(sent, e.Seq)
			}
		}
		if len(history) < limit {
			break
		}
	}
	return 0, nil
}
