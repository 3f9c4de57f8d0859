package gotest_test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/testkit"
	"github.com/turnkeep/turnkeep/testkit/gotest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// TestChild is the user's test, which the others run in a process of its own.
func TestChild(t *testing.T) {
	var together sync.WaitGroup
	var ended atomic.Int64
	file, mode := "testdata/echo.yaml", os.Getenv("GOTEST_MODE")
	switch mode {
	case "":
		t.Skip("run by TestRun")
	case "together":
		together.Add(3)
	case "malformed":
		file = "gotest.go"
	}
	gotest.Run(t, file, testkit.Config{
		Progress: func(testkit.TestResult) { ended.Add(1) },
		Agent: agent.Func(func(ctx context.Context, turn *agent.Turn) error {
			text := turn.Fragments[0].Text
			switch {
			case mode == "together":
				together.Done()
				together.Wait()
			case mode == "rude" && text == "thanks":
				text = "Whatever."
			case mode == "outage" && text == "bye":
				return &agent.ModelError{Kind: agent.ErrModelOutage}
			}
			return turn.Reply(ctx, text)
		}),
	})
	t.Logf("%d had ended", ended.Load())
}

func TestRun(t *testing.T) {
	for _, c := range []struct {
		mode, run string
		passes    bool
		want      []string
	}{
		{"together", "", true, []string{"--- PASS: TestChild/greets", "--- PASS: TestChild/leaves", "reply      hello", "3 had ended"}},
		{"rude", "", false, []string{"--- FAIL: TestChild/thanks", "--- PASS: TestChild/greets", `actual   "Whatever."`}},
		{"rude", "/greets", true, []string{"1 had ended"}},
		{"outage", "", false, []string{"--- FAIL: TestChild/leaves", "COULD NOT RUN leaves"}},
		{"malformed", "", false, []string{"gotest.go:\n", "line 1"}},
	} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.parallel=1", "-test.timeout=2m", "-test.run=^TestChild$"+c.run)
		cmd.Env = append(os.Environ(), "GOTEST_MODE="+c.mode, "GORACE=atexit_sleep_ms=0")
		out, err := cmd.CombinedOutput()
		for _, want := range c.want {
			if (err == nil) != c.passes || !strings.Contains(string(out), want) {
				t.Errorf("%s%s: got %v, want %q in\n%s", c.mode, c.run, err, want, out)
			}
		}
	}
}
