// Package shape makes an app's result fit for a model: small, and without
// secrets or internal ids.
//
// It reads the input once, into a tree of bounded size, and then keeps values
// in the order in which a person is likely to want them until the room is used.
package shape

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	MaxText  = 500 // characters of a text
	MaxItems = 10  // items of a list

	minText = 24 // a text is left out rather than cut shorter than this
)

// A Result is a shaped value.
type Result struct {
	JSON []byte
	Cut  string // such as "1 text, 5 items"; empty if nothing was cut
}

// Shape shapes raw, which is read as one text if it is not JSON. The result's
// two parts together have at most room characters, if room is 60 or more.
func Shape(raw []byte, sel *Selection, room int) Result {
	return fit(read(raw, sel, false), room)
}

// Redact shapes raw for the host's team, who need its ids and its long lists.
func Redact(raw []byte, room int) []byte { return fit(read(raw, nil, true), room).JSON }

func fit(root *node, room int) Result {
	var most tally
	var leaves []*node
	root.walk(func(n *node) {
		most.add(n, true)
		if len(n.children) == 0 {
			leaves = append(leaves, n)
		}
	})
	slices.SortStableFunc(leaves, func(a, b *node) int { return a.rank - b.rank })
	f := fitter{room: room - len(most.String()), names: map[member]bool{}}
	for _, n := range leaves {
		f.keep(n)
	}
	if !root.kept {
		root.value = []byte("null")
	}
	var cut tally
	out := root.encode(nil, &cut)
	return Result{out, cut.String()}
}

func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, c := range n.children {
		c.walk(visit)
	}
}

// A fitter keeps values while there is room.
type fitter struct {
	room  int
	names map[member]bool
}

// A member is a name as encoded, which two names of the input may share.
type member struct {
	object *node
	label  string
}

// keep adds a leaf, with the objects and lists around it, if it fits.
func (f *fitter) keep(leaf *node) {
	if leaf.kept || leaf.refused {
		return
	}
	leaf.refused = true
	// A list has no gaps, because a position can carry meaning.
	for n := leaf; n != nil && !n.kept; n = n.parent {
		if p := n.previous; p != nil && !p.kept {
			if f.keep(p.best()); !p.kept {
				return
			}
		}
	}
	cost := 0
	for n := leaf; n != nil && !n.kept; n = n.parent {
		if n.parent != nil && n.parent.kind == '{' {
			if cost+min(len(n.name)/utf8.UTFMax, len(removed))+4 > f.room {
				return
			}
			if n.label == nil {
				name, _ := Scrub(n.name, maxName)
				n.label = append(quote(name), ':')
			}
			if f.names[member{n.parent, string(n.label)}] {
				return
			}
			cost += utf8.RuneCount(n.label)
		}
		if n.parent != nil && n.parent.filled {
			cost++
		}
		if n.kind == '{' || n.kind == '[' {
			cost += 2
		}
	}
	if !leaf.render(f.room - cost) {
		return
	}
	f.room -= cost + utf8.RuneCount(leaf.value)
	for n := leaf; n != nil && !n.kept; n = n.parent {
		if n.kept = true; n.parent != nil {
			n.parent.filled, f.names[member{n.parent, string(n.label)}] = true, true
		}
	}
}

// best returns the leaf under n that ranks first.
func (n *node) best() *node {
	var best *node
	n.walk(func(c *node) {
		if len(c.children) == 0 && (best == nil || c.rank < best.rank) {
			best = c
		}
	})
	return best
}

// render encodes a leaf in at most room characters, if it can. Only prose is
// cut to fit: part of an address or a code would mislead.
func (n *node) render(room int) bool {
	switch {
	case n.kind == '{' || n.kind == '[':
		return room >= 0
	case n.kind != '"':
		n.value = []byte(n.text)
		return len(n.value) <= room
	}
	divisible := n.parent == nil || strings.Contains(n.text, " ") || len(n.text) > MaxText
	if len(n.text) > room*utf8.UTFMax && !divisible || room < min(len(n.text)/utf8.UTFMax, minText) {
		return false
	}
	text, cut := scrub(n.text, MaxText, !n.id)
	n.value, n.cut = quote(text), cut
	for over := utf8.RuneCount(n.value) - room; over > 0; over = utf8.RuneCount(n.value) - room {
		length := utf8.RuneCountInString(text)
		if length -= max(1, over*length/(over+room)); !divisible || room < minText || length < 2 {
			return false
		}
		text = head(text, length-1) + "…"
		n.value, n.cut = quote(text), true
	}
	return true
}

func quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+3), text) // scrub has made it valid UTF-8
	return quoted
}

func (n *node) encode(out []byte, cut *tally) []byte {
	cut.add(n, false)
	if n.value != nil {
		return append(out, n.value...)
	}
	out = append(out, byte(n.kind))
	empty := len(out)
	for _, c := range n.children {
		if !c.kept {
			continue
		}
		if len(out) > empty {
			out = append(out, ',')
		}
		out = c.encode(append(out, c.label...), cut)
	}
	if n.kind == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}

// A tally counts what was cut.
type tally struct{ texts, items, fields int }

// add counts what n lost, or with worst all that it could lose.
func (t *tally) add(n *node, worst bool) {
	if n.cut || worst && n.kind == '"' {
		t.texts++
	}
	lost := n.omitted
	for _, c := range n.children {
		if !c.kept {
			lost++
		}
	}
	if n.kind == '[' {
		t.items += lost
	} else {
		t.fields += lost
	}
}

func (t tally) String() string {
	var parts []string
	say := func(n int, noun string) {
		if n > 1 {
			noun += "s"
		}
		if n > 0 {
			parts = append(parts, strconv.Itoa(n)+" "+noun)
		}
	}
	say(t.texts, "text")
	say(t.items, "item")
	say(t.fields, "field")
	return strings.Join(parts, ", ")
}
