package definition

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/internal/netguard"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// A remoteModel resolves its key for each request.
type remoteModel struct {
	name            agent.ModelName
	provider        agent.Provider
	config          agent.ModelConfig
	vault           agent.Credentials
	credential, url string
}

func (m remoteModel) Name() agent.ModelName { return m.name }

func (m remoteModel) Generate(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
	var scrub netguard.Scrubber
	if m.credential != "" {
		cred, err := agent.ResolveCredential(ctx, m.vault, action.ScopeFrom(ctx).Tenant, m.credential, m.url)
		if unusable(err) {
			return agent.ModelResponse{}, &agent.ModelError{Kind: agent.ErrModelCredential, Err: err}
		} else if err != nil {
			return agent.ModelResponse{}, &agent.ModelError{Kind: agent.ErrModelOutage, Err: err}
		}
		if scrub = netguard.NewScrubber(cred.Secret.Reveal()); cred.Header == "" {
			m.config.Key = cred.Secret.Reveal()
		} else {
			m.config.Client = netguard.Authorized(m.config.Client, cred)
		}
	}
	model, err := m.provider.New(m.config)
	if err != nil {
		return agent.ModelResponse{}, scrub.Error(err)
	}
	resp, err := model.Generate(ctx, req)
	return resp, scrub.Error(err)
}

func (c *compiler) appTools(raw json.RawMessage) []loop.Source {
	hook := c.cfg.AppTools
	if n := c.read("appTools", raw); n.Raw == nil && len(n.Children) == 0 {
		return nil
	} else if hook == nil {
		c.problem("appTools", "the host offers no app tools")
	}
	return []loop.Source{func(ctx context.Context) ([]agent.Action, error) { return hook(ctx, action.ScopeFrom(ctx).Tenant, raw) }}
}

func (c *compiler) mcpServers(servers []MCPServer) (sources []loop.Source) {
	if len(servers) > 0 && c.cfg.MCP == nil {
		c.problem("mcpServers", "the host does not connect to MCP servers")
	}
	if !c.atMost("mcpServers", len(servers), maxServers) {
		return nil
	}
	for i, s := range servers {
		path := document.Index("mcpServers", i)
		if schema.CheckToolName(s.Name) != nil || slices.ContainsFunc(servers[:i], func(o MCPServer) bool { return o.Name == s.Name }) {
			c.problem(path+".name", "want a name of its own, of letters, digits, _ or -")
		}
		_, err := netguard.ParseURL(s.URL)
		c.check(path+".url", err)
		for name, value := range s.Headers {
			if strings.ContainsAny(name+value, "\r\n\x00") {
				c.problem(path+".headers", "%q has a line break or a NUL", name)
			}
		}
		c.usesCredential(path+".credential", s.Credential, s.URL)
		sources = append(sources, c.mcpSource(s))
	}
	return sources
}

// mcpSource connects once for each tenant, since a source may keep a listing.
func (b *Builder) mcpSource(s MCPServer) loop.Source {
	var connected sync.Map
	return func(ctx context.Context) ([]agent.Action, error) {
		tenant := action.ScopeFrom(ctx).Tenant
		source, ok := connected.Load(tenant)
		if !ok {
			header := func(ctx context.Context) (http.Header, error) { return b.mcpHeader(ctx, tenant, s) }
			fresh, err := b.cfg.MCP(agent.MCPConnection{Name: s.Name, URL: s.URL, Only: s.Tools, Client: b.direct(), Header: header})
			if err != nil {
				return nil, err
			}
			source, _ = connected.LoadOrStore(tenant, fresh)
		}
		return source.(loop.Source)(ctx)
	}
}

func (b *Builder) mcpHeader(ctx context.Context, tenant string, s MCPServer) (http.Header, error) {
	h := http.Header{}
	for name, value := range s.Headers {
		h.Set(name, value)
	}
	if s.Credential != "" {
		cred, err := agent.ResolveCredential(ctx, b.cfg.Credentials, tenant, s.Credential, s.URL)
		if err != nil {
			return nil, err
		}
		cred.Authorize(h)
	}
	return h, nil
}

// direct returns the guarded client for callers that add a secret themselves,
// which must therefore follow no redirect.
func (b *Builder) direct() *http.Client {
	return &http.Client{Transport: b.guarded.Transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}
