package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/contain"
	"github.com/turnkeep/turnkeep/internal/engine"
)

const (
	maxOutputText = 16 << 10
	lookUpRetry   = 30 * time.Second
)

// poll runs the tool of a watch that is due.
func (s *Service) poll(ctx context.Context, j *engine.Job) error {
	var claimed record
	if err := engine.Decode(j.Record, &claimed); err != nil {
		return err
	}
	settle := func(v verdict) error {
		return s.finish(j, &claimed, func(tx *engine.Tx, r *record) error { return s.apply(tx, r, v) })
	}
	// skip hands the monitor back unjudged, to be polled no sooner than after d.
	skip := func(d time.Duration) error {
		return s.finish(j, &claimed, func(tx *engine.Tx, r *record) error {
			if r.expired(tx.Now) {
				return s.end(tx, r, Expired, nil)
			}
			r.Tool.Next = max(r.Tool.Next, engine.InstantOf(tx.Now.Add(d)))
			r.save(tx)
			return nil
		})
	}
	if claimed.State != Armed || claimed.expired(j.Now) || j.Now.Before(claimed.Tool.Next.Time()) {
		return skip(0)
	}

	tool, err := s.current(ctx, &claimed)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case isOutage(err):
		s.config.Logger.WarnContext(ctx, "turnkeep: a poll is put off", "tenant", claimed.Tenant, "monitor", claimed.ID, "error", err)
		return skip(lookUpRetry)
	case err != nil:
		return settle(verdict{failure: err, final: true})
	}
	now, err := s.beginPoll(ctx, j)
	if err != nil {
		return err
	}
	if now.IsZero() {
		return skip(0)
	}
	result, err := ask(ctx, func(ctx context.Context) (Result, error) {
		return tool.Run(ctx, Poll{Ref: claimed.Ref, Contact: claimed.Tool.Contact, Now: now, Args: claimed.Tool.Args})
	})
	v := verdict{failure: err}
	if err == nil {
		v = s.judgeResult(ctx, claimed.Condition, result, now)
	}
	if ctx.Err() != nil || isOutage(v.failure) {
		return skip(0)
	}
	return settle(v)
}

// beginPoll books the poll after this one before this one runs, so that not
// even a crash brings two closer. It returns the time, or zero if the monitor
// has ended.
func (s *Service) beginPoll(ctx context.Context, j *engine.Job) (time.Time, error) {
	return engine.Update(ctx, s.db, j.On(), func(tx *engine.Tx) (time.Time, error) {
		var r record
		if err := j.Fence(tx); err != nil || !tx.Get(j.Key, &r) || r.State != Armed {
			return time.Time{}, err
		}
		// Up to a tenth later spreads polls out. A hash keeps replays repeatable.
		h := fnv.New32a()
		fmt.Fprint(h, tx.Now.Unix(), r.ID)
		jitter := time.Duration(int64(h.Sum32())%(r.Tool.Seconds/10)) * time.Second
		r.Tool.Next = engine.InstantOf(tx.Now.Add(r.Tool.interval() + jitter))
		tx.Put(j.Key, &r)
		return tx.Now, nil
	})
}

// A stepView is all that a condition sees of a step.
type stepView struct {
	OK     bool    `json:"ok"`
	Status *int    `json:"status"`
	Error  *string `json:"error"`
}

func (s *Service) judgeResult(ctx context.Context, condition string, result Result, now time.Time) verdict {
	steps := make([]stepView, len(result.Steps))
	healthy, completed := true, false
	var firstErr error
	for i, step := range result.Steps {
		steps[i].OK = step.Err == nil && (step.Status == 0 || step.Status/100 == 2)
		if step.Status != 0 {
			steps[i].Status = new(step.Status)
		}
		if step.Err != nil {
			steps[i].Error = new(contain.Text(step.Err))
		}
		healthy, completed, firstErr = healthy && steps[i].OK, completed || step.Err == nil, cmp.Or(firstErr, step.Err)
	}
	if firstErr != nil && !completed {
		return verdict{failure: fmt.Errorf("no step completed: %w", firstErr)}
	}
	if result.OutputErr != nil && healthy {
		return verdict{failure: fmt.Errorf("output.main: %w", result.OutputErr)}
	}
	if result.OutputErr != nil || len(result.Output) == 0 {
		result.Output = json.RawMessage("null")
	}
	vars, err := outputVars(result.Output)
	if err != nil {
		return verdict{failure: fmt.Errorf("output.main: %w", err)}
	}
	vars["steps"], vars["now"] = steps, now

	v := evaluate(ctx, s.toolEnv, condition, vars)
	if v.met {
		v.snapshot = snapshotOf(struct {
			Output json.RawMessage `json:"output"`
			Steps  []stepView      `json:"steps"`
		}{result.Output, steps})
	} else if !healthy {
		v.failure = nil // an error page lacks the fields that the condition reads
	}
	return v
}

// outputVars returns the three views that a condition has of a tool's output.
func outputVars(raw json.RawMessage) (celenv.Vars, error) {
	output, err := celenv.Parse(raw)
	if err != nil {
		return nil, err
	}
	var text string // of null, empty
	var data celenv.Value
	if json.Unmarshal(raw, &text) != nil {
		if text = string(raw); isCollection(raw) {
			data = output
		}
	} else if inner := json.RawMessage(text); isCollection(inner) {
		if parsed, err := celenv.Parse(inner); err == nil {
			data = parsed
		}
	}
	return celenv.Vars{"output": output, "outputText": cut(text, maxOutputText), "data": data}, nil
}

func isCollection(raw json.RawMessage) bool {
	kind := jsontext.Value(raw).Kind()
	return kind == '{' || kind == '['
}
