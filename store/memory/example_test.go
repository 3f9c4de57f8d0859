package memory_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/memory"
)

// On a manual clock, a record falls due when the test says so.
func Example() {
	ctx := context.Background()
	clk := clock.NewManual(time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC))
	db := memory.New(memory.Options{Clock: clk})

	reminder := store.Record{Key: "reminder", Due: store.Due{Queue: "work", At: clk.Now().Add(time.Hour)}}
	if _, err := db.Commit(ctx, []store.Tx{{{Kind: store.Put, Record: reminder}}}); err != nil {
		log.Fatal(err)
	}
	for range 2 {
		claimed, err := db.Claim(ctx, store.Claim{Queue: "work", Limit: 10, Lease: time.Minute})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(claimed.Records), "claimed, next at", claimed.Next.Format(time.Kitchen))
		clk.Advance(time.Hour)
	}
	// Output:
	// 0 claimed, next at 10:00AM
	// 1 claimed, next at 10:01AM
}
