package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

// An operation is what it takes to turn an action's input into a request.
type operation struct {
	client             appaction.ClientFunc
	method, base, path string
	parameters         []parameter
	body               *body
}

type parameter struct {
	name, in, style string
	explode         bool
	asJSON          bool
}

type body struct {
	mediaType string
	encoding  encoding
	styles    object // of a form's fields
}

// encoding is how a body is written. The first is preferred.
type encoding int

const (
	asJSON encoding = iota
	asForm
	asMultipart
	asText
	unsupported
)

var placeholder = regexp.MustCompile(`\{([^{}]+)\}`)

func (s *source) action(name, method, path string, item, spec object) (appaction.Action, error) {
	if !strings.HasPrefix(path, "/") {
		return appaction.Action{}, fmt.Errorf("its path %.200q does not begin with /", path)
	}
	op := &operation{client: s.Client, method: method, base: strings.TrimSuffix(s.server(spec, item, s.root), "/"), path: path}
	if _, err := endpoint.Parse("", op.base); err != nil {
		return appaction.Action{}, errNoServer
	}
	in := &input{source: s, schema: object{"type": "object"}}
	if err := in.addParameters(op, slices.Concat(list(spec["parameters"]), list(item["parameters"]))); err != nil {
		return appaction.Action{}, err
	}
	if err := in.addBody(op, spec["requestBody"]); err != nil {
		return appaction.Action{}, err
	}
	schema, err := in.encode()
	summary, description := strings.TrimSpace(flat.Text(spec["summary"])), strings.TrimSpace(flat.Text(spec["description"]))
	if stem := strings.TrimSuffix(summary, "."); !strings.HasPrefix(description, stem) {
		description = strings.TrimSpace(stem + ". " + description)
	}
	action := appaction.Action{Name: name, Title: summary, Description: description, Kind: appaction.Write, Input: schema, Run: op.run}
	if method == http.MethodDelete || naming.Deletes(name) {
		action.Kind = appaction.Delete
	} else if method == http.MethodGet || method == http.MethodHead {
		action.Kind = appaction.Read
	}
	return action, err
}

// An input is the schema of an action's input, as it is put together.
type input struct {
	*source
	schema object
	refs   links
}

// add puts a property at a path of the input. A required one makes those around it required.
func add(schema object, required bool, property any, path ...string) {
	if schema["properties"] == nil {
		schema["properties"] = object{}
	}
	properties, name := child(schema, "properties"), path[0]
	if required && !slices.Contains(list(schema["required"]), any(name)) {
		schema["required"] = append(list(schema["required"]), name)
	}
	if len(path) == 1 {
		properties[name] = property
		return
	}
	if properties[name] == nil {
		properties[name] = object{"type": "object"}
	}
	add(child(properties, name), required, property, path[1:]...)
}

// The headers that are not an operation's to set.
var reservedHeaders = []string{"Accept", "Authorization", "Content-Length", "Content-Type", "Host", "Transfer-Encoding"}

// addParameters takes the first of those with one name and place.
func (in *input) addParameters(op *operation, specs []any) error {
	// A placeholder that the document forgot to declare is a text.
	placeholders := map[string]bool{}
	for _, m := range placeholder.FindAllStringSubmatch(op.path, -1) {
		specs, placeholders[m[1]] = append(specs, object{"name": m[1], "in": "path"}), true
	}
	seen := map[[2]string]bool{}
	for _, each := range specs {
		spec, err := in.follow(each)
		if err != nil {
			return err
		}
		p := styled(flat.Text(spec["name"]), flat.Text(spec["in"]), spec)
		if !slices.Contains([]string{"path", "query", "header", "cookie"}, p.in) || p.name == "" {
			return fmt.Errorf("its parameter %.100q is in %.100q, want a name, in path, query, header or cookie", p.name, p.in)
		}
		if seen[[2]string{p.in, p.name}] || p.in == "path" && !placeholders[p.name] ||
			p.in == "header" && slices.Contains(reservedHeaders, http.CanonicalHeaderKey(p.name)) {
			continue
		}
		seen[[2]string{p.in, p.name}] = true
		schema := spec["schema"]
		if mediaType, how := choose(child(spec, "content")); mediaType != "" {
			schema, p.asJSON = child(child(spec, "content"), mediaType)["schema"], how == asJSON
		}
		if schema == nil {
			schema = object{"type": "string"}
		}
		converted := in.described(schema, spec)
		if o, _ := converted.(object); p.in == "path" && o["type"] == "object" {
			o["minProperties"] = 1 // an empty segment would lead elsewhere
		}
		op.parameters = append(op.parameters, p)
		add(in.schema, p.in == "path" || spec["required"] == true, converted, p.in, p.name)
	}
	return nil
}

// styled reads how a parameter or a form's field is written.
func styled(name, in string, spec object) parameter {
	p := parameter{name: name, in: in, style: "simple"}
	if in == "query" || in == "cookie" {
		p.style = "form"
	}
	p.style = cmp.Or(flat.Text(spec["style"]), p.style)
	p.explode = spec["explode"] == true || spec["explode"] == nil && p.style == "form"
	return p
}

// described converts a schema, with the description and example of what holds it.
func (in *input) described(schema any, holder object) any {
	converted := in.convert(schema, &in.refs)
	if o, ok := converted.(object); ok {
		if description := flat.Text(holder["description"]); description != "" {
			o["description"] = description
		}
		if example := holder["example"]; example != nil {
			o["example"] = example
		}
	}
	return converted
}

func (in *input) addBody(op *operation, ref any) error {
	spec, err := in.follow(ref)
	content := child(spec, "content")
	if len(content) == 0 {
		return err
	}
	mediaType, how := choose(content)
	media := child(content, mediaType)
	if how == unsupported {
		return fmt.Errorf("its body is %s, and a tool sends only JSON, forms and text", strings.Join(slices.Sorted(maps.Keys(content)), " or "))
	}
	schema := media["schema"]
	if how == asText {
		schema = object{"type": "string"}
	} else if schema == nil {
		schema = object{"type": "object"}
	}
	if how == asMultipart && in.holdsFile(schema, map[string]bool{}) {
		return errors.New("it uploads a file, and a tool sends only JSON, forms and text")
	}
	if strings.Contains(mediaType, "*") {
		mediaType = "application/json"
	}
	op.body = &body{mediaType, how, child(media, "encoding")}
	// Documents often leave a body optional by oversight. One with required fields is not.
	required := spec["required"] == true || spec["required"] == nil && in.hasRequired(schema)
	add(in.schema, required, in.described(schema, spec), "body")
	return nil
}

// hasRequired reports whether a schema, or one that it is made of, requires a member.
func (in *input) hasRequired(schema any) bool {
	const maxParts = 200
	for queue, i := []any{schema}, 0; i < min(len(queue), maxParts); i++ {
		part, _ := in.follow(queue[i]) // encode reports a bad reference
		if len(list(part["required"])) > 0 {
			return true
		}
		queue = slices.Concat(queue, list(part["allOf"]), list(part["anyOf"]), list(part["oneOf"]))
	}
	return false
}

// choose returns the media type that is easiest to write.
func choose(content object) (best string, how encoding) {
	how = unsupported
	for _, mediaType := range slices.Sorted(maps.Keys(content)) {
		plain, _, _ := strings.Cut(strings.ToLower(mediaType), ";")
		this := unsupported
		switch plain = strings.TrimSpace(plain); {
		case plain == "application/json":
			return mediaType, asJSON
		case strings.HasSuffix(plain, "json") || plain == "*/*":
			this = asJSON
		case plain == "application/x-www-form-urlencoded":
			this = asForm
		case plain == "multipart/form-data":
			this = asMultipart
		case strings.HasPrefix(plain, "text/") && plain != "text/xml":
			this = asText
		}
		if this < how {
			best, how = mediaType, this
		}
	}
	return best, how
}

func (in *input) holdsFile(v any, seen map[string]bool) bool {
	switch v := v.(type) {
	case []any:
		return slices.ContainsFunc(v, func(item any) bool { return in.holdsFile(item, seen) })
	case object:
		if ref, ok := v["$ref"].(string); ok && !seen[ref] {
			seen[ref] = true
			if target, _ := in.follow(v); in.holdsFile(target, seen) {
				return true
			}
		}
		return flat.Text(v["format"]) == "binary" || v["contentMediaType"] != nil || in.holdsFile(slices.Collect(maps.Values(v)), seen)
	}
	return false
}

// encode returns the schema with the definitions that it needs.
func (in *input) encode() (json.RawMessage, error) {
	definitions, err := in.nearby(in.refs)
	if err != nil {
		return nil, err
	}
	if len(definitions) > 0 {
		in.schema["$defs"] = definitions
	}
	return json.Marshal(in.schema)
}
