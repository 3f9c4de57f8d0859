package definition

import (
	"context"
	"errors"

	"github.com/turnkeep/turnkeep/agent"
)

type credentialUse struct {
	path, name string
	url        string // empty if it is known only at run time
}

func (c *compiler) usesCredential(path, name, url string) {
	if name != "" {
		c.credentials = append(c.credentials, credentialUse{path, name, url})
	}
}

// Check is [Builder.Validate] for a tenant: it adds a problem for each use of a
// credential that is missing, revoked or bound to another endpoint. An endpoint
// that an expression chooses is checked only at run time. It fails if the vault does.
func (b *Builder) Check(ctx context.Context, tenant string, def *Definition) ([]Problem, error) {
	c := compiler{Builder: b}
	c.program(def)
	problems := c.found()
	for _, use := range c.credentials {
		_, err := agent.ResolveCredential(ctx, b.cfg.Credentials, tenant, use.name, use.url)
		switch {
		case err == nil || use.url == "" && errors.Is(err, agent.ErrCredentialEndpoint):
		case unusable(err):
			problems = append(problems, Problem{Path: use.path, Message: err.Error()})
		default:
			return nil, err
		}
	}
	return problems, nil
}

func unusable(err error) bool {
	return errors.Is(err, agent.ErrCredentialMissing) || errors.Is(err, agent.ErrCredentialRevoked) || errors.Is(err, agent.ErrCredentialEndpoint)
}
