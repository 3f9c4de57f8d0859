package appaction

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/schema"
)

const maxArguments = 1 << 20

// A call is one use of a tool, or of an action that asks first.
type call struct {
	svc *Service
	Caller
	db        *engine.DB // the service's, or a test's sandbox
	sandboxed bool
	turn      *agent.Turn
	id        string // the same in each attempt of a turn

	tool    string       // the id of the tool, or what stands for one
	target  agent.Action // its name and class
	form    *form        // nil for a plain action
	stamp   string       // changes with each edit of the tool
	live    liveTool     // has no ID unless the call depends on a stored tool
	asks    bool
	trial   bool
	perform func(context.Context, Connection, json.RawMessage) (json.RawMessage, error)

	args     arguments
	values   string // a digest of the tool and the canonical arguments
	vars     map[string]string
	input    json.RawMessage // of the action
	readBack string
	now      time.Time
}

func (s *Service) newCall(ctx context.Context, tool string) *call {
	c := &call{svc: s, Caller: callerFrom(ctx), db: s.db, turn: agent.TurnFrom(ctx), tool: tool}
	if sandbox := engine.Sandbox(ctx); sandbox != nil {
		c.db, c.sandboxed = sandbox, true
	}
	if outer := agent.CallFrom(ctx); outer != nil {
		c.id = outer.ID
	}
	if c.id == "" {
		c.id = rand.Text()
	}
	return c
}

func (c *call) use(f *form) {
	c.form, c.asks, c.perform = f, f.Confirmation == ConfirmFirst, f.action.Run
	c.target = agent.Action{Name: f.ActionName(), Description: f.action.Description, Class: classOf(f.Kind)}
}

func (c *call) writes() bool { return !c.target.Class.ReadOnly() }

// settled turns a refusal into the result that it stands for.
func settled(r Result, err error) (Result, error) {
	if refusal, ok := errors.AsType[*refusal](err); ok {
		return refusal.Result, nil
	}
	return r, err
}

func (s *Service) callTool(ctx context.Context, tenant string, tool engine.ToolCopy, args json.RawMessage) (Result, error) {
	c := s.newCall(ctx, tool.ID)
	if err := engine.CheckRef(c.Ref); err != nil {
		return Result{}, fmt.Errorf("the caller: %w", err)
	}
	if earlier := c.earlier(); earlier != nil {
		c.target = agent.Action{Name: earlier.Name, Class: earlier.Class}
		return settled(c.execute(ctx))
	}
	if err := c.open(ctx, tenant, tool); err != nil {
		return settled(Result{}, err)
	}
	return settled(c.run(ctx, args))
}

// earlier returns the write that an earlier attempt of the turn began inside
// this call. The journal has its outcome, whatever has happened to the tool since.
func (c *call) earlier() *agent.Effect {
	if c.turn == nil {
		return nil
	}
	inside := effectID(c.turn.ID, c.id) + "/"
	for _, e := range c.turn.Earlier {
		if e.Effect == nil {
			continue
		}
		if rest, ok := strings.CutPrefix(e.Effect.ID, inside); ok && e.Effect.Guarded && !strings.Contains(rest, "/") {
			return e.Effect
		}
	}
	return nil
}

func effectID(turn, call string) string { return strings.TrimPrefix(call, turn+"/") }

// open finds the tool's settings, and refuses one that may not run.
func (c *call) open(ctx context.Context, tenant string, tool engine.ToolCopy) (err error) {
	settings := tool.Settings
	if !c.sandboxed || settings == nil {
		c.live, err = load(ctx, c.svc.db, tenant, tool.ID)
		if errors.Is(err, agent.ErrNotFound) && agent.CallFrom(ctx) != nil {
			return refused(StatusUnavailable) // deleted since the agent got it
		}
		if err != nil {
			return err
		}
		if settings == nil {
			settings = c.live.Settings
		}
	}
	if c.now = c.live.now; c.sandboxed {
		if c.live = (liveTool{}); c.turn != nil {
			c.now = c.turn.Now
		}
	}
	if err := c.live.usable(); err != nil {
		return err
	}
	f, err := c.svc.formOf(settings)
	if err != nil {
		c.db.Log().WarnContext(ctx, "turnkeep: an app tool no longer fits its action", "tenant", tenant, "tool", tool.ID)
		return refused(StatusChanged)
	}
	if c.svc.permit(ctx, Operation{Kind: OpCall, Tenant: tenant, App: f.App, Action: f.Action, Tool: tool.ID}) != nil {
		return refused(StatusUnavailable)
	}
	c.use(f)
	c.stamp = digest(string(f.raw), f.action.Version, strconv.Itoa(c.live.Revision))
	return nil
}

// run takes a tool's call from its arguments to its result.
func (c *call) run(ctx context.Context, args json.RawMessage) (_ Result, err error) {
	if _, err := c.accept(c.form.arguments, args); err != nil {
		return Result{}, err
	}
	if c.vars, err = c.svc.variables(ctx, c.form.variables, c.Caller, c.now); err != nil {
		return Result{}, err
	}
	if c.input, err = c.form.fill(c.args, c.vars); err != nil {
		return Result{}, err
	}
	if c.writes() {
		c.readBack = c.form.readBack(c.args)
		vars, err := c.admit(ctx)
		if err == nil && !maps.Equal(vars, c.vars) {
			// What runs is what was summarised.
			c.vars = vars
			c.input, err = c.form.fill(c.args, vars)
		}
		if err != nil {
			return Result{}, err
		}
	}
	return c.execute(ctx)
}

// accept validates the arguments and returns them in canonical form.
func (c *call) accept(rule *schema.Schema, args json.RawMessage) (json.RawMessage, error) {
	if len(args) > maxArguments {
		return nil, refuseValues(fmt.Errorf("they have %d bytes, want at most %d", len(args), maxArguments))
	}
	args, err := rule.Coerce(args)
	if err == nil {
		args, err = canon.JSON(args)
	}
	if err == nil {
		err = flat.Decode(args, &c.args)
	}
	if err != nil {
		return nil, refuseValues(err)
	}
	c.values = digest(c.tool, string(args))
	return args, nil
}

// AskFirst returns a as an action that is read back before it runs, as a tool
// is, and that answers with a [Result] whose Data is a's output, unshaped. Its
// runs are logged under a's name, and [Config.Timeout] bounds them. An action
// that only reads is returned as it is.
func (s *Service) AskFirst(a agent.Action) (agent.Action, error) {
	if a.Class.ReadOnly() {
		return a, nil
	}
	if err := engine.CheckID("the action's name", a.Name); err != nil || a.Run == nil {
		return agent.Action{}, cmp.Or(err, invalid("action %q has no Run", a.Name))
	}
	rule, err := schema.CompileObject(a.Schema)
	if err != nil {
		return agent.Action{}, err
	}
	asking := a
	asking.Description = strings.TrimSpace(sentence(a.Description) + " " + closingSentences)
	asking.Composite, asking.Idempotent = true, false
	asking.Run = func(ctx context.Context, args json.RawMessage) (json.RawMessage, error) {
		return answer(settled(s.newCall(ctx, a.Name).runPlain(ctx, a, rule, args)))
	}
	return asking, nil
}

func (c *call) runPlain(ctx context.Context, a agent.Action, rule *schema.Schema, args json.RawMessage) (_ Result, err error) {
	if err := engine.CheckRef(c.Ref); err != nil {
		return Result{}, fmt.Errorf("outside a turn, name the conversation with WithCaller: %w", err)
	}
	c.target, c.asks, c.stamp = a, true, digest(string(a.Schema))
	c.target.Idempotent = false // a lost outcome is reported, like a tool's
	c.perform = func(ctx context.Context, _ Connection, input json.RawMessage) (json.RawMessage, error) {
		return a.Run(ctx, input)
	}
	if c.input, err = c.accept(rule, args); err != nil {
		return Result{}, err
	}
	var values []string
	for _, name := range slices.Sorted(maps.Keys(c.args)) {
		values = append(values, labelValue(naming.Label(name), c.args[name]))
	}
	c.readBack = summary(naming.Label(a.Name), values)
	if c.earlier() == nil {
		if _, err := c.admit(ctx); err != nil {
			return Result{}, err
		}
	}
	return c.execute(ctx)
}
