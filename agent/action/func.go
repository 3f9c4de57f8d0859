package action

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// Func makes an action of f, to be a step or a model's tool.
//
// The input's schema comes from In, usually a struct: a field is required
// unless its json tag has omitempty or omitzero, and its jsonschema tag
// describes it. Input that does not fit fails with [agent.ErrInvalid] before f
// runs. Func panics if In has no JSON form.
func Func[In, Out any](name, description string, class agent.Class, f func(context.Context, In) (Out, error)) agent.Action {
	s := schemaOf(reflect.TypeFor[In]())
	run := func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
		input, err := s.compiled.Coerce(input)
		if err != nil {
			return nil, err
		}
		var in In
		dec := json.NewDecoder(bytes.NewReader(input))
		dec.UseNumber()
		if err := dec.Decode(&in); err != nil {
			return nil, invalid("%v", err)
		}
		out, err := f(ctx, in)
		if err != nil {
			return nil, err
		}
		return encode(out)
	}
	return agent.Action{Name: name, Description: description, Class: class, Schema: s.raw, Run: run}
}

// encode leaves <, > and & as they are, for models and patterns to read.
func encode(v any) (json.RawMessage, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSpace(out.Bytes()), err
}

type inputSchema struct {
	raw      json.RawMessage
	compiled *schema.Schema
}

var schemas sync.Map // from reflect.Type to inputSchema

func schemaOf(t reflect.Type) inputSchema {
	if s, ok := schemas.Load(t); ok {
		return s.(inputSchema)
	}
	target := t
	if t.Kind() == reflect.Pointer {
		target = t.Elem() // providers want an object, not an object or null
	}
	derived, err := jsonschema.ForType(target, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[json.Number]():     {Type: "number"},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	}})
	var s inputSchema
	if err == nil {
		s.raw, err = json.Marshal(derived)
	}
	if err == nil {
		s.compiled, err = schema.Compile(s.raw)
	}
	if err != nil {
		panic(fmt.Sprintf("action.Func: the input type %v: %v", t, err))
	}
	schemas.Store(t, s)
	return s
}
