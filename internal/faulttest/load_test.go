//go:build unix

package faulttest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/monitor"
)

const (
	senders         = 32
	activeAtOnce    = 40 // conversations
	perConversation = 10 // messages
)

var tenants = [...]string{"", "acme", "globex"}

// A load is the contacts' messages and the host's monitors. What its nth
// message does follows from n and the seed alone.
type load struct {
	fleet *fleet
	seed  uint64

	begun, redelivered atomic.Int64

	mu       sync.Mutex
	accepted map[agent.Ref][]string // the ids of messages
	monitors map[id]monitor.State   // as a cancellation answered, else Fired
}

// wave sends n messages.
func (l *load) wave(ctx context.Context, n int) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(senders)
	for range n {
		g.Go(func() error { return l.next(ctx) })
	}
	return g.Wait()
}

// next sends a message, perhaps twice at once, and perhaps arms a monitor.
func (l *load) next(ctx context.Context) error {
	n := l.begun.Add(1)
	random := rand.New(rand.NewPCG(l.seed, uint64(n)))
	c := n/(activeAtOnce*perConversation)*activeAtOnce + n%activeAtOnce
	m := agent.Message{Tenant: tenants[c%int64(len(tenants))], Conversation: fmt.Sprint("chat-", c), ID: fmt.Sprint("message-", n), Text: "Hello?"}
	time.Sleep(time.Duration(random.Int64N(int64(40 * time.Millisecond)))) // some fall in a window, some in a turn

	var g errgroup.Group
	receive := func() error {
		_, err := deliver[struct{}](ctx, l.fleet, "Receive", m)
		return err
	}
	g.Go(receive)
	if random.IntN(5) == 0 {
		l.redelivered.Add(1)
		g.Go(receive)
	}
	if random.IntN(10) == 0 {
		g.Go(func() error { return l.watch(ctx, m, random) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepted[m.Ref()] = append(l.accepted[m.Ref()], m.ID)
	return nil
}

// watch arms a monitor, and perhaps cancels it about when it fires.
func (l *load) watch(ctx context.Context, m agent.Message, random *rand.Rand) error {
	w := monitor.Watch{Ref: m.Ref(), Key: m.ID, Type: monitor.DocumentWatch, ItemType: "ct:order", ItemID: fmt.Sprint(random.IntN(5)), Condition: "doc.ready"}
	cancel := random.IntN(3) == 0
	if random.IntN(4) > 0 {
		w = monitor.Watch{Ref: m.Ref(), Key: m.ID, Type: monitor.TimeWatch, Delay: time.Duration(1+random.IntN(800)) * time.Millisecond}
		if cancel {
			w.Delay /= 20
		}
	}
	receipt, err := deliver[monitor.Receipt](ctx, l.fleet, "Arm", w)
	if err != nil {
		return err
	}
	state := monitor.Fired
	if cancel {
		time.Sleep(w.Delay * time.Duration(random.IntN(150)) / 100)
		if state, err = deliver[monitor.State](ctx, l.fleet, "Cancel", monitor.Monitor{Tenant: m.Tenant, ID: receipt.ID}); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.monitors[id{m.Ref(), receipt.ID}] = state
	return nil
}
