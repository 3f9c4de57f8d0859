package monitor

import (
	"encoding/json"
	"fmt"
	"strings"
)

// The properties of the actions' and tools' inputs.
var (
	noteField       = field("note", "string", "What to do on waking. It is repeated word for word.")
	fireAtField     = field("fireAt", "string", "An ISO date and time, such as 2030-05-17T09:30:00+02:00. Without an offset it is in the conversation's time zone.")
	delayField      = field("delayMinutes", "number", "Minutes from now. Fractions are fine: 0.5 is 30 seconds.")
	itemTypeField   = field("itemType", "string", "The type of the document.")
	itemIDField     = field("itemId", "string", "The id of the document.")
	toolNameField   = field("toolName", "string", "The tool to run. It may only read.")
	toolArgsField   = field("toolArgs", "object", "The tool's arguments: strings, numbers and booleans.")
	intervalField   = field("intervalMinutes", "number", "Minutes between runs, 5 (the default) to 1440.")
	ttlField        = field("ttlMinutes", "number", "Minutes after which to give up: 1440 by default, 10080 at most.")
	alwaysWakeField = field("alwaysWake", "boolean", "Whether to wake on expiry and on an error too.")
)

var (
	createSchema = object([]string{"watchType"},
		fmt.Sprintf(`"watchType":{"type":"string","enum":[%q,%q,%q]}`, TimeWatch, DocumentWatch, ToolWatch),
		`"condition":`+string(object([]string{"expr"}, field("expr", "string", "A CEL expression."))),
		field("conversationId", "string", "The conversation to wake; by default the current one."),
		field("agentId", "string", "The agent that has the tool; by default the running one."),
		noteField, fireAtField, delayField, itemTypeField, itemIDField, toolNameField, toolArgsField, intervalField, ttlField, alwaysWakeField)

	cancelSchema = object([]string{"monitorId"}, field("monitorId", "string", "The id that arming returned."))

	remindSchema = object([]string{"note"}, noteField, fireAtField, delayField)

	watchDocumentSchema = object([]string{"itemType", "itemId", "condition", "note"},
		field("condition", "string", "A CEL expression over doc. Guard fields that may be missing: maps.get(doc, 'job.status', '') == 'done'"),
		itemTypeField, itemIDField, noteField, ttlField, alwaysWakeField)

	watchToolSchema = object([]string{"toolName", "condition", "note"},
		field("condition", "string", "A CEL expression over output (the tool's answer), outputText, data (the answer as an object or list, else null), "+
			"steps (each has ok, status, error) and now. Guard fields that may be missing: maps.get(data, 'price', 1000) < 100"),
		toolNameField, toolArgsField, intervalField, noteField, ttlField, alwaysWakeField)
)

func field(name, kind, description string) string {
	return fmt.Sprintf(`%q:{"type":%q,"description":%q}`, name, kind, description)
}

func object(required []string, fields ...string) json.RawMessage {
	names, _ := json.Marshal(append([]string{}, required...)) // strings always encode
	return fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":%s,"additionalProperties":false}`, strings.Join(fields, ","), names)
}
