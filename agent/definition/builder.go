package definition

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/celenv"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

// Config is what a host offers to definitions. One that asks for something
// which is not here does not build.
type Config struct {
	// Providers are the model providers, by the name that definitions use.
	Providers map[string]agent.Provider

	Credentials agent.Credentials

	// AllowNetworks lists the private, loopback or link-local networks that a
	// definition's URLs may lead to: those of steps, models and MCP servers.
	AllowNetworks []netip.Prefix

	// The sources of the built-in actions; see [action.Config].
	Documents     action.Documents
	ReadOnlyTypes map[string]action.DocumentReader
	Contacts      action.Contacts
	Variables     action.Variables
	Sender        agent.Sender

	// Actions are further ones for steps. Each replaces any earlier or built-in
	// action of its name.
	Actions []agent.Action

	// Functions are further ones for expressions.
	Functions []celenv.Function

	// MCP returns the source of an MCP server's tools, as mcp.Connect does. It
	// is called once for each server of a program and each tenant.
	MCP func(agent.MCPConnection) (loop.Source, error)

	// AppTools turns a definition's appTools into tools, in each turn.
	AppTools func(ctx context.Context, tenant string, appTools json.RawMessage) ([]agent.Action, error)

	Logger *slog.Logger // default [slog.Default]
}

// A Builder compiles definitions. It is safe for concurrent use.
type Builder struct {
	cfg     Config
	env     *celenv.Env
	actions map[string]agent.Action
	guarded *http.Client
}

const stepFunction = "workflow.step"

func newEnv(functions []celenv.Function) (*celenv.Env, error) {
	return celenv.New(celenv.Config{
		Variables: []string{"args", "contact", "conversation", "now"},
		Functions: append(slices.Clip(functions), celenv.Function{Name: stepFunction, Args: 1}),
	})
}

// plainEnv lets builders share compiled expressions, since tests make many.
var plainEnv = sync.OnceValues(func() (*celenv.Env, error) { return newEnv(nil) })

// NewBuilder checks cfg and returns its builder.
func NewBuilder(cfg Config) (*Builder, error) {
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	env, err := plainEnv()
	if len(cfg.Functions) > 0 {
		env, err = newEnv(cfg.Functions)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: Functions: %w", agent.ErrInvalid, err)
	}
	for name, p := range cfg.Providers {
		if p.New == nil {
			return nil, fmt.Errorf("%w: Providers[%q].New is nil", agent.ErrInvalid, name)
		}
	}
	b := &Builder{cfg, env, map[string]agent.Action{}, netguard.Policy(cfg.AllowNetworks).Client()}
	builtins := action.Builtins(action.Config{
		Credentials: cfg.Credentials, AllowNetworks: cfg.AllowNetworks, Sender: cfg.Sender,
		Documents: cfg.Documents, ReadOnlyTypes: cfg.ReadOnlyTypes, Contacts: cfg.Contacts, Variables: cfg.Variables,
	})
	for _, a := range append(builtins, cfg.Actions...) {
		if a.Name == "" || a.Run == nil {
			return nil, fmt.Errorf("%w: Actions: %q needs a Name and a Run", agent.ErrInvalid, a.Name)
		}
		a.Class = cmp.Or(a.Class, agent.Write)
		b.actions[a.Name] = a
	}
	return b, nil
}

// A Problem is one fault in a definition: its Path, such as "tools[0].name",
// its Line if it came from text, and a Message that quotes no header value.
type Problem = document.Error

// Problems is the error of a definition with faults. It is a list of
// [*Problem] and matches [agent.ErrInvalid].
type Problems = document.Errors

// Parse reads a definition from JSON or YAML. It checks names and types, and
// fails with [Problems] or [agent.ErrTooLarge]. The rest takes a [Builder].
func Parse(data []byte) (*Definition, error) {
	def := new(Definition)
	if err := document.Decode(data, def); err != nil {
		return nil, err
	}
	return def, nil
}

// Load parses and builds a definition, and gives each problem its line.
func (b *Builder) Load(data []byte) (*Program, error) {
	doc, err := document.Parse(data)
	if err != nil {
		return nil, err
	}
	var def Definition
	if err := doc.Decode(&def); err != nil {
		return nil, err
	}
	c := compiler{Builder: b, line: doc.Line}
	return finish(&c, c.program(&def))
}

// Build compiles a definition, or fails with [Problems]. It makes no request
// and resolves no credential. def must not be changed afterwards.
func (b *Builder) Build(def *Definition) (*Program, error) {
	c := compiler{Builder: b}
	return finish(&c, c.program(def))
}

// BuildTool compiles a tool by itself, for a host's own workflows.
func (b *Builder) BuildTool(tool Tool) (*CompiledTool, error) {
	c := compiler{Builder: b, log: logger{b.cfg.Logger, slog.LevelInfo}}
	return finish(&c, c.tool("", tool))
}

// Validate returns the problems that keep def from building, up to a hundred.
func (b *Builder) Validate(def *Definition) []Problem {
	c := compiler{Builder: b}
	c.program(def)
	return c.found()
}

func (c *compiler) found() (problems []Problem) {
	for _, p := range c.problems {
		problems = append(problems, *p)
	}
	return problems
}

func finish[T any](c *compiler, compiled *T) (*T, error) {
	if c.problems != nil {
		return nil, c.problems
	}
	return compiled, nil
}
