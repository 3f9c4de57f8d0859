package openapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/rest"
)

func (op *operation) run(ctx context.Context, c appaction.Connection, raw json.RawMessage) (json.RawMessage, error) {
	var input object
	if err := flat.Decode(raw, &input); err != nil {
		return nil, err
	}
	r, err := op.request(input)
	if err != nil {
		return nil, err
	}
	return rest.Do(ctx, op.client, c, r)
}

func (op *operation) request(input object) (r rest.Request, err error) {
	r = rest.Request{Method: op.method, Header: http.Header{}}
	inPath := map[string]string{}
	var query, cookies []string
	for _, p := range op.parameters {
		v := child(input, p.in)[p.name]
		if v == nil {
			continue
		}
		if p.asJSON {
			raw, _ := flat.Encode(v) // it was decoded from JSON
			v = string(raw)
		}
		switch p.in {
		case "path":
			inPath[p.name] = p.simple(v, escape)
		case "query":
			query = append(query, p.pairs(v)...)
		case "cookie":
			cookies = append(cookies, p.pairs(v)...)
		default:
			value := p.simple(v, func(s string) string { return s })
			if strings.ContainsFunc(value, unicode.IsControl) {
				return r, fmt.Errorf("%s cannot hold a line break or another control character", p.name)
			}
			r.Header.Set(p.name, value)
		}
	}
	if len(cookies) > 0 {
		r.Header.Set("Cookie", strings.Join(cookies, "; "))
	}
	if r.URL, err = op.address(inPath, query); err != nil {
		return r, err
	}
	if v, ok := input["body"]; ok && op.body != nil {
		var contentType string
		r.Body, contentType, err = op.body.write(v)
		r.Header.Set("Content-Type", contentType)
	}
	return r, err
}

// address refuses a value that would lead to another resource than the operation's.
func (op *operation) address(inPath map[string]string, query []string) (_ string, err error) {
	// Some documents tell operations on one path apart by a fragment or a fixed query.
	path, _, _ := strings.Cut(op.path, "#")
	path, fixed, _ := strings.Cut(path, "?")
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = placeholder.ReplaceAllStringFunc(segment, func(m string) string { return inPath[m[1:len(m)-1]] })
		steps := strings.Split(strings.ReplaceAll(segments[i], "%5C", "%2F"), "%2F") // some servers decode first
		if segment != segments[i] && (segments[i] == "" || slices.Contains(steps, ".") || slices.Contains(steps, "..")) {
			return "", fmt.Errorf(`%s cannot be empty, "." or ".."`, segment)
		}
	}
	if fixed != "" {
		query = slices.Insert(query, 0, fixed)
	}
	return strings.TrimSuffix(op.base+strings.Join(segments, "/")+"?"+strings.Join(query, "&"), "?"), nil
}

// escape leaves only unreserved characters, so that a value holds no delimiter of any style.
func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

// items returns a value's parts. An object's names and values are parts of their own, unless it explodes.
func (p parameter) items(v any, escape func(string) string) (parts []string) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			parts = append(parts, escape(flat.Text(item)))
		}
	case object:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if p.explode {
				parts = append(parts, escape(name)+"="+escape(flat.Text(v[name])))
			} else {
				parts = append(parts, escape(name), escape(flat.Text(v[name])))
			}
		}
	default:
		parts = append(parts, escape(flat.Text(v)))
	}
	return parts
}

// simple writes a value for a path or a header.
func (p parameter) simple(v any, escape func(string) string) string {
	switch {
	case p.style == "matrix":
		return ";" + strings.Join(p.pairs(v), ";")
	case p.style == "label" && p.explode:
		return "." + strings.Join(p.items(v, escape), ".")
	case p.style == "label":
		return "." + strings.Join(p.items(v, escape), ",")
	}
	return strings.Join(p.items(v, escape), ",")
}

// pairs writes a value as name=value pairs, for a query, a cookie or a form.
func (p parameter) pairs(v any) []string {
	name := escape(p.name)
	if p.style == "deepObject" {
		return deep(name, v)
	}
	parts := p.items(v, escape)
	if _, isObject := v.(object); isObject && p.explode || len(parts) == 0 {
		return parts
	}
	if !p.explode {
		separator := cmp.Or(map[string]string{"spaceDelimited": "%20", "pipeDelimited": "%7C"}[p.style], ",")
		parts = []string{strings.Join(parts, separator)}
	}
	for i, part := range parts {
		parts[i] = name + "=" + part
	}
	return parts
}

func deep(name string, v any) (pairs []string) {
	switch v := v.(type) {
	case []any:
		for i, item := range v {
			pairs = append(pairs, deep(name+"%5B"+strconv.Itoa(i)+"%5D", item)...)
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			pairs = append(pairs, deep(name+"%5B"+escape(key)+"%5D", v[key])...)
		}
	default:
		pairs = append(pairs, name+"="+escape(flat.Text(v)))
	}
	return pairs
}

func (b *body) write(v any) (data []byte, contentType string, err error) {
	fields, isObject := v.(object)
	switch {
	case b.encoding == asJSON:
		data, err = json.Marshal(v)
		return data, b.mediaType, err
	case b.encoding == asText:
		return []byte(flat.Text(v)), b.mediaType, nil
	case !isObject:
		return nil, "", errors.New("the body of a form must be an object")
	case b.encoding == asMultipart:
		return writeMultipart(fields)
	}
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		value, style := fields[name], child(b.styles, name)
		if _, nested := value.(object); nested && style["style"] == nil && style["explode"] == nil {
			value = flat.Text(value) // JSON, unless the document names a style
		}
		if value != nil {
			pairs = append(pairs, styled(name, "query", style).pairs(value)...)
		}
	}
	return []byte(strings.Join(pairs, "&")), b.mediaType, nil
}

func writeMultipart(fields object) (data []byte, contentType string, err error) {
	var buf bytes.Buffer
	w := multipart.NewWriter(&buf)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		values, isList := fields[name].([]any)
		if !isList && fields[name] != nil {
			values = []any{fields[name]}
		}
		for _, value := range values {
			err = cmp.Or(err, w.WriteField(name, flat.Text(value)))
		}
	}
	err = cmp.Or(err, w.Close())
	return buf.Bytes(), w.FormDataContentType(), err
}
