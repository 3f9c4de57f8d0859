package debounce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// maxSentIDs bounds how many pieces of one message are known as echoes by id.
const maxSentIDs = 200

// errWait has a send or a write ask again shortly.
var errWait = errors.New("waiting for an earlier send to end")

// An opening is a send or a write that has begun and has no outcome yet.
type opening struct {
	Seq   int64  `json:"s"`
	ID    string `json:"i"`          // of its entry
	Owner int64  `json:"o"`          // the attempt's lease, or a random number
	Text  string `json:"t,omitzero"` // digest, if it is a send to this contact

	// Deadline is set outside turns, where no lease tells of a crash.
	Deadline engine.Instant `json:"deadline,omitzero"`

	Idempotent bool `json:"idempotent,omitzero"`
	Ran        bool `json:"ran,omitzero"` // an earlier run of an idempotent one may have happened
	Echoed     bool `json:"echoed,omitzero"`
}

func (h *head) opening(id string) *opening {
	if i := slices.IndexFunc(h.Open, func(o opening) bool { return o.ID == id }); i >= 0 {
		return &h.Open[i]
	}
	return nil
}

// open journals that the effect e begins.
func (c *conversation) open(e agent.Entry, owner int64) *opening {
	o := opening{Seq: c.log(logEntry{Entry: e}), ID: e.ID, Owner: owner, Idempotent: e.Effect.Idempotent}
	if e.Kind == agent.KindMessage && e.Ref() == c.ref {
		o.Text = textDigest(e.Message)
	}
	c.Open = append(c.Open, o)
	return &c.Open[len(c.Open)-1]
}

// An outcome is how an effect ended.
type outcome struct {
	status agent.Status
	output json.RawMessage
	text   string   // of the error
	ids    []string // the provider's, of a send to this contact
}

// keys returns the records that closing the entry at seq reads.
func (o outcome) keys(ref agent.Ref, seq int64) []store.Key {
	keys := []store.Key{logKey(ref, seq)}
	for _, id := range o.ids[:min(len(o.ids), maxSentIDs)] {
		if engine.CheckID("id", id) == nil { // no other could be received
			keys = append(keys, idKey(ref, spaceSent, id))
		}
	}
	return keys
}

// close journals the outcome of the entry at seq. It needs no lease: what has
// begun is recorded whoever runs the conversation now, and a late answer
// replaces an unknown.
func (c *conversation) close(seq int64, out outcome) {
	keys := out.keys(c.ref, seq)
	var e logEntry
	if !c.tx.Get(keys[0], &e) {
		return
	}
	i := slices.IndexFunc(c.Open, func(o opening) bool { return o.Seq == seq })
	late := i < 0
	if late && (e.Effect.Status != agent.StatusUnknown || out.status != agent.StatusDone && out.status != agent.StatusFailed) {
		return
	}
	if !late && (out.status == agent.StatusBegun || out.status == agent.StatusNotSent && c.Open[i].Ran) {
		c.Open[i].Ran, c.Open[i].Owner = true, 0
		return
	}
	for _, k := range keys[1:] {
		c.tx.Put(k, idRecord{Seq: seq, At: c.now})
	}
	e.Effect.Status, e.Effect.Output, e.Effect.Error = out.status, out.output, out.text
	c.tx.Put(keys[0], &e)
	if late {
		c.forgetUnknown(&e)
		return
	}

	o := c.Open[i]
	c.Open = slices.Delete(c.Open, i, i+1)
	switch {
	case out.status == agent.StatusNotSent:
		if c.tx.Delete(keys[0]); o.Deadline != 0 {
			c.tx.Delete(idKey(c.ref, spaceAutomation, e.ID))
		}
	case out.status == agent.StatusUnknown && e.Conversation == "": // else the recipient's conversation reports it
		c.Unknown++
		c.tx.Create(key(c.ref, kindUnknown, engine.Num(seq)), seq)
		c.tell(agent.NoticeUnknown, e.ID, out.text)
	}
	if o.Text == "" {
		return
	}
	if t := c.current(); t != nil && o.Deadline == 0 && (out.status == agent.StatusNotSent || out.status == agent.StatusFailed) {
		t.Sends--
	}
	c.sendEnded(o, out.status, out.ids)
}

func (c *conversation) forgetUnknown(e *logEntry) {
	if k := key(c.ref, kindUnknown, engine.Num(e.Seq)); c.tx.Get(k, nil) {
		c.tx.Delete(k)
		c.Unknown--
	}
	c.Unechoed = slices.DeleteFunc(c.Unechoed, func(u unechoed) bool { return u.Seq == e.Seq })
}

// abandon gives up on the openings that match: their outcome is unknown.
func (c *conversation) abandon(match func(opening) bool) {
	for _, o := range slices.Clone(c.Open) {
		if match(o) {
			c.close(o.Seq, outcome{status: agent.StatusUnknown, text: agent.ErrUnknown.Error() + ": it was interrupted"})
		}
	}
}

func (c *conversation) expireOpenings() {
	c.abandon(func(o opening) bool { return reached(o.Deadline, c.now) })
}

// ResolveUnknown records what a person has found out about a send or a write
// whose outcome was unknown. id is the notice's subject, and the entry's ID in
// [State.Unknown]. Nothing is sent or run again.
func (d *Debouncer) ResolveUnknown(ctx context.Context, ref agent.Ref, id string, happened bool) error {
	if err := engine.CheckRef(ref); err != nil {
		return err
	}
	unknown, err := d.unknown(ctx, ref)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(unknown, func(e agent.Entry) bool { return e.ID == id })
	if i < 0 {
		return fmt.Errorf("%w: no unknown outcome has the id %q", agent.ErrNotFound, id)
	}
	if e := unknown[i]; e.Kind == agent.KindCall {
		for _, resolve := range d.db.Resolvers {
			if err := resolve(ctx, ref, e.Turn+"/"+e.Effect.ID, happened); err != nil {
				return err
			}
		}
	}
	out := outcome{status: agent.StatusDone}
	if !happened {
		out = outcome{status: agent.StatusFailed, text: "a person found that it did not happen"}
	}
	seq := unknown[i].Seq
	on := engine.On{Also: []store.Key{logKey(ref, seq), key(ref, kindUnknown, engine.Num(seq)), flagKey(ref, OnlyUnknown)}}
	return d.do(ctx, ref, on, func(c *conversation) error {
		c.close(seq, out)
		return nil
	})
}

// unknown returns the entries whose outcome nobody knows, oldest first.
func (d *Debouncer) unknown(ctx context.Context, ref agent.Ref) (entries []agent.Entry, err error) {
	err = d.db.Each(ctx, engine.Under(prefix(ref, kindUnknown), 0), func(marks []store.Record) (bool, error) {
		var keys []store.Key
		for _, seq := range engine.DecodeAll[int64](ctx, d.db, marks) {
			keys = append(keys, logKey(ref, seq))
		}
		records, err := d.db.Read(ctx, ref.Tenant, keys...)
		for _, e := range d.decodeLog(ctx, ref, records) {
			entries = append(entries, e.Entry)
		}
		return true, err
	})
	return entries, err
}
