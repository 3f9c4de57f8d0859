package celenv

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// maxPattern bounds a regular expression, in bytes.
const maxPattern = 1000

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
			return mismatch(overloads.Matches, args)
		}
		re := constant
		if re == nil {
			m.charge(checkEvery)
			var err error
			if re, err = compilePattern(args[1]); err != nil {
				return types.WrapErr(err)
			}
			m.charge(re.size)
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
