package debounce

import (
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// Channels repeat what the agent sent as if a human had written it, sometimes
// before the send has returned the ids by which to know it.

const (
	provisionalWait = 10 * time.Second
	maxUnechoed     = 16
	unechoedWait    = day // after which equal text is a human's own
)

// A provisional is a human's message that may yet turn out to be an echo.
type provisional struct {
	Seq   int64          `json:"seq"`
	ID    string         `json:"id"`
	Text  string         `json:"text"` // digest
	At    engine.Instant `json:"at"`
	Pause time.Duration  `json:"pause,omitzero"` // the channel's
}

// An unechoed is a send that ended unknown, so that no id can identify its echo.
type unechoed struct {
	Seq  int64          `json:"seq"`
	Key  string         `json:"key"`
	Text string         `json:"text"` // digest
	At   engine.Instant `json:"at"`
}

func textDigest(m agent.Message) string { return digest(strings.TrimSpace(m.Text)) }

// isEcho reports whether m is surely one of our own sends.
func (c *conversation) isEcho(m agent.Message) bool {
	if strings.HasPrefix(m.EchoOf, c.Epoch+"-") || c.tx.Get(idKey(c.ref, spaceSent, m.ID), nil) {
		c.Unechoed = slices.DeleteFunc(c.Unechoed, func(u unechoed) bool { return u.Key == m.EchoOf })
		return true
	}
	text := textDigest(m)
	i := slices.IndexFunc(c.Unechoed, func(u unechoed) bool { return u.Text == text })
	if i >= 0 {
		c.Unechoed = slices.Delete(c.Unechoed, i, i+1)
	}
	return i >= 0
}

func (c *conversation) receiveHuman(e agent.Entry, setting time.Duration) {
	seq := c.log(logEntry{Entry: e})
	if c.sending() {
		c.Provisional = append(c.Provisional, provisional{seq, e.ID, textDigest(e.Message), c.now, setting})
		return
	}
	c.takeOver(seq, c.now, setting)
}

func (h *head) sending() bool {
	return slices.ContainsFunc(h.Open, func(o opening) bool { return o.Text != "" })
}

// sendEnded settles the provisional messages that were waiting for a send.
func (c *conversation) sendEnded(o opening, status agent.Status, ids []string) {
	for c.dropEcho(func(p provisional) bool { return slices.Contains(ids, p.ID) }) {
		continue
	}
	if status == agent.StatusUnknown && !o.Echoed && !c.dropEcho(func(p provisional) bool { return p.Text == o.Text }) {
		c.Unechoed = append(c.Unechoed[max(0, len(c.Unechoed)+1-maxUnechoed):], unechoed{o.Seq, c.keyOf(o), o.Text, c.now})
	}
	if !c.sending() {
		for _, p := range c.Provisional {
			c.takeOver(p.Seq, p.At, p.Pause)
		}
		c.Provisional = nil
	}
}

// keyOf returns the idempotency key of a send.
func (h *head) keyOf(o opening) string {
	if o.Deadline != 0 {
		return h.effectID(spaceAutomation, o.ID)
	}
	return o.ID
}

func (c *conversation) expireUnechoed() {
	c.Unechoed = slices.DeleteFunc(c.Unechoed, func(u unechoed) bool { return u.At.Add(unechoedWait) <= c.now })
}

// dropEcho takes the first provisional message that matches out of the history.
func (c *conversation) dropEcho(match func(provisional) bool) bool {
	i := slices.IndexFunc(c.Provisional, match)
	if i >= 0 {
		c.tx.Delete(logKey(c.ref, c.Provisional[i].Seq))
		c.Provisional = slices.Delete(c.Provisional, i, i+1)
	}
	return i >= 0
}

// expireProvisional decides by its text on a message that has waited in vain,
// as it would if the send had ended unknown.
func (c *conversation) expireProvisional() {
	for len(c.Provisional) > 0 && c.Provisional[0].At.Add(provisionalWait) <= c.now {
		p := c.Provisional[0]
		if i := slices.IndexFunc(c.Open, func(o opening) bool { return o.Text == p.Text && !o.Echoed }); i >= 0 {
			c.Open[i].Echoed = c.dropEcho(func(provisional) bool { return true })
			continue
		}
		c.Provisional = c.Provisional[1:]
		c.takeOver(p.Seq, p.At, p.Pause)
	}
}
