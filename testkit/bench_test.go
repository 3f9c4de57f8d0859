package testkit_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/testkit"
)

func benchmark(b *testing.B, cfg testkit.Config, tests string) {
	runner := must(testkit.NewRunner(must(testkit.Parse([]byte(tests))), cfg))
	b.ReportAllocs()
	for b.Loop() {
		if result := must(runner.Run(b.Context())); result.Status != testkit.Passed {
			b.Fatal(result.Reason)
		}
	}
}

// threeTurns has a plain reply, a tool with a mocked request, and a plain reply.
func threeTurns(tests int) string {
	return strings.ReplaceAll(greetings(tests, `{user: hi, expect: {reply_match: [hi]}},
		{user: free, expect: {tools_required: [slots], effects: [{action: actions/network/http/request/send, match: [slots]}]}},
		{user: thanks, expect: {replies: {max: 1}}}`), "turns:", "mocks: ["+httpMock+"], turns:")
}

// One operation is a whole suite on a scripted model.
func BenchmarkThreeTurnTests(b *testing.B) {
	for _, tests := range []int{1, 1000} {
		b.Run(fmt.Sprint(tests), func(b *testing.B) { benchmark(b, defined(clinic, clinicModel), threeTurns(tests)) })
	}
}

// The wait ends in a monitor's wake, and the agent's answer to it.
func BenchmarkWait24Hours(b *testing.B) {
	benchmark(b, doing("{action: actions/monitors/create, input: {watchType: time, delayMinutes: 1440}}"),
		"[{name: t, monitors: live, turns: [{user: hi}, {wait: 24h, expect: {reply_match: [Woken]}}]}]")
}

// 32 tests ask a model that takes 200 ms, once each.
func BenchmarkSlowModel(b *testing.B) {
	for _, parallel := range []int{1, 4, 8, 32} {
		b.Run(fmt.Sprint("parallel=", parallel), func(b *testing.B) {
			cfg := defined(clinic, slow(200*time.Millisecond))
			cfg.Parallel = parallel
			benchmark(b, cfg, greetings(32, "{user: hi}"))
		})
	}
}

func BenchmarkParse(b *testing.B) {
	for _, tests := range []int{1, 1000} {
		b.Run(fmt.Sprint(tests), func(b *testing.B) {
			data := []byte(threeTurns(tests))
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				must(testkit.Parse(data))
			}
		})
	}
}
