// Package redact hides secrets in what a test run keeps.
//
// It works in two ways. Structure says where secrets are: in the path and query
// of a URL, in headers, and under names such as "token". And a value that was
// found in such a place is hidden wherever else it turns up, as when an error
// or a reply quotes it.
package redact

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Mask stands in for what is hidden.
const Mask = "***"

// A Redactor remembers the secrets that it has seen. The zero value is ready to
// use. It is not safe for concurrent use.
type Redactor struct {
	known    map[string]bool
	replacer *strings.Replacer // of known; nil when out of date
	words    map[string]bool   // hidden where they stood, but too ordinary to be known
}

// A place says how much of a value is secret, from where it stands.
type place int

const (
	open    place = iota
	address       // a URL, whatever it looks like
	private       // a part of a URL: hidden, but perhaps an ordinary word
	header
	secret
)

// A secret's name has one of the clues in it, or is one of the short names.
var (
	clues = []string{"token", "passw", "passphrase", "passcode", "secret", "authoriz", "credential", "cookie", "signature", "sessionid",
		"apikey", "accesskey", "privatekey", "authkey", "licensekey", "signingkey"}
	shortNames = []string{"key", "auth", "pass", "pwd", "pin", "otp", "jwt", "sig"}
	separators = strings.NewReplacer("-", "", "_", "", ".", "", " ", "")
)

func secretName(name string) bool {
	name = separators.Replace(strings.ToLower(name))
	return slices.Contains(shortNames, name) || slices.ContainsFunc(clues, func(clue string) bool { return strings.Contains(name, clue) })
}

// inside returns the place of the member name of an object that stands in p.
func (p place) inside(name string) place {
	if p == secret || secretName(name) {
		return secret
	}
	if p == private || p == header {
		return p
	}
	switch strings.ToLower(name) {
	case "url", "uri":
		return address
	case "headers":
		return header
	}
	return open
}

// JSON returns a value without its secrets, and learns them. What is not JSON
// is treated as text.
func (r *Redactor) JSON(value []byte) string {
	if out, ok := r.rewrite(value); ok {
		return out
	}
	return r.Text(string(value))
}

func (r *Redactor) rewrite(value []byte) (string, bool) {
	var out bytes.Buffer
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	in := jsontext.NewDecoder(bytes.NewBuffer(value), lenient...)
	if !json.Valid(value) {
		return "", false
	}
	_, err := r.copy(jsontext.NewEncoder(&out, lenient...), in, open)
	return strings.TrimSuffix(out.String(), "\n"), err == nil
}

// copy moves one value from in to out, and returns the text of a scalar.
func (r *Redactor) copy(out *jsontext.Encoder, in *jsontext.Decoder, p place) (text string, err error) {
	token, err := in.ReadToken()
	if err != nil {
		return "", err
	}
	kind := token.Kind()
	if kind == '"' || kind == '0' {
		text = token.String()
		if hidden := r.scalar(text, p); hidden != text {
			token = jsontext.String(hidden)
		}
	}
	if err := out.WriteToken(token); err != nil || kind != '{' && kind != '[' {
		return text, err
	}
	if kind == '{' {
		err = r.copyMembers(out, in, p)
	}
	for err == nil && kind == '[' && in.PeekKind() != ']' {
		_, err = r.copy(out, in, p)
	}
	if err == nil {
		token, err = in.ReadToken()
	}
	if err != nil {
		return "", err
	}
	return "", out.WriteToken(token)
}

func (r *Redactor) copyMembers(out *jsontext.Encoder, in *jsontext.Decoder, p place) error {
	var label string // as in {"name": "token", "value": "..."}
	for in.PeekKind() != '}' {
		token, err := in.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		inner := p.inside(name)
		switch {
		case name == "value" && secretName(label):
			inner = secret
		case inner == open && (name == "query" || name == "params") && in.PeekKind() == '{':
			inner = private // a search's "query" is text; only an object of that name is a URL's
		}
		if err := out.WriteToken(jsontext.String(r.Text(name))); err != nil {
			return err
		}
		text, err := r.copy(out, in, inner)
		if err != nil {
			return err
		}
		if name == "name" || name == "key" {
			label = text
		}
	}
	return nil
}

func (r *Redactor) scalar(text string, p place) string {
	switch {
	case text == "":
		return ""
	case p == address:
		return r.url(text)
	case p != open:
		r.learn(text, p)
		return Mask
	case text[0] == '{' || text[0] == '[':
		return r.JSON([]byte(text)) // a body that was written out as a string
	}
	return r.Text(text)
}

var (
	urlInText  = regexp.MustCompile(`(?i)\b[a-z][a-z0-9+.-]{0,20}:(?:\\?/){2}(?:[^\s"<>\\]|\\[^"nt])*[^\s"'<>\\.,;:!?)\]}]`)
	assignment = regexp.MustCompile(`([\w.-]+)(\\?["']?\s*[=:]\s*\\?["']?)`)
	assigned   = regexp.MustCompile(`^(?:(?i:bearer|basic)\s+)?[^\s"'\\&,;{}\[\]]+`)
	element    = regexp.MustCompile(`<([\w:.-]+)(?:\s[^<>]*)?>([^<]+)</`)
	letters    = regexp.MustCompile(`\pL+`)
	bearer     = regexp.MustCompile(`\b[Bb]earer\s+[\w.~+/=-]{8,}`)
)

// Text returns text without the secrets that it shows or that were learned.
func (r *Redactor) Text(text string) string {
	if strings.Contains(text, ":/") || strings.Contains(text, `:\/`) {
		text = urlInText.ReplaceAllStringFunc(text, r.url)
	}
	if strings.ContainsAny(text, "=:") {
		text = r.assignments(text)
	}
	if strings.Contains(text, "</") {
		text = element.ReplaceAllStringFunc(text, r.element)
	}
	if strings.Contains(text, "earer") {
		text = bearer.ReplaceAllStringFunc(text, func(token string) string { return r.scalar(token, secret) })
	}
	return r.Known(text)
}

// element hides the text of an XML element with a secret's name.
func (r *Redactor) element(text string) string {
	m := element.FindStringSubmatchIndex(text)
	if !secretName(text[m[2]:m[3]]) {
		return text
	}
	return text[:m[4]] + r.scalar(text[m[4]:m[5]], secret) + text[m[5]:]
}

// Words returns text without the ordinary words that were hidden in a URL or a
// header. It is for text that describes a request, and would ruin a conversation.
func (r *Redactor) Words(text string) string {
	return letters.ReplaceAllStringFunc(text, func(word string) string {
		if r.words[word] {
			return Mask
		}
		return word
	})
}

// Known returns text without the secrets that were learned.
func (r *Redactor) Known(text string) string {
	if len(r.known) == 0 {
		return text
	}
	if r.replacer == nil {
		var pairs []string
		longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
		for _, value := range slices.SortedFunc(maps.Keys(r.known), longestFirst) {
			pairs = append(pairs, value, Mask)
		}
		r.replacer = strings.NewReplacer(pairs...)
	}
	return r.replacer.Replace(text)
}

// assignments hides what follows a secret's name in a form, a header line or
// a quoted piece of JSON.
func (r *Redactor) assignments(text string) string {
	var out strings.Builder
	done := 0
	for _, m := range assignment.FindAllStringSubmatchIndex(text, -1) {
		// A colon alone is as likely to be prose, such as "no such key: day".
		name, p := text[m[2]:m[3]], secret
		if strings.TrimSpace(text[m[4]:m[5]]) == ":" {
			p = private
		}
		if m[0] < done || !secretName(name) || p == private && name == "key" {
			continue
		}
		rest := text[m[1]:]
		value := assigned.FindString(rest)
		if quote := text[m[1]-1]; quote == '"' || quote == '\'' {
			value, _, _ = strings.Cut(rest, string(quote))
			value = strings.TrimSuffix(value, `\`)
		}
		out.WriteString(text[done:m[1]])
		out.WriteString(r.scalar(value, p))
		done = m[1] + len(value)
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

var (
	urlParts     = regexp.MustCompile(`(?s)^([a-zA-Z][a-zA-Z0-9+.-]*://)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?(?:#(.*))?$`)
	hostAndPort  = regexp.MustCompile(`^(?:\[[^\]]*\]|[^:]*)(?::\d*)?$`)
	shortSegment = regexp.MustCompile(`^(?:[a-z]{1,5}|v\d{1,3})$`)
)

// url keeps the scheme, the host, a short first segment and the query's names.
// It does not use url.Parse, because a URL that is malformed has secrets too.
func (r *Redactor) url(raw string) string {
	m := urlParts.FindStringSubmatch(strings.ReplaceAll(raw, `\/`, "/"))
	if m == nil || !hostAndPort.MatchString(m[3]) {
		return r.scalar(raw, private)
	}
	out, user, host, path, query, fragment := m[1], m[2], m[3], m[4], m[5], m[6]
	if user != "" {
		name, password, _ := strings.Cut(user, ":")
		r.learn(name, private)
		r.learn(password, secret)
		out += Mask + "@"
	}
	out += host
	if first, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/"); shortSegment.MatchString(first) {
		out, path = out+"/"+first, rest
	}
	if path = strings.Trim(path, "/"); path != "" {
		for segment := range strings.SplitSeq(path, "/") {
			r.learn(segment, private)
		}
		out += "/" + Mask
	}
	if query != "" {
		pairs := strings.Split(query, "&")
		for i, pair := range pairs {
			if name, value, ok := strings.Cut(pair, "="); ok && strings.Trim(value, "=") != "" {
				pairs[i] = name + "=" + r.scalar(value, private.inside(name))
			} else {
				pairs[i] = r.scalar(pair, private) // a bare token, perhaps with base64's padding
			}
		}
		out += "?" + strings.Join(pairs, "&")
	}
	if fragment != "" {
		out += "#" + r.scalar(fragment, private)
	}
	return out
}

var ordinaryWord = regexp.MustCompile(`^\pL\p{Ll}{0,14}$`)

// learn notes a value, in the spellings in which it may come back. Hiding every
// "2" or "orders" of a path would leave no transcript, so those are left to Words.
func (r *Redactor) learn(value string, p place) {
	const shortestSecret, shortestPrivate = 4, 6
	if len(value) < shortestSecret || r.known[value] || strings.Contains(value, Mask) {
		return
	}
	if r.known == nil {
		r.known, r.words = map[string]bool{}, map[string]bool{}
	}
	if p != secret && len(value) < shortestPrivate || p == private && ordinaryWord.MatchString(value) {
		r.words[value] = true
		return
	}
	r.replacer = nil
	quoted, _ := jsontext.AppendQuote(nil, value) // broken UTF-8 is replaced, as it is in JSON
	for _, spelling := range []string{value, url.QueryEscape(value), url.PathEscape(value), regexp.QuoteMeta(value), string(quoted[1 : len(quoted)-1])} {
		r.known[spelling] = true
	}
	if plain, err := url.QueryUnescape(value); err == nil {
		r.learn(plain, p)
	}
	// The token of "Bearer token" or of "session=token".
	if i := strings.IndexAny(value, " ="); i >= 0 && !strings.Contains(value[i+1:], " ") {
		r.learn(value[i+1:], private)
	}
}
