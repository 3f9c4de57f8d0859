// Package exampleenv is what the examples offer to definitions. It suits a
// program that its own user runs, and not a service with tenants.
package exampleenv

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/anthropic"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/mcp"
	"github.com/turnkeep/turnkeep/agent/openai"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

// Config offers both providers, MCP servers, loopback addresses, data in memory
// and credentials from the environment.
//
// The credential NAME is $NAME, bound to the URL in $NAME_ENDPOINT. Without
// that, a provider's usual key is bound to that provider, and the key of own,
// the model in a file that the user chose to run, to that model's endpoint.
func Config(own ...definition.Model) definition.Config {
	providers := map[string]agent.Provider{"openai": openai.Provider(), "anthropic": anthropic.Provider()}
	env := environment{"OPENAI_API_KEY": providers["openai"].BaseURL, "ANTHROPIC_API_KEY": providers["anthropic"].BaseURL}
	for _, m := range own {
		env[m.Credential] = cmp.Or(m.BaseURL, providers[m.Provider].BaseURL)
	}
	return definition.Config{
		Providers:     providers,
		Credentials:   env,
		AllowNetworks: netguard.Loopback(),
		Documents:     new(action.MemoryDocuments),
		Contacts:      new(action.MemoryContacts),
		Variables:     new(action.MemoryVariables),
		MCP:           mcp.Connect,
	}
}

// environment gives the default endpoint of each variable that has one.
type environment map[string]string

func (e environment) Credential(_ context.Context, _, name string) (agent.Credential, error) {
	secret, endpoint := os.Getenv(name), cmp.Or(os.Getenv(name+"_ENDPOINT"), e[name])
	if endpoint == "" {
		return agent.Credential{}, fmt.Errorf("%w: set $%[2]s, and $%[2]s_ENDPOINT to the URL that may get it", agent.ErrCredentialMissing, name)
	}
	// A model on this machine, such as Ollama's, usually wants no key.
	if u, err := url.Parse(endpoint); secret == "" && (err != nil || u.Hostname() != "localhost" && u.Hostname() != "127.0.0.1") {
		return agent.Credential{}, fmt.Errorf("%w: set $%s", agent.ErrCredentialMissing, name)
	}
	return agent.Credential{Secret: agent.NewSecret(secret), Endpoint: endpoint}, nil
}
