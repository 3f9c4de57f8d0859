package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/agent/mcp"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/internal/corpus"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "token/0123<456789>"

// A shop is an MCP server on loopback.
type shop struct {
	*sdk.Server
	http    *httptest.Server
	orders  atomic.Int32
	revoked atomic.Bool
}

func newShop(t *testing.T, opts *sdk.StreamableHTTPOptions) *shop {
	t.Helper()
	s := &shop{Server: sdk.NewServer(&sdk.Implementation{Name: "shop"}, nil)}
	handler := sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s.Server }, opts)
	s.http = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+token || s.revoked.Load() {
			http.Error(w, "no", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(s.http.Close)
	s.add("stock.get", true, func(args json.RawMessage) *sdk.CallToolResult { return &sdk.CallToolResult{StructuredContent: args} })
	s.add("refuse", false, func(json.RawMessage) *sdk.CallToolResult {
		return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: "not for " + token}}}
	})
	s.add("order", false, func(json.RawMessage) *sdk.CallToolResult {
		s.orders.Add(1)
		s.http.CloseClientConnections()
		return &sdk.CallToolResult{}
	})
	return s
}

func (s *shop) add(name string, readOnly bool, run func(json.RawMessage) *sdk.CallToolResult) {
	tool := &sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: readOnly}}
	s.AddTool(tool, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		return run(req.Params.Arguments), nil
	})
}

func (s *shop) source(t *testing.T, cfg mcp.Config) loop.Source {
	t.Helper()
	cfg.URL, cfg.Client, cfg.Logger = s.http.URL, s.http.Client(), slog.New(slog.DiscardHandler)
	cfg.Header = func(context.Context) (http.Header, error) {
		return http.Header{"Authorization": {"Bearer " + token}}, nil
	}
	server, err := mcp.New(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return server.Tools
}

func TestHintsAreUntrustedUntilTheHostSaysOtherwise(t *testing.T) {
	s := newShop(t, nil)
	s.AddTool(&sdk.Tool{Name: "broken", InputSchema: json.RawMessage(`{"type":"object","$ref":"#/missing"}`)}, nil)
	for _, c := range []struct {
		cfg  mcp.Config
		want []string
	}{
		{mcp.Config{}, []string{"order write", "refuse write", "stock_get write"}},
		{mcp.Config{TrustHints: true}, []string{"order write", "refuse write", "stock_get read"}},
		{mcp.Config{Only: []string{"refuse"}, ReadOnly: []string{"refuse"}, Prefix: "shop_"}, []string{"shop_refuse read"}},
	} {
		tools, err := s.source(t, c.cfg)(t.Context())
		var got []string
		for _, a := range tools {
			got = append(got, a.Name+" "+string(a.Class))
		}
		if diff := cmp.Diff(c.want, got); diff != "" || err != nil {
			t.Error(err, diff)
		}
	}
	if _, err := s.source(t, mcp.Config{Only: []string{"typo"}})(t.Context()); !errors.Is(err, agent.ErrNotFound) {
		t.Errorf("a tool that the server lacks: %v", err)
	}
}

func TestCallsThroughTheLoop(t *testing.T) {
	model := scripted.Model{
		scripted.On("stock", scripted.Call("stock_get", `{"id":9007199254740993}`), scripted.Say("{result}")),
		scripted.On("echo", scripted.Call("stock_get", `{"key":"token\/0123\u003c456789\u003e"}`), scripted.Say("{result}")),
		scripted.On("refuse", scripted.Call("refuse", ``), scripted.Say("{result}")),
		scripted.On("order", scripted.Call("order", ``), scripted.Say("{result}")),
	}
	for name, opts := range map[string]*sdk.StreamableHTTPOptions{"stream": nil, "json": {JSONResponse: true, Stateless: true}} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, opts)
			bot, err := loop.New(loop.Config{Model: model, Sources: []loop.Source{s.source(t, mcp.Config{})}})
			if err != nil {
				t.Fatal(err)
			}
			var chat agenttest.Conversation
			say := func(text, want string) {
				t.Helper()
				if err := errors.Join(chat.Say(t.Context(), bot, text), chat.Retry(t.Context(), bot)); err != nil {
					t.Fatal(err)
				}
				if sent := chat.Sender.Texts(); !strings.HasPrefix(sent[len(sent)-1], want) {
					t.Errorf("%s: the model read %q, want %q", text, sent[len(sent)-1], want)
				}
			}
			say("stock", `{"id":9007199254740993}`)
			say("echo", `{"key":"[secret]"}`)
			say("refuse", "Error: not for [secret]")
			say("order", "The outcome is unknown")
			s.revoked.Store(true)
			say("order", "Error: not sent: the MCP server refused the credential")
			if n := s.orders.Load(); n != 1 {
				t.Errorf("the write whose answer was lost ran %d times", n)
			}
			for session := range s.Sessions() {
				_ = session.Close()
			}
		})
	}
}

func TestADefinitionsServerGetsItsCredentialAndIsGuarded(t *testing.T) {
	s := newShop(t, &sdk.StreamableHTTPOptions{Stateless: true})
	var vault agenttest.Credentials
	vault.Set("", "shop", agent.Credential{Secret: agent.NewSecret(token), Endpoint: s.http.URL})
	model := scripted.Model{scripted.On("", scripted.Call("shop_stock_get", `{"id":1}`), scripted.Say("{result}"))}
	for _, allowed := range [][]netip.Prefix{netguard.Loopback(), nil} {
		b, err := definition.NewBuilder(definition.Config{
			Providers: map[string]agent.Provider{"m": model.Provider()}, Credentials: &vault, MCP: mcp.Connect, AllowNetworks: allowed,
		})
		if err != nil {
			t.Fatal(err)
		}
		program, err := b.Load([]byte(`{logLevel: "off", model: {provider: m}, mcpServers: [{name: shop, credential: shop, url: "` + s.http.URL + `"}]}`))
		if err != nil {
			t.Fatal(err)
		}
		var chat agenttest.Conversation
		err = chat.Say(t.Context(), program, "hi")
		if sent := strings.Join(chat.Sender.Texts(), ""); allowed != nil && sent != `{"id":1}` || allowed == nil && !errors.Is(err, agent.ErrForbidden) {
			t.Errorf("allowing %v: sent %q, %v", allowed, sent, err)
		}
	}
}

func TestAllOfGitHubsToolsAreOffered(t *testing.T) {
	tools := corpus.Lines[*sdk.Tool](t, "github-mcp/tools.jsonl")
	s := newShop(t, nil)
	s.RemoveTools("stock.get", "refuse", "order")
	for _, tool := range tools {
		s.AddTool(tool, nil)
	}
	actions, err := s.source(t, mcp.Config{})(t.Context())
	if err != nil || len(actions) != len(tools) {
		t.Fatalf("got %d of %d tools, %v", len(actions), len(tools), err)
	}
}
