package loop_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store/memory"
)

// BenchmarkTurn times a message from intake to its finished turn, through
// debounce and the memory store, with a model that costs next to nothing. A
// turn reads at most HistoryEntries, however many are stored.
func BenchmarkTurn(b *testing.B) {
	for _, window := range []int{10, 200} {
		for _, stored := range []int{10, 1000, 10_000} {
			b.Run(fmt.Sprintf("window=%d/stored=%d", window, stored), func(b *testing.B) { benchmarkTurn(b, window, stored) })
		}
	}
}

func benchmarkTurn(b *testing.B, window, stored int) {
	b.Helper()
	ctx, replies := b.Context(), 0
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	chats, err := debounce.New(memory.New(), debounce.Config{
		Agent:   build(b, loop.Config{Model: script(scripted.Say("It left the warehouse this morning.")), HistoryEntries: window}),
		Sender:  agent.SenderFunc(func(context.Context, agent.Outgoing) ([]string, error) { replies++; return nil, nil }),
		Channel: debounce.Channel{Window: new(time.Duration(0))},
		Limits:  debounce.Limits{MaxTurns: math.MaxInt},
	})
	must(err)
	m := agent.Message{Text: "Could you tell me where my order is?"}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i%stored == 0 || stored <= 10 { // a fresh conversation keeps the size near the stated one
			b.StopTimer()
			m.Conversation = fmt.Sprint(i)
			for n := range stored {
				old := m
				old.ID, old.Author = fmt.Sprint(n), []agent.Author{agent.FromContact, agent.FromAgent}[n%2]
				must(chats.Import(ctx, old))
			}
			b.StartTimer()
		}
		must(chats.Receive(ctx, m))
		_, err := chats.RunDue(ctx)
		must(err)
	}
	if replies != b.N {
		b.Fatalf("%d replies in %d turns", replies, b.N)
	}
}
