package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
)

var errBroken = errors.New("broken")

// probe returns an action that counts its runs and answers with err.
func probe(a agent.Action, runs *atomic.Int64, err error) agent.Action {
	a.Run = func(context.Context, json.RawMessage) (json.RawMessage, error) {
		return fmt.Append(nil, runs.Add(1)), err
	}
	return a
}

// twice makes two attempts at one turn, and returns the second's error.
func twice(t *testing.T, f agent.Func) ([]string, error) {
	var c agenttest.Conversation
	_ = c.Say(t.Context(), f, "hi") // it may fail; the retry is what is tested
	err := c.Retry(t.Context(), f)
	return c.Sender.Texts(), err
}

func TestWhatARetryRunsAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		action  agent.Action
		err     error
		runs    int64
		unknown bool
	}{
		"a write":                       {runs: 1},
		"a read":                        {action: agent.Action{Class: agent.Read}, runs: 1},
		"a failed write":                {err: errBroken, runs: 1},
		"a failed read":                 {action: agent.Action{Class: agent.Read}, err: errBroken, runs: 2},
		"a write that was not sent":     {err: &agent.NotSentError{}, runs: 2},
		"a write that timed out":        {err: context.DeadlineExceeded, runs: 1, unknown: true},
		"a write whose answer was cut":  {err: io.ErrUnexpectedEOF, runs: 1, unknown: true},
		"an idempotent write, cut":      {action: agent.Action{Idempotent: true}, err: context.DeadlineExceeded, runs: 2},
		"a composite write that failed": {action: agent.Action{Composite: true}, err: errBroken, runs: 2},
	} {
		var runs atomic.Int64
		var results []string
		_, err := twice(t, func(ctx context.Context, turn *agent.Turn) error {
			_, err := turn.Call(ctx, probe(tc.action, &runs, tc.err), nil)
			results = append(results, fmt.Sprint(err))
			return err
		})
		if runs.Load() != tc.runs || errors.Is(err, agent.ErrUnknown) != tc.unknown || results[0] != results[1] {
			t.Errorf("%s: %d runs with the results %q, want %d alike and unknown=%v", name, runs.Load(), results, tc.runs, tc.unknown)
		}
	}
}

func TestWriteThatWasCutShortIsOwedEvenIfItsNextRunDoesNotLeave(t *testing.T) {
	var runs atomic.Int64
	var c agenttest.Conversation
	put := func(input string, err error) agent.Func {
		return func(ctx context.Context, turn *agent.Turn) error {
			_, err := turn.Call(ctx, probe(agent.Action{Idempotent: true}, &runs, err), json.RawMessage(input))
			return err
		}
	}
	_ = c.Say(t.Context(), put("1", context.DeadlineExceeded), "hi")
	_ = c.Retry(t.Context(), put("1", &agent.NotSentError{}))
	if err := c.Retry(t.Context(), put("2", nil)); !errors.Is(err, agent.ErrDiverged) || runs.Load() != 2 {
		t.Errorf("got %v after %d runs, want the reworded write refused", err, runs.Load())
	}
}

func TestBadEffectsAreRefused(t *testing.T) {
	huge := json.RawMessage(`"` + strings.Repeat("x", 2<<20) + `"`)
	answers := func(out json.RawMessage) agent.Action {
		return agent.Action{Run: func(context.Context, json.RawMessage) (json.RawMessage, error) { return out, nil }}
	}
	errOf := func(_ any, err error) error { return err }
	var c agenttest.Conversation
	err := c.Say(t.Context(), agent.Func(func(ctx context.Context, turn *agent.Turn) error {
		for want, err := range map[string]error{
			"no text":               turn.Reply(ctx, ""),
			"the key has 300 bytes": turn.Reply(ctx, "hi", agent.Key(strings.Repeat("k", 300))),
			"its own tenant":        errOf(turn.Send(ctx, agent.Message{Tenant: "other", Text: "hi"})),
			"is not JSON:":          errOf(turn.Call(ctx, answers(nil), []byte("{"))),
			"the input of":          errOf(turn.Call(ctx, answers(nil), huge)),
			"its result has":        errOf(turn.Call(ctx, answers(huge), nil)),
			"result is not JSON":    errOf(turn.Call(ctx, answers([]byte("1 2")), nil)),
			"needs a key":           errOf(turn.Remember(ctx, "", nil)),
			"not positive":          errOf(turn.History(ctx, 0)),
		} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		return nil
	}), "hi")
	if err != nil || len(c.Sender.Sent()) > 0 {
		t.Errorf("got %v and sent %q, want neither", err, c.Sender.Texts())
	}
}

func TestAWriteWithoutAnAnswerIsUnknown(t *testing.T) {
	for cause, want := range map[error]bool{
		&net.OpError{Op: "write", Err: syscall.EPIPE}:            true,
		&url.Error{Op: "Post", Err: errors.New("http2: GOAWAY")}: true,
		&url.Error{Op: "parse", Err: errors.New("invalid port")}: false,
		io.ErrUnexpectedEOF: true,
		errBroken:           false,
	} {
		var runs atomic.Int64
		var c agenttest.Conversation
		err := c.Say(t.Context(), agent.Func(func(ctx context.Context, turn *agent.Turn) error {
			_, err := turn.Call(ctx, probe(agent.Action{}, &runs, cause), nil)
			return err
		}), "hi")
		if err == nil || errors.Is(err, agent.ErrUnknown) != want {
			t.Errorf("after %v: got %v, want unknown to be %t", cause, err, want)
		}
	}
}

func TestLargeIntegersAreDifferentInputs(t *testing.T) {
	var runs atomic.Int64
	_, err := twice(t, func(ctx context.Context, turn *agent.Turn) error {
		_, err := turn.Call(ctx, probe(agent.Action{}, &runs, nil), fmt.Append(nil, 1<<53+turn.Attempt-1))
		return err
	})
	if !errors.Is(err, agent.ErrDiverged) || runs.Load() != 1 {
		t.Errorf("got %v after %d runs, want the second input refused as new", err, runs.Load())
	}
}

func TestHowARetryMayGoOn(t *testing.T) {
	for name, tc := range map[string]struct {
		retry agent.Func
		want  []string
		err   error
	}{
		"reworded": {
			retry: func(ctx context.Context, t *agent.Turn) error { return t.Reply(ctx, "hello") },
			want:  []string{"hi"}, err: agent.ErrDiverged,
		},
		"reworded under the same key": {
			retry: func(ctx context.Context, t *agent.Turn) error {
				return errors.Join(t.Reply(ctx, "hello", agent.Key("greeting")), t.Reply(ctx, "more"))
			},
			want: []string{"hi", "more"},
		},
		"acknowledged": {
			retry: func(ctx context.Context, t *agent.Turn) error {
				t.Acknowledge()
				return t.Reply(ctx, "after "+t.Earlier[0].Text)
			},
			want: []string{"hi", "after hi"},
		},
	} {
		sent, err := twice(t, func(ctx context.Context, turn *agent.Turn) error {
			if turn.Attempt > 1 {
				return tc.retry(ctx, turn)
			}
			return turn.Reply(ctx, "hi", agent.Key("greeting"))
		})
		if diff := cmp.Diff(tc.want, sent); diff != "" || !errors.Is(err, tc.err) {
			t.Errorf("%s: got %v, want %v; sent (-want +got):\n%s", name, err, tc.err, diff)
		}
	}
}

func TestSwallowedRefusalDoesNotPassForAnAnswer(t *testing.T) {
	var runs atomic.Int64
	_, err := twice(t, func(ctx context.Context, turn *agent.Turn) error {
		if turn.Attempt == 1 {
			_, err := turn.Call(ctx, probe(agent.Action{}, &runs, nil), nil)
			return err
		}
		_ = turn.Reply(ctx, "done") // the fault under test
		return nil
	})
	if !errors.Is(err, agent.ErrDiverged) {
		t.Errorf("got %v, want the attempt to fail", err)
	}
}

func TestEffectsInsideACallBelongToIt(t *testing.T) {
	var runs atomic.Int64
	tool := agent.Action{Name: "tool", Composite: true, Run: func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		return agent.Invoke(ctx, probe(agent.Action{Name: "step"}, &runs, nil), json.RawMessage(`"a header value"`))
	}}
	var earlier []agent.Entry
	sent, err := twice(t, func(ctx context.Context, turn *agent.Turn) error {
		first, err := turn.Call(ctx, tool, nil)
		if earlier = turn.Earlier; err != nil || turn.Attempt == 1 {
			return errBroken
		}
		second, err := turn.Call(ctx, tool, nil)
		return errors.Join(err, turn.Reply(ctx, fmt.Sprintf("%s %s", first, second)))
	})
	if diff := cmp.Diff([]string{"1 2"}, sent); diff != "" || err != nil {
		t.Errorf("%v; sent (-want +got):\n%s", err, diff)
	}
	if journal, _ := json.Marshal(earlier); len(earlier) != 2 || strings.Contains(string(journal), "header value") {
		t.Errorf("want the tool and its step, without the step's input: %s", journal)
	}
}

func TestConcurrentCallsWithOneKeyRunOnce(t *testing.T) {
	var runs atomic.Int64
	err := new(agenttest.Conversation).Say(t.Context(), agent.Func(func(ctx context.Context, turn *agent.Turn) error {
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(func() {
				if out, err := turn.Call(ctx, probe(agent.Action{}, &runs, nil), nil, agent.Key("k")); string(out) != "1" {
					t.Errorf("got %s and %v, want the first run's result", out, err)
				}
			})
		}
		wg.Wait()
		return nil
	}), "hi")
	if err != nil {
		t.Fatal(err)
	}
}

func TestTurnKeepsItsInterceptorsAndPrincipalOnAnyContext(t *testing.T) {
	owner := agent.Principal{Kind: agent.Person, Scopes: []string{"data:read"}}
	var caller agent.Principal
	ctx := agent.Intercept(t.Context(), func(ctx context.Context, _ *agent.Call, _ func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
		caller, _ = agent.PrincipalFrom(ctx)
		return nil, nil
	})
	var runs atomic.Int64
	err := new(agenttest.Conversation).Say(ctx, agent.Func(func(_ context.Context, turn *agent.Turn) error {
		_, err := turn.Call(agent.WithPrincipal(context.Background(), owner), probe(agent.Action{}, &runs, nil), nil)
		return err
	}), "hi")
	if diff := cmp.Diff(agent.Principal{Kind: agent.Automation}, caller); diff != "" || err != nil || runs.Load() != 0 {
		t.Errorf("%v after %d real runs; caller (-want +got):\n%s", err, runs.Load(), diff)
	}
}
