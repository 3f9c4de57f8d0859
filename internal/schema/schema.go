// Package schema checks JSON against JSON Schema, for tools and actions.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/turnkeep/turnkeep/agent"
)

const (
	maxSchema   = 512 << 10
	maxDepth    = 100
	maxNumber   = 1000 // characters
	maxExponent = 3    // digits: the validator expands numbers in full
	maxProblems = 10
	location    = "schema:///"
)

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	root   *jsonschema.Schema
	refers bool // without references, work is at most the schema's size times the value's
	weight int  // in the cache
}

// Compile compiles a schema, by default of draft 2020-12. Formats are asserted
// and references to other documents are refused. An empty schema accepts any
// value. Recent results are cached. Errors wrap [agent.ErrInvalid] or
// [agent.ErrTooLarge].
func Compile(raw json.RawMessage) (*Schema, error) {
	if len(raw) > maxSchema {
		return nil, fmt.Errorf("%w: the schema has %d bytes, want at most %d", agent.ErrTooLarge, len(raw), maxSchema)
	}
	if s := compiled.get(raw); s != nil {
		return s, nil
	}
	doc, err := decode(raw)
	if err != nil {
		return nil, fmt.Errorf("%w: the schema is %w", agent.ErrInvalid, err)
	}
	var found census
	found.count(doc)
	if err := found.check(len(raw)); err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	c.UseLoader(noLoader{})
	if err := c.AddResource(location, doc); err != nil {
		return nil, fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	root, err := c.Compile(location)
	if bad, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = explain(bad.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: bad schema: %s", agent.ErrInvalid, strings.ReplaceAll(err.Error(), location, ""))
	}
	s := &Schema{root, found.refers, len(raw) + found.patterns}
	compiled.put(raw, s)
	return s, nil
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("references to other documents are not followed; put it under $defs")
}

// An Error lists what is wrong with a value, in words that let a model mend it.
// It matches [agent.ErrInvalid].
type Error struct{ Problems []string }

func (e *Error) Error() string { return strings.Join(e.Problems, "; ") }

func (e *Error) Unwrap() error { return agent.ErrInvalid }

// Validate checks a value as it is. Empty input counts as {}. A failure is an [*Error].
func (s *Schema) Validate(input json.RawMessage) error {
	v, err := decode(input)
	if err != nil {
		return &Error{[]string{err.Error()}}
	}
	return explain(s.validate(v, len(input)))
}

// decode parses JSON with exact numbers.
func decode(raw []byte) (any, error) {
	if len(bytes.TrimSpace(raw)) == 0 {
		return map[string]any{}, nil
	}
	// This pass refuses what the decoder lets through: duplicate names and broken UTF-8.
	for d := jsontext.NewDecoder(bytes.NewBuffer(raw)); ; {
		token, err := d.ReadToken()
		switch {
		case err != nil:
			return nil, fmt.Errorf("not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
		case d.StackDepth() > maxDepth:
			return nil, fmt.Errorf("nested more than %d deep", maxDepth)
		case token.Kind() == '0' && !modest(token.String()):
			return nil, fmt.Errorf("out of range at '%s': the number is too long or too large", d.StackPointer())
		case d.StackDepth() == 0:
			v, err := jsonschema.UnmarshalJSON(bytes.NewReader(raw))
			if err != nil {
				return nil, fmt.Errorf("not valid JSON: %w", err)
			}
			return v, nil
		}
	}
}

func modest(number string) bool {
	_, exponent, _ := strings.Cut(strings.ToLower(number), "e")
	return len(number) <= maxNumber && len(strings.TrimLeft(exponent, "+-0")) <= maxExponent
}

// explain turns the validator's tree of causes into its leaves, in a fixed order.
func explain(err error) error {
	root, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	var problems []string
	for queue := []*jsonschema.ValidationError{root}; len(queue) > 0; queue = queue[1:] {
		e := queue[0]
		if len(e.Causes) > 0 {
			queue = append(queue, e.Causes...)
			continue
		}
		if extra, ok := e.ErrorKind.(*kind.AdditionalProperties); ok {
			slices.Sort(extra.Properties)
		}
		text := strings.TrimPrefix(e.Error(), "at '': ")
		problems = append(problems, strings.ToValidUTF8(text[:min(len(text), 500)], ""))
	}
	slices.Sort(problems)
	problems = slices.Compact(problems)
	if more := len(problems) - maxProblems; more > 0 {
		problems = append(problems[:maxProblems], fmt.Sprintf("and %d more", more))
	}
	return &Error{problems}
}
