package agent

import (
	"context"
	"net/http"
)

// An MCPConnection says how to reach an MCP server that a definition names.
type MCPConnection struct {
	Name, URL string
	Only      []string     // the tools to offer; all if empty
	Client    *http.Client // keeps to the host's allowed networks

	// Header returns a request's headers, with the credential as it is now.
	Header func(ctx context.Context) (http.Header, error)
}
