// Package document reads the JSON or YAML that people write, strictly, and says
// where each fault is.
package document

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnkeep/turnkeep/agent"
)

// MaxSize bounds a document, in bytes, and what its aliases expand to.
const MaxSize = 4 << 20

const (
	maxDepth  = 100
	maxErrors = 100

	// Reading YAML takes some 400 bytes of memory for each value.
	maxYAMLValues, bytesPerYAMLValue = 1 << 20, 8
)

// An Error is one fault in a document.
type Error struct {
	Path    string `json:"path,omitempty"` // such as tools[0].name; empty for the whole
	Line    int    `json:"line,omitzero"`  // from 1; 0 if there is no text
	Message string `json:"message"`
}

func (e *Error) Error() string {
	text := e.Message
	if e.Path != "" {
		text = e.Path + ": " + text
	}
	if e.Line > 0 {
		text = fmt.Sprintf("line %d: %s", e.Line, text)
	}
	return text
}

// Errors lists faults, one to a line. It matches [agent.ErrInvalid].
type Errors []*Error

func (e Errors) Error() string {
	lines := make([]string, len(e))
	for i := range e {
		lines[i] = e[i].Error()
	}
	return strings.Join(lines, "\n")
}

func (Errors) Unwrap() error { return agent.ErrInvalid }

func faultAt(line int, path, format string, args ...any) error {
	return Errors{{path, line, fmt.Sprintf(format, args...)}}
}

// A Doc is a parsed document.
type Doc struct {
	JSON json.RawMessage // compact, in the order written, with numbers as written
	Root *Node
}

// quotedStart tells broken JSON from YAML, which would accept some of it and
// read, say, a comment as a key.
var quotedStart = regexp.MustCompile(`^\s*(?:[\[{][\s\[{]*["/]|//|/\*)`)

// Parse reads JSON or YAML, in UTF-8 or, after a byte order mark, UTF-16. It
// fails with [Errors] or [agent.ErrTooLarge].
func Parse(data []byte) (*Doc, error) { return ParseUpTo(data, MaxSize) }

// ParseUpTo is like Parse with another limit on the size of data. What aliases
// may add stays the same.
func ParseUpTo(data []byte, maxBytes int) (*Doc, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("%w: the document has %d bytes, want at most %d", agent.ErrTooLarge, len(data), maxBytes)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, faultAt(0, "", "%v", err)
	}
	line := 0
	for text := range bytes.Lines(data) {
		if line++; !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return nil, faultAt(line, "", "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	read := readYAML
	if quotedStart.Match(data) || json.Valid(data) {
		read = ReadJSON
	} else if n, limit := countValues(data), min(max(maxBytes, MaxSize)/bytesPerYAMLValue, maxYAMLValues); n > limit {
		return nil, fmt.Errorf("%w: the YAML has about %d values, want at most %d; JSON may have more", agent.ErrTooLarge, n, limit)
	}
	root, err := read(data)
	if err != nil {
		return nil, err
	}
	return &Doc{root.JSON(), root}, nil
}

// Line returns the line of the value at path, or of the nearest one around it.
func (d *Doc) Line(path string) int {
	at := d.Root
	for path != "" {
		next, rest := at.descend(strings.TrimPrefix(path, "."))
		if next == nil {
			break
		}
		at, path = next, rest
	}
	return at.Line
}

// Join returns the path of a field.
func Join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

// Index returns the path of a list's item.
func Index(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// A Node is a JSON value and its place.
type Node struct {
	Kind     jsontext.Kind   // '{', '[', '"', '0', 't', 'f' or 'n'
	Key      string          // within an object
	Line     int             // of the key, if there is one
	Raw      json.RawMessage // of a scalar
	Children []*Node
}

// IsExpr reports whether n stands for an expression: an object whose only key is expr.
func (n *Node) IsExpr() bool {
	return n.Kind == '{' && len(n.Children) == 1 && n.Children[0].Key == "expr"
}

// Field returns an object's field, or nil. n may be nil.
func (n *Node) Field(key string) *Node {
	if n != nil && n.Kind == '{' {
		for _, child := range n.Children {
			if child.Key == key {
				return child
			}
		}
	}
	return nil
}

// Text returns the text of a string. n may be nil.
func (n *Node) Text() (text string, ok bool) {
	if n == nil || n.Kind != '"' {
		return "", false
	}
	unquoted, err := jsontext.AppendUnquote(nil, n.Raw)
	return string(unquoted), err == nil
}

// JSON encodes the value.
func (n *Node) JSON() json.RawMessage { return n.Append(nil, "", nil) }

// Append encodes the value, whose path is given, after out. If replace is not
// nil it is asked about each value first, and may append it itself.
func (n *Node) Append(out []byte, path string, replace func(out []byte, path string, n *Node) ([]byte, bool)) []byte {
	if replace != nil {
		if out, done := replace(out, path, n); done {
			return out
		}
	}
	if n.Raw != nil {
		return append(out, n.Raw...)
	}
	out = append(out, byte(n.Kind))
	for i, child := range n.Children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.Kind == '{' {
			out = append(append(out, quote(child.Key)...), ':')
		}
		var at string
		if replace != nil {
			at = n.childPath(path, i)
		}
		out = child.Append(out, at, replace)
	}
	if n.Kind == '{' {
		return append(out, '}')
	}
	return append(out, ']')
}

// childPath shortens long keys, or else each value under one would repeat it.
func (n *Node) childPath(path string, i int) string {
	if n.Kind == '[' {
		return Index(path, i)
	}
	return Join(path, brief(n.Children[i].Key))
}

func brief(key string) string {
	const limit = 100
	if len(key) > limit {
		return strings.ToValidUTF8(key[:limit], "") + "…"
	}
	return key
}

// descend returns the child that path begins with, and the rest of the path.
func (n *Node) descend(path string) (found *Node, rest string) {
	if n.Kind == '[' {
		number, rest, _ := strings.Cut(strings.TrimPrefix(path, "["), "]")
		if i, err := strconv.Atoi(number); err == nil && i >= 0 && i < len(n.Children) {
			return n.Children[i], rest
		}
		return nil, ""
	}
	// Keys may hold dots themselves, so the longest one wins.
	for _, child := range n.Children {
		after, ok := strings.CutPrefix(path, child.Key)
		if ok && child.Key != "" && (after == "" || after[0] == '.' || after[0] == '[') && (found == nil || len(after) < len(rest)) {
			found, rest = child, after
		}
	}
	return found, rest
}

func quote(text string) json.RawMessage {
	quoted, _ := jsontext.AppendQuote(nil, text) // the text was checked to be UTF-8
	return quoted
}
