package celenv

import (
	"fmt"
	"regexp"

	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/turnkeep/turnkeep/internal/pattern"
)

const (
	maxPatternBytes = 1000
	maxPatternSize  = 10_000

	// A larger pattern is compiled by each evaluation, which pays for it, so
	// that a cached program stays small.
	maxKeptPattern = 200
)

type matcher struct {
	*regexp.Regexp
	size int
}

// matches checks a constant pattern early, and charges by a pattern's size.
func (p *plan) matches(arg interpreter.InterpretableV2) (operation, error) {
	var kept matcher
	if c, ok := arg.(interpreter.InterpretableConst); ok {
		text, size, err := measure(c.Value())
		if err == nil && size <= maxKeptPattern {
			kept.size = size
			kept.Regexp, err = regexp.Compile(text)
		}
		if err != nil {
			return nil, p.errorAt(arg.ID(), err.Error())
		}
	}
	return func(m *meter, args []ref.Val) ref.Val {
		text, ok := args[0].(types.String)
		if !ok {
			return mismatch(overloads.Matches, args)
		}
		re := kept
		if re.Regexp == nil {
			var err error
			if re, err = m.compile(args[1]); err != nil {
				return types.WrapErr(err)
			}
		}
		m.charge(len(text) * re.size / bytesPerUnit)
		return types.Bool(re.MatchString(string(text)))
	}, nil
}

// compile compiles a pattern once for the evaluation.
func (m *meter) compile(v ref.Val) (matcher, error) {
	if text, ok := v.(types.String); ok && m.patterns[string(text)].Regexp != nil {
		return m.patterns[string(text)], nil
	}
	m.charge(checkEvery)
	text, size, err := measure(v)
	if err != nil {
		return matcher{}, err
	}
	m.charge(size)
	re, err := regexp.Compile(text)
	if m.patterns == nil {
		m.patterns = map[string]matcher{}
	}
	m.patterns[text] = matcher{re, size}
	return m.patterns[text], err
}

func measure(v ref.Val) (text string, size int, err error) {
	s, ok := v.(types.String)
	if !ok || len(s) > maxPatternBytes {
		return "", 0, fmt.Errorf("a pattern must be a string of at most %d bytes", maxPatternBytes)
	}
	if size, err = pattern.Size(string(s)); size > maxPatternSize {
		err = fmt.Errorf("the pattern's repeats expand it beyond the limit of %d parts", maxPatternSize)
	}
	return string(s), size, err
}
