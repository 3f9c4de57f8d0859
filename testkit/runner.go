package testkit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
	"github.com/turnkeep/turnkeep/testkit/internal/tape"
)

// Config says what a [Runner] tests, and how. It takes an Agent or a Definition.
type Config struct {
	// Agent is an agent written in Go. Tests may name only its Actions and the
	// built-in ones; without Actions they may name anything, except in a check
	// that a misspelt name would pass.
	Agent     agent.Agent
	Actions   []agent.Action
	TimeLimit time.Duration // of a run of Agent; 5 minutes by default

	// Definition is built with Host, as in production. Its documents, contacts
	// and variables are replaced by the sandbox's.
	Definition *definition.Definition
	Host       definition.Config

	// Tenant is the one whose credential the model uses.
	Tenant string

	// Judge grades judge checks. The default is the Definition's own model.
	Judge agent.Model

	Parallel  int   // conversations at once; 8 by default
	MaxTokens int64 // of all the Runner's runs together; 0 is no limit

	// Record gets the model exchanges of each test that reaches a verdict.
	// Replay answers in place of the model and the judge.
	Record, Replay *Recording

	// Progress is told of each test as it ends, one at a time.
	Progress func(TestResult)
}

// A Runner runs a suite against one agent. It is safe for concurrent use.
type Runner struct {
	cfg     Config
	suite   *script.Suite
	byName  map[string]int
	subject *subject
	slots   chan struct{} // one for each conversation under way
	tokens  tokenLimit

	progress sync.Mutex
}

// NewRunner checks that the agent can be tested and has the tools and actions
// that the suite names. Its errors wrap [agent.ErrInvalid].
func NewRunner(suite *Suite, cfg Config) (*Runner, error) {
	switch {
	case suite == nil:
		return nil, fmt.Errorf("%w: the suite is nil", agent.ErrInvalid)
	case (cfg.Agent == nil) == (cfg.Definition == nil):
		return nil, fmt.Errorf("%w: set either Agent or Definition", agent.ErrInvalid)
	case cfg.Parallel < 0 || cfg.MaxTokens < 0 || cfg.TimeLimit < 0:
		return nil, fmt.Errorf("%w: Parallel, MaxTokens or TimeLimit is negative, want a positive limit or 0 for the default", agent.ErrInvalid)
	case cfg.Record != nil && cfg.Replay != nil:
		return nil, fmt.Errorf("%w: set Record or Replay, not both", agent.ErrInvalid)
	}
	subject, err := newSubject(cfg)
	if err != nil {
		return nil, err
	}
	return newRunner(suite.script, subject, cfg)
}

func newRunner(suite *script.Suite, subject *subject, cfg Config) (*Runner, error) {
	if len(suite.Tests) == 0 {
		return nil, fmt.Errorf("%w: there are no tests to run", agent.ErrInvalid)
	}
	if err := subject.fit(suite); err != nil {
		return nil, err
	}
	r := &Runner{cfg: cfg, suite: suite, subject: subject, byName: map[string]int{}, slots: make(chan struct{}, cmp.Or(cfg.Parallel, 8))}
	r.tokens.most = cfg.MaxTokens
	for i, t := range suite.Tests {
		r.byName[t.Name] = i
	}
	return r, nil
}

// Run runs the named tests, or all if none is named. Tests that do not pass
// are no error: it fails only on an unknown name, when ctx ends, or if Progress
// panics.
func (r *Runner) Run(ctx context.Context, only ...string) (*Result, error) {
	tests, err := r.choose(only)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	result := &Result{
		Status: Passed, Total: len(tests), Tests: make([]TestResult, len(tests)),
		Partial: len(tests) < len(r.suite.Tests), Replayed: r.cfg.Replay != nil,
	}
	var next atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	for range min(cap(r.slots), len(tests)) {
		workers.Go(func() (err error) {
			for i := next.Add(1) - 1; i < int64(len(tests)) && err == nil; i = next.Add(1) - 1 {
				if result.Tests[i], err = r.test(ctx, tests[i], &r.tokens); err == nil {
					err = r.report(result.Tests[i])
				}
			}
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	for i := range result.Tests {
		result.Status = result.count(result.Status, &result.Tests[i])
		result.Usage = result.Usage.Add(result.Tests[i].Usage)
	}
	result.Seconds = time.Since(began).Seconds()
	return result, nil
}

// choose returns the named tests in the suite's order.
func (r *Runner) choose(only []string) ([]*script.Test, error) {
	if len(only) == 0 {
		return r.suite.Tests, nil
	}
	positions := make([]int, len(only))
	for i, name := range only {
		var ok bool
		if positions[i], ok = r.byName[name]; !ok {
			return nil, fmt.Errorf("%w: only: no test is named %q", agent.ErrInvalid, name)
		}
	}
	slices.Sort(positions)
	var tests []*script.Test
	for _, i := range slices.Compact(positions) {
		tests = append(tests, r.suite.Tests[i])
	}
	return tests, nil
}

func (r *Runner) report(t TestResult) (err error) {
	if r.cfg.Progress == nil {
		return nil
	}
	r.progress.Lock()
	defer r.progress.Unlock()
	defer contain.Panic(&err)
	r.cfg.Progress(t)
	return nil
}

// test runs all the repetitions of a test. It fails only when ctx ends.
func (r *Runner) test(ctx context.Context, test *script.Test, m meter) (TestResult, error) {
	began := time.Now()
	repetitions, tapes := make([]Repetition, test.Repeat), make([]tape.Tape, test.Repeat)
	used := make([]atomic.Bool, len(test.Mocks))
	repeat := func(n int) {
		select {
		case r.slots <- struct{}{}:
			defer func() { <-r.slots }()
			repetitions[n], tapes[n] = r.converse(ctx, test, n, m, used)
		case <-ctx.Done():
		}
	}
	var others sync.WaitGroup
	for n := 1; n < test.Repeat; n++ {
		others.Go(func() { repeat(n) })
	}
	repeat(0)
	others.Wait()
	if ctx.Err() != nil {
		return TestResult{}, context.Cause(ctx)
	}

	t := summarize(test.Name, repetitions)
	t.Seconds = time.Since(began).Seconds()
	if t.Status != Passed && t.Status != Failed {
		return t, nil
	}
	for i := range used {
		if !used[i].Load() {
			t.UnusedMocks = append(t.UnusedMocks, fmt.Sprintf("mocks[%d] (%s)", i, test.Mocks[i].Action))
		}
	}
	if r.cfg.Record != nil {
		r.cfg.Record.put(test.Name, tapes)
	}
	return t, nil
}
