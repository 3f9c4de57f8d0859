package definition

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/loop"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/internal/netguard"
	"github.com/turnkeep/turnkeep/internal/schema"
)

const (
	maxProblems = 100
	maxTools    = 256
	maxSteps    = 50 // in one list
	maxServers  = 20

	maxSchemaText = 512 << 10 // in a definition, which bounds the time to compile
)

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError, "off": math.MaxInt,
}

// A compiler makes one pass over a definition, and goes on after a problem.
type compiler struct {
	*Builder
	line func(path string) int // nil if there is no text
	log  logger

	problems    Problems
	credentials []credentialUse
	schemaText  int
	exprs, text int // how many expressions so far, and their bytes
}

func (c *compiler) problem(path, format string, args ...any) {
	if len(c.problems) == maxProblems {
		return
	}
	p := &Problem{Path: path, Message: strings.TrimPrefix(fmt.Sprintf(format, args...), agent.ErrInvalid.Error()+": ")}
	if c.line != nil {
		p.Line = c.line(path)
	}
	c.problems = append(c.problems, p)
}

// check notes err, if there is one, and reports whether all is well.
func (c *compiler) check(path string, err error) bool {
	if err != nil {
		c.problem(path, "%v", err)
	}
	return err == nil
}

func (c *compiler) atMost(path string, n, limit int) bool {
	if n > limit {
		c.problem(path, "there are %d, want at most %d", n, limit)
	}
	return n <= limit
}

func (c *compiler) program(def *Definition) *Program {
	level, known := logLevels[cmp.Or(def.LogLevel, "info")]
	if !known {
		c.problem("logLevel", "got %.40q, want debug, info, warn, error or off", def.LogLevel)
	}
	c.log = logger{c.cfg.Logger, level}
	if limit := int(maxTimeLimit.Seconds()); def.TimeLimitSeconds < 0 || def.TimeLimitSeconds > limit {
		c.problem("timeLimitSeconds", "got %d, want 1 to %d", def.TimeLimitSeconds, limit)
	}
	p := &Program{def: def, model: c.model(def.Model), tools: map[string]*CompiledTool{}}
	cfg := loop.Config{Model: p.model, Instructions: def.Instructions, Timeout: def.TimeLimit(), MaxAnswerTokens: def.Model.MaxTokens}

	if p.before = c.sequence("preActions", "", def.PreActions); len(def.PreActions) > 0 {
		cfg.Situation = p.prepare
	}
	if c.atMost("tools", len(def.Tools), maxTools) {
		for i, tool := range def.Tools {
			path := document.Index("tools", i)
			if p.tools[tool.Name] != nil || tool.Name == loop.OutputTool && def.StructuredOutput != nil {
				c.problem(path+".name", "another tool is also named %.70q", tool.Name)
			}
			if p.tools[tool.Name] = c.tool(path, tool); !tool.Hidden {
				cfg.Tools = append(cfg.Tools, p.tools[tool.Name].Action())
			}
		}
	}
	if out := def.StructuredOutput; out != nil {
		if absent(out.Schema) {
			c.problem("structuredOutput.schema", "is required")
		}
		raw, _ := c.parameters("structuredOutput.schema", out.Schema)
		p.after = c.sequence("structuredOutput.steps", "", out.Steps)
		cfg.Output = &loop.Output{Schema: raw, Handle: p.conclude}
	}
	cfg.Sources = append(c.mcpServers(def.MCPServers), c.appTools(def.AppTools)...)

	if c.problems == nil {
		var err error
		p.loop, err = loop.New(cfg)
		c.check("", err)
	}
	return p
}

func (c *compiler) tool(path string, tool Tool) *CompiledTool {
	t := &CompiledTool{def: tool}
	c.check(document.Join(path, "name"), schema.CheckToolName(tool.Name))
	t.parameters, t.schema = c.parameters(document.Join(path, "parameters"), tool.Parameters)
	t.steps = c.sequence(document.Join(path, "steps"), tool.Name, tool.Steps)
	if at := document.Join(path, "output.main"); !absent(tool.Output.Main) {
		t.output = c.template(at, c.read(at, tool.Output.Main), templateRules{steps: len(tool.Steps)})
	}
	return t
}

func (c *compiler) parameters(path string, raw json.RawMessage) (json.RawMessage, *schema.Schema) {
	if absent(raw) {
		raw = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	before := c.schemaText
	if c.schemaText += len(raw); c.schemaText > maxSchemaText {
		if before <= maxSchemaText {
			c.problem(path, "a definition's schemas may have at most %d bytes in all", maxSchemaText)
		}
		return raw, nil
	}
	s, err := schema.CompileParameters(raw)
	c.check(path, err)
	return raw, s
}

func (c *compiler) model(m Model) agent.Model {
	provider, offered := c.cfg.Providers[m.Provider]
	if !offered {
		c.problem("model.provider", "got %.40q, want one that the host offers: %q", m.Provider, slices.Sorted(maps.Keys(c.cfg.Providers)))
	}
	if m.Name == "" && provider.BaseURL != "" {
		c.problem("model.name", "is required")
	}
	if m.MaxTokens < 0 {
		c.problem("model.maxTokens", "got %d, want a positive number", m.MaxTokens)
	}
	config := agent.ModelConfig{Name: m.Name, BaseURL: m.BaseURL, Client: netguard.Trusted()}
	if m.BaseURL != "" {
		_, err := netguard.ParseURL(m.BaseURL)
		c.check("model.baseUrl", err)
		config.Client = c.guarded
	}
	remote := remoteModel{name: agent.ModelName{Provider: m.Provider, Model: m.Name}, provider: provider, config: config, vault: c.cfg.Credentials}
	// A provider without a network, standing in for a real one, needs no key.
	if provider.BaseURL != "" {
		remote.credential, remote.url = m.Credential, cmp.Or(m.BaseURL, provider.BaseURL)
		c.usesCredential("model.credential", remote.credential, remote.url)
	}
	return remote
}

// read parses raw JSON that a definition built in Go may have got wrong.
func (c *compiler) read(path string, raw json.RawMessage) *document.Node {
	if absent(raw) {
		return &document.Node{Kind: '{'}
	}
	n, err := document.ReadJSON(raw)
	if err != nil {
		c.problem(path, "want valid JSON without duplicate keys")
		return &document.Node{Kind: '{'}
	}
	return n
}

func absent(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }
