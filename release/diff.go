package release

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// A diff collects the changes between two decoded JSON values.
type diff []Change

// absent stands in for a field that one side lacks, since nil is null.
type absent struct{}

func (d *diff) value(path string, from, to any) {
	fromObject, wasObject := from.(map[string]any)
	toObject, isObject := to.(map[string]any)
	fromList, wasList := from.([]any)
	toList, isList := to.([]any)
	switch {
	case wasObject && isObject:
		d.members(fromObject, toObject, func(name string) string {
			if path == "" {
				return name
			}
			return path + "." + name
		})
	case wasList && isList:
		d.list(path, fromList, toList)
	case !reflect.DeepEqual(from, to):
		*d = append(*d, Change{path, show(from), show(to)})
	}
}

func (d *diff) members(from, to map[string]any, path func(name string) string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))
	slices.Sort(names)
	member := func(object map[string]any, name string) any {
		if v, ok := object[name]; ok {
			return v
		}
		return absent{}
	}
	for _, name := range slices.Compact(names) {
		d.value(path(name), member(from, name), member(to, name))
	}
}

func (d *diff) list(path string, from, to []any) {
	fromNames, fromItems := byName(from)
	toNames, toItems := byName(to)
	if fromItems != nil && toItems != nil {
		kept := func(names []string, other map[string]any) []string {
			return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return other[name] == nil })
		}
		if !slices.Equal(kept(fromNames, toItems), kept(toNames, fromItems)) {
			*d = append(*d, Change{path, show(fromNames), show(toNames)})
		}
		d.members(fromItems, toItems, func(name string) string { return fmt.Sprintf("%s[%q]", path, name) })
		return
	}
	item := func(list []any, i int) any {
		if i < len(list) {
			return list[i]
		}
		return absent{}
	}
	for i := range max(len(from), len(to)) {
		d.value(fmt.Sprintf("%s[%d]", path, i), item(from, i), item(to, i))
	}
}

// byName indexes a list of objects with unique names. For any other it returns nil.
func byName(list []any) (names []string, items map[string]any) {
	items = map[string]any{}
	for _, item := range list {
		object, _ := item.(map[string]any)
		name, ok := object["name"].(string)
		if !ok || items[name] != nil {
			return nil, nil
		}
		names, items[name] = append(names, name), item
	}
	return names, items
}

func show(v any) json.RawMessage {
	if _, ok := v.(absent); ok {
		return nil
	}
	raw, _ := marshal(v) // it was decoded from JSON
	return raw
}
