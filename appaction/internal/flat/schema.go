package flat

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A Schema is a JSON Schema as decoded, with exact numbers.
type Schema = map[string]any

const (
	// A value's schema is open beyond these, which ends cycles and bounds what
	// a model is sent. The action's own schema still checks all of it.
	maxInlineDepth = 4
	maxInlineNodes = 150

	maxMerges = 200 // schemas that make up one
)

// The keywords that tell a model about a value and hold no further schema.
var plainKeywords = []string{"type", "description", "enum", "const", "format", "pattern", "minLength", "maxLength",
	"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems", "uniqueItems"}

// Resolve returns the value that a reference such as #/$defs/Pet points to in doc.
func Resolve(doc any, ref string) (_ any, ok bool) {
	pointer, local := strings.CutPrefix(ref, "#")
	pointer, err := url.PathUnescape(pointer)
	if !local || err != nil || pointer != "" && pointer[0] != '/' {
		return nil, false
	}
	for _, step := range strings.Split(pointer, "/")[1:] {
		switch v := doc.(type) {
		case Schema:
			doc, ok = v[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		case []any:
			i, err := strconv.Atoi(step)
			if ok = err == nil && 0 <= i && i < len(v); ok {
				doc = v[i]
			}
		default:
			ok = false
		}
		if !ok {
			return nil, false
		}
	}
	return doc, true
}

// merge returns v as one schema, with its $ref and allOf folded in, and the
// references that it followed. A choice between one schema and null is folded too.
func (w *walker) merge(v any) (s Schema, refs []string) {
	s = Schema{}
	nullable := false
	for queue, n := []any{v}, 0; n < min(len(queue), maxMerges); n++ {
		part, _ := queue[n].(Schema)
		if ref, ok := part["$ref"].(string); ok && !slices.Contains(refs, ref) {
			target, _ := Resolve(w.root, ref)
			refs, queue = append(refs, ref), append(queue, target)
		}
		queue = append(queue, list(part["allOf"])...)
		for keyword, value := range part {
			switch keyword {
			case "properties":
				s[keyword] = mergeProperties(s[keyword], value)
			case "required":
				s[keyword] = slices.Concat(list(s[keyword]), list(value))
			case "anyOf", "oneOf":
				if choices := slices.DeleteFunc(slices.Clone(list(value)), isNull); len(choices) == 1 {
					nullable, queue = nullable || len(list(value)) > 1, append(queue, choices[0])
				} else if s["anyOf"] == nil || keyword == "anyOf" {
					s["anyOf"] = value
				}
			default:
				if _, set := s[keyword]; !set {
					s[keyword] = value
				}
			}
		}
	}
	if name, ok := s["type"].(string); ok && nullable {
		s["type"] = []any{name, "null"}
		if values := list(s["enum"]); values != nil {
			s["enum"] = append(slices.Clip(values), nil)
		}
	}
	return s, refs
}

func mergeProperties(have, more any) Schema {
	merged := Schema{}
	maps.Copy(merged, object(have))
	for name, property := range object(more) {
		if earlier, ok := merged[name]; ok {
			property = Schema{"allOf": []any{earlier, property}}
		}
		merged[name] = property
	}
	return merged
}

// inline returns a merged schema for a model: self-contained, and with only the
// keywords that providers understand.
func (w *walker) inline(s Schema, within []string, depth int, budget *int) Schema {
	out := Schema{}
	for _, keyword := range plainKeywords {
		if value, ok := s[keyword]; ok {
			out[keyword] = value
		}
	}
	kind := typeOf(s)
	if out["type"] == nil && kind != Any {
		out["type"] = kind
	}
	if kind == "array" {
		out["items"] = Schema{} // some providers require it
	}
	if *budget--; depth == maxInlineDepth || *budget < 0 {
		return out
	}
	sub := func(v any) Schema {
		s, refs := w.merge(v)
		if revisits(within, refs) {
			return w.inline(s, nil, maxInlineDepth, budget)
		}
		return w.inline(s, slices.Concat(within, refs), depth+1, budget)
	}
	if kind == "array" && s["prefixItems"] == nil {
		out["items"] = sub(s["items"])
	}
	if properties := object(s["properties"]); len(properties) > 0 {
		inlined := Schema{}
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			inlined[name] = sub(properties[name])
		}
		out["properties"] = inlined
	}
	if names := required(s); len(names) > 0 {
		out["required"] = names
	}
	if extra, ok := s["additionalProperties"].(Schema); ok && s["patternProperties"] == nil {
		out["additionalProperties"] = sub(extra)
	}
	for _, choice := range list(s["anyOf"]) {
		out["anyOf"] = append(list(out["anyOf"]), sub(choice))
	}
	return out
}

// revisits reports a cycle. Two schemas that only inherit from the same one are none.
func revisits(within, refs []string) bool {
	return len(refs) > 0 && !slices.ContainsFunc(refs, func(ref string) bool { return !slices.Contains(within, ref) })
}

// typeOf returns the one type, besides null, that a merged schema allows, or [Any].
func typeOf(s Schema) string {
	var names []string
	for _, name := range append(list(s["type"]), s["type"]) {
		if name, ok := name.(string); ok && name != "null" {
			names = append(names, name)
		}
	}
	if names == nil {
		for _, value := range append(list(s["enum"]), s["const"]) {
			if value != nil {
				names = append(names, kindOf(value))
			}
		}
	}
	switch names = slices.Compact(names); {
	case len(names) == 1:
		return names[0]
	case names == nil && s["properties"] != nil:
		return "object"
	case names == nil && s["items"] != nil:
		return "array"
	}
	return Any
}

func kindOf(value any) string {
	switch value.(type) {
	case string:
		return "string"
	case json.Number:
		return "number"
	case bool:
		return "boolean"
	}
	return Any
}

func required(s Schema) []string {
	var names []string
	seen := map[string]bool{}
	for _, v := range list(s["required"]) {
		if name := Text(v); !seen[name] {
			names, seen[name] = append(names, name), true
		}
	}
	return names
}

func isNull(v any) bool { return object(v)["type"] == "null" }

func object(v any) Schema {
	s, _ := v.(Schema)
	return s
}

func list(v any) []any {
	l, _ := v.([]any)
	return slices.Clip(l)
}
