package testkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// maxStarts keeps a test that kills its process from doing so for ever.
const maxStarts = 3

// A task is a job in this process. It is the [meter] of the job's test.
type task struct {
	svc *Service
	job *engine.Job
	ref runRef
}

// work runs one test of a run.
func (s *Service) work(ctx context.Context, j *engine.Job) error {
	var todo job
	if err := engine.Decode(j.Record, &todo); err != nil {
		return err
	}
	t := task{s, j, runRef{j.Tenant(), todo.Agent, todo.Run}}
	starts := todo.Starts
	err := s.db.Do(ctx, t.on(), t.change(func(tx *engine.Tx, r *runRecord, todo *job) error {
		r.Status, todo.Starts = Running, starts+1
		return j.Fence(tx)
	}))
	if err != nil {
		return err
	}
	result, err := t.run(ctx, todo)
	if errors.Is(err, engine.ErrShutdown) {
		return s.db.Do(j.Settle(), t.on(), t.change(func(tx *engine.Tx, _ *runRecord, todo *job) error {
			todo.Starts = starts
			err := j.Release(tx)
			tx.Schedule(j.Key, queue, tx.Now)
			return err
		}))
	}
	if err != nil {
		return err
	}
	return t.finish(result)
}

func (t task) on() engine.On {
	on := t.ref.on(t.job.Key)
	on.Persist = true
	return on
}

// change returns a transition that lets f edit the run and the job. After a
// cancellation there is no job to keep.
func (t task) change(f func(*engine.Tx, *runRecord, *job) error) func(*engine.Tx) error {
	return func(tx *engine.Tx) error {
		var r runRecord
		var todo job
		open := tx.Get(t.job.Key, &todo)
		if !tx.Get(t.ref.key(), &r) {
			return agent.ErrFenced
		}
		err := f(tx, &r, &todo)
		if tx.Put(t.ref.key(), r); open {
			tx.Put(t.job.Key, todo)
		}
		return err
	}
}

func (t task) run(ctx context.Context, todo job) (TestResult, error) {
	p, err := t.svc.load(ctx, t.ref)
	if errors.Is(err, agent.ErrInvalid) {
		// This replica lacks something that the one which started the run had.
		return TestResult{Name: fmt.Sprintf("test %d", todo.Test+1), Status: CouldNotRun, Reason: cut(err.Error())}, nil
	} else if err != nil {
		return TestResult{}, err
	}
	test := p.tests[todo.Test]
	if todo.Starts >= maxStarts {
		reason := fmt.Sprintf("the test was interrupted %d times", todo.Starts)
		return TestResult{Name: test.Name, Status: CouldNotRun, Reason: reason, Repeat: test.Repeat}, nil
	}
	return p.runner.test(ctx, test, t)
}

// finish stores a test's result, and then queues the next test or ends the run.
func (t task) finish(result TestResult) error {
	s, ref := t.svc, t.ref
	encoded, err := json.Marshal(result)
	if err != nil {
		return err
	}
	return s.db.Do(t.job.Settle(), t.on(), func(tx *engine.Tx) error {
		var r runRecord
		var done job
		if err := t.job.Fence(tx); err != nil || !tx.Get(t.job.Key, &done) || !tx.Get(ref.key(), &r) {
			return agent.ErrFenced
		}
		tx.Delete(t.job.Key)
		r.Open = slices.DeleteFunc(r.Open, func(test int) bool { return test == done.Test })

		kept := result
		kept.Usage = done.Usage
		if r.Bytes += len(encoded); r.Bytes > s.cfg.MaxResultBytes {
			kept.Repetitions, kept.UnusedMocks, kept.Truncated = nil, nil, true
		}
		tx.Create(ref.resultKey(done.Test), kept)
		tx.Expire(ref.resultKey(done.Test), s.expiry(&r))

		r.Verdict = r.count(r.Verdict, &kept)
		if kept.Status == Failed && !r.Partial {
			// Now and not at the end, or cancelling the run would save the pass.
			tx.Delete(passKey(ref.tenant, ref.agent, r.ContentHash))
		}
		if r.Stopped = r.Stopped || kept.Status == OutOfBudget; !r.Stopped && r.Next < r.Total {
			r.openNext(tx, ref)
		}
		if len(r.Open) == 0 {
			s.end(tx, ref, &r, r.Verdict)
		} else {
			tx.Put(ref.key(), r)
		}
		return nil
	})
}

func (t task) admit(ctx context.Context) error {
	run, err := t.svc.read(ctx, t.ref)
	switch {
	case err != nil:
		return err
	case !run.EndedAt.IsZero():
		return errors.New("the run was cancelled")
	}
	if err := within(run.Usage.Total(), t.svc.cfg.MaxTokens); err != nil {
		return err
	}
	return t.svc.afford(ctx, t.ref.tenant)
}

// spend needs no lease: tokens are gone whatever becomes of the attempt.
func (t task) spend(_ context.Context, used agent.Usage) error {
	ctx, on := t.job.Settle(), t.on()
	on.Once = true
	var charged error
	if budget := t.svc.cfg.Budget; budget != nil {
		charged = contain.Call(func() error { return budget.Spend(ctx, t.ref.tenant, used) })
	}
	return errors.Join(charged, t.svc.db.Do(ctx, on, t.change(func(_ *engine.Tx, r *runRecord, todo *job) error {
		r.Usage, todo.Usage = r.Usage.Add(used), todo.Usage.Add(used)
		return nil
	})))
}

// afford fails with a [*halt] if the tenant has no tokens left.
func (s *Service) afford(ctx context.Context, tenant string) (err error) {
	if s.cfg.Budget == nil {
		return nil
	}
	defer contain.Panic(&err)
	left, err := s.cfg.Budget.Remaining(ctx, tenant)
	if err == nil && left <= 0 {
		return &halt{OutOfBudget, "the tenant has no tokens left for tests"}
	}
	return err
}
