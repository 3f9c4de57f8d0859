package shape

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnkeep/turnkeep/appaction/internal/naming"
)

const (
	maxDepth = 16
	maxName  = 80

	// More values than this, at one depth, cannot fit any result. The rest of
	// the input is only skipped, so memory does not grow with it.
	maxBreadth = 1500
)

var (
	internalWords = set(`id ids uuid guid gid oid sid sha etag version rev revision`)
	// What people ask about first.
	leadingWords = set(`name title subject summary description body text message note content state status number total count
		amount price cost fee balance currency email phone login label labels date time start end due value values range error errors items results`)
	// An object with one of these names is one value in parts, as {"economy": 87} is a price.
	compoundWords = set(`price prices cost costs fee fees amount total totals balance start end address`)
	pageLinks     = set(`html web browser permalink link hangout`)
)

// A node is a value that may go into the result.
type node struct {
	kind     jsontext.Kind
	name     string // in an object
	text     string // of a string or a literal
	id       bool   // an id that was selected
	rank     int    // the lower, the sooner it is kept
	parent   *node
	previous *node // in a list
	children []*node
	omitted  int // items or members that were left unread

	kept, refused bool
	filled        bool   // it has a child that is kept
	label, value  []byte // encoded, once kept
	cut           bool
}

type reader struct {
	*jsontext.Decoder
	whole   bool // keep ids, and lists of any length
	breadth [maxDepth + 1]int
}

// read parses a result. What is not JSON is one text.
func read(raw []byte, sel *Selection, whole bool) *node {
	r := reader{whole: whole, Decoder: jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))}
	root, in := &node{}, scope{all: sel == nil}
	if sel != nil {
		in.below = []*Selection{sel}
	}
	if r.value(root, in, 0) == nil {
		if _, err := r.ReadToken(); errors.Is(err, io.EOF) {
			return root
		}
	}
	return &node{kind: '"', text: window(string(raw))}
}

// window drops what scrub would not read.
func window(text string) string {
	if limit := MaxText*utf8.UTFMax + lookahead; len(text) > limit {
		return strings.Clone(text[:limit])
	}
	return text
}

func (r *reader) value(n *node, in scope, depth int) error {
	token, err := r.ReadToken()
	if err != nil {
		return err
	}
	switch n.kind = token.Kind(); n.kind {
	case '{':
		return r.object(n, in, depth+1)
	case '[':
		return r.list(n, in, depth+1)
	}
	if n.text = window(token.String()); len(n.text) > MaxText {
		n.kind = '"' // a number too, which cannot be cut otherwise
	}
	return nil
}

func (r *reader) full(depth int) bool {
	if depth > maxDepth {
		return true
	}
	r.breadth[depth]++
	return r.breadth[depth] > maxBreadth
}

// reaches reports whether the next value can hold anything that is selected.
func (r *reader) reaches(in scope) bool {
	return in.all || in.wanted() && (r.PeekKind() == '{' || r.PeekKind() == '[')
}

func (r *reader) list(n *node, in scope, depth int) (err error) {
	var last *node
	for i := 0; err == nil && r.PeekKind() != ']'; i++ {
		item := in
		if len(in.below) > 0 {
			item = in.enter(strconv.Itoa(i), true)
		}
		switch {
		case !r.reaches(item):
			err = r.SkipValue()
		case len(n.children) == MaxItems && !r.whole || r.full(depth):
			n.omitted++
			err = r.SkipValue()
		default:
			last = &node{parent: n, previous: last, id: n.id, rank: n.rank}
			n.children = append(n.children, last)
			err = r.value(last, item, depth)
		}
	}
	if err == nil {
		_, err = r.ReadToken()
	}
	return err
}

func (r *reader) object(n *node, in scope, depth int) error {
	namesSecret := false // as {"name": "API_KEY", "value": ...} does
	for r.PeekKind() != '}' {
		token, err := r.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		member := in.enter(name, false)
		switch {
		case r.PeekKind() == '"' && (strings.EqualFold(name, "name") || strings.EqualFold(name, "key")):
			m := &node{parent: n, name: name}
			err = r.value(m, member, depth)
			namesSecret = namesSecret || len(m.text) <= maxName && secretName(naming.Words(m.text))
			if member.all && !r.full(depth) {
				n.add(m, naming.Words(name))
			}
		case !r.reaches(member):
			err = r.SkipValue()
		case r.full(depth):
			n.omitted++
			err = r.SkipValue()
		default:
			err = r.member(n, window(name), member, depth)
		}
		if err != nil {
			return err
		}
	}
	if namesSecret {
		n.children = slices.DeleteFunc(n.children, func(m *node) bool { return strings.EqualFold(m.name, "value") })
	}
	_, err := r.ReadToken()
	return err
}

// member reads one member of an object, unless it is a secret or internal.
func (r *reader) member(n *node, name string, in scope, depth int) error {
	words := naming.Words(name)
	internal := name == "__v" || len(words) > 0 && internalWords[words[len(words)-1]]
	flag := r.PeekKind() == 't' || r.PeekKind() == 'f'
	if secretName(words) && !flag || internal && !r.whole && !in.named && len(in.below) == 0 {
		return r.SkipValue()
	}
	m := &node{parent: n, name: name, id: internal, rank: n.rank + 2}
	if len(words) > 0 && compoundWords[words[len(words)-1]] {
		m.rank -= 2
	} else if len(words) > 0 && leadingWords[words[len(words)-1]] {
		m.rank--
	}
	err := r.value(m, in, depth)
	if !r.whole && !in.named && apiAddress(m.text) {
		n.omitted++
	} else {
		n.add(m, words)
	}
	return err
}

// apiAddress reports a link that is for programs, and is made of internal ids.
func apiAddress(text string) bool {
	return strings.HasPrefix(text, "https://") && !strings.Contains(text, " ") && (strings.HasPrefix(text, "https://api.") || strings.HasSuffix(text, "}"))
}

// add makes m a member of n, and ranks it if it holds nothing further.
func (n *node) add(m *node, words []string) {
	n.children = append(n.children, m)
	if len(m.children) > 0 {
		return
	}
	m.rank = n.rank + 2
	link := strings.HasPrefix(m.text, "http") && strings.Contains(m.text, "://") || len(words) > 0 && words[len(words)-1] == "url"
	switch {
	case m.kind == 'n' || m.text == "":
		m.rank += 7
	case link && slices.ContainsFunc(words, func(w string) bool { return pageLinks[w] }):
		m.rank++
	case link:
		m.rank += 6
	case m.kind == 't' || m.kind == 'f':
		m.rank++
	case len(words) > 0 && leadingWords[words[len(words)-1]]:
		m.rank -= 3
	}
	if len(m.text) > 160 {
		m.rank++ // so that it takes the room that short ones leave
	}
}
