package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/turnkeep/turnkeep/internal/contain"
)

// Credentials is the host's vault. It is asked at every use, so a rotation or
// a revocation applies to the next request.
type Credentials interface {
	// Credential returns the tenant's credential of that name, or fails with
	// [ErrCredentialMissing] or [ErrCredentialRevoked]. Any other error counts
	// as an outage.
	Credential(ctx context.Context, tenant, name string) (Credential, error)
}

// The reasons why a credential cannot be used.
var (
	ErrCredentialMissing  = errors.New("the credential does not exist")
	ErrCredentialRevoked  = errors.New("the credential was revoked")
	ErrCredentialEndpoint = errors.New("the credential is bound to another endpoint")
)

// A Credential is a secret and the one place that it may be sent to.
type Credential struct {
	Secret Secret

	// Endpoint is a URL such as "https://crm.example/api". It covers that
	// scheme, host and port, and that path with everything below it.
	Endpoint string

	// Header is the HTTP header whose whole value is the secret. If it is
	// empty, the secret is sent as a bearer token.
	Header string
}

// ResolveCredential returns the tenant's named credential for a request to
// rawURL. Its errors name the credential. With a nil vault all are missing.
func ResolveCredential(ctx context.Context, vault Credentials, tenant, name, rawURL string) (Credential, error) {
	var c Credential
	err := ErrCredentialMissing
	if vault != nil {
		err = contain.Call(func() (err error) {
			c, err = vault.Credential(ctx, tenant, name)
			return err
		})
	}
	if err == nil && !c.Covers(rawURL) {
		err = ErrCredentialEndpoint
	}
	if err != nil {
		return Credential{}, fmt.Errorf("credential %q: %w", name, err)
	}
	return c, nil
}

// Covers reports whether the credential may be sent to rawURL.
func (c Credential) Covers(rawURL string) bool {
	bound, err := url.Parse(c.Endpoint)
	if err != nil || bound.Host == "" {
		return false
	}
	u, err := url.Parse(rawURL)
	if err != nil || origin(u) != origin(bound) {
		return false
	}
	base := strings.TrimSuffix(bound.EscapedPath(), "/")
	if base == "" {
		return true
	}
	// Servers differ in what they take for a step up, so every spelling counts.
	for segment := range strings.FieldsFuncSeq(u.Path, func(r rune) bool { return r == '/' || r == '\\' || r == ';' }) {
		if segment == ".." {
			return false
		}
	}
	return strings.HasPrefix(u.EscapedPath()+"/", base+"/")
}

// Authorize puts the secret in a request's header.
func (c Credential) Authorize(h http.Header) {
	if c.Header == "" {
		h.Set("Authorization", "Bearer "+c.Secret.Reveal())
	} else {
		h.Set(c.Header, c.Secret.Reveal())
	}
}

func origin(u *url.URL) [3]string {
	port := "443"
	if u.Scheme == "http" {
		port = "80"
	}
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), port)}
}

// A Secret is text that fmt, slog and encoding/json show as "[secret]".
type Secret struct {
	text *string // a pointer, because fmt prints unexported fields without asking them
}

// NewSecret wraps text, without the space around it: a key read from a file
// ends in a line break, which no header can hold.
func NewSecret(text string) Secret { return Secret{new(strings.TrimSpace(text))} }

// Reveal returns the text.
func (s Secret) Reveal() string {
	if s.text == nil {
		return ""
	}
	return *s.text
}

// String returns "[secret]".
func (Secret) String() string { return "[secret]" }

// MarshalText returns "[secret]".
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
