package openapi

import (
	"regexp"
	"slices"

	"github.com/turnkeep/turnkeep/appaction/internal/flat"
)

// The keywords that are carried over, by what they hold. A choice is anyOf:
// the alternatives of a oneOf often overlap, and differ only by a discriminator.
var (
	valueKeywords = []string{"type", "title", "description", "example", "enum", "const", "format", "minLength", "maxLength", "minimum", "maximum",
		"exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems", "uniqueItems", "minProperties", "maxProperties"}
	schemaKeywords = []string{"items", "additionalProperties"}
	listKeywords   = map[string]string{"allOf": "allOf", "anyOf": "anyOf", "oneOf": "anyOf", "prefixItems": "prefixItems"}
)

// convert returns a request's schema as JSON Schema 2020-12, and adds its references to refs.
func (s *source) convert(v any, refs *links) any {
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
		d := s.definition(ref)
		out["$ref"], refs.needed = "#/$defs/"+d.name, append(refs.needed, d)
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
func (s *source) convertProperties(in, out object, refs *links) {
	required := map[string]bool{}
	for _, name := range list(in["required"]) {
		required[flat.Text(name)] = true
	}
	properties := object{}
	var optional links
	for name, property := range child(in, "properties") {
		own, _ := property.(object)
		target, _ := s.follow(property) // encode reports a bad reference
		switch {
		case own["readOnly"] == true || target["readOnly"] == true:
			delete(required, name)
		case required[name]:
			properties[name] = s.convert(property, refs)
		default:
			properties[name] = s.convert(property, &optional)
		}
	}
	refs.optional = append(append(refs.optional, optional.needed...), optional.optional...)
	if len(properties) > 0 {
		out["properties"] = properties
	}
	for _, name := range list(in["required"]) {
		if name := flat.Text(name); required[name] {
			out["required"], required[name] = append(list(out["required"]), name), false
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
				values[i] = flat.Text(value)
			}
		}
		out["enum"] = values
	}
	for _, keyword := range []string{"title", "description"} {
		if value := out[keyword]; value != nil {
			out[keyword] = flat.Text(value)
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
