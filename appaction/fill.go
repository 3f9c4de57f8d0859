package appaction

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/template"
)

// arguments are the model's, decoded with exact numbers.
type arguments = map[string]any

// A filler makes one input of an action.
type filler struct {
	*form
	args arguments
	vars map[string]string
}

// fill returns the action's input. Its errors are refusals.
func (f *form) fill(args arguments, vars map[string]string) (json.RawMessage, error) {
	input, err := filler{f, args, vars}.object(f.slots, args)
	if err != nil {
		return nil, err
	}
	for _, path := range f.action.objects {
		descend(input, path)
	}
	raw, err := flat.Encode(input)
	if err == nil {
		raw, err = f.action.input.Coerce(raw)
	}
	if err == nil {
		return raw, nil
	}
	// The validator quotes values, and the model is not to see a variable's.
	problem := err.Error()
	for _, name := range f.variables {
		if value := vars[name]; value != "" {
			problem = strings.ReplaceAll(problem, "'"+value+"'", "{{"+name+"}}")
		}
	}
	return nil, refuseValues(errors.New(problem))
}

// descend returns the object at path, which it makes if need be.
func descend(object map[string]any, path []string) map[string]any {
	for _, step := range path {
		inner, ok := object[step].(map[string]any)
		if !ok {
			inner = map[string]any{}
			object[step] = inner
		}
		object = inner
	}
	return object
}

// object fills slots, whose ai values are in given.
func (f filler) object(slots []*slot, given arguments) (map[string]any, error) {
	object := make(map[string]any, len(slots))
	for _, s := range slots {
		v, ok, err := f.value(s, given)
		if err != nil {
			return nil, err
		}
		if path := s.source.Path; ok {
			descend(object, path[:len(path)-1])[s.Key] = v
		}
	}
	return object, nil
}

// value returns a slot's value, if it has one.
func (f filler) value(s *slot, given arguments) (v any, ok bool, err error) {
	switch mode := s.setting.Mode; {
	case mode == ModeAI:
		v, ok = given[s.setting.Param]
		if items, isList := v.([]any); isList && s.columns != nil {
			v, err = f.list(len(items), func(i int) ([]*slot, arguments) { return s.columns, items[i].(arguments) })
		}
	case mode == ModeVariable:
		v, err = f.variable(s, s.setting.Variable)
		ok = v != ""
	case s.rows != nil:
		v, err = f.list(len(s.rows), func(i int) ([]*slot, arguments) { return s.rows[i], given })
		ok = true
	case s.columns != nil:
		v, err = f.row(s, given)
		ok = true
	case mode == ModeFixed:
		v, ok, err = f.expand(s)
	}
	if text, isText := v.(string); err == nil && s.Required && (!ok || s.cell && isText && strings.TrimSpace(text) == "") {
		err = refuseValues(fmt.Errorf("%s is required, but it is empty", s.label))
	}
	return v, ok, err
}

func (f filler) list(n int, item func(int) ([]*slot, arguments)) ([]any, error) {
	items := make([]any, 0, n)
	for i := range n {
		object, err := f.object(item(i))
		if err != nil {
			return nil, err
		}
		if len(object) > 0 {
			items = append(items, object)
		}
	}
	return items, nil
}

func (f filler) row(s *slot, given arguments) ([]any, error) {
	cells := make([]any, len(s.columns))
	for i, column := range s.columns {
		v, ok, err := f.value(column, given)
		if err != nil {
			return nil, err
		}
		if cells[i] = v; !ok {
			cells[i] = ""
		}
	}
	return cells, nil
}

// expand fills a fixed value's placeholders. A text that they leave empty is no value.
func (f filler) expand(s *slot) (v any, ok bool, err error) {
	v = mapLeaves(s.fixed, func(t template.Template) any {
		return t.Expand(func(name string) string {
			if !slices.Contains(f.variables, name) {
				return flat.Text(f.args[name])
			}
			text, missing := f.variable(s, name)
			if err == nil {
				err = missing
			}
			return text
		})
	})
	t, _ := s.fixed.(template.Template)
	return v, len(t) <= 1 || v != "", err
}

func (f filler) variable(s *slot, name string) (string, error) {
	if f.vars[name] == "" && s.Required {
		return "", refuse(StatusFailed, fmt.Sprintf("Nothing was done: the tool needs the variable %s, which has no value in this conversation.", name))
	}
	return f.vars[name], nil
}

// readBack summarises the model's values. The model is not shown the others.
func (f *form) readBack(args arguments) string {
	return summary(f.action.Title, labelled(f.asked, args))
}

func labelled(asked []*slot, args arguments) (values []string) {
	for _, s := range asked {
		v, ok := args[s.setting.Param]
		if !ok {
			continue
		}
		if items, isList := v.([]any); isList && s.columns != nil {
			texts := make([]string, len(items))
			for i, item := range items {
				texts[i] = "(" + strings.Join(labelled(askedOf(s.columns), item.(arguments)), "; ") + ")"
			}
			v = strings.Join(texts, ", ")
		}
		values = append(values, labelValue(s.label, v))
	}
	return values
}

func labelValue(label string, v any) string {
	if text := flat.Text(v); text != "" {
		return label + ": " + text
	}
	return label + ": (empty)"
}

func summary(title string, values []string) string {
	return strings.TrimSpace(sentence(title) + " " + strings.Join(values, "; "))
}
