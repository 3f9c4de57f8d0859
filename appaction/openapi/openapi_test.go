package openapi_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/apptest"
	"github.com/turnkeep/turnkeep/appaction/openapi"
	"github.com/turnkeep/turnkeep/internal/corpus"
	"github.com/turnkeep/turnkeep/store/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const done, failed, invalid = appaction.StatusDone, appaction.StatusFailed, appaction.StatusInvalid

// An api is a server that writes down each request in one line.
type api struct {
	*httptest.Server
	requests chan string
}

func newAPI(t *testing.T) *api {
	a := &api{requests: make(chan string, 10)}
	a.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
		var body []byte
		if kind == "multipart/form-data" {
			body = []byte(r.FormValue("text"))
		} else {
			body, _ = io.ReadAll(r.Body)
		}
		parts := []string{r.Method, r.RequestURI, r.Header.Get("X-Branch"), r.Header.Get("Cookie"), kind, string(body)}
		a.requests <- strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), " ")
	}))
	t.Cleanup(a.Close)
	return a
}

func clinicDocument(t testing.TB, origin string) []byte {
	data, err := os.ReadFile("testdata/clinic.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return bytes.Replace(data, []byte("ORIGIN"), fmt.Appendf(nil, "%q", origin), 1)
}

func clinic(t *testing.T) (*apptest.Host, *api) {
	a := newAPI(t)
	app, err := openapi.New(clinicDocument(t, a.URL), openapi.Config{Client: appaction.OneClient(a.Client())})
	return apptest.New(t, app, err), a
}

func ai(paths ...string) string {
	var settings []appaction.FieldSetting
	for _, path := range paths {
		settings = append(settings, appaction.AI(path, ""))
	}
	raw, _ := json.Marshal(settings)
	return string(raw)
}

func TestRequestsArriveAsTheDocumentDescribes(t *testing.T) {
	host, api := clinic(t)
	for _, c := range []struct{ action, fields, args, want string }{
		{"listVisits", ai(), `{"patient_id":"a/b?c#d é"}`, "GET /v1/patients/a%2Fb%3Fc%23d%20%C3%A9/visits"},
		{"listVisits", ai("tags", "ids", "rooms", "paid", "where", "X-Branch", "lang"),
			`{"patient_id":"7","tags":["a&b=c","d"],"ids":[1,9007199254740993],"rooms":["x","y"],"paid":true,"where":{"a":1},"x_branch":"north","lang":"es; admin=1"}`,
			"GET /v1/patients/7/visits?tags=a%26b%3Dc&tags=d&ids=1,9007199254740993&rooms=x%7Cy&filter%5Bpaid%5D=true&where=%7B%22a%22%3A1%7D north lang=es%3B%20admin%3D1"},
		{"bookVisit", ai("deputy"), `{"patient_id":"7","ano":"2030","kind":null,"field":"n","field_2":"a","name":"Lee","reason":null,"deputy":{"name":"Kim","deputy":{"name":"Roy"}}}`,
			`POST /v1/patients/7/visits application/json {"año":2030,"doctor":{"deputy":{"deputy":{"name":"Roy"},"name":"Kim"},"name":"Lee"},"kind":null,"options":{},"reason":null,"住所":"a","名前":"n"}`},
		{"post_notes", ai(), `{"text":"a&b c","tags":["x","y"]}`, "POST /v1/notes application/x-www-form-urlencoded tags=x&tags=y&text=a%26b%20c"},
		{"putNote", ai(), `{"body":"plain \"text\""}`, `PUT /v1/notes text/plain plain "text"`},
		{"patchNote", ai(), `{"text":"part"}`, "PATCH /v1/notes multipart/form-data part"},
		{"ring", ai(), `{"room":4,"bell":"front"}`, "GET /v1/ring/;room=4/front"},
	} {
		host.Tool(c.action, c.fields).Call(c.args, done)
		apptest.Equal(t, <-api.requests, c.want)
	}
}

func TestAValueStaysAValueOrIsRefused(t *testing.T) {
	host, api := clinic(t)
	list := host.Tool("listVisits", ai("X-Branch"))
	for _, args := range []string{`{"patient_id":".."}`, `{"patient_id":""}`, `{"patient_id":"../admin"}`, `{"patient_id":"7","x_branch":"a\r\nB: c"}`} {
		list.Call(args, failed)
	}
	book := host.Tool("bookVisit", ai("deputy"))
	const good = `{"patient_id":"7","ano":2001,"kind":"2","field":"n","field_2":"a","name":"Lee","reason":"pain","deputy":{"name":"Kim"}}`
	for old, bad := range map[string]string{"2001": "2000", `"2"`: `"3"`, "pain": strings.Repeat("x", 21), `"Kim"`: `"Kim","deputy":{}`} {
		book.Call(strings.Replace(good, old, bad, 1), invalid)
	}
	apptest.Equal(t, len(api.requests), 0)
	book.Call(good, done)
	if bytes.Contains(book.Parameters, []byte("$ref")) {
		t.Errorf("the model gets a reference: %s", book.Parameters)
	}
}

func TestWhatCannotBeAToolIsLeftOutWithItsReason(t *testing.T) {
	host, _ := clinic(t)
	want := map[string]string{"cancelVisits": "deletes", "removeNote": "deletes", "uploadScan": "uploads a file", "elsewhere": "another file", "dangling": "does not have"}
	apptest.Equal(t, slices.Sorted(maps.Keys(host.LeftOut)), slices.Sorted(maps.Keys(want)))
	for action, reason := range want {
		if !strings.Contains(host.LeftOut[action], reason) {
			t.Errorf("%s is left out because %s", action, host.LeftOut[action])
		}
	}
}

// net/http would send this GET again, since its connection is reused.
func TestAGetThatTheHostCallsAWriteIsSentOnce(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	app, err := openapi.New(clinicDocument(t, server.URL), openapi.Config{Client: appaction.OneClient(server.Client())})
	ring := apptest.New(t, app, errors.Join(err, app.Overrule("ring", appaction.Write))).Tool("ring", ai())
	ring.Call(`{"room":1,"bell":"a"}`, done)
	ring.Call(`{"room":2,"bell":"a"}`, appaction.StatusUnknown)
	apptest.Equal(t, requests.Load(), 2)
}

func TestAReadIsNotRedirectedToAnotherServer(t *testing.T) {
	other := newAPI(t)
	server := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer server.Close()
	app, err := openapi.New(clinicDocument(t, server.URL), openapi.Config{Client: appaction.OneClient(server.Client())})
	apptest.New(t, app, err).Tool("listVisits", ai()).Call(`{"patient_id":"7"}`, failed)
	apptest.Equal(t, len(other.requests), 0)
}

var offline = openapi.Config{BaseURL: "http://127.0.0.1", Client: appaction.OneClient(nil)}

func TestOtherDocumentsAreRefused(t *testing.T) {
	for _, text := range []string{"", "[]", `{"swagger":"2.0"}`, "openapi: 3.0.0\npaths: [", `{"openapi":`} {
		if _, err := openapi.New([]byte(text), offline); !errors.Is(err, agent.ErrInvalid) {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestADocumentMayBeAsLargeAsRealOnes(t *testing.T) {
	if _, err := openapi.New([]byte("openapi: 3.0.0\n#"+strings.Repeat(" ", 5<<20)), offline); err != nil {
		t.Error(err)
	}
	if _, err := openapi.New(make([]byte, 64<<20+1), offline); !errors.Is(err, agent.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

// Each of these schemas refers to all the others, so that spelling them out would never end.
func TestADenseWebOfReferencesGivesABoundedTool(t *testing.T) {
	var members, schemas []string
	for i := range 20 {
		members = append(members, fmt.Sprintf(`"m%d":{"$ref":"#/components/schemas/S%[1]d"}`, i))
	}
	for i := range members {
		schemas = append(schemas, fmt.Sprintf(`"S%d":{"type":"object","properties":{%s}}`, i, strings.Join(members, ",")))
	}
	app, err := openapi.New(fmt.Appendf(nil, `{"openapi":"3.1.0","components":{"schemas":{%s}},"paths":{"/":{"post":{"operationId":"op",
		"requestBody":{"content":{"application/json":{"schema":{"$ref":"#/components/schemas/S0"}}}}}}}}`, strings.Join(schemas, ",")), offline)
	host := apptest.New(t, app, err)
	if fields, size := len(host.Actions[0].Fields), len(host.Tool("op", ai("body.m9")).Parameters); fields > 500 || size > 10_000 {
		t.Errorf("%d fields, and parameters of %d bytes", fields, size)
	}
}

// web returns a document in which every schema leads to all the others, as in
// a large API. Each has a required address, and a part that it inherits.
func web(schemas, operations int) []byte {
	var paths, components []string
	for i := range schemas {
		components = append(components, fmt.Sprintf(`"S%d":{"allOf":[{"$ref":"#/components/schemas/Named"}],"required":["address"],"properties":{
			"address":{"$ref":"#/components/schemas/Address"},"left":{"$ref":"#/components/schemas/S%d"},"right":{"$ref":"#/components/schemas/S%d"}}}`,
			i, (2*i+1)%schemas, (2*i+2)%schemas))
	}
	for i := range operations {
		paths = append(paths, fmt.Sprintf(`"/%d":{"post":{"operationId":"op%[1]d","requestBody":{"content":{"application/json":{"schema":{"$ref":"#/components/schemas/S%[1]d"}}}}}}`, i))
	}
	return fmt.Appendf(nil, `{"openapi":"3.1.0","paths":{%s},"components":{"schemas":{%s,
		"Named":{"required":["name"],"properties":{"name":{"type":"string"}}},
		"Address":{"required":["street"],"properties":{"street":{"type":"string"}}}}}}`, strings.Join(paths, ","), strings.Join(components, ","))
}

func TestAnActionTakesOnlyTheSchemasNearIt(t *testing.T) {
	api := newAPI(t)
	cfg := openapi.Config{BaseURL: api.URL, Client: appaction.OneClient(api.Client())}
	app, err := openapi.New(web(4000, 1), cfg)
	host := apptest.New(t, app, err)
	if size := len(app.Actions[0].Input); size > 30_000 {
		t.Errorf("the input's schema has %d bytes", size)
	}
	host.Tool("op0", ai("body.left.name", "body.left.address.street")).Call(`{"name":"a","street":"b","left_name":"c","address_street":"d"}`, done)
	apptest.Equal(t, <-api.requests, `POST /0 application/json {"address":{"street":"b"},"left":{"address":{"street":"d"},"name":"c"},"name":"a"}`)

	// Replicas must agree on the action's version.
	again, err := openapi.New(web(4000, 1), cfg)
	apptest.Equal(t, apptest.New(t, again, err).Actions[0].Version, host.Actions[0].Version)
}

func TestABodyWithInheritedRequirementsIsRequired(t *testing.T) {
	app, err := openapi.New([]byte(`{"openapi":"3.0.0","info":{"title":"The GitHub v3 REST API"},"paths":{"/":{"post":{"operationId":"op",
		"summary":"Add a user","description":"> Note: Add a user with care.",
		"requestBody":{"content":{"application/json":{"schema":{"allOf":[{"required":["email"],"properties":{"email":{"type":"string"}}}]}}}}}}}}`), offline)
	action := apptest.New(t, app, err).Actions[0]
	apptest.Equal(t, []any{action.ToolName, action.Description, action.Fields[0].Path, action.Fields[0].Mode},
		[]any{"github_op", "Add a user. > Note: Add a user with care.", "body.email", appaction.ModeAI})
}

func TestARelativeServerNeedsABaseURL(t *testing.T) {
	_, err := openapi.New([]byte(`{"openapi":"3.0.0","servers":[{"url":"/v1"}],"paths":{"/":{"get":{}}}}`), openapi.Config{Client: offline.Client})
	if !errors.Is(err, agent.ErrInvalid) || !strings.Contains(err.Error(), "set BaseURL") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkRegister reads and registers documents whose schemas all lead to each other.
func BenchmarkRegister(b *testing.B) {
	for _, size := range []int{100, 1000} {
		b.Run(fmt.Sprint(size, " operations"), func(b *testing.B) {
			document := web(size, size)
			b.ReportAllocs()
			for b.Loop() {
				app, err := openapi.New(document, offline)
				if err == nil {
					_, err = appaction.New(memory.New(), appaction.Config{Apps: []appaction.App{app}})
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestThePetstore(t *testing.T) {
	api := newAPI(t)
	app, err := openapi.New(corpus.Read(t, "openapi/petstore-openapi.yaml"), openapi.Config{BaseURL: api.URL, Client: appaction.OneClient(api.Client())})
	host := apptest.New(t, app, err)
	apptest.Equal(t, slices.Sorted(maps.Keys(host.LeftOut)), []string{"deleteOrder", "deletePet", "deleteUser", "uploadFile"})
	const (
		text = "%C3%A9%20%2F"
		pet  = ` application/json {"category":{"id":1,"name":"é /"},"id":1,"name":"é /","photoUrls":["é /"],"status":"available","tags":[{"id":1,"name":"é /"}]}`
		user = `{"email":"é /","firstName":"é /","id":1,"lastName":"é /","password":"é /","phone":"` + apptest.Phone + `","userStatus":1,"username":"é /"}`
	)
	got := map[string]string{}
	for _, action := range host.Actions {
		suggested := host.Tool(action.Name, ai())
		suggested.Call(suggested.Sample(), done)
		<-api.requests
		full := host.Tool(action.Name, apptest.AllOn(action.Fields))
		full.Call(full.Sample(), done)
		got[action.Name] = string(action.Kind) + " " + <-api.requests
	}
	apptest.Equal(t, got, map[string]string{
		"addPet":                   "write POST /pet" + pet,
		"updatePet":                "write PUT /pet" + pet,
		"findPetsByStatus":         "read GET /pet/findByStatus?status=available",
		"findPetsByTags":           "read GET /pet/findByTags?tags=" + text,
		"getPetById":               "read GET /pet/1",
		"updatePetWithForm":        "write POST /pet/1?name=" + text + "&status=" + text,
		"getInventory":             "read GET /store/inventory",
		"placeOrder":               `write POST /store/order application/json {"complete":true,"id":1,"petId":1,"quantity":1,"shipDate":"2030-01-01T00:00:00Z","status":"placed"}`,
		"getOrderById":             "read GET /store/order/1",
		"createUser":               "write POST /user application/json " + user,
		"createUsersWithListInput": "write POST /user/createWithList application/json [" + user + "]",
		"loginUser":                "read GET /user/login?username=" + text + "&password=" + text,
		"logoutUser":               "read GET /user/logout",
		"getUserByName":            "read GET /user/" + text,
		"updateUser":               "write PUT /user/" + text + " application/json " + user,
	})
}

func FuzzADocumentGivesToolsOrReasons(f *testing.F) {
	f.Add(clinicDocument(f, "http://127.0.0.1"))
	f.Add([]byte(`{"openapi":"3.1.0","paths":{"/{a}":{"get":{"parameters":[{"name":"a","in":"path","schema":{"$ref":"#/paths"}}]}},"/b":{"$ref":"#/paths/~1b"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		app, err := openapi.New(data, offline)
		if err != nil {
			return
		}
		svc, err := appaction.New(memory.New(), appaction.Config{Apps: []appaction.App{app}})
		if err != nil {
			t.Fatal(err)
		}
		ctx := agent.WithPrincipal(t.Context(), agent.Principal{Kind: agent.Person, Scopes: []string{appaction.ScopeReadTools}})
		for _, a := range app.Actions {
			p, err := svc.Preview(ctx, "", "", appaction.Spec{App: app.ID, Action: a.Name})
			if err == nil && !json.Valid(p.Parameters) || err != nil && !errors.Is(err, agent.ErrInvalid) && !errors.Is(err, agent.ErrNotFound) && !errors.Is(err, agent.ErrTooLarge) {
				t.Fatalf("%s: %s, %v", a.Name, p.Parameters, err)
			}
		}
	})
}
