package admin

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	openAPIName = "openapi.json"
	apiVersion  = "1"
)

// object is a part of the OpenAPI document, which is written and never read.
type object = map[string]any

func openAPI(operations []*operation) []byte {
	paths, schemas := object{}, object{}
	content := func(name string, s jsontext.Value) object {
		name = strings.ToUpper(name[:1]) + name[1:]
		schemas[name] = s
		return object{jsonType: object{"schema": object{"$ref": "#/components/schemas/" + name}}}
	}
	refused := object{"description": "The reason for a refusal or a failure.", "content": content("error", must(responseSchema[errorResponse]().MarshalJSON()))}
	for _, op := range operations {
		description := "Needs the scope " + op.access.describe(false) + "."
		if op.access.noAutomation {
			description += " Automation is refused."
		}
		paths["/"+op.name] = object{"post": object{
			"operationId": op.name,
			"tags":        []string{op.group},
			"summary":     op.summary,
			"description": description,
			"requestBody": object{"required": len(op.required) > 0, "content": content(op.name+"Request", op.request)},
			"responses": object{
				"200":     object{"description": "Done.", "content": content(op.name+"Response", op.response)},
				"default": refused,
			},
		}}
	}
	return must(encode(object{
		"openapi":  "3.1.0",
		"info":     object{"title": "turnkeep admin API", "version": apiVersion},
		"servers":  []object{{"url": "."}}, // beside the document, wherever the host has mounted it
		"security": []object{{"bearer": []string{}}},
		"paths":    paths,
		"components": object{
			"schemas":         schemas,
			"securitySchemes": object{"bearer": object{"type": "http", "scheme": "bearer", "description": "Or whichever credential the host accepts."}},
		},
	}))
}
