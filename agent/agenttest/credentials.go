package agenttest

import (
	"context"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
)

// Credentials is an [agent.Credentials] in memory. The zero value is empty and
// ready to use.
type Credentials struct {
	vault sync.Map // from tenant and name to an agent.Credential, or to nil once revoked
}

// Set adds or replaces a credential.
func (c *Credentials) Set(tenant, name string, cred agent.Credential) {
	c.vault.Store([2]string{tenant, name}, cred)
}

// Revoke marks a credential as revoked, until it is set again.
func (c *Credentials) Revoke(tenant, name string) { c.vault.Store([2]string{tenant, name}, nil) }

// Credential implements [agent.Credentials].
func (c *Credentials) Credential(_ context.Context, tenant, name string) (agent.Credential, error) {
	v, known := c.vault.Load([2]string{tenant, name})
	switch {
	case !known:
		return agent.Credential{}, agent.ErrCredentialMissing
	case v == nil:
		return agent.Credential{}, agent.ErrCredentialRevoked
	}
	return v.(agent.Credential), nil
}
