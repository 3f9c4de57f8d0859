package debounce

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// A notice is an [agent.Notice] on its way to the host.
type notice struct {
	agent.Notice

	// Each makes it one notice per message of a batch, so that a takeover is
	// one small commit however much is pending.
	Each *batch `json:"each,omitzero"`
}

func (c *conversation) tell(kind agent.NoticeKind, subject, reason string) {
	c.post(notice{Notice: agent.Notice{Kind: kind, Subject: subject, Reason: reason}})
}

func (c *conversation) post(n notice) {
	c.NoticeNo++
	n.ID, n.Ref, n.At = c.Epoch+"-n"+strconv.FormatInt(c.NoticeNo, 10), c.ref, c.tx.Now
	c.d.notices.Add(c.tx, key(c.ref, kindNotice, n.ID), n)
}

// split posts a notice for each message of n's batch, so that one which the
// host is slow to take, or refuses, holds up no other.
func (d *Debouncer) split(ctx context.Context, n notice) error {
	span := store.Range{Start: logKey(n.Ref, n.Each.First), End: logKey(n.Ref, n.Each.Last+1)}
	return d.db.Each(ctx, span, func(records []store.Record) (bool, error) {
		keys := []store.Key{key(n.Ref, kindNotice, n.ID)}
		var parts []notice
		for _, e := range engine.DecodeAll[logEntry](ctx, d.db, records) {
			if one := n.Notice; e.Batch == n.Each.ID {
				one.ID, one.Subject = n.ID+"."+strconv.FormatInt(e.Seq, 10), e.ID
				keys, parts = append(keys, key(n.Ref, kindNotice, one.ID)), append(parts, notice{Notice: one})
			}
		}
		return true, d.db.Do(ctx, engine.On{Tenant: n.Tenant, Also: keys}, func(tx *engine.Tx) error {
			if !tx.Get(keys[0], nil) {
				return nil // the conversation was erased
			}
			for i, k := range keys[1:] {
				if !tx.Get(k, nil) {
					d.notices.Add(tx, k, parts[i])
				}
			}
			return nil
		})
	})
}

func (d *Debouncer) notify(ctx context.Context, n notice) error {
	if n.Each != nil {
		return d.split(ctx, n)
	}
	if d.cfg.Notify != nil {
		return d.cfg.Notify(ctx, n.Notice)
	}
	level := slog.LevelWarn
	if n.Kind == agent.NoticeUnanswered || n.Kind == agent.NoticePaused && n.Reason != ReasonTooManyTurns {
		level = slog.LevelDebug // a person is there already
	}
	d.db.Log().Log(ctx, level, "turnkeep: a conversation needs a person",
		"kind", n.Kind, "tenant", n.Tenant, "conversation", n.Conversation, "subject", n.Subject)
	return nil
}
