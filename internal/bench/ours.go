package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/postgres"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

type closingStore interface {
	store.Store
	io.Closer
}

type opener func(ctx context.Context, address string) (closingStore, error)

func openPostgres(ctx context.Context, url string) (closingStore, error) {
	return postgres.Open(ctx, url)
}

func openSQLite(ctx context.Context, path string) (closingStore, error) {
	return sqlite.Open(ctx, path)
}

// ours is turnkeep as a host runs it, with every default but the window.
type ours struct {
	store   closingStore
	runtime *turnkeep.Runtime
	stop    func() error
}

func newOurs(ctx context.Context, open opener, address string, window time.Duration, respond func(*agent.Turn)) (*ours, error) {
	s, err := open(ctx, address)
	if err != nil {
		return nil, err
	}
	rt, err := turnkeep.New(s, turnkeep.Config{
		Agent: agent.Func(func(_ context.Context, t *agent.Turn) error {
			respond(t)
			return nil
		}),
		Sender:  new(agenttest.Sender),
		Channel: debounce.Channel{Window: &window},
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return &ours{store: s, runtime: rt, stop: func() error { return nil }}, nil
}

func (o *ours) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- o.runtime.Run(ctx) }()
	o.stop = sync.OnceValue(func() error {
		cancel()
		return <-stopped
	})
}

func startOurs(ctx context.Context, url string, window time.Duration, l *ledger) (system, error) {
	return startOursOn(ctx, openPostgres, url, window, l)
}

func startOursOn(ctx context.Context, open opener, url string, window time.Duration, l *ledger) (system, error) {
	o, err := newOurs(ctx, open, url, window, func(t *agent.Turn) {
		began := time.Now()
		for i := range t.Fragments {
			l.handled(began, t.Fragments[i].ID)
		}
	})
	if err != nil {
		return nil, err
	}
	o.start(ctx)
	return o, nil
}

// Receive delivers again, as a provider would, while a conversation is full.
func (o *ours) Receive(ctx context.Context, conversation, id, text string) error {
	for {
		err := o.runtime.Receive(ctx, agent.Message{Conversation: conversation, ID: id, Text: text})
		if !errors.Is(err, agent.ErrLimit) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// Settle stops the runtime, because Run returns once its turns have committed.
func (o *ours) Settle() error { return o.stop() }

func (o *ours) Close() error { return errors.Join(o.stop(), o.store.Close()) }

func wakeOurs(open opener) waker {
	return func(ctx context.Context, address string, l *ledger, timed stopwatch) (err error) {
		o, err := newOurs(ctx, open, address, 0, func(t *agent.Turn) {
			for range t.Fragments {
				l.handled(time.Now(), t.Conversation)
			}
		})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, o.Close()) }()

		const perTenant = 50 // the default limit
		var arming errgroup.Group
		arming.SetLimit(256)
		for n := range l.turns {
			arming.Go(func() error {
				ref := agent.Ref{Tenant: fmt.Sprint("tenant-", n%(len(l.turns)/perTenant)), Conversation: strconv.Itoa(n)}
				_, err := o.runtime.Monitors.Arm(ctx, monitor.Watch{Ref: ref, Type: monitor.TimeWatch, Delay: time.Second, Note: note})
				return err
			})
		}
		if err := arming.Wait(); err != nil {
			return err
		}
		time.Sleep(time.Second)

		return timed(func() error {
			o.start(ctx)
			return errors.Join(l.wait(ctx), o.Settle())
		})
	}
}
