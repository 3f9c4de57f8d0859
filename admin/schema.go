package admin

import (
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/monitor"
	"github.com/turnkeep/turnkeep/testkit"
)

type typeSchemas = map[reflect.Type]*jsonschema.Schema

// Copies of the types that contain themselves, for [unroll].
type (
	field        appaction.Field
	fieldSetting appaction.FieldSetting
)

// special returns the schemas that reflection cannot find.
func special() typeSchemas {
	types := typeSchemas{
		reflect.TypeFor[json.RawMessage](): {},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
	}
	enum(types, testkit.Queued, testkit.Running, testkit.Cancelled, testkit.Passed, testkit.Failed, testkit.CouldNotRun, testkit.OutOfBudget)
	enum(types, monitor.Armed, monitor.Fired, monitor.Expired, monitor.Cancelled, monitor.Errored)
	enum(types, debounce.OnlyPaused, debounce.OnlyFailed, debounce.OnlyUnknown)
	enum(types, debounce.Pending, debounce.Answered, debounce.Ignored, debounce.Held, debounce.Failed)
	enum(types, appaction.ModeAI, appaction.ModeFixed, appaction.ModeVariable, appaction.ModeOff)
	enum(types, appaction.ConfirmFirst, appaction.ConfirmNone)
	enum(types, appaction.TrialDryRun, appaction.TrialLive)
	unroll[appaction.Field, field](types)
	unroll[appaction.FieldSetting, fieldSetting](types)
	return types
}

func enum[T ~string](types typeSchemas, values ...T) {
	s := &jsonschema.Schema{Type: "string"}
	for _, v := range values {
		s.Enum = append(s.Enum, string(v))
	}
	types[reflect.TypeFor[T]()] = s
}

// unroll describes two levels of a type that contains itself, a table and its
// cells, because not every model's provider takes a schema with references.
func unroll[T, Copy any](types typeSchemas) {
	t := reflect.TypeFor[T]()
	types[t] = &jsonschema.Schema{Type: "object"}
	for range 2 {
		types[t] = infer[Copy](types)
	}
}

var specialTypes = special()

func infer[T any](types typeSchemas) *jsonschema.Schema {
	s := must(jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: types}))
	// Responses have no nulls, and a request has no need of them.
	walk(s, func(s *jsonschema.Schema) {
		if types := slices.DeleteFunc(slices.Clone(s.Types), func(t string) bool { return t == "null" }); len(types) == 1 {
			s.Type, s.Types = types[0], nil
		}
	})
	return s
}

func requestSchema[T any]() *jsonschema.Schema {
	s := infer[T](specialTypes)
	if d := s.Properties[definitionField]; d != nil {
		d.Type, d.Types = "", []string{"object", "string"}
	}
	return s
}

// responseSchema leaves objects open, so that a new field breaks no client.
func responseSchema[T any]() *jsonschema.Schema {
	s := infer[T](specialTypes)
	walk(s, func(s *jsonschema.Schema) {
		if extra := s.AdditionalProperties; extra != nil && extra.Not != nil {
			s.AdditionalProperties = nil
		}
	})
	return s
}

func walk(s *jsonschema.Schema, visit func(*jsonschema.Schema)) {
	if s == nil {
		return
	}
	visit(s)
	walk(s.Items, visit)
	walk(s.AdditionalProperties, visit)
	for _, property := range s.Properties {
		walk(property, visit)
	}
}

// must is for what depends on the table alone, so that any test finds a fault.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
