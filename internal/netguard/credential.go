package netguard

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/turnkeep/turnkeep/agent"
)

// A Resolver returns the credential for a request to a URL, as
// [agent.ResolveCredential] does.
type Resolver func(ctx context.Context, url string) (agent.Credential, error)

// Authorized returns a copy of c that resolves a credential for each request.
// A request outside the credential's endpoint fails, but a redirect that leads
// out of it is followed without the secret.
func Authorized(c *http.Client, resolve Resolver) *http.Client {
	authorized := *c
	authorized.Transport = authorizer{cmp.Or(c.Transport, http.DefaultTransport), resolve}
	return &authorized
}

type authorizer struct {
	next    http.RoundTripper
	resolve Resolver
}

func (a authorizer) RoundTrip(r *http.Request) (*http.Response, error) {
	cred, err := a.resolve(r.Context(), r.URL.String())
	switch {
	case err == nil:
		// The client builds a redirect from the original, which stays without the secret.
		r = r.Clone(r.Context())
		cred.Authorize(r.Header)
	case r.Response == nil || !errors.Is(err, agent.ErrCredentialEndpoint):
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, &agent.NotSentError{Err: err}
	}
	return a.next.RoundTrip(r)
}
