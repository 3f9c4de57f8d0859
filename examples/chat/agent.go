package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/release"
)

const agentID = "chat"

//go:embed demo.yaml
var demo []byte

// source returns the text of the definition in file, or of the demo.
func source(file string) ([]byte, error) {
	if file == "" {
		return demo, nil
	}
	return os.ReadFile(file)
}

// install makes def the agent that answers: one that was never published serves
// its latest save. It fails on any fault in def or its credentials.
func install(ctx context.Context, releases *release.Service, def *definition.Definition, text []byte) error {
	ctx = agent.WithPrincipal(ctx, agent.Principal{Kind: agent.Person, ID: "terminal", Scopes: []string{agent.ScopeAdmin}})
	if _, err := releases.Save(ctx, "", release.SaveRequest{AgentID: agentID, Definition: def}); err != nil {
		return err
	}
	v, err := releases.Validate(ctx, "", agentID)
	if err != nil || len(v.Errors) == 0 {
		return err
	}
	doc, err := document.Parse(text)
	if err != nil {
		return err
	}
	for _, p := range v.Errors {
		p.Line = doc.Line(p.Path)
	}
	return v.Errors
}

var (
	scripted = agent.Provider{New: func(agent.ModelConfig) (agent.Model, error) { return agent.ModelFunc(script), nil }}
	reminder = regexp.MustCompile(`(?i)remind me in (\d{1,6}) ?([smh])(?:ec|in|our|\b).*`)
	seconds  = map[string]int{"s": 1, "m": 60, "h": 3600}
)

// script stands in for a model and understands nothing. It quotes what it
// answers, and calls remind for each line with "remind me in 5 seconds".
func script(ctx context.Context, req agent.ModelRequest) (agent.ModelResponse, error) {
	answer := agent.ModelMessage{Role: agent.RoleAssistant}
	var said, lines []string
	for _, in := range agent.TurnFrom(ctx).Fragments {
		asked := reminder.FindStringSubmatch(in.Text)
		if in.Kind == agent.KindEvent {
			lines = append(lines, `Reminder: "`+reminder.FindString(in.Text)+`"`)
		} else if said = append(said, in.Text); asked != nil {
			n, _ := strconv.Atoi(asked[1])    // at most six digits
			note, _ := json.Marshal(asked[0]) // a string always encodes
			arguments := fmt.Sprintf(`{"seconds": %d, "note": %s}`, n*seconds[strings.ToLower(asked[2])], note)
			answer.Calls = append(answer.Calls, agent.ToolCall{Name: "remind", Arguments: arguments})
		}
	}
	if answer.Calls == nil || req.Messages[len(req.Messages)-1].Role == agent.RoleTool {
		if said != nil {
			lines = append(lines, `You said: "`+shorten(strings.Join(said, " / "))+`"`)
		}
		for _, result := range req.Messages[len(req.Messages)-len(answer.Calls):] {
			lines = append(lines, result.Text)
		}
		answer.Text, answer.Calls = strings.Join(lines, " "), nil
	}
	return agent.ModelResponse{Message: answer, Provider: "scripted"}, nil
}

// shorten keeps a quote well within the size of a message.
func shorten(quote string) string {
	const limit = 200 << 10
	if len(quote) <= limit {
		return quote
	}
	return strings.ToValidUTF8(quote[:limit], "") + "…"
}
