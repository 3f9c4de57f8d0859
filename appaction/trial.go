package appaction

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/flat"
)

// A Preview is what the model gets of a tool, and what it does not.
type Preview struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`

	Hidden   []FieldSetting `json:"hidden"` // the fields and cells that are fixed, variable or off
	Warnings []string       `json:"warnings,omitempty"`
}

// Preview shows the tool with this id as it would be after the spec, or with
// an empty id the tool that the spec would create. It saves nothing.
func (s *Service) Preview(ctx context.Context, tenant, id string, spec Spec) (Preview, error) {
	if err := s.mayRead(ctx, ScopeReadTools, Operation{Tenant: tenant, App: spec.App, Action: spec.Action, Tool: id}); err != nil {
		return Preview{}, err
	}
	d, err := s.usableDraft(ctx, tenant, id, spec)
	if err != nil {
		return Preview{}, err
	}
	f := d.form
	return Preview{f.Name, f.description, slices.Clone(f.parameters), hidden([]FieldSetting{}, "", f.action.fields, f.slots), slices.Clone(f.warnings)}, nil
}

func (s *Service) usableDraft(ctx context.Context, tenant, id string, spec Spec) (*draft, error) {
	d, err := s.draft(ctx, tenant, id, spec)
	if err == nil && d.form == nil {
		return nil, fmt.Errorf("%w: the tool no longer fits its action: %s", agent.ErrConflict, reason(d.problem))
	}
	return d, err
}

// hidden appends the slots that the model does not fill, and the fields without a slot.
func hidden(list []FieldSetting, prefix string, fields []*field, slots []*slot) []FieldSetting {
	for _, s := range slots {
		for i, row := range s.rows {
			list = hidden(list, fmt.Sprintf("%s[%d].", s.place, i), s.field.columns, row)
		}
		if s.columns != nil {
			list = hidden(list, s.place+".", s.field.columns, s.columns)
		} else if s.rows == nil && s.setting.Mode != ModeAI {
			list = append(list, FieldSetting{Path: s.place, Key: s.Key, Mode: s.setting.Mode, Value: slices.Clone(s.setting.Value), Variable: s.setting.Variable})
		}
	}
	for _, f := range fields {
		if !slices.ContainsFunc(slots, func(s *slot) bool { return s.field == f }) {
			list = append(list, FieldSetting{Path: prefix + f.Path, Key: f.Key, Mode: ModeOff})
		}
	}
	return list
}

// A Trial is a person's test of a tool.
type Trial struct {
	// Values is a JSON object, by the names of parameters and variables.
	Values json.RawMessage `json:"values,omitempty"`

	// A write runs only with TrialLive and ConfirmWrite. A read always runs.
	Mode         TrialMode `json:"mode,omitempty"`
	ConfirmWrite bool      `json:"confirm_write,omitzero"`
}

// TrialMode says whether a trial's write runs.
type TrialMode string

const (
	TrialDryRun TrialMode = "dry_run" // the default
	TrialLive   TrialMode = "live"
)

// A TrialResult is what a trial found.
type TrialResult struct {
	Success    bool            `json:"success"`
	Status     Status          `json:"status"`
	DurationMS int64           `json:"durationMs"`
	ModelText  string          `json:"model_text"`          // what the model would get
	ReadBack   string          `json:"read_back,omitempty"` // of a write
	Input      json.RawMessage `json:"input,omitempty"`     // what the app was, or would be, sent
}

// Try runs a tool once without asking first, even if it is switched off. It
// takes id and spec as [Service.Preview] does.
func (s *Service) Try(ctx context.Context, tenant, id string, spec Spec, trial Trial) (TrialResult, error) {
	if _, err := editor(ctx); err != nil {
		return TrialResult{}, err
	}
	d, err := s.usableDraft(ctx, tenant, id, spec)
	if err != nil {
		return TrialResult{}, err
	}
	if err := s.permit(ctx, d.operation(OpTry, tenant)); err != nil {
		return TrialResult{}, err
	}
	dry := d.form.Kind == Write && trial.Mode != TrialLive
	switch {
	case trial.Mode != "" && trial.Mode != TrialDryRun && trial.Mode != TrialLive:
		return TrialResult{}, invalid("mode is %.40q, want dry_run or live", trial.Mode)
	case d.form.Kind == Write && !dry && !trial.ConfirmWrite:
		return TrialResult{}, invalid("a live trial changes the app's data; set confirm_write to run it")
	case !dry && d.Connection == "":
		return TrialResult{}, invalid("connection is empty")
	}
	c := s.newCall(WithCaller(ctx, Caller{Ref: agent.Ref{Tenant: tenant}}), id)
	c.use(d.form)
	c.asks, c.trial, c.now, c.live.connection = false, true, d.now, d.connection
	args, err := c.split(ctx, trial.Values)
	if err != nil {
		return TrialResult{}, err
	}
	began := time.Now()
	r, err := settled(c.try(ctx, args, dry))
	if err != nil {
		return TrialResult{}, err
	}
	return TrialResult{r.Status == StatusDone || r.Status == StatusDryRun, r.Status, time.Since(began).Milliseconds(), r.Text(), c.readBack, c.input}, nil
}

// split takes the variables out of a trial's values, and returns the arguments.
func (c *call) split(ctx context.Context, raw json.RawMessage) (json.RawMessage, error) {
	values := arguments{}
	if len(raw) > 0 && (!json.Valid(raw) || flat.Decode(raw, &values) != nil) {
		return nil, invalid("values is not a JSON object")
	}
	// There is no conversation to take the others from.
	clocks := slices.DeleteFunc(slices.Clone(c.form.variables), func(name string) bool { return clockVariables[name] == "" })
	var err error
	if c.vars, err = c.svc.variables(ctx, clocks, c.Caller, c.now); err != nil {
		return nil, err
	}
	args := arguments{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if slices.Contains(c.form.variables, name) {
			c.vars[name] = flat.Text(values[name])
		}
		if c.form.asks(name) {
			args[name] = values[name]
		} else if !c.svc.knowsVariable(name) {
			return nil, invalid("values: %.70q is neither a parameter of the tool nor a variable", name)
		}
	}
	return flat.Encode(args)
}

func (c *call) try(ctx context.Context, args json.RawMessage, dry bool) (_ Result, err error) {
	if _, err := c.accept(c.form.arguments, args); err != nil {
		return Result{}, err
	}
	if c.tool == "" {
		c.values = digest(c.values, string(c.form.raw), c.live.connection.ID)
	}
	if c.input, err = c.form.fill(c.args, c.vars); err != nil {
		return Result{}, err
	}
	if c.writes() {
		c.readBack = c.form.readBack(c.args)
	}
	if err := c.live.usable(); err != nil {
		return Result{}, err
	}
	if dry {
		return Result{Status: StatusDryRun, Message: messages[StatusDryRun], ReadBack: c.readBack}, nil
	}
	return c.execute(ctx)
}
