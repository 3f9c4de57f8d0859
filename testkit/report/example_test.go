package report_test

import (
	"context"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/report"
)

// Print each test as it ends.
func ExampleBrief() {
	suite, err := testkit.Parse([]byte(`[{name: greets, repeat: 3, turns: [{user: Hi}]}]`))
	if err != nil {
		log.Fatal(err)
	}
	runner, err := testkit.NewRunner(suite, testkit.Config{
		Agent:    agent.Func(func(ctx context.Context, t *agent.Turn) error { return t.Reply(ctx, "Hello.") }),
		Progress: func(t testkit.TestResult) { fmt.Print(report.Brief(t)) },
	})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := runner.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: PASSED greets (3 of 3 repetitions passed, 0 tokens)
}
