package admin

import (
	"bytes"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/document"
)

// maxBody bounds a request, in bytes.
const maxBody = document.MaxSize

var errTooLarge = fmt.Errorf("%w: the request has more than %d bytes", agent.ErrTooLarge, maxBody)

// An operation is one row of the table.
type operation struct {
	name, group, summary string
	access               access
	effect               effect
	request, response    jsontext.Value // their schemas, encoded once for all the lists of tools
	required             []string       // fields of the request
	call                 func(ctx context.Context, tenant string, request []byte) (response []byte, err error)
}

// An effect tells an MCP client whether to ask its user before a call.
type effect int

const (
	reads effect = iota
	adds
	alters
)

// none is a request or a response without fields.
type none struct{}

// paging is the part of a request that selects a page.
type paging struct {
	Cursor string `json:"cursor,omitempty" jsonschema:"The nextCursor of the page before."`
	Limit  int    `json:"limit,omitempty" jsonschema:"50 by default, 500 at most."`
}

func (p paging) page() agent.Page { return agent.Page(p) }

// more is the part of a response that leads to the next page.
type more struct {
	NextCursor string `json:"nextCursor,omitempty" jsonschema:"Absent on the last page."`
}

// define makes an operation of f. A field of its request is required unless its
// tag lets it be omitted.
func define[Request, Response any](name string, f func(context.Context, string, Request) (Response, error), a access, e effect, summary string) *operation {
	in := requestSchema[Request]()
	op := &operation{
		name: name, summary: summary, access: a, effect: e,
		request: must(in.MarshalJSON()), response: must(responseSchema[Response]().MarshalJSON()), required: in.Required,
	}
	op.call = func(ctx context.Context, tenant string, body []byte) ([]byte, error) {
		var request Request
		if err := decode(body, &request, op.required); err != nil {
			return nil, err
		}
		response, err := f(ctx, tenant, request)
		if err != nil {
			return nil, err
		}
		return encode(&response)
	}
	return op
}

// An expander is a request with a field that has a second form.
type expander interface {
	expand(root *document.Node) error
}

func decode(body []byte, request any, required []string) error {
	if len(body) > maxBody {
		return errTooLarge
	}
	// Some editors begin a file with a byte order mark, and PowerShell writes UTF-16.
	body, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil {
		return fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	if text := bytes.TrimSpace(body); len(text) == 0 || string(text) == "null" {
		body = []byte("{}")
	}
	root, err := document.ReadJSON(body)
	if e, ok := request.(expander); ok && err == nil {
		err = e.expand(root)
	}
	if err == nil {
		err = (&document.Doc{Root: root}).Decode(request)
	}
	if err != nil {
		return err
	}
	var missing document.Errors
	for _, name := range required {
		if field := root.Field(name); field == nil || field.Kind == 'n' {
			missing = append(missing, &document.Error{Path: name, Message: "this field is required"})
		}
	}
	if missing != nil {
		return missing
	}
	return nil
}

// Lists are never null, and what others wrote is passed on rather than judged.
var encoding = json.JoinOptions(
	json.Deterministic(true),
	jsonv1.OmitEmptyWithLegacySemantics(true),
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
)

func encode(v any) ([]byte, error) { return json.Marshal(v, encoding) }

func convert[From, To any](list []From, f func(From) To) []To {
	converted := make([]To, len(list))
	for i := range list {
		converted[i] = f(list[i])
	}
	return converted
}
