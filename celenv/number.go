package celenv

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// JSON has one kind of number and CEL three that do not mix. Here a whole
// number is an int however it was written, and arithmetic converts as needed.

var arithmeticOperators = map[string]string{
	operators.Add: "add", operators.Subtract: "subtract", operators.Multiply: "multiply", operators.Divide: "divide",
}

// mixedArithmetic tells the checker what [promote] does.
func mixedArithmetic() (opts []cel.EnvOption) {
	for op, name := range arithmeticOperators {
		opts = append(opts, cel.Function(op,
			cel.Overload(name+"_int_double", []*cel.Type{cel.IntType, cel.DoubleType}, cel.DoubleType),
			cel.Overload(name+"_double_int", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DoubleType)))
	}
	return opts
}

// promote gives two numbers one type.
func promote(args []ref.Val) {
	for i, arg := range args {
		n, whole := arg.(types.Int)
		switch args[1-i].(type) {
		case types.Double:
			if whole {
				args[i] = types.Double(n)
			}
		case types.Uint:
			if whole && n >= 0 {
				args[i] = types.Uint(n)
			}
		}
	}
}

// divide is division where an operand comes from data. It keeps the fraction:
// otherwise price / 4 would be right for 10.5 and wrong for 10.
func divide(_ *meter, args []ref.Val) ref.Val {
	promote(args)
	a, aWhole := args[0].(types.Int)
	b, bWhole := args[1].(types.Int)
	if aWhole && bWhole && b != 0 && a%b != 0 {
		return types.Double(a) / types.Double(b)
	}
	if d, ok := args[0].(traits.Divider); ok {
		return d.Divide(args[1])
	}
	return mismatch(operators.Divide, args)
}

// digits returns the text of a number that CEL would refuse or write with an
// exponent, such as 1.5e+06, and any other value as it is.
func digits(v ref.Val) ref.Val {
	switch v := v.(type) {
	case huge:
		return types.String(v)
	case types.Double:
		if text, err := json.Marshal(float64(v)); err == nil {
			return types.String(text)
		}
	}
	return v
}

func parseNumber(text string) (ref.Val, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	if strings.Trim(fraction, "0") == "" && !strings.ContainsAny(whole, "eE") {
		if n, err := strconv.ParseInt(whole, 10, 64); err == nil {
			return types.Int(n), nil
		}
		if n, err := strconv.ParseUint(whole, 10, 64); err == nil {
			return types.Uint(n), nil
		}
		return huge(whole), nil
	}
	f, err := strconv.ParseFloat(text, 64)
	return fromFloat(f), err
}

func fromFloat(f float64) ref.Val {
	if f == math.Trunc(f) && math.Abs(f) <= 1<<53 {
		return types.Int(f)
	}
	return types.Double(f)
}

// A huge is an integer beyond 64 bits. It can be passed on, compared for
// equality and converted, and keeps its digits.
type huge string

var hugeType = types.NewOpaqueType("huge_integer")

func (h huge) Type() ref.Type { return hugeType }
func (h huge) Value() any     { return json.Number(h) }

func (h huge) Equal(other ref.Val) ref.Val {
	o, ok := other.(huge)
	return types.Bool(ok && o == h)
}

func (h huge) ConvertToType(t ref.Type) ref.Val {
	if t == types.TypeType {
		return hugeType
	}
	return types.String(h).ConvertToType(t)
}

func (h huge) ConvertToNative(t reflect.Type) (any, error) {
	return nil, fmt.Errorf("an integer beyond 64 bits does not convert to %v", t)
}
