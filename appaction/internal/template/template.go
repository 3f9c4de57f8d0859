// Package template fills {{name}} placeholders in fixed text.
package template

import (
	"fmt"
	"strings"
)

// A Template is text and names in turn: the odd elements are the names.
type Template []string

// Parse refuses a "{{" that is not closed, or that holds no name.
func Parse(text string) (Template, error) {
	var t Template
	for {
		open := strings.Index(text, "{{")
		if open < 0 {
			return append(t, text), nil
		}
		for strings.HasPrefix(text[open+2:], "{") {
			open++
		}
		name, rest, closed := strings.Cut(text[open+2:], "}}")
		if name = strings.TrimSpace(name); !closed || name == "" {
			return nil, fmt.Errorf("%.30q is not a placeholder; write {{name}}", text[open:])
		}
		t, text = append(t, text[:open], name), rest
	}
}

// Names returns the placeholders' names, in order.
func (t Template) Names() []string {
	var names []string
	for i := 1; i < len(t); i += 2 {
		names = append(names, t[i])
	}
	return names
}

// Expand replaces each placeholder with its value, which is not read again.
func (t Template) Expand(value func(name string) string) string {
	var b strings.Builder
	for i, part := range t {
		if i%2 == 1 {
			part = value(part)
		}
		b.WriteString(part)
	}
	return b.String()
}
