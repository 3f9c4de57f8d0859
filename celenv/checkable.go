package celenv

import (
	"fmt"
	"maps"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
)

// cel-go's type checker cannot be interrupted. Its time grows with the square
// of the operations and the cube of a type's size, which a short chain of
// map() can make huge.
const (
	maxOperations = 400
	maxTypeSize   = 32
)

// checkable refuses an expression whose types would take long to check.
func checkable(root ast.Expr) error {
	var s survey
	switch s.size(root, map[string]int{}); {
	case s.operations > maxOperations:
		return fmt.Errorf("%w: it has more than %d operators, calls, lists and maps", ErrLimit, maxOperations)
	case s.largest > maxTypeSize:
		return fmt.Errorf("%w: it nests lists and maps too deeply", ErrLimit)
	}
	return nil
}

type survey struct{ operations, largest int }

// size returns how many names x's type has at most: map(string, int) has three.
// scope has the same for the variables of the loops around x.
func (s *survey) size(x ast.Expr, scope map[string]int) (n int) {
	widest := func(all ...ast.Expr) (n int) {
		for _, x := range all {
			n = max(n, s.size(x, scope))
		}
		return n
	}
	switch x.Kind() {
	case ast.IdentKind:
		n = scope[x.AsIdent()]
	case ast.SelectKind:
		n = widest(x.AsSelect().Operand())
	case ast.ListKind:
		s.operations++
		n = 1 + widest(x.AsList().Elements()...)
	case ast.MapKind:
		s.operations++
		var keys, values int
		for _, entry := range x.AsMap().Entries() {
			keys, values = max(keys, widest(entry.AsMapEntry().Key())), max(values, widest(entry.AsMapEntry().Value()))
		}
		n = 1 + keys + values
	case ast.CallKind:
		s.operations++
		call := x.AsCall()
		if n = widest(call.Args()...); call.IsMemberFunction() {
			n = max(n, widest(call.Target()))
		}
		switch call.FunctionName() {
		case overloads.TypeConvertType, "of", "ofNonZeroValue":
			n++
		case overloads.TypeConvertDyn:
			n = 1
		}
	case ast.ComprehensionKind:
		loop := x.AsComprehension()
		item, start := widest(loop.IterRange())-1, widest(loop.AccuInit())
		scope = maps.Clone(scope)
		scope[loop.IterVar()], scope[loop.AccuVar()] = item, start
		n = widest(loop.LoopCondition(), loop.LoopStep(), loop.Result())
	}
	n = min(max(n, 1), maxTypeSize+1)
	s.largest = max(s.largest, n)
	return n
}
