package admin_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/admin"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/internal/expect"
)

// document is the OpenAPI document of a host with every feature on.
var document = sync.OnceValue(func() []byte {
	rt := expect.Must(turnkeep.New(inMemory(nil), turnkeep.Config{Definitions: &definition.Config{}, Apps: &appaction.Config{}}))
	req, w := httptest.NewRequest(http.MethodGet, "/v1/openapi.json", nil), httptest.NewRecorder()
	req.Header.Set("Authorization", "Bearer token")
	expect.Must(admin.New(rt, admin.Config{Authenticate: admin.Bearer("token", "", admin.Owner(""))})).ServeHTTP(w, req)
	return w.Body.Bytes()
})

// eachStruct visits the schemas that list their fields.
func eachStruct(schema any, visit func(schema, fields object)) {
	s, _ := schema.(object)
	if fields, ok := s["properties"].(object); ok {
		visit(s, fields)
		for _, field := range fields {
			eachStruct(field, visit)
		}
	}
	if items := s["items"]; items != nil {
		eachStruct(items, visit)
	}
}

// schemas are the document's, closed so that an undocumented field is a fault.
var schemas = sync.OnceValue(func() map[string]*jsonschema.Schema {
	compiled, c := map[string]*jsonschema.Schema{}, jsonschema.NewCompiler()
	c.AssertFormat()
	for name, s := range parse(document()).at("components.schemas").value.(object) {
		eachStruct(s, func(s, _ object) { s["additionalProperties"] = false })
		expect.OK(c.AddResource("urn:"+name, s))
		compiled[strings.ToLower(name)] = c.MustCompile("urn:" + name)
	}
	return compiled
})

func conforms(t testing.TB, schema string, body []byte) {
	t.Helper()
	if err := schemas()[strings.ToLower(schema)].Validate(parse(body).value); err != nil {
		t.Errorf("%s: %v\nin %.2000s", schema, err, body)
	}
}

func operationNames() (names []string) {
	for path := range parse(document()).at("paths").value.(object) {
		names = append(names, strings.TrimPrefix(path, "/"))
	}
	return names
}

func TestOpenAPIIsValidAndLeadsToTheOperations(t *testing.T) {
	h := newHost(t, inMemory)
	auth := []string{"Authorization", "Bearer " + h.token("acme", admin.Owner("olga"))}
	const at = "/under/a/prefix/v1/openapi.json"
	got := h.fetch(http.MethodGet, at, nil, auth...)
	expect.Equal(t, bytes.Equal(got.body, document()), true)

	doc := expect.Must(openapi3.NewLoader().LoadFromData(got.body))
	expect.OK(doc.Validate(t.Context()))

	base := expect.Must(httptest.NewRequest(http.MethodGet, at, nil).URL.Parse(doc.Servers[0].URL))
	for path, item := range doc.Paths.Map() {
		got := h.fetch(http.MethodPost, base.JoinPath(path).Path, strings.NewReader(`{"nonesuch": 1}`), auth...)
		parse(got.body).is(t, "error.problems.0.path", "nonesuch")
		expect.Equal(t, "/"+item.Post.OperationID, path)
	}
	expect.Equal(t, doc.Paths.Value("/publish").Post.Description, "Needs the scope automation:admin. Automation is refused.")
}

func TestEveryNameIsCamelCaseButThoseOfAppTools(t *testing.T) {
	camel, seen := regexp.MustCompile(`^([a-z][a-zA-Z]*|use_when|result_config|max_chars|confirm_write|model_text|read_back)$`), 0
	for name, s := range parse(document()).at("components.schemas").value.(object) {
		eachStruct(s, func(_, fields object) {
			for field := range fields {
				if seen++; !camel.MatchString(field) {
					t.Errorf("%s has the field %s", name, field)
				}
			}
		})
	}
	expect.Equal(t, seen > 500, true)
}

func TestTheManualNamesEveryOperation(t *testing.T) {
	manual := string(expect.Must(os.ReadFile("../docs/admin.md")))
	for _, name := range operationNames() {
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/admin.md lacks %s", name)
		}
	}
}

func TestMCPToolsAreTheDocumentsOperations(t *testing.T) {
	h := newHost(t, inMemory)
	list := expect.Must(h.connect(t, h.token("acme", admin.Owner("olga"))).ListTools(t.Context(), nil))
	expect.Equal(t, len(list.Tools), len(operationNames()))
	for _, tool := range list.Tools {
		named := parse(document()).at("components.schemas")
		name := strings.ToUpper(tool.Name[:1]) + tool.Name[1:]
		expect.Equal(t, string(expect.Must(json.Marshal(tool.InputSchema))), named.text(name+"Request"))
		expect.Equal(t, string(expect.Must(json.Marshal(tool.OutputSchema))), named.text(name+"Response"))
	}
}
