package testkit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
)

// appActions begins the name of the action that an app tool executes.
const appActions = "apps/"

var silent = slog.New(slog.DiscardHandler)

// A subject is the agent under test, with what is known of it beforehand.
type subject struct {
	agent     agent.Agent
	program   *definition.Program // nil for an agent in Go
	host      definition.Config
	judge     agent.Model
	timeLimit time.Duration

	tools   map[string]json.RawMessage // their parameters, where those are known
	actions map[string]agent.Action

	// There may be tools, actions or app actions beside those above.
	moreTools, moreActions, moreApps bool
}

func newSubject(cfg Config) (*subject, error) {
	s := &subject{agent: cfg.Agent, host: cfg.Host, judge: cfg.Judge, tools: map[string]json.RawMessage{}, actions: map[string]agent.Action{}}
	// The sandbox answers in place of the host's sources, which need not exist here.
	offered := slices.Concat(prototypes(), cfg.Host.Actions)
	for _, a := range slices.Concat(action.Builtins(action.Config{}), offered) {
		s.actions[a.Name] = a
	}
	for _, a := range cfg.Actions {
		s.actions[a.Name], s.tools[a.Name] = a, a.Schema
	}
	def := cfg.Definition
	if def == nil {
		s.timeLimit = cmp.Or(cfg.TimeLimit, 5*time.Minute)
		s.moreTools, s.moreActions, s.moreApps = cfg.Actions == nil, cfg.Actions == nil, true
		return s, nil
	}

	if len(def.MCPServers) > 0 {
		return nil, untestable("mcpServers", "the tools of an MCP server cannot be sandboxed")
	}
	s.host.Actions, s.host.Sender, s.host.Logger = offered, nil, silent
	builder, err := definition.NewBuilder(s.host)
	if err != nil {
		return nil, err
	}
	if s.program, err = builder.Build(def); err != nil {
		return nil, err
	}
	for _, step := range s.program.Steps() {
		if step.Class == agent.Issue {
			return nil, untestable(step.Path, step.Action+" mints a token")
		}
		if slices.Contains(strings.Split(step.Action, "/"), "mcp") {
			return nil, untestable(step.Path, step.Action+" connects to an MCP server")
		}
	}
	for _, tool := range def.Tools {
		s.tools[tool.Name] = tool.Parameters
	}
	s.agent, s.timeLimit = s.program, def.TimeLimit()
	s.moreApps = strings.Contains(string(def.AppTools), `"`)
	s.moreTools = s.moreApps
	if s.judge == nil {
		s.judge = s.program.Model()
	}
	return s, nil
}

func untestable(path, why string) error {
	return document.Errors{{Path: path, Message: "the agent cannot be tested: " + why}}
}

// fit refuses a suite that asks for what the agent does not have.
func (s *subject) fit(suite *script.Suite) error {
	var problems document.Errors
	fail := func(at script.Place, format string, args ...any) {
		if len(problems) < script.MaxProblems {
			problems = append(problems, &document.Error{Path: at.Path, Line: at.Line, Message: fmt.Sprintf(format, args...)})
		}
	}
	if suite.Judged != nil && s.judge == nil {
		fail(*suite.Judged, "there is no model to judge with; set Config.Judge")
	}
	// A name that some test relies on cannot be misspelt unnoticed.
	relied := map[string]bool{}
	for _, n := range suite.Names {
		relied[n.Text] = relied[n.Text] || !n.Negative
	}
	for _, n := range suite.Names {
		_, isAction := s.actions[n.Text]
		parameters, isTool := s.tools[n.Text]
		for _, arg := range n.Args {
			if lacks(parameters, arg.Text) {
				fail(arg.Place, "the tool %q has no parameter %q", n.Text, arg.Text)
			}
		}
		kind, possible := "tool", s.moreTools
		if !n.Tool {
			kind, possible = "action", s.moreActions || s.moreApps && strings.HasPrefix(n.Text, appActions)
		}
		switch {
		case n.Tool && isTool || !n.Tool && isAction || possible && relied[n.Text]:
		case possible:
			fail(n.Place, "the %s %q may be misspelt, which this check would not notice; list it in Config.Actions, or mock or require it in some test", kind, n.Text)
		default:
			fail(n.Place, "the agent has no %s %q", kind, n.Text)
		}
	}
	if problems != nil {
		return problems
	}
	return nil
}

// lacks reports whether a schema lists its properties, and name is not among them.
func lacks(schema json.RawMessage, name string) bool {
	var listed struct{ Properties map[string]json.RawMessage }
	return json.Unmarshal(schema, &listed) == nil && listed.Properties != nil && listed.Properties[name] == nil
}

// isTool reports whether a call that no other call made is the agent's own, and
// not a pre-action or a step of its structured output.
func (s *subject) isTool(a agent.Action) bool {
	_, isStep := s.actions[a.Name]
	_, isTool := s.tools[a.Name]
	return s.program == nil || !isStep || a.Composite && isTool
}

// step names the nth call of an action inside a tool, or outside any.
func (s *subject) step(tool, name string, nth int) string {
	text := name
	if tool != "" && tool != name {
		text += " in the tool " + tool
	}
	if s.program == nil {
		return text
	}
	steps := slices.DeleteFunc(s.program.Steps(), func(step definition.StepInfo) bool { return step.Tool != tool || step.Action != name })
	if nth < len(steps) {
		text += " (" + steps[nth].Path + ")"
	}
	return text
}

// Respond runs the agent within its time limit.
func (s *subject) Respond(ctx context.Context, t *agent.Turn) error {
	if s.program == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeLimit)
		defer cancel()
	}
	return s.agent.Respond(ctx, t)
}
