package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A system is a running debouncer.
type system interface {
	// Receive returns once the message is durable.
	Receive(ctx context.Context, conversation, id, text string) error

	// Settle returns once every turn that the ledger has seen is durably done.
	Settle() error

	Close() error
}

// A starter starts a system on an empty database. Its turns do nothing but
// report to the ledger.
type starter func(ctx context.Context, url string, window time.Duration, l *ledger) (system, error)

// A load is a pattern of incoming messages.
type load struct {
	conversations, fragments, senders int
	window                            time.Duration

	first   int           // the number of the first conversation
	stagger time.Duration // between the starts of conversations, on average
	pause   time.Duration // between fragments
	delay   time.Duration // added to each round trip to the database
	merged  bool          // everything goes to one conversation
}

func (ld load) messages() int { return ld.conversations * ld.fragments }

const text = "Hello, I would like to change the delivery address of my order"

// conversationName scatters conversations over the key space, as phone numbers do.
func conversationName(n int) string {
	return strconv.FormatUint(15550000000+uint64(uint32(n)*2654435761), 10)
}

// An outcome is what one load did to one system.
type outcome struct {
	messages           int
	accepted, finished time.Duration // since the first message
	lateness           time.Duration // p99
}

func (o outcome) rate() float64 { return float64(o.messages) / o.accepted.Seconds() }

// drive sends the load and waits for its turns.
func (ld load) drive(ctx context.Context, sys system, l *ledger) (outcome, error) {
	senders, sending := errgroup.WithContext(ctx)
	sent := make([]time.Time, ld.messages())
	starts := make([]time.Duration, ld.conversations)
	for c, random := 1, rand.New(rand.NewPCG(1, 1)); c < len(starts); c++ {
		starts[c] = starts[c-1] + time.Duration(random.ExpFloat64()*float64(ld.stagger))
	}
	var taken atomic.Int64
	began := time.Now()
	for range ld.senders {
		senders.Go(func() error {
			for c := int(taken.Add(1) - 1); c < ld.conversations; c = int(taken.Add(1) - 1) {
				name := conversationName(ld.first + c)
				if ld.merged {
					name = conversationName(ld.first)
				}
				for f := range ld.fragments {
					time.Sleep(time.Until(began.Add(starts[c] + time.Duration(f)*ld.pause)))
					n := c*ld.fragments + f
					sent[n] = time.Now()
					if err := sys.Receive(sending, name, strconv.Itoa(n), text); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	if err := senders.Wait(); err != nil {
		return outcome{}, err
	}
	o := outcome{messages: len(sent), accepted: time.Since(began)}
	if err := l.wait(ctx); err != nil {
		return outcome{}, err
	}
	if err := sys.Settle(); err != nil {
		return outcome{}, err
	}
	o.finished = time.Since(began)
	if ld.merged {
		return o, nil // a turn may rightly start early, on the number of messages pending
	}

	// The window is counted from the call of Receive, so intake is part of lateness.
	late := make([]time.Duration, len(sent))
	for n, at := range sent {
		late[n] = l.turn(n).Sub(at) - ld.window
	}
	if least := slices.Min(late); least < 0 && ld.pause > 0 {
		return outcome{}, fmt.Errorf("a turn began %v early", -least)
	}
	var last []time.Duration
	for conversation := range slices.Chunk(late, ld.fragments) {
		last = append(last, conversation[ld.fragments-1])
	}
	slices.Sort(last)
	o.lateness = last[len(last)*99/100]
	return o, nil
}

// A ledger checks that each of a run's messages, whose ids are 0 to n-1, is
// handled exactly once.
type ledger struct {
	epoch  time.Time
	turns  []atomic.Int64 // when each message's turn began, since the epoch
	left   atomic.Int64
	strays atomic.Int64 // repeated or unknown
	done   chan struct{}
}

func newLedger(n int) *ledger {
	l := &ledger{epoch: time.Now(), turns: make([]atomic.Int64, n), done: make(chan struct{})}
	l.left.Store(int64(n))
	return l
}

// handled records that a turn which began at a time has answered messages.
func (l *ledger) handled(began time.Time, ids ...string) {
	for _, id := range ids {
		n, err := strconv.Atoi(id)
		if err != nil || n < 0 || n >= len(l.turns) || !l.turns[n].CompareAndSwap(0, int64(began.Sub(l.epoch))) {
			l.strays.Add(1)
		} else if l.left.Add(-1) == 0 {
			close(l.done)
		}
	}
}

func (l *ledger) turn(n int) time.Time { return l.epoch.Add(time.Duration(l.turns[n].Load())) }

// wait returns once every message is handled, or fails when progress stops.
func (l *ledger) wait(ctx context.Context) error {
	for {
		left := l.left.Load()
		select {
		case <-l.done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(30 * time.Second):
			if l.left.Load() == left {
				return fmt.Errorf("%d messages were never handled", left)
			}
		}
	}
}

// audit is for after the system has stopped.
func (l *ledger) audit() error {
	if left, strays := l.left.Load(), l.strays.Load(); left != 0 || strays != 0 {
		return fmt.Errorf("%d messages were not handled, and %d were repeated or unknown", left, strays)
	}
	return nil
}

// run starts a system, drives the load, stops the system and audits the run.
func (ld load) run(ctx context.Context, url string, start starter) (outcome, error) {
	l := newLedger(ld.messages())
	sys, err := start(ctx, url, ld.window, l)
	if err != nil {
		return outcome{}, err
	}
	o, err := ld.drive(ctx, sys, l)
	return o, errors.Join(err, sys.Close(), l.audit())
}
