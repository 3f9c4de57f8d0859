package document

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Decode parses data and decodes it into v.
func Decode(data []byte, v any) error {
	d, err := Parse(data)
	if err != nil {
		return err
	}
	return d.Decode(v)
}

// Decode fills the value that v points to, as encoding/json does. First it
// refuses, as [Errors], every unknown or miscased field and every wrong type.
// A null field counts as absent, and numbers in an interface are json.Number.
func (d *Doc) Decode(v any) error {
	var c checker
	if c.check(d.Root, reflect.TypeOf(v).Elem(), ""); c.faults != nil {
		return c.faults
	}
	dec := json.NewDecoder(bytes.NewReader(d.Root.JSON()))
	dec.UseNumber()
	if err := dec.Decode(v); err != nil {
		return faultAt(0, "", "%v", err)
	}
	return nil
}

type checker struct{ faults Errors }

func (c *checker) fault(n *Node, path, format string, args ...any) {
	c.faults = append(c.faults, &Error{path, n.Line, fmt.Sprintf(format, args...)})
}

func (c *checker) check(n *Node, t reflect.Type, path string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	pointer := reflect.PointerTo(t)
	custom := pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	switch kind := t.Kind(); {
	case len(c.faults) >= maxErrors || kind == reflect.Interface || t == reflect.TypeFor[json.RawMessage]():
	case !custom && kind == reflect.String && n.Kind == '"':
	case !custom && kind == reflect.Struct && n.Kind == '{':
		c.fields(n, t, path)
	case !custom && (kind == reflect.Map && n.Kind == '{' || kind == reflect.Slice && n.Kind == '['):
		for i, child := range n.Children {
			c.check(child, t.Elem(), n.childPath(path, i))
		}
	default:
		if whole, fraction, _ := bytes.Cut(n.Raw, []byte(".")); n.Kind == '0' && !custom && kind != reflect.String && len(bytes.Trim(fraction, "0")) == 0 {
			n.Raw = whole // encoding/json would refuse 60.0 for an int
		}
		err := json.Unmarshal(n.JSON(), reflect.New(t).Interface())
		if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); !custom && (mistyped || n.Kind == 'n') {
			c.fault(n, path, "%s", mismatch(n, t))
		} else if err != nil {
			c.fault(n, path, "%v", err)
		}
	}
}

func (c *checker) fields(n *Node, t reflect.Type, path string) {
	known := fieldsOf(t)
	for i, child := range n.Children {
		switch field, ok := known[child.Key]; {
		case len(c.faults) >= maxErrors:
		case !ok:
			c.fault(child, n.childPath(path, i), "unknown field; want one of %s", strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		case child.Kind != 'n':
			c.check(child, field, n.childPath(path, i))
		}
	}
}

var structs sync.Map // from a struct's type to its fields' types by JSON name

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if known, ok := structs.Load(t); ok {
		return known.(map[string]reflect.Type)
	}
	known := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if f.IsExported() && name != "-" && (!f.Anonymous || name != "") {
			known[cmp.Or(name, f.Name)] = f.Type
		}
	}
	structs.Store(t, known)
	return known
}

// mismatch names types and never the value, which may be a secret.
func mismatch(n *Node, t reflect.Type) string {
	want := "a whole number within range"
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		want = "an object"
	case reflect.Slice, reflect.Array:
		want = "a list"
	case reflect.Bool:
		want = "true or false"
	case reflect.Float32, reflect.Float64:
		want = "a number"
	case reflect.String:
		if want = "text"; n.Raw != nil {
			want = "text: put it in quotes"
		}
	}
	got := map[byte]string{'{': "an object", '[': "a list", '"': "text", '0': "a number", 't': "a boolean", 'f': "a boolean", 'n': "nothing"}
	return "got " + got[byte(n.Kind)] + ", want " + want
}
