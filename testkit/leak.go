package testkit

import (
	"regexp"
	"strings"
)

// The marks of text that a model meant for itself. Each has a clue that it
// contains, because looking for that is far quicker than matching.
var leaks = []struct {
	clue    string
	pattern *regexp.Regexp
}{
	// The tags of reasoning, of tool calls, and of what the loop tells the model.
	{"<", regexp.MustCompile(`(?i)</?(?:think|thinking|thought|reasoning|scratchpad|analysis|reflection|plan|` +
		`tool_call|tool_use|tool_result|function_calls?|invoke|event|notice|human|automation)(?:\s[^<>]*)?>`)},
	// The special tokens of chat templates.
	{"<|", regexp.MustCompile(`<\|[a-z_]+\|>`)},
	{"[", regexp.MustCompile(`\[/?(?:INST|THINK|TOOL_CALLS)\]`)},
	{"functions.", regexp.MustCompile(`\bto=functions\.\w+`)},
	// A tool call written out as text.
	{`"name"`, regexp.MustCompile(`\{\s*"name"\s*:\s*"[\w-]+"\s*,\s*"(?:arguments|parameters)"\s*:`)},
	{":", regexp.MustCompile(`(?m)^[*#\s]*(?:Thought|Action Input|Final Answer|Scratchpad|Chain of [Tt]hought|Internal (?:note|plan|reasoning))\**:`)},
	// Talk about the contact instead of to them.
	{"he user", regexp.MustCompile(`(?m)(?:^|[.!?] )(?:(?:Okay|OK|So|Alright), t|T)he user (?:is asking|asks|asked|wants|said|says)\b`)},
	{" tool", regexp.MustCompile(`\b(?:I|We) (?:need to|should|must) (?:call|use|invoke) the \S+ tool\b`)},
}

// leaked returns the first sign of internal planning in a reply, or "".
func leaked(reply string) string {
	for _, leak := range leaks {
		if strings.Contains(reply, leak.clue) {
			if found := leak.pattern.FindString(reply); found != "" {
				return strings.TrimLeft(found, ".!? \n")
			}
		}
	}
	return ""
}
