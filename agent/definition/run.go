package definition

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/contain"
)

// A StepResult is how one step went.
type StepResult struct {
	Completed bool            // the action answered, whatever its status
	Status    int             // the HTTP status in that answer, or 0
	Output    json.RawMessage // the answer
	Err       error           // why it did not complete
}

// OK reports whether the step completed, with a 2xx status if it has one.
func (r StepResult) OK() bool { return r.Completed && (r.Status == 0 || r.Status/100 == 2) }

var errNotRun = errors.New("not run, because an earlier step failed")

// A sequence is a list of steps. It is the one executor, under turns, polls and
// a host's own workflows.
type sequence struct {
	steps []step
	log   logger
}

func (s sequence) infos() []StepInfo {
	var infos []StepInfo
	for _, step := range s.steps {
		infos = append(infos, step.StepInfo)
	}
	return infos
}

func (s sequence) readOnly() bool {
	return !slices.ContainsFunc(s.steps, func(s step) bool { return !s.Class.ReadOnly() })
}

// An execution is one run of a sequence.
type execution struct {
	scope   action.Scope
	vars    celenv.Vars
	results []StepResult
	parsed  []*celenv.Value // of the results that an expression has read
}

// policy says how a sequence runs.
type policy struct {
	// keyed identifies a step by its position, so that a retry finds it even if
	// its input has changed since. The sequence needs a scope of its own for that.
	keyed bool

	// persist carries on after a step has failed.
	persist bool
}

func (s sequence) run(ctx context.Context, args json.RawMessage, how policy) *execution {
	x := newExecution(ctx, args, len(s.steps))
	for i := range s.steps {
		result := StepResult{Err: errNotRun}
		if i == 0 || x.results[i-1].Completed || how.persist {
			var opts []agent.EffectOption
			if how.keyed {
				opts = append(opts, agent.Key("step "+strconv.Itoa(i)))
			}
			start := time.Now()
			result = x.perform(ctx, &s.steps[i], opts)
			s.log.step(ctx, x.scope, &s.steps[i], result, time.Since(start))
		}
		x.results = append(x.results, result)
	}
	return x
}

func newExecution(ctx context.Context, args json.RawMessage, steps int) *execution {
	x := &execution{scope: action.ScopeFrom(ctx), parsed: make([]*celenv.Value, steps)}
	if x.scope.Now.IsZero() {
		x.scope.Now = time.Now()
	}
	contact := x.scope.Contact
	conversation := map[string]any{"id": x.scope.Conversation, "tenant": x.scope.Tenant, "channel": "", "timeZone": "UTC", "text": ""}
	if t := agent.TurnFrom(ctx); t != nil {
		conversation["channel"] = string(cmp.Or(t.Channel, agent.ChannelMessaging))
		conversation["timeZone"], conversation["text"] = t.Location.String(), t.Text()
	}
	parsed, _ := celenv.Parse(args) // they were validated
	x.vars = celenv.Vars{
		"args":         parsed,
		"contact":      map[string]any{"id": contact.ID, "name": contact.Name, "phone": contact.Phone, "email": contact.Email, "attributes": contact.Attributes},
		"conversation": conversation,
		"now":          x.scope.Now.UTC(),
		stepFunction:   celenv.Func(x.step),
	}
	return x
}

// step implements workflow.step(N).
func (x *execution) step(args []any) (any, error) {
	i, err := stepIndex(args[0], len(x.results))
	if err != nil {
		return nil, err
	}
	if r := x.results[i]; !r.Completed {
		return map[string]any{"error": contain.Text(r.Err)}, nil
	}
	if x.parsed[i] == nil {
		v, err := celenv.Parse(x.results[i].Output)
		if err != nil {
			return nil, err
		}
		x.parsed[i] = &v
	}
	return *x.parsed[i], nil
}

func (x *execution) perform(ctx context.Context, s *step, opts []agent.EffectOption) StepResult {
	// A turn decides by itself what may still begin.
	if ctx.Err() != nil && agent.TurnFrom(ctx) == nil {
		return StepResult{Err: context.Cause(ctx)}
	}
	input, err := s.input.render(ctx, x.vars)
	if err == nil && s.schema != nil && len(s.input.holes) > 0 {
		err = s.schema.Validate(input)
	}
	if err != nil {
		return StepResult{Err: err}
	}
	scope := x.scope
	scope.Credential = s.credential
	out, err := agent.Invoke(action.WithScope(ctx, scope), s.action, input, opts...)
	if err != nil {
		return StepResult{Err: err}
	}
	return StepResult{Completed: true, Status: httpStatus(out), Output: out}
}

// failure returns the error of the first step that failed, and says what had
// been changed by then, so that nobody starts over blindly.
func (x *execution) failure(s sequence) error {
	for i, r := range x.results {
		if !r.Completed {
			return fmt.Errorf("step %d (%s) failed%s: %w", i, s.steps[i].Action, x.changes(s), r.Err)
		}
	}
	return nil
}

func (x *execution) changes(s sequence) (text string) {
	for i, r := range x.results {
		switch {
		case r.Completed && !r.OK():
			text += fmt.Sprintf(", after step %d answered HTTP %d", i, r.Status)
		case r.Completed && !s.steps[i].Class.ReadOnly():
			text += fmt.Sprintf(", after step %d took effect", i)
		}
	}
	return text
}

// logger applies a definition's logLevel.
type logger struct {
	to    *slog.Logger
	level slog.Level
}

// step leaves the error out: it may quote what the contact wrote.
func (l logger) step(ctx context.Context, scope action.Scope, s *step, r StepResult, took time.Duration) {
	level, message := slog.LevelDebug, "step completed"
	if !r.Completed {
		level, message = slog.LevelWarn, "step failed"
	} else if !r.OK() {
		level = slog.LevelInfo
	}
	if level >= l.level {
		l.to.LogAttrs(ctx, level, message, slog.String("tenant", scope.Tenant), slog.String("conversation", scope.Conversation),
			slog.String("step", s.Path), slog.String("action", s.Action), slog.Int("status", r.Status), slog.Duration("took", took))
	}
}
