package appaction

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/shape"
	"github.com/turnkeep/turnkeep/internal/contain"
)

// The execution's output is its result inside this, which tells it from a mock's.
const resultPrefix, resultSuffix = `{"turnkeep.result":`, `}`

// execute invokes the action, so that a turn journals and holds it and a test
// can mock it.
func (c *call) execute(ctx context.Context) (Result, error) {
	target, ran := c.target, false
	if !target.Composite { // else each of its own effects is journalled
		target.Run = func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
			ran = true
			return c.logged(ctx, input)
		}
	}
	out, err := agent.Invoke(ctx, target, c.input, agent.Key("run"))
	_, notSent := errors.AsType[*agent.NotSentError](err)
	if notSent && c.asks {
		c.giveBack(ctx)
	}
	_, isRefusal := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		return c.unwrap(out), nil
	case errors.Is(err, agent.ErrUnknown) && c.writes():
		if !ran && !target.Composite {
			return c.recoverLost(ctx)
		}
		return resultOf(StatusUnknown), nil
	case isRefusal || endsAttempt(err):
		return Result{}, err
	case ctx.Err() != nil:
		return Result{}, context.Cause(ctx)
	case errors.Is(err, ErrReconnect):
		return resultOf(StatusReconnect), nil
	case notSent || !c.writes() && interrupted(err):
		return resultOf(StatusTryAgain), nil
	}
	return c.failed(err.Error()), nil
}

func endsAttempt(err error) bool {
	return isAny(err, agent.ErrHeld, agent.ErrFenced, agent.ErrDiverged, agent.ErrUnavailable, agent.ErrConflict)
}

func isAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}

func (c *call) unwrap(out json.RawMessage) Result {
	var r Result
	if inner, ok := bytes.CutPrefix(out, []byte(resultPrefix)); ok && json.Unmarshal(bytes.TrimSuffix(inner, []byte(resultSuffix)), &r) == nil {
		return r
	}
	return c.done(out)
}

func (c *call) done(out []byte) Result {
	r := Result{Status: StatusDone}
	switch {
	case c.form != nil:
		return r.withData(out, c.form.selection, c.form.Result.MaxChars)
	case c.target.Run != nil && json.Valid(out):
		r.Data = out // of the host's own action
		return r
	}
	return r.withData(out, nil, defaultChars)
}

func (c *call) failed(text string) Result {
	limit := defaultChars
	if c.form != nil {
		limit = c.form.Result.MaxChars
	}
	quoted, _ := json.Marshal(text) // a string always encodes
	return resultOf(StatusFailed).withData(quoted, nil, limit)
}

// logged is the real execution, between the two records of the run log. What
// it returns is journalled, so it is shaped already.
func (c *call) logged(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
	if c.sandboxed && c.form != nil {
		return nil, errors.New("in a test, " + c.target.Name + " needs a mock")
	}
	run, connection, err := c.begin(ctx, input)
	if err != nil {
		return nil, &agent.NotSentError{Err: err}
	}
	bounded, cancel := context.WithTimeout(ctx, c.svc.cfg.Timeout)
	defer cancel()
	began := time.Now()
	var out json.RawMessage
	err = contain.Call(func() (err error) {
		out, err = c.perform(bounded, connection, input)
		return err
	})
	end := ending{status: StatusDone, took: time.Since(began)}
	if err != nil {
		failure := c.classify(err, bounded.Err() != nil)
		end.status, end.problem, err = failure.status, failure.text, failure
		if errors.Is(err, ErrReconnect) {
			end.expired = &connection
		}
	}
	c.finish(run, end)
	if err != nil {
		return nil, err
	}
	return json.RawMessage(resultPrefix + c.done(out).Text() + resultSuffix), nil
}

// A failure is an action's error without secrets, and with only the cause that
// callers and the journal should act on.
type failure struct {
	status Status
	text   string
	cause  error
}

func (f *failure) Error() string { return f.text }

func (f *failure) Unwrap() error { return f.cause }

func (c *call) classify(err error, late bool) *failure {
	f := &failure{status: StatusFailed}
	f.text, _ = shape.Scrub(err.Error(), shape.MaxText)
	_, notSent := errors.AsType[*agent.NotSentError](err)
	_, panicked := errors.AsType[*contain.PanicError](err)
	switch lost := late || interrupted(err); {
	case errors.Is(err, agent.ErrUnknown) && c.writes():
		f.status, f.cause = StatusUnknown, agent.ErrUnknown
	case errors.Is(err, ErrReconnect):
		f.cause = &agent.NotSentError{Err: ErrReconnect}
	case notSent || lost && !c.writes():
		f.cause = &agent.NotSentError{}
	case (lost || panicked) && c.writes():
		f.status, f.cause = StatusUnknown, agent.ErrUnknown
	}
	return f
}

// interrupted reports whether err came in place of the app's answer.
func interrupted(err error) bool {
	return contain.Unanswered(err) || isAny(err, agent.ErrUnknown, agent.ErrUnavailable, agent.ErrFenced)
}
