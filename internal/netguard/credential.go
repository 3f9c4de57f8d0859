package netguard

import (
	"cmp"
	"net/http"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

// Authorized returns a copy of c that adds cred to the requests that it covers.
// So a redirect that leads out of its endpoint is followed without the secret.
func Authorized(c *http.Client, cred agent.Credential) *http.Client {
	authorized, next := *c, cmp.Or(c.Transport, http.DefaultTransport)
	authorized.Transport = endpoint.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
		if cred.Covers(r.URL.String()) {
			// The client builds a redirect from the original, which stays without the secret.
			r = r.Clone(r.Context())
			cred.Authorize(r.Header)
		}
		return next.RoundTrip(r)
	})
	return &authorized
}
