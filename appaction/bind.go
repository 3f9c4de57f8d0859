package appaction

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/appaction/internal/template"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// A binder makes a form's slots.
type binder struct {
	*form
	uses []use
}

// A use is a name in a slot's fixed text, or its variable.
type use struct {
	name string
	by   *slot
}

// slots binds the action's fields, or the cells of one item of a list.
func (b *binder) slots(fields []*field, settings []FieldSetting, list *slot) ([]*slot, error) {
	var slots []*slot
	on := map[*field]bool{}
	for _, setting := range settings {
		f := fieldAt(fields, setting.Path)
		switch {
		case setting.Mode == ModeOff:
			continue
		case f == nil:
			return nil, fmt.Errorf("%s: the action no longer has it", setting.Path)
		case f.Type != setting.Type && (setting.Type != "integer" || f.Type != "number"):
			return nil, fmt.Errorf("%s: its type was %s and is now %s", f.Path, setting.Type, f.Type)
		}
		s, err := b.slot(f, setting, list)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
		slots, on[f] = append(slots, s), true
	}
	for _, f := range fields {
		if on[f] {
			continue
		}
		if f.Required {
			return nil, fmt.Errorf("%s: it is required, so it cannot be off", f.Path)
		}
		if i := slices.IndexFunc(slots, func(s *slot) bool { return s.needs(f) }); i >= 0 {
			return nil, fmt.Errorf("%s: it is required together with %s, so it cannot be off", f.Path, slots[i].place)
		}
	}
	return slots, nil
}

func (b *binder) slot(f *field, setting FieldSetting, table *slot) (s *slot, err error) {
	s = &slot{field: f, setting: setting, place: f.Path, label: naming.Label(f.Key), cell: table != nil}
	if table == nil && f.Param != naming.Snake("field", f.Key) && len(f.source.Path) > 1 {
		s.label = naming.Label(f.source.Path[len(f.source.Path)-2]) + " " + f.Key
	} else if table != nil {
		if s.place = table.place + "." + f.Key; table.isRow() {
			s.label = f.Key
		} else if table.setting.Mode == ModeFixed {
			s.label = table.label + " " + f.Key
		}
	}
	switch setting.Mode {
	case ModeAI:
		if table == nil || table.setting.Mode != ModeAI {
			b.asked = append(b.asked, s)
		}
		if len(f.columns) > 0 {
			s.columns, err = b.slots(f.columns, setting.Columns, s)
			if err == nil && len(askedOf(s.columns)) == 0 {
				err = errors.New("none of its columns is ai; set one, or give rows")
			}
		}
		return s, cmp.Or(err, schema.CheckParameterName(setting.Param))
	case ModeFixed:
		return s, b.fix(s)
	case ModeVariable:
		if f.Type != "string" && f.Type != flat.Any && (s.cell || f.Type == "array" || f.Type == "object") {
			return nil, fmt.Errorf("a variable is text, but this is of type %s; make it ai or fixed", f.Type)
		}
		b.uses = append(b.uses, use{setting.Variable, s})
	case ModeOff: // a column of a spreadsheet row, which keeps its place
		if f.Required {
			return nil, errors.New("it is required, so it cannot be off")
		}
	default:
		return nil, fmt.Errorf("the mode is %.40q, want ai, fixed, variable or off", setting.Mode)
	}
	return s, nil
}

func askedOf(cells []*slot) []*slot {
	return slices.DeleteFunc(slices.Clone(cells), func(c *slot) bool { return c.setting.Mode != ModeAI })
}

// fix binds a fixed value or a table's cells.
func (b *binder) fix(s *slot) error {
	setting := s.setting
	for i, row := range setting.Rows {
		item := *s
		item.place = fmt.Sprintf("%s[%d]", s.place, i)
		if len(setting.Rows) > 1 {
			item.label += " " + strconv.Itoa(i+1)
		}
		cells, err := b.slots(s.field.columns, row, &item)
		if err != nil {
			return fmt.Errorf("row %d: %w", i+1, err)
		}
		s.rows = append(s.rows, cells)
	}
	for _, column := range setting.Columns {
		cell, err := b.slot(rowColumn(column), column, s)
		if err != nil {
			return fmt.Errorf("%s: %w", column.Key, err)
		}
		s.columns = append(s.columns, cell)
	}
	switch {
	case len(s.rows)+len(s.columns) > 0:
		return nil
	case len(setting.Value) == 0 && s.isRow():
		return errors.New("name its columns")
	case len(setting.Value) == 0:
		return errors.New("it is fixed, so it needs a value")
	}
	return b.fixValue(s)
}

func (b *binder) fixValue(s *slot) error {
	value, before := s.setting.Value, len(b.uses)
	if err := b.parse(s, value); err != nil {
		return err
	}
	if len(b.uses) > before {
		if s.Type == "number" || s.Type == "integer" || s.Type == "boolean" {
			return fmt.Errorf("a placeholder makes text, but this is of type %s", s.Type)
		}
		return nil // the rest is known only at a call
	}
	source, _ := json.Marshal(s.source.Schema()) // it was decoded from JSON
	rule, err := schema.Compile(source)
	if err == nil {
		value, err = rule.Coerce(value)
	}
	if err == nil {
		err = b.parse(s, value)
	}
	if t, ok := s.fixed.(template.Template); err == nil && s.Required && (s.fixed == nil && s.cell || ok && strings.TrimSpace(t[0]) == "") {
		err = errors.New("it is required, so it cannot be empty")
	}
	return err
}

func (b *binder) parse(s *slot, value json.RawMessage) (err error) {
	if err := flat.Decode(value, &s.fixed); err != nil {
		return err
	}
	s.fixed = mapLeaves(s.fixed, func(text string) any {
		t, bad := template.Parse(text)
		for _, name := range t.Names() {
			b.uses = append(b.uses, use{name, s})
		}
		err = cmp.Or(err, bad)
		return t
	})
	return err
}

// mapLeaves copies a decoded JSON value, with f applied to each leaf of type T.
func mapLeaves[T any](v any, f func(T) any) any {
	switch v := v.(type) {
	case T:
		return f(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = mapLeaves(item, f)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(v))
		for name, member := range v {
			members[name] = mapLeaves(member, f)
		}
		return members
	}
	return v
}

// checkNames checks the parameters and the uses of names. In fixed text a
// variable comes before a parameter of the same name, so the model cannot take
// its place.
func (b *binder) checkNames(isVariable func(string) bool) error {
	if len(b.asked) > maxAI {
		return fmt.Errorf("%d are ai, want at most %d; make some fixed or off", len(b.asked), maxAI)
	}
	for _, u := range b.uses {
		switch {
		case isVariable(u.name):
			b.variables = append(b.variables, u.name)
		case u.by.setting.Mode == ModeVariable:
			return fmt.Errorf("%s: there is no variable %.70q", u.by.place, u.name)
		case !b.asks(u.name):
			return fmt.Errorf("%s: {{%.70s}} is neither a variable nor the parameter of an ai field", u.by.place, u.name)
		}
	}
	slices.Sort(b.variables)
	b.variables = slices.Compact(b.variables)
	return nil
}

func (f *form) asks(param string) bool {
	return slices.ContainsFunc(f.asked, func(s *slot) bool { return s.setting.Param == param })
}
