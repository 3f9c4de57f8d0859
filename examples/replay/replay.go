package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store/memory"
)

// A turn is one time that the agent was asked to answer.
type turn struct {
	Conversation string    `json:"conversation"`
	At           time.Time `json:"at"`
	IDs          []string  `json:"ids"`

	waits []time.Duration // of each message
}

// replay returns the turns that the log causes on a channel, in order.
func replay(ctx context.Context, log []line, channel debounce.Channel) (turns []turn, _ error) {
	var start time.Time
	if len(log) > 0 {
		start = log[0].At
	}
	var mu sync.Mutex
	clk := clock.NewManual(start)
	d, err := debounce.New(memory.New(memory.Options{Clock: clk}), debounce.Config{
		Channel: channel,
		Sender:  &agenttest.Sender{},
		Limits:  debounce.Limits{Retention: 100 * 365 * 24 * time.Hour}, // a long log needs no sweeps
		Agent: agent.Func(func(_ context.Context, t *agent.Turn) error {
			seen := turn{Conversation: t.Conversation, At: t.Now}
			for _, m := range t.Fragments {
				seen.IDs, seen.waits = append(seen.IDs, m.ID), append(seen.waits, t.Now.Sub(m.At))
			}
			mu.Lock()
			defer mu.Unlock()
			turns = append(turns, seen)
			return nil
		}),
	})
	if err != nil {
		return nil, err
	}
	for _, l := range log {
		if err := clk.Play(ctx, l.At.Sub(clk.Now()), d.RunDue); err != nil {
			return nil, err
		}
		if err := d.Receive(ctx, agent.Message{Conversation: l.Conversation, ID: l.ID, Author: l.From, Text: l.Text}); err != nil {
			return nil, fmt.Errorf("line %d: %w", l.number, err)
		}
	}
	err = clk.Play(ctx, *channel.Window, d.RunDue)
	slices.SortStableFunc(turns, func(a, b turn) int {
		return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Conversation, b.Conversation))
	})
	return turns, err
}
