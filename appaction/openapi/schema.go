package openapi

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/turnkeep/turnkeep/appaction/internal/flat"
)

// A definition is a schema that others refer to.
type definition struct {
	ref, name string
	schema    json.RawMessage // once loaded
	refs      []string
}

func (s *source) load(d *definition) (err error) {
	if d.schema != nil {
		return nil
	}
	target, ok := flat.Resolve(s.root, d.ref)
	if !ok {
		return dangling(d.ref)
	}
	d.schema, err = json.Marshal(s.convert(target, &d.refs))
	return err
}

// The keywords that are carried over, by what they hold. A choice is anyOf:
// the alternatives of a oneOf often overlap, and differ only by a discriminator.
var (
	valueKeywords = []string{"type", "title", "description", "example", "enum", "const", "format", "minLength", "maxLength", "minimum", "maximum",
		"exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"}
	schemaKeywords = []string{"items", "additionalProperties", "not"}
	listKeywords   = map[string]string{"allOf": "allOf", "anyOf": "anyOf", "oneOf": "anyOf", "prefixItems": "prefixItems"}
)

// convert returns a request's schema as JSON Schema 2020-12, and appends its references to refs.
func (s *source) convert(v any, refs *[]string) any {
	in, ok := v.(object)
	if allowed, isBool := v.(bool); isBool {
		return allowed
	} else if !ok {
		return object{}
	}
	out := object{}
	for keyword, value := range in {
		switch {
		case slices.Contains(valueKeywords, keyword) && (value != nil || keyword == "const"):
			out[keyword] = value
		case slices.Contains(schemaKeywords, keyword):
			out[keyword] = s.convert(value, refs)
		case listKeywords[keyword] != "" && len(list(value)) > 0 && (keyword != "oneOf" || in["anyOf"] == nil):
			var converted []any
			for _, each := range list(value) {
				converted = append(converted, s.convert(each, refs))
			}
			out[listKeywords[keyword]] = converted
		}
	}
	if ref, ok := in["$ref"].(string); ok {
		if s.definitions[ref] == nil {
			s.definitions[ref] = &definition{ref: ref, name: fmt.Sprintf("%.6x", sha256.Sum256([]byte(ref)))}
		}
		out["$ref"], *refs = "#/$defs/"+s.definitions[ref].name, append(*refs, ref)
	}
	// Go cannot check every pattern that JavaScript can. The app still does.
	if pattern, ok := in["pattern"].(string); ok {
		if _, err := regexp.Compile(pattern); err == nil {
			out["pattern"] = pattern
		}
	}
	if examples := list(in["examples"]); len(examples) > 0 {
		out["example"] = examples[0]
	}
	s.convertProperties(in, out, refs)
	return upgrade(in, out)
}

// convertProperties leaves out those that only responses have.
func (s *source) convertProperties(in, out object, refs *[]string) {
	properties, readOnly := object{}, map[string]bool{}
	for name, property := range child(in, "properties") {
		own, _ := property.(object)
		target, _ := s.follow(property) // encode reports a bad reference
		if readOnly[name] = own["readOnly"] == true || target["readOnly"] == true; !readOnly[name] {
			properties[name] = s.convert(property, refs)
		}
	}
	if len(properties) > 0 {
		out["properties"] = properties
	}
	for _, name := range list(in["required"]) {
		if name := text(name); !readOnly[name] && !slices.Contains(list(out["required"]), any(name)) {
			out["required"] = append(list(out["required"]), name)
		}
	}
}

// upgrade rewrites what OpenAPI 3.0 says in its own way.
func upgrade(in, out object) object {
	for exclusive, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if flag, ok := out[exclusive].(bool); ok {
			if delete(out, exclusive); flag && out[bound] != nil {
				out[exclusive] = out[bound]
				delete(out, bound)
			}
		}
	}
	// YAML reads the 1 of enum: [1, 2] as a number, whatever the type says.
	if values := list(out["enum"]); out["type"] == "string" && len(values) > 0 {
		values = slices.Clone(values)
		for i, value := range values {
			if value != nil {
				values[i] = text(value)
			}
		}
		out["enum"] = values
	}
	for _, keyword := range []string{"title", "description"} {
		if value := out[keyword]; value != nil {
			out[keyword] = text(value)
		}
	}
	name, typed := out["type"].(string)
	if in["nullable"] != true {
		return out
	}
	if !typed || out["allOf"] != nil || out["anyOf"] != nil || out["$ref"] != nil {
		return object{"anyOf": []any{out, object{"type": "null"}}}
	}
	out["type"] = []any{name, "null"}
	if values := list(out["enum"]); values != nil && !slices.Contains(values, nil) {
		out["enum"] = append(slices.Clip(values), nil)
	}
	return out
}
