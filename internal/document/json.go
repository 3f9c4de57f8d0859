package document

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// ReadJSON reads exactly one JSON value. It fails with [Errors].
func ReadJSON(data []byte) (*Node, error) {
	r := jsonReader{dec: jsontext.NewDecoder(bytes.NewBuffer(data)), data: data, line: 1}
	root, err := r.value()
	if err == nil {
		if _, err = r.dec.ReadToken(); errors.Is(err, io.EOF) {
			return root, nil
		} else if err == nil {
			err = errors.New("text follows the end of the document")
		}
	}
	offset := r.dec.InputOffset()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if offset, err = syntax.ByteOffset, syntax.Err; errors.Is(err, jsontext.ErrDuplicateName) {
			return nil, faultAt(r.lineAt(offset), "", duplicateKey, brief(syntax.JSONPointer.LastToken()))
		}
	}
	if bytes.HasPrefix(data[min(int(offset), len(data)):], []byte("/")) {
		err = errors.New("it has no comments; YAML has them, with #")
	}
	return nil, faultAt(r.lineAt(offset), "", "not valid JSON: %v", err)
}

const duplicateKey = "the key %q appears twice"

var errDeep = errors.New("values are nested too deeply")

type jsonReader struct {
	dec          *jsontext.Decoder
	data         []byte
	line, offset int // the last position asked for
}

func (r *jsonReader) lineAt(offset int64) int {
	if end := min(int(offset), len(r.data)); end > r.offset {
		r.line += bytes.Count(r.data[r.offset:end], []byte("\n"))
		r.offset = end
	}
	return r.line
}

func (r *jsonReader) value() (*Node, error) {
	n := &Node{Kind: r.dec.PeekKind()}
	if n.Kind != '{' && n.Kind != '[' {
		raw, err := r.dec.ReadValue()
		if err != nil {
			return nil, err
		}
		n.Raw, n.Line = bytes.Clone(raw), r.lineAt(r.dec.InputOffset())
		return n, nil
	}
	if r.dec.StackDepth() >= maxDepth {
		return nil, errDeep
	}
	if _, err := r.dec.ReadToken(); err != nil {
		return nil, err
	}
	n.Line = r.lineAt(r.dec.InputOffset())
	for next := r.dec.PeekKind(); next != '}' && next != ']'; next = r.dec.PeekKind() {
		var key string
		var line int
		if n.Kind == '{' {
			token, err := r.dec.ReadToken()
			if err != nil {
				return nil, err
			}
			key, line = token.String(), r.lineAt(r.dec.InputOffset())
		}
		child, err := r.value()
		if err != nil {
			return nil, err
		}
		if n.Kind == '{' {
			child.Key, child.Line = key, line
		}
		n.Children = append(n.Children, child)
	}
	_, err := r.dec.ReadToken()
	return n, err
}
