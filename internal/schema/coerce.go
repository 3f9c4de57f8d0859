package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Coerce validates a model's arguments, after mending what can be mended
// without loss or guess. Where the schema rules out a string, one that holds
// JSON of a wanted type becomes that value: "3" is 3, "true" is true and "[1]"
// is [1], but "007" stays, and nothing ever becomes a string. Where it wants an
// integer, 3.0 is 3. Empty input counts as {}. A failure is an [*Error].
func (s *Schema) Coerce(input json.RawMessage) (json.RawMessage, error) {
	v, err := decode(input)
	if err != nil {
		return nil, &Error{[]string{err.Error()}}
	}
	err = s.validate(v, len(input))
	if errors.Is(err, errExplosive) {
		return nil, err
	}
	c := coercion{unquote: err != nil}
	if v = c.value(v, []*jsonschema.Schema{s.root}); c.changed {
		err = s.validate(v, len(input))
	}
	if err != nil {
		return nil, explain(err)
	}
	if !c.changed && len(bytes.TrimSpace(input)) > 0 {
		return input, nil
	}
	return json.Marshal(v)
}

type coercion struct {
	unquote bool // false for a valid value, whose strings are meant as strings
	changed bool
}

// value coerces v, to which any of the schemas may apply.
func (c *coercion) value(v any, schemas []*jsonschema.Schema) any {
	if len(schemas) == 0 {
		return v
	}
	schemas = expand(schemas)
	if text, ok := v.(string); ok && c.unquote && text != "" && text == strings.TrimSpace(text) && !wants(schemas, "string") {
		if inner, err := decode([]byte(text)); err == nil && wantsValue(schemas, inner) {
			v, c.changed = inner, true
		}
	}
	switch v := v.(type) {
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") && wants(schemas, "integer") {
			if n, ok := new(big.Rat).SetString(string(v)); ok && n.IsInt() && modest(n.RatString()) {
				c.changed = true
				return json.Number(n.RatString())
			}
		}
	case map[string]any:
		for name, field := range v {
			v[name] = c.value(field, ofField(schemas, name))
		}
	case []any:
		for i, item := range v {
			v[i] = c.value(item, ofItem(schemas, i))
		}
	}
	return v
}

// expand adds the schemas that these refer to or are composed of.
func expand(schemas []*jsonschema.Schema) []*jsonschema.Schema {
	var all []*jsonschema.Schema
	seen := map[*jsonschema.Schema]bool{nil: true}
	for ; len(schemas) > 0; schemas = schemas[1:] {
		if s := schemas[0]; !seen[s] {
			seen[s], all = true, append(all, s)
			schemas = append(schemas, parts(s)...)
		}
	}
	return all
}

// parts returns the schemas that say what else a value of s is. Some may be nil.
func parts(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.Concat([]*jsonschema.Schema{s.Ref, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf)
}

// wants reports whether a schema names the type, or lists a value of it.
func wants(schemas []*jsonschema.Schema, name string) bool {
	is := func(v any) bool { return typeOf(v) == name }
	return slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool {
		return s.Types != nil && slices.Contains(s.Types.ToStrings(), name) ||
			s.Const != nil && is(*s.Const) ||
			s.Enum != nil && slices.ContainsFunc(s.Enum.Values, is)
	})
}

func wantsValue(schemas []*jsonschema.Schema, v any) bool {
	name := typeOf(v)
	return wants(schemas, name) || name == "number" && wants(schemas, "integer")
}

func typeOf(v any) string {
	switch v.(type) {
	case string:
		return "string"
	case json.Number:
		return "number"
	case bool:
		return "boolean"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "null"
}

func ofField(schemas []*jsonschema.Schema, name string) (found []*jsonschema.Schema) {
	for _, s := range schemas {
		before := len(found)
		if sub := s.Properties[name]; sub != nil {
			found = append(found, sub)
		}
		for pattern, sub := range s.PatternProperties {
			if pattern.MatchString(name) {
				found = append(found, sub)
			}
		}
		if sub, ok := s.AdditionalProperties.(*jsonschema.Schema); ok && len(found) == before {
			found = append(found, sub)
		}
	}
	return found
}

func ofItem(schemas []*jsonschema.Schema, i int) (found []*jsonschema.Schema) {
	for _, s := range schemas {
		prefix, rest := s.PrefixItems, s.Items2020
		switch items := s.Items.(type) { // drafts before 2020-12
		case *jsonschema.Schema:
			rest = items
		case []*jsonschema.Schema:
			prefix = items
		}
		if i < len(prefix) {
			found = append(found, prefix[i])
		} else if rest != nil {
			found = append(found, rest)
		}
	}
	return found
}
