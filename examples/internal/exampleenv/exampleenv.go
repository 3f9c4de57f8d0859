// Package exampleenv is what the examples offer to definitions. It suits a
// program that its own user runs, and not a service with tenants.
package exampleenv

import (
	"cmp"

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
// Unless the environment says otherwise, a provider's usual key is bound to that
// provider, and the key of own, the model in a file that the user chose to run,
// to that model's endpoint.
func Config(own ...definition.Model) definition.Config {
	providers := map[string]agent.Provider{"openai": openai.Provider(), "anthropic": anthropic.Provider()}
	env := agent.EnvCredentials{"OPENAI_API_KEY": providers["openai"].BaseURL, "ANTHROPIC_API_KEY": providers["anthropic"].BaseURL}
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
