package schema

import (
	"fmt"
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/pattern"
)

var errExplosive = &Error{[]string{"too costly to check: the schema's references repeat too often for this value"}}

// validate checks v, whose text had size bytes. A few references can make the
// validator's work exponential, and it cannot be interrupted, so that is counted first.
func (s *Schema) validate(v any, size int) error {
	if budget := 200_000 + 10*size; s.refers && !affordable(s.root, v, 0, &budget) {
		return errExplosive
	}
	return s.root.Validate(v)
}

// affordable takes from the budget a step for each schema that can apply to each part of v.
func affordable(s *jsonschema.Schema, v any, depth int, budget *int) bool {
	if s == nil {
		return true
	}
	if *budget--; *budget < 0 || depth > 10*maxDepth {
		return false
	}
	all := func(v any, schemas ...*jsonschema.Schema) bool {
		return !slices.ContainsFunc(schemas, func(sub *jsonschema.Schema) bool { return !affordable(sub, v, depth+1, budget) })
	}
	same := slices.AppendSeq(append(parts(s), s.Not, s.If, s.RecursiveRef), maps.Values(s.DependentSchemas))
	if s.DynamicRef != nil {
		same = append(same, s.DynamicRef.Ref)
	}
	for _, dependency := range s.Dependencies {
		sub, _ := dependency.(*jsonschema.Schema)
		same = append(same, sub)
	}
	self := []*jsonschema.Schema{s}
	switch v := v.(type) {
	case map[string]any:
		*budget -= len(v)
		for name, field := range v {
			if !all(field, append(ofField(self, name), s.UnevaluatedProperties)...) || !all(name, s.PropertyNames) {
				return false
			}
		}
	case []any:
		*budget -= len(v)
		additional, _ := s.AdditionalItems.(*jsonschema.Schema)
		for i, item := range v {
			if !all(item, append(ofItem(self, i), s.Contains, s.UnevaluatedItems, additional)...) {
				return false
			}
		}
	}
	return all(v, same...)
}

// A census counts what makes a schema costly to compile and to keep.
type census struct {
	objects  int // the compiler's time grows with their square
	patterns int // their size in all
	refers   bool
}

func (c *census) count(doc any) {
	switch doc := doc.(type) {
	case map[string]any:
		c.objects++
		c.refers = c.refers || doc["$ref"] != nil || doc["$dynamicRef"] != nil || doc["$recursiveRef"] != nil
		if text, ok := doc["pattern"].(string); ok {
			c.measure(text)
		}
		named, _ := doc["patternProperties"].(map[string]any)
		for text := range named {
			c.measure(text)
		}
		for _, v := range doc {
			c.count(v)
		}
	case []any:
		for _, v := range doc {
			c.count(v)
		}
	case bool:
		c.objects++ // true is a schema too
	}
}

func (c *census) measure(text string) {
	size, _ := pattern.Size(text) // the compiler says where a bad one is
	c.patterns += size
}

// check refuses a schema, of so many bytes, that would take long to compile.
func (c *census) check(bytes int) error {
	const maxObjects = 5000
	if c.objects > maxObjects {
		return fmt.Errorf("%w: the schema has %d objects and booleans, want at most %d", agent.ErrTooLarge, c.objects, maxObjects)
	}
	if limit := 10_000 + 4*bytes; c.patterns > limit {
		return fmt.Errorf("%w: repeats expand the schema's patterns to %d parts, want at most %d; use maxLength", agent.ErrTooLarge, c.patterns, limit)
	}
	return nil
}
