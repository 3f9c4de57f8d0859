package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"
)

// A result is one line of output. A ratio above 1 means that turnkeep did better.
type result struct {
	Case   string             `json:"case"`
	Ours   float64            `json:"ours"`
	Peer   float64            `json:"peer"`
	Ratio  float64            `json:"ratio"`
	Detail map[string]float64 `json:"detail,omitempty"`
}

var cases = []struct {
	name, unit string
	run        func(context.Context, *lab) (result, error)
}{
	{"ingest", "messages accepted per second", func(ctx context.Context, l *lab) (result, error) {
		return l.race(ctx, burst(pick(l.options, 20_000, 5_000)), higher, outcome.rate)
	}},
	{"turns", "seconds from the first message to the last turn done", func(ctx context.Context, l *lab) (result, error) {
		return l.race(ctx, burst(pick(l.options, 20_000, 5_000)), lower, func(o outcome) float64 { return o.finished.Seconds() })
	}},
	{"lateness", "milliseconds from the end of the window to the turn, p99", func(ctx context.Context, l *lab) (result, error) {
		n := pick(l.options, 1_000, 300)
		light := load{conversations: n, fragments: 3, senders: n, window: 3 * time.Second, stagger: 17 * time.Millisecond, pause: 300 * time.Millisecond}
		return l.race(ctx, light, lower, func(o outcome) float64 { return o.lateness.Seconds() * 1000 })
	}},
	{"one-sender", "messages accepted per second", func(ctx context.Context, l *lab) (result, error) {
		alone := burst(pick(l.options, 2_000, 1_000))
		alone.senders = 1
		return l.race(ctx, alone, higher, outcome.rate)
	}},
	{"round-trip", "messages accepted per second, 1 ms from the database", func(ctx context.Context, l *lab) (result, error) {
		distant := burst(pick(l.options, 10_000, 2_000))
		distant.delay = time.Millisecond
		return l.race(ctx, distant, higher, outcome.rate)
	}},
	{"hot", "messages accepted per second by one conversation", func(ctx context.Context, l *lab) (result, error) {
		hot := burst(1_000)
		hot.merged = true
		return l.race(ctx, hot, higher, outcome.rate)
	}},
	{"idle", "messages accepted per second beside idle conversations; the peer is an empty store", idle},
	{"replicas", "messages accepted per second by three replicas; the peer is one", replicas},
	{"wakes", "watches fired and answered per second", wakesOnPostgres},
	{"wakes-sqlite", "watches fired and answered per second", wakesOnSQLite},
}

// burst is the main load: each sender takes a conversation, sends its five
// fragments as fast as they are accepted, and takes the next.
func burst(conversations int) load {
	return load{conversations: conversations, fragments: 5, senders: 64, window: 200 * time.Millisecond}
}

// race puts a load on each system and compares one figure of the outcomes.
func (l *lab) race(ctx context.Context, ld load, better direction, figure func(outcome) float64) (result, error) {
	on := func(start starter) func() (float64, error) {
		return func() (float64, error) {
			o, err := l.trial(ctx, ld, start)
			return figure(o), err
		}
	}
	return l.compare(better, contender{"ours", on(startOurs)}, contender{"river", on(startRiver)}, contender{"dbos", on(startDBOS)})
}

// A direction says which way a figure is better.
type direction bool

const higher, lower direction = true, false

type contender struct {
	name    string
	measure func() (float64, error)
}

// compare sets the median of the first contender against the best median of
// the others. They take turns, so that a drifting machine is fair to all.
func (l *lab) compare(better direction, contenders ...contender) (result, error) {
	figures := make([][]float64, len(contenders))
	for range l.runs {
		for i, c := range contenders {
			if l.only != "" && l.only != c.name {
				continue
			}
			figure, err := c.measure()
			if err != nil {
				return result{}, fmt.Errorf("%s: %w", c.name, err)
			}
			log.Printf("  %s: %.2f", c.name, figure)
			figures[i] = append(figures[i], figure)
		}
	}
	r := result{Ours: median(figures[0])}
	for _, peer := range figures[1:] {
		if m := median(peer); m > 0 && (r.Peer == 0 || direction(m > r.Peer) == better) {
			r.Peer = m
		}
	}
	r.Ratio = better.ratio(r.Ours, r.Peer)
	return r, nil
}

// ratio is zero if either side did not run.
func (d direction) ratio(ours, peer float64) float64 {
	switch {
	case ours == 0 || peer == 0:
		return 0
	case d == higher:
		return ours / peer
	}
	return peer / ours
}

func median(figures []float64) float64 {
	if len(figures) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(figures))[len(figures)/2]
}
