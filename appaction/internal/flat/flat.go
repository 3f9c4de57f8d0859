// Package flat turns the JSON Schema of an action's input into a list of fields.
package flat

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// Any is the type of a field that takes several.
const Any = "any"

// An object that is deeper, or that comes after so many fields, is one field.
const (
	maxDepth  = 5
	maxFields = 400
)

// A Field is a value of the input that is set as a whole.
type Field struct {
	Path              []string
	Type, Format      string
	Description, Mode string
	Example           any
	Enum              bool
	Columns           []Field // of a list of objects

	// Schema writes the schema for a model, which few of an app's fields ever need.
	Schema func() Schema

	// Required says that every input has the field. If it is Needed but not
	// required, it is required in the optional object whose path is Group.
	Required, Needed bool
	Group            []string
}

// An Input is a flattened schema.
type Input struct {
	Fields  []Field    // the required ones first
	Objects [][]string // those that every input has, even if empty
	Choices []Choice
}

// A Choice says that the object at Path, which every input has, needs all the
// members of at least one option.
type Choice struct {
	Path    []string
	Options [][]string
}

type walker struct {
	root  any
	count int // of fields so far
	Input
}

// Flatten reads a valid schema of an object.
func Flatten(schema []byte) (Input, error) {
	w := &walker{}
	if err := Decode(schema, &w.root); err != nil {
		return Input{}, err
	}
	s, refs := w.merge(w.root)
	// The input cannot be a field itself, so its alternatives lend it theirs.
	for _, choice := range list(s["anyOf"]) {
		alternative, _ := w.merge(choice)
		properties := mergeProperties(nil, alternative["properties"])
		for name, property := range object(s["properties"]) {
			properties[name] = property
		}
		s["properties"] = properties
	}
	w.Fields = w.members(s, Field{Required: true, Needed: true}, refs, false)
	return w.Input, nil
}

// members returns the fields of an object, or with cells the columns of a list's item.
func (w *walker) members(s Schema, parent Field, within []string, cells bool) []Field {
	properties, names := object(s["properties"]), required(s)
	mandatory := len(names)
	if options := w.options(s); parent.Required && !cells && options != nil {
		w.Choices = append(w.Choices, Choice{parent.Path, options})
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if !slices.Contains(names[:mandatory], name) {
			names = append(names, name)
		}
	}
	var fields []Field
	for i, name := range names {
		if properties[name] == false {
			continue
		}
		member, refs := w.merge(properties[name])
		f := Field{Path: append(slices.Clip(parent.Path), name), Needed: i < mandatory, Group: parent.Path}
		if f.Required = f.Needed && parent.Required; parent.Needed {
			f.Group = parent.Group
		}
		inside, cycle := slices.Concat(within, refs), revisits(within, refs)
		if !cells && !cycle && divisible(member) && len(f.Path) < maxDepth && w.count < maxFields {
			if f.Required {
				w.Objects = append(w.Objects, f.Path)
			}
			fields = append(fields, w.members(member, f, inside, false)...)
			continue
		}
		w.describe(&f, member, inside)
		if item, refs := w.merge(member["items"]); !cells && f.Type == "array" && divisible(item) && w.count < maxFields {
			f.Columns = w.members(item, Field{Required: true, Needed: true}, slices.Concat(inside, refs), true)
		}
		fields = append(fields, f)
	}
	slices.SortStableFunc(fields, func(a, b Field) int { return rank(a) - rank(b) })
	return fields
}

// options returns the sets of an object's members, of which it needs one.
func (w *walker) options(s Schema) (options [][]string) {
	properties := object(s["properties"])
	for _, choice := range list(s["anyOf"]) {
		alternative, _ := w.merge(choice)
		names := required(alternative)
		if len(names) == 0 {
			return nil
		}
		if !slices.ContainsFunc(names, func(name string) bool { return properties[name] == nil }) {
			options = append(options, names)
		}
	}
	if options == nil && s["minProperties"] == json.Number("1") && len(required(s)) == 0 {
		for _, name := range slices.Sorted(maps.Keys(properties)) {
			options = append(options, []string{name})
		}
	}
	return options
}

func rank(f Field) int {
	if f.Required {
		return 0
	}
	return 1
}

// divisible reports whether a schema is an object that lists all its members.
func divisible(s Schema) bool {
	return typeOf(s) == "object" && len(object(s["properties"])) > 0 &&
		!slices.ContainsFunc(list(s["anyOf"]), func(choice any) bool {
			return object(choice)["properties"] != nil || object(choice)["$ref"] != nil
		})
}

func (w *walker) describe(f *Field, s Schema, within []string) {
	w.count++
	f.Type, f.Format, f.Mode = typeOf(s), Text(s["format"]), Text(s["x-mode"])
	f.Description = cmp.Or(Text(s["description"]), Text(s["title"]))
	f.Example = s["example"]
	if examples := list(s["examples"]); len(examples) > 0 {
		f.Example = examples[0]
	}
	f.Enum = s["enum"] != nil
	f.Schema = func() Schema {
		budget := maxInlineNodes
		return w.inline(s, within, 0, &budget)
	}
}
