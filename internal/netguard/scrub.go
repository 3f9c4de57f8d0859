package netguard

import (
	"encoding/json"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnkeep/turnkeep/agent"
)

// A Scrubber removes a secret from the answer of a server that repeats it, as
// many do when they refuse a key. The zero value removes nothing.
type Scrubber struct{ replacer *strings.Replacer }

// NewScrubber returns the scrubber of the secrets, plain or escaped for JSON or a URL.
func NewScrubber(secrets ...string) Scrubber {
	var pairs []string
	for _, whole := range secrets {
		token := whole[strings.LastIndex(whole, " ")+1:] // without a scheme such as Basic
		if token == "" {
			continue
		}
		quoted, _ := jsontext.AppendQuote(nil, token) // invalid UTF-8 is replaced, as it is in answers
		escaped := string(quoted[1 : len(quoted)-1])
		for _, form := range []string{whole, escaped, strings.ReplaceAll(escaped, "/", `\/`), token, url.QueryEscape(token)} {
			pairs = append(pairs, form, agent.Secret{}.String())
		}
	}
	if pairs == nil {
		return Scrubber{}
	}
	return Scrubber{strings.NewReplacer(pairs...)}
}

// Text returns text without the secret.
func (s Scrubber) Text(text string) string {
	if s.replacer == nil {
		return text
	}
	return s.replacer.Replace(text)
}

// JSON returns valid JSON without the secret. If removing it breaks the
// structure, the result is one string.
func (s Scrubber) JSON(data json.RawMessage) json.RawMessage {
	if s.replacer == nil || len(data) == 0 {
		return data
	}
	// Formatting undoes needless escapes. If it fails, the check below decides.
	plain := jsontext.Value(data).Clone()
	_ = plain.Format(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	clean := []byte(s.Text(string(plain)))
	if !json.Valid(clean) {
		clean, _ = jsontext.AppendQuote(nil, clean)
	}
	return clean
}

// Error returns an error that matches what err does and reads without the secret.
func (s Scrubber) Error(err error) error {
	if err == nil || s.replacer == nil {
		return err
	}
	return scrubbed{s.Text(err.Error()), err}
}

type scrubbed struct {
	text string
	err  error
}

func (e scrubbed) Error() string { return e.text }
func (e scrubbed) Unwrap() error { return e.err }
