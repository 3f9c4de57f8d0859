package celenv

import (
	"fmt"
	"regexp"
	"regexp/syntax"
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

// maxPattern bounds a regular expression, in bytes.
const maxPattern = 1000

// A plan puts the calls and loops of one expression under the meter.
type plan struct {
	env     *Env
	tree    *ast.AST
	loops   map[int64]bool      // the conditions of comprehensions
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
	if p.loops[node.ID()] {
		return iteration{node}, nil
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
		if arithmetic {
			promote(args)
		} else if name == overloads.TypeConvertString || name == overloads.TypeConvertDouble {
			if h, ok := args[0].(huge); ok {
				args[0] = types.String(h)
			}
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

func apply(o *functions.Overload, args []ref.Val) ref.Val {
	switch {
	case o.OperandTrait != 0 && !args[0].Type().HasTrait(o.OperandTrait):
	case len(args) == 1 && o.Unary != nil:
		return o.Unary(args[0])
	case len(args) == 2 && o.Binary != nil:
		return o.Binary(args[0], args[1])
	case o.Function != nil:
		return o.Function(args...)
	}
	return types.NewErr("no such overload: %s on %s", strings.Trim(o.Operator, "_@"), args[0].Type().TypeName())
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

// matches compiles a constant pattern once, and charges by the size of the
// pattern's program, which its text does not show: a{1000}.
func (p *plan) matches(arg interpreter.InterpretableV2) (operation, error) {
	var constant *pattern
	if c, ok := arg.(interpreter.InterpretableConst); ok {
		var err error
		if constant, err = compilePattern(c.Value()); err != nil {
			return nil, p.errorAt(arg.ID(), err.Error())
		}
	}
	return func(m *meter, args []ref.Val) ref.Val {
		text, ok := args[0].(types.String)
		if !ok {
			return types.NewErr("no such overload: matches on %s", args[0].Type().TypeName())
		}
		re := constant
		if re == nil {
			m.charge(checkEvery)
			var err error
			if re, err = compilePattern(args[1]); err != nil {
				return types.WrapErr(err)
			}
		}
		m.charge(len(text) * re.size / bytesPerUnit)
		return types.Bool(re.MatchString(string(text)))
	}, nil
}

type pattern struct {
	*regexp.Regexp
	size int
}

func compilePattern(v ref.Val) (*pattern, error) {
	text, ok := v.(types.String)
	if !ok || len(text) > maxPattern {
		return nil, fmt.Errorf("a pattern must be a string of at most %d bytes", maxPattern)
	}
	tree, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return nil, err
	}
	size := patternSize(tree)
	if size > 10*maxPattern {
		return nil, fmt.Errorf("the pattern's repeats expand it beyond the limit of %d parts", 10*maxPattern)
	}
	re, err := regexp.Compile(string(text))
	return &pattern{re, size}, err
}

func patternSize(re *syntax.Regexp) int {
	size := 1
	if re.Op == syntax.OpLiteral {
		size = len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += patternSize(sub)
	}
	return size * max(re.Min, re.Max, 1)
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
type iteration struct{ interpreter.InterpretableV2 }

func (i iteration) Eval(vars interpreter.Activation) ref.Val {
	return i.Exec(interpreter.AsFrame(vars))
}

func (i iteration) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	meterOf(frame).charge(2)
	return i.InterpretableV2.Exec(frame)
}
