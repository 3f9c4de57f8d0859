package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/turnkeep/turnkeep/agent"
)

func readYAML(data []byte) (*Node, error) {
	var root *yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		err := dec.Decode(&doc)
		if errors.Is(err, io.EOF) {
			break
		}
		if load, ok := errors.AsType[*yaml.LoadError](err); ok {
			return nil, faultAt(load.Mark.Line, "", "not valid YAML: %s%s", strings.TrimSpace(load.Message+" "+load.ContextMsg), hint(data, load.Mark.Line))
		}
		switch {
		case err != nil:
			return nil, faultAt(0, "", "not valid YAML: %v", err)
		case len(doc.Content) == 0 || doc.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, faultAt(doc.Line, "", "a second document begins here; want one to a file")
		default:
			root = doc.Content[0]
		}
	}
	if root == nil {
		return nil, faultAt(0, "", "the document is empty")
	}
	r := yamlReader{budget: MaxSize + 8*len(data)}
	return r.value(root, 0)
}

// countValues counts the marks that can begin a value, also inside text, since
// the parser builds its whole tree before any of it can be looked at.
func countValues(data []byte) (n int) {
	for i, c := range data {
		switch c {
		case ',', '[', '{':
			n++
		case ':', '-', '?':
			if i+1 < len(data) && (data[i+1] <= ' ' || data[i+1] >= utf8.RuneSelf) { // some line breaks are not ASCII
				n++
			}
		}
	}
	return n
}

// hint names what pasting most often leaves on a faulty line or the one before.
func hint(data []byte, line int) string {
	for text := range strings.Lines(string(data)) {
		switch line--; {
		case line > 1 || line < 0:
		case strings.HasPrefix(text, "```"):
			return "; remove the ``` lines"
		case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
			return "; indent with spaces, not tabs"
		case strings.Contains(text, "\u00A0"):
			return "; replace the no-break space on this line or the one before"
		}
	}
	return ""
}

// A yamlReader expands aliases within a budget, since a few lines of them can
// stand for terabytes.
type yamlReader struct{ budget int }

func (r *yamlReader) spend(y *yaml.Node, depth int) error {
	const perNode = 8
	if r.budget -= perNode + len(y.Value); r.budget < 0 {
		return fmt.Errorf("%w: line %d: aliases expand the document by more than %d bytes", agent.ErrTooLarge, y.Line, MaxSize)
	}
	if depth >= maxDepth {
		return faultAt(y.Line, "", "%v", errDeep)
	}
	return nil
}

func (r *yamlReader) value(y *yaml.Node, depth int) (*Node, error) {
	if err := r.spend(y, depth); err != nil {
		return nil, err
	}
	if tag := y.ShortTag(); y.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(tag, "!!") || tag == "!!binary" {
		return nil, faultAt(y.Line, "", "%s is read as a YAML tag; put text that begins with ! in quotes", brief(tag))
	}
	switch y.Kind {
	case yaml.AliasNode:
		return r.value(y.Alias, depth+1)
	case yaml.MappingNode:
		return r.mapping(y, depth)
	case yaml.SequenceNode:
		n := &Node{Kind: '[', Line: y.Line}
		for _, item := range y.Content {
			child, err := r.value(item, depth+1)
			if err != nil {
				return nil, err
			}
			n.Children = append(n.Children, child)
		}
		return n, nil
	}
	return scalar(y), nil
}

func (r *yamlReader) mapping(y *yaml.Node, depth int) (*Node, error) {
	n := &Node{Kind: '{', Line: y.Line}
	seen := map[string]bool{}
	var merged []*Node
	for i := 0; i+1 < len(y.Content); i += 2 {
		key := y.Content[i]
		if key.Kind != yaml.ScalarNode {
			return nil, faultAt(key.Line, "", "a key must be text; put text that begins with { in quotes")
		}
		if err := r.spend(key, depth); err != nil {
			return nil, err
		}
		child, err := r.value(y.Content[i+1], depth+1)
		switch {
		case err != nil:
			return nil, err
		case key.ShortTag() == "!!merge" && child.Kind == '[':
			merged = append(merged, child.Children...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, child)
		case seen[key.Value]:
			return nil, faultAt(key.Line, "", duplicateKey, brief(key.Value))
		default:
			child.Key, child.Line, seen[key.Value] = key.Value, key.Line, true
			n.Children = append(n.Children, child)
		}
	}
	for _, source := range merged {
		if source.Kind != '{' {
			return nil, faultAt(source.Line, "", "<< merges objects only")
		}
		for _, child := range source.Children {
			if !seen[child.Key] {
				seen[child.Key] = true
				n.Children = append(n.Children, child)
			}
		}
	}
	return n, nil
}

var number = regexp.MustCompile(`^(-?)(0|[1-9]\d*)?(\.\d+)?([eE][-+]?\d+)?$`)

// scalar takes for a number only what JSON would, and .5. The rest stays text
// as it was typed: 007, +34600111222, 1_000, a date.
func scalar(y *yaml.Node) *Node {
	n := &Node{Kind: '"', Line: y.Line}
	tag := y.ShortTag()
	var parts []string
	if y.Style == 0 || tag == "!!int" || tag == "!!float" {
		parts = number.FindStringSubmatch(y.Value)
	}
	switch {
	case tag == "!!null":
		n.Kind, n.Raw = 'n', []byte("null")
	case tag == "!!bool" && strings.EqualFold(y.Value, "true"):
		n.Kind, n.Raw = 't', []byte("true")
	case tag == "!!bool" && strings.EqualFold(y.Value, "false"):
		n.Kind, n.Raw = 'f', []byte("false")
	case parts != nil && parts[2] != "":
		n.Kind, n.Raw = '0', []byte(y.Value)
	case parts != nil && parts[3] != "":
		n.Kind, n.Raw = '0', []byte(parts[1]+"0"+parts[3]+parts[4])
	default:
		n.Raw = quote(y.Value)
	}
	return n
}
