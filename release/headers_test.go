package release

import (
	"encoding/json"
	"testing"

	"github.com/turnkeep/turnkeep/agent/definition"
)

// Whatever parses can be saved as a draft, so its headers must be found.
func FuzzMapHeaders(f *testing.F) {
	f.Add(`preActions: [{action: a, input: {url: {expr: args.u}, headers: {A: b, C: {expr: "'d'"}}}}]`)
	f.Add(`tools: [{name: t, steps: [{action: a, input: {Headers: {expr: "{}"}}}, {action: a, input: [1]}]}]`)
	f.Add(`mcpServers: [{name: m, url: u, headers: {K: v}}]`)
	f.Fuzz(func(t *testing.T, text string) {
		def, err := definition.Parse([]byte(text))
		if err != nil {
			return
		}
		if _, err := mapHeaders(def, func(u headerUse) (json.RawMessage, error) { return u.Value, nil }); err != nil {
			t.Error(err)
		}
	})
}
