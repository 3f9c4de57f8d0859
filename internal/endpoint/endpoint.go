// Package endpoint keeps an SDK's requests, and the credential in them, at the
// server that they were meant for.
package endpoint

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"

	"github.com/turnkeep/turnkeep/agent"
)

// maxBody bounds a response.
const maxBody = 16 << 20

// Parse checks the URL in the named field. Its errors do not quote the URL,
// which may hold a secret.
func Parse(field, raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, fmt.Errorf("%w: %s is not an absolute http or https URL", agent.ErrInvalid, field)
	case u.User != nil:
		return nil, fmt.Errorf("%w: %s holds a user name or password; give it as a credential", agent.ErrInvalid, field)
	}
	return u, nil
}

// Client returns a copy of c, or of the default client, that reads bounded
// responses and follows only redirects which keep the origin and the method.
func Client(c *http.Client) *http.Client {
	confined := *cmp.Or(c, http.DefaultClient)
	next := confined.Transport
	if next == nil {
		next = http.DefaultTransport
	}
	confined.Transport = RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := next.RoundTrip(req)
		if err == nil {
			resp.Body = http.MaxBytesReader(nil, resp.Body, maxBody)
		}
		return resp, err
	})
	hosts := confined.CheckRedirect
	confined.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		first := via[0]
		if len(via) > 3 || req.Method != first.Method || req.URL.Scheme != first.URL.Scheme || req.URL.Host != first.URL.Host {
			return http.ErrUseLastResponse
		}
		if hosts != nil {
			return hosts(req, via)
		}
		return nil
	}
	return &confined
}

// RoundTripFunc adapts a function to [http.RoundTripper].
type RoundTripFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
