package celenv

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// Vars gives the variables their values: a [Value], a json.RawMessage, a
// time.Time or anything that encodes as JSON.
type Vars map[string]any

// A Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	env      *Env
	cel      cel.Program
	literals map[string][]any
	prefix   string
}

func (e *Env) compile(src source) (*Program, error) {
	if len(src.text) > e.config.MaxLength {
		return nil, fmt.Errorf("%w: it has %d bytes, want at most %d", ErrLimit, len(src.text), e.config.MaxLength)
	}
	if strings.TrimSpace(src.text) == "" {
		return nil, &Error{1, 1, "the expression is empty"}
	}
	parsed, issues := e.cel.Parse(src.text)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}
	if err := checkable(parsed.NativeRep().Expr()); err != nil {
		return nil, err
	}
	checked, issues := e.cel.Check(parsed)
	if issues.Err() != nil {
		return nil, firstIssue(issues)
	}

	p := &Program{env: e, literals: map[string][]any{}}
	plan := &plan{env: e, tree: checked.NativeRep(), loops: map[int64]int{}, special: map[int64]operation{}}
	ast.PreOrderVisit(plan.tree.Expr(), ast.NewExprVisitor(func(x ast.Expr) {
		switch x.Kind() {
		case ast.ComprehensionKind:
			plan.loops[x.AsComprehension().LoopCondition().ID()] = roundCost(x.AsComprehension())
		case ast.CallKind:
			name, args := x.AsCall().FunctionName(), x.AsCall().Args()
			if _, hosted := e.hosted[name]; hosted && len(args) > 0 && args[0].Kind() == ast.LiteralKind {
				p.literals[name] = append(p.literals[name], args[0].AsLiteral().Value())
			}
			if name == operators.Divide && (plan.dynamic(args[0]) || plan.dynamic(args[1])) {
				plan.special[x.ID()] = divide
			}
		}
	}))
	var err error
	if src.url {
		if err := plan.url(plan.tree.Expr(), true); err != nil {
			return nil, err
		}
		p.prefix = literalPrefix(plan.tree.Expr())
	}
	if p.cel, err = e.cel.Program(checked, cel.CustomDecoratorV2(plan.decorate)); err != nil {
		return nil, err
	}
	return p, nil
}

func firstIssue(issues *cel.Issues) error {
	first := issues.Errors()[0]
	message := strings.TrimSuffix(first.Message, " (in container '')")
	return &Error{max(first.Location.Line(), 1), max(first.Location.Column(), 0) + 1, message}
}

// Literals returns the constants that the expression passes as the first
// argument of one of the host's functions, so that they can be checked early.
func (p *Program) Literals(function string) []any { return p.literals[function] }

// Prefix returns the quoted text that a program from [Env.CompileURL] begins
// with, if it does.
func (p *Program) Prefix() string { return p.prefix }

// Bool evaluates a condition. A result of any other type is an error.
func (p *Program) Bool(ctx context.Context, vars Vars) (bool, error) {
	v, err := p.eval(p.meter(ctx, vars))
	if err != nil {
		return false, err
	}
	b, ok := v.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the condition is of type %s, want true or false", v.Type().TypeName())
	}
	return bool(b), nil
}

// JSON evaluates the expression and encodes its value, with sorted keys.
func (p *Program) JSON(ctx context.Context, vars Vars) (json.RawMessage, error) {
	m := p.meter(ctx, vars)
	v, err := p.eval(m)
	if err != nil {
		return nil, err
	}
	plain, err := m.native(v)
	if err != nil {
		return nil, err
	}
	return jsonv2.Marshal(plain, jsonv2.Deterministic(true), jsontext.AllowInvalidUTF8(true), exactNumbers)
}

func (p *Program) meter(ctx context.Context, vars Vars) *meter {
	return &meter{ctx: ctx, config: &p.env.config, vars: vars}
}

func (p *Program) eval(m *meter) (ref.Val, error) {
	v, _, err := p.cel.Eval(m)
	if m.err != nil {
		return nil, m.err
	}
	return v, err
}
