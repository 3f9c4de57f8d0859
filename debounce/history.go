package debounce

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

// An Item is an entry of the history, with its fate if it is input.
type Item struct {
	agent.Entry
	Fate *Fate `json:"fate,omitempty"`
}

// History returns a page of a conversation's entries, newest first, and the
// cursor of the next page.
func (d *Debouncer) History(ctx context.Context, ref agent.Ref, page agent.Page) (_ []Item, next string, _ error) {
	if err := engine.CheckRef(ref); err != nil {
		return nil, "", err
	}
	records, next, err := d.db.List(ctx, prefix(ref, kindLog), page, engine.Descending)
	if err != nil {
		return nil, "", err
	}
	entries := d.decodeLog(ctx, ref, records)
	var fates []store.Key
	for _, e := range entries {
		if e.Batch != 0 {
			fates = append(fates, fateKey(ref, e.Batch))
		}
	}
	items, err := update(ctx, d, ref, engine.On{Also: slices.Compact(fates)}, func(c *conversation) ([]Item, error) {
		items := make([]Item, len(entries))
		for i, e := range entries {
			if items[i].Entry = e.Entry; e.Batch == 0 {
				continue
			}
			if f, ok := c.fate(e.Batch, e.Seq); ok {
				items[i].Fate = &f
			}
		}
		return items, nil
	})
	return items, next, err
}

func (d *Debouncer) decodeLog(ctx context.Context, ref agent.Ref, records []store.Record) []logEntry {
	entries := engine.DecodeAll[logEntry](ctx, d.db, records)
	for i := range entries {
		e := &entries[i]
		e.Tenant, e.Conversation = ref.Tenant, cmp.Or(e.Conversation, ref.Conversation)
	}
	return entries
}

// History implements [agent.Backend]. Like the turn's effects, it waits for the store.
func (a *attempt) History(ctx context.Context, limit int) ([]agent.Entry, error) {
	ctx, stop := a.within(ctx)
	defer stop()
	for try := 1; ; try++ {
		entries, err := a.readHistory(ctx, limit)
		if !errors.Is(err, agent.ErrUnavailable) {
			return inTurnOrder(entries), err
		}
		if cause := engine.Sleep(ctx, engine.Backoff(try, 5*time.Millisecond, time.Second)); cause != nil {
			return nil, errors.Join(cause, err)
		}
	}
}

func (a *attempt) readHistory(ctx context.Context, limit int) (entries []logEntry, err error) {
	const slack, most = 8, 1000 // slack is for input that has come since
	input := a.head.current().Batches
	r := engine.Under(prefix(a.ref, kindLog), min(limit, most)+count(input)+slack)
	r.Reverse = true
	err = a.d.db.Each(ctx, r, func(records []store.Record) (bool, error) {
		page := slices.DeleteFunc(a.d.decodeLog(ctx, a.ref, records), func(e logEntry) bool {
			return e.Batch != 0 && (e.Seq > a.head.Seq || contains(input, &e) || contains(a.head.Pending, &e))
		})
		if entries == nil {
			entries = page // usually the only one
		} else {
			entries = append(entries, page...)
		}
		return len(entries) < limit, nil
	})
	entries = entries[:min(len(entries), limit)]
	slices.Reverse(entries)
	return entries, err
}

// inTurnOrder moves input that arrived during a turn behind that turn's
// entries, where the agent first saw it. A model's view of the past then never
// changes from one turn to the next.
func inTurnOrder(entries []logEntry) []agent.Entry {
	last := map[string]int64{} // of the turns during which input came
	for i := range entries {
		if during := entries[i].During; during != "" {
			last[during] = 0
		}
	}
	for i := range entries {
		if _, interrupted := last[entries[i].Turn]; interrupted {
			last[entries[i].Turn] = entries[i].Seq
		}
	}
	place := func(e *logEntry) int64 {
		if end := last[e.During]; end > e.Seq {
			return 2*end + 1
		}
		return 2 * e.Seq
	}
	if len(last) > 0 {
		slices.SortStableFunc(entries, func(a, b logEntry) int { return cmp.Compare(place(&a), place(&b)) })
	}
	ordered := make([]agent.Entry, len(entries))
	for i := range entries {
		ordered[i] = entries[i].Entry
	}
	return ordered
}
