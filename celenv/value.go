package celenv

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// A Value is JSON that was parsed once for many evaluations. The zero value is
// null.
type Value struct{ tree any }

// Parse reads JSON. Empty input counts as null.
func Parse(data json.RawMessage) (Value, error) {
	if len(data) == 0 {
		return Value{}, nil
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	tree, err := decode(dec)
	if err != nil {
		return Value{}, err
	}
	if _, err := dec.ReadToken(); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("text follows the JSON value")
	}
	return Value{tree}, nil
}

func decode(dec *jsontext.Decoder) (any, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for dec.PeekKind() != '}' {
			if token, err = dec.ReadToken(); err != nil {
				return nil, err
			}
			name := token.String()
			if object[name], err = decode(dec); err != nil {
				return nil, err
			}
		}
		_, err = dec.ReadToken()
		return object, err
	case '[':
		list := []any{}
		for dec.PeekKind() != ']' {
			item, err := decode(dec)
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		_, err = dec.ReadToken()
		return list, err
	case '0':
		return parseNumber(token.String())
	case '"':
		return types.String(token.String()), nil
	case 'n':
		return types.NullValue, nil
	}
	return types.Bool(token.Bool()), nil
}

// adapter presents Go values to CEL as their JSON would look.
type adapter struct{}

func (a adapter) NativeToValue(v any) ref.Val {
	switch v := v.(type) {
	case ref.Val:
		return v
	case Value:
		return a.NativeToValue(v.tree)
	case map[string]any:
		return types.NewStringInterfaceMap(a, v)
	case []any, []ref.Val:
		return types.NewDynamicList(a, v)
	case float64:
		return fromFloat(v)
	case json.RawMessage:
		parsed, err := Parse(v)
		if err != nil {
			return types.WrapErr(err)
		}
		return a.NativeToValue(parsed)
	case nil, bool, string, int, int64, uint64, []byte, []string, map[string]string, map[ref.Val]ref.Val, time.Time, time.Duration:
		return types.DefaultTypeAdapter.NativeToValue(v)
	}
	data, err := json.Marshal(v)
	if err != nil {
		return types.WrapErr(err)
	}
	return a.NativeToValue(json.RawMessage(data))
}

var exactNumbers = jsonv2.WithMarshalers(jsonv2.MarshalFunc(func(n json.Number) ([]byte, error) { return []byte(n), nil }))

// native converts v to what a [Func] gets, and charges for it.
func (m *meter) native(v ref.Val) (any, error) {
	if !m.spend(1 + length(v)/bytesPerUnit) {
		return nil, m.err
	}
	switch v := v.(type) {
	case *types.Err:
		return nil, v
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String, types.Bytes, types.Timestamp, huge:
		return v.Value(), nil
	case types.Duration:
		return v.ConvertToType(types.StringType).Value(), nil
	case *types.Optional:
		if !v.HasValue() {
			return nil, nil
		}
		return m.native(v.GetValue())
	case traits.Lister:
		list := []any{}
		for it := v.Iterator(); it.HasNext() == types.True; {
			item, err := m.native(it.Next())
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	case traits.Mapper:
		object := map[string]any{}
		for it := v.Iterator(); it.HasNext() == types.True; {
			key := it.Next()
			name, ok := key.ConvertToType(types.StringType).(types.String)
			if !ok {
				return nil, fmt.Errorf("a map key of type %s has no JSON form", key.Type().TypeName())
			}
			m.spend(len(name) / bytesPerUnit)
			item, err := m.native(v.Get(key))
			if err != nil {
				return nil, err
			}
			object[string(name)] = item
		}
		return object, nil
	}
	return nil, fmt.Errorf("a value of type %s has no JSON form", v.Type().TypeName())
}

// mapsGet declares maps.get(value, 'a.0.b', default).
func mapsGet() cel.EnvOption {
	args := []*cel.Type{cel.DynType, cel.StringType, cel.DynType}
	return cel.Function("maps.get", cel.Overload("maps_get", args, cel.DynType, cel.FunctionBinding(func(args ...ref.Val) ref.Val {
		at := args[0]
		for name := range strings.SplitSeq(string(args[1].(types.String)), ".") {
			found := false
			switch v := at.(type) {
			case traits.Mapper:
				at, found = v.Find(types.String(name))
			case traits.Lister:
				i, err := strconv.Atoi(name)
				if found = err == nil && i >= 0 && i < count(v); found {
					at = v.Get(types.Int(i))
				}
			}
			if !found {
				return args[2]
			}
		}
		return at
	})))
}
