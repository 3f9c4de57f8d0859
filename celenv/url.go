package celenv

import (
	"net/url"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

// url makes each + of x encode the operands that are values. x is a piece of
// the URL's structure, and leading if nothing comes before it.
func (p *plan) url(x ast.Expr, leading bool) error {
	name, args := callOf(x)
	switch {
	case x.Kind() == ast.LiteralKind:
	case name == operators.Conditional:
		if err := p.url(args[1], leading); err != nil {
			return err
		}
		return p.url(args[2], leading)
	case name == operators.Add:
		left, right := leading || structural(args[0]), structural(args[1])
		p.special[x.ID()] = joinURL([2]bool{left, right}, opensWithValue(args[1]))
		if left {
			if err := p.url(args[0], leading); err != nil {
				return err
			}
		}
		if right {
			return p.url(args[1], false)
		}
	case !leading:
		return p.errorAt(x.ID(), "this choice mixes a value with pieces of the URL: write '' + value")
	case assembles(x):
		return p.errorAt(x.ID(), "join a URL with +, so that the values in it can be encoded")
	}
	return nil
}

// structural reports whether x contributes quoted text to the URL.
func structural(x ast.Expr) bool {
	switch name, args := callOf(x); name {
	case operators.Conditional:
		return structural(args[1]) || structural(args[2])
	case operators.Add:
		return structural(args[0]) || structural(args[1])
	}
	return x.Kind() == ast.LiteralKind
}

// assembles reports whether x may build text from pieces.
func assembles(x ast.Expr) (found bool) {
	ast.PreOrderVisit(x, ast.NewExprVisitor(func(x ast.Expr) {
		switch name, _ := callOf(x); name {
		case operators.Add, "format", "join", "replace":
			found = true
		}
	}))
	return found
}

func literalPrefix(x ast.Expr) string {
	if name, args := callOf(x); name == operators.Add {
		return literalPrefix(args[0])
	}
	text, _ := x.AsLiteral().(types.String)
	return string(text)
}

func callOf(x ast.Expr) (name string, args []ast.Expr) {
	if x.Kind() != ast.CallKind {
		return "", nil
	}
	return x.AsCall().FunctionName(), x.AsCall().Args()
}

// opensWithValue reports whether the text of x may begin with a value.
func opensWithValue(x ast.Expr) bool {
	switch name, args := callOf(x); name {
	case operators.Conditional:
		return opensWithValue(args[1]) || opensWithValue(args[2])
	case operators.Add:
		return opensWithValue(args[0])
	}
	return x.Kind() != ast.LiteralKind
}

// joinURL joins two operands and encodes those that are not structure.
func joinURL(structure [2]bool, valueAtSeam bool) operation {
	return func(_ *meter, args []ref.Val) ref.Val {
		var pieces [2]string
		for i, arg := range args {
			text, ok := digits(arg).ConvertToType(types.StringType).(types.String)
			if !ok || arg == types.NullValue {
				return types.NewErr("a value of type %s cannot be part of a URL", arg.Type().TypeName())
			}
			if pieces[i] = string(text); !structure[i] {
				pieces[i] = strings.ReplaceAll(url.QueryEscape(pieces[i]), "+", "%20")
			}
		}
		if _, rest, absolute := strings.Cut(pieces[0], "://"); valueAtSeam && absolute && !strings.ContainsAny(rest, "/?#") {
			return types.NewErr("a value cannot be part of a URL's host: put a / before it")
		}
		// An empty id would turn a request for one thing into one for all of them.
		empty := pieces[1] == "" || pieces[1][0] == '/' || pieces[1][0] == '?'
		if valueAtSeam && empty && strings.HasSuffix(pieces[0], "/") && !strings.Contains(pieces[0], "?") {
			return types.NewErr("a value in a URL's path is empty")
		}
		return types.String(pieces[0] + pieces[1])
	}
}
