package celenv

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

// zoneCost pays for reading a time zone, which cel-go does at every use.
const zoneCost = 100

// A plan puts the calls and loops of one expression under the meter.
type plan struct {
	env     *Env
	tree    *ast.AST
	loops   map[int64]int       // the cost of a round, by the condition of its comprehension
	special map[int64]operation // calls that their place gives another meaning
}

// An operation computes a call from arguments that are not errors.
type operation func(m *meter, args []ref.Val) ref.Val

func (p *plan) dynamic(x ast.Expr) bool { return p.tree.GetType(x.ID()).Kind() == types.DynKind }

func (p *plan) errorAt(id int64, message string) error {
	at := p.tree.SourceInfo().GetStartLocation(id)
	return &Error{max(at.Line(), 1), max(at.Column(), 0) + 1, message}
}

func (p *plan) decorate(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	if cost := p.loops[node.ID()]; cost > 0 {
		return iteration{node, cost}, nil
	}
	c, ok := node.(interpreter.InterpretableCall)
	if !ok {
		return node, nil
	}
	op, err := p.operation(c)
	if op == nil {
		return node, err
	}
	return &call{c.ID(), c.Args(), op}, nil
}

func (p *plan) operation(c interpreter.InterpretableCall) (operation, error) {
	name := c.Function()
	if op := p.special[c.ID()]; op != nil {
		return op, nil
	}
	if f, ok := p.env.hosted[name]; ok {
		return hosted(name, f), nil
	}
	switch name {
	case operators.Equals, operators.NotEquals:
		return func(m *meter, args []ref.Val) ref.Val {
			if _, optional := args[0].(*types.Optional); optional || count(args[0]) > 0 && count(args[1]) > 0 {
				m.chargeDeep(args[0])
			}
			return types.Bool((types.Equal(args[0], args[1]) == types.True) == (name == operators.Equals))
		}, nil
	case overloads.Matches:
		return p.matches(c.Args()[1])
	}
	impl := p.env.builtins[name]
	if impl == nil {
		return nil, nil
	}
	_, arithmetic := arithmeticOperators[name]
	return func(m *meter, args []ref.Val) ref.Val {
		surcharge(m, name, args)
		switch {
		case arithmetic:
			promote(args)
		case name == overloads.TypeConvertString || name == overloads.TypeConvertDouble:
			args[0] = digits(args[0])
		}
		return apply(impl, args)
	}, nil
}

// surcharge charges the calls whose work is more than a pass over their text.
func surcharge(m *meter, name string, args []ref.Val) {
	switch name {
	case operators.Add:
		if _, accumulator := args[0].(traits.MutableLister); !accumulator {
			m.charge(count(args[0]) + count(args[1]))
		}
	case operators.In:
		if list, ok := args[1].(traits.Lister); ok {
			m.chargeDeep(list)
		}
	case "format":
		m.chargeDeep(args[1])
	case "join":
		m.chargeDeep(args[0])
		m.charge(count(args[0]) * length(args[len(args)-1]) / bytesPerUnit)
	case overloads.TimeGetFullYear, overloads.TimeGetMonth, overloads.TimeGetDayOfYear, overloads.TimeGetDate, overloads.TimeGetDayOfMonth,
		overloads.TimeGetDayOfWeek, overloads.TimeGetHours, overloads.TimeGetMinutes, overloads.TimeGetSeconds, overloads.TimeGetMilliseconds:
		m.charge(zoneCost * (len(args) - 1))
	case "optional.unwrap", "unwrapOpt":
		m.charge(count(args[0]))
	case "indexOf", "lastIndexOf":
		m.charge(length(args[0]) * length(args[1]) / (8 * bytesPerUnit))
	case "replace", "split":
		text, _ := args[0].(types.String)
		old, _ := args[1].(types.String)
		each := bytesPerUnit
		if name == "replace" {
			each = length(args[2])
		}
		m.charge(strings.Count(string(text), string(old)) * each / bytesPerUnit)
	}
}

func apply(o *functions.Overload, args []ref.Val) (out ref.Val) {
	switch {
	case o.OperandTrait != 0 && !args[0].Type().HasTrait(o.OperandTrait):
	case len(args) == 1 && o.Unary != nil:
		out = o.Unary(args[0])
	case len(args) == 2 && o.Binary != nil:
		out = o.Binary(args[0], args[1])
	case o.Function != nil:
		out = o.Function(args...)
	}
	if err, failed := out.(*types.Err); out == nil || failed && err.Error() == "no such overload" {
		return mismatch(o.Operator, args)
	}
	return out
}

// mismatch says which types a function cannot take, as cel-go does not.
func mismatch(function string, args []ref.Val) ref.Val {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg.Type().TypeName()
	}
	return types.NewErr("no such overload: %s on %s", strings.Trim(function, "_@"), strings.Join(names, " and "))
}

func hosted(name string, fixed Func) operation {
	return func(m *meter, args []ref.Val) ref.Val {
		f := fixed
		if f == nil {
			if f, _ = m.vars[name].(Func); f == nil {
				return types.NewErr("the function %s is not available here", name)
			}
		}
		plain := make([]any, len(args))
		for i, arg := range args {
			var err error
			if plain[i], err = m.native(arg); err != nil {
				return types.WrapErr(err)
			}
		}
		out, err := f(plain)
		if err != nil {
			return types.WrapErr(fmt.Errorf("%s: %w", name, err))
		}
		return adapter{}.NativeToValue(out)
	}
}

// A call evaluates its arguments, pays for their text and runs its operation.
type call struct {
	id   int64
	args []interpreter.InterpretableV2
	op   operation
}

func (c *call) ID() int64 { return c.id }

func (c *call) Eval(vars interpreter.Activation) ref.Val { return c.Exec(interpreter.AsFrame(vars)) }

func (c *call) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	args, bytes := make([]ref.Val, len(c.args)), 0
	for i, arg := range c.args {
		if args[i] = arg.Exec(frame); types.IsError(args[i]) {
			return args[i]
		}
		bytes += length(args[i])
	}
	m := meterOf(frame)
	m.charge(1 + bytes/bytesPerUnit)
	return c.op(m, args)
}

// An iteration is the condition of a loop, charged each time round.
type iteration struct {
	interpreter.InterpretableV2
	cost int
}

// roundCost pays for the size of a loop's body, since a literal list or map in
// it is built anew each time without any call.
func roundCost(loop ast.ComprehensionExpr) int {
	nodes := 0
	ast.PreOrderVisit(loop.LoopStep(), ast.NewExprVisitor(func(ast.Expr) { nodes++ }))
	return max(2, nodes/4)
}

func (i iteration) Eval(vars interpreter.Activation) ref.Val {
	return i.Exec(interpreter.AsFrame(vars))
}

func (i iteration) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	meterOf(frame).charge(i.cost)
	return i.InterpretableV2.Exec(frame)
}
