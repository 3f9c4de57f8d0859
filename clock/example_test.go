package clock_test

import (
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/clock"
)

func ExampleManual() {
	clk := clock.NewManual(time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC))
	clk.At(clk.Now().Add(time.Minute), func() { fmt.Println("timer at", clk.Now().Format(time.TimeOnly)) })
	clk.Advance(time.Hour)
	fmt.Println("now", clk.Now().Format(time.TimeOnly))
	// Output:
	// timer at 09:01:00
	// now 10:00:00
}
