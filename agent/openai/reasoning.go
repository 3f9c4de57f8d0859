package openai

import (
	"encoding/json"
	"regexp"
	"strings"

	sdk "github.com/openai/openai-go/v3"
)

const reasoningTag = `(?:think|thinking|thought)>`

// Open models put reasoning in their text when the server does not take it out.
// Some templates supply the opening tag themselves, and a block may be unfinished.
var (
	closedBlock = regexp.MustCompile(`(?s)<` + reasoningTag + `.*?</` + reasoningTag)
	halfBlock   = regexp.MustCompile(`(?s)^.*</` + reasoningTag + `|<` + reasoningTag + `.*$`)
)

// spoken returns the text of a message without the model's reasoning.
func spoken(m sdk.ChatCompletionMessage) string {
	text := m.Content
	// Mistral answers with a list of chunks, which the SDK passes on as JSON text.
	if raw := m.JSON.Content.Raw(); strings.HasPrefix(raw, "[") {
		var chunks []struct{ Type, Text string }
		_ = json.Unmarshal([]byte(raw), &chunks) // a chunk of another shape has no text
		text = ""
		for _, chunk := range chunks {
			if chunk.Type == "text" {
				text += chunk.Text
			}
		}
	}
	if rest := halfBlock.ReplaceAllString(closedBlock.ReplaceAllString(text, ""), ""); rest != text {
		return strings.TrimSpace(rest)
	}
	return text
}
