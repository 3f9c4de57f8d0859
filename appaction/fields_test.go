package appaction_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
)

const eventInput = `{"type":"object","required":["title","start"],"properties":{
	"attendees":{"type":"array","items":{"type":"object","required":["email"],"properties":{
		"email":{"type":"string","format":"email"},"displayName":{"type":"string"},"guests":{"type":"integer"}}}},
	"billing":{"type":"object","required":["name"],"properties":{"name":{"type":"string"},"phone":{"type":"string"}}},
	"contactPhone":{"type":"string"},
	"documentId":{"type":"string"},
	"room":{"type":"object","properties":{"name":{"type":"string"},"seats":{"type":"integer","maximum":9}}},
	"row":{"type":"array","format":"row"},
	"start":{"type":"object","required":["dateTime"],"properties":{"dateTime":{"type":"string","format":"date-time"}}},
	"title":{"type":"string"}}}`

// The fields that the tests below are not about.
const basics = `{"key":"title","value":"T"},{"key":"dateTime","value":"2030-01-01T00:00:00Z"},{"key":"contactPhone","mode":"off"}`

func eventRig(t *testing.T) *rig {
	r := newRig(t, appaction.Config{})
	r.offer(appaction.Action{Name: "book", Input: json.RawMessage(eventInput)})
	return r
}

// member returns one member of the app's last input.
func (r *rig) member(name string) string {
	sent := r.sent()
	return string(decode[map[string]json.RawMessage](r.t, sent[len(sent)-1])[name])
}

func (r *rig) params(tool string) []string {
	p := must(r.Preview(owner, tenant, tool, appaction.Spec{}))(r.t)
	return slices.Sorted(maps.Keys(decode[struct{ Properties map[string]any }](r.t, string(p.Parameters)).Properties))
}

func TestFieldsAreSuggested(t *testing.T) {
	a := must(eventRig(t).Action(owner, tenant, "shop", "book"))(t)
	var got []string
	for _, f := range slices.Concat(a.Fields, a.Fields[2].Columns) {
		got = append(got, strings.Join(strings.Fields(fmt.Sprint(f.Path, " ", f.Key, " ", f.Param, " ", f.Type, " ", f.Format, " ", f.Mode, " ", f.Variable)), " "))
	}
	equal(t, got, []string{
		"title title title string ai",
		"start.dateTime dateTime date_time string date-time ai",
		"attendees attendees attendees array off",
		"billing.name name name string off",
		"billing.phone phone phone string phone off", // it would need billing.name
		"contactPhone contactPhone contact_phone string phone variable caller_number",
		"documentId documentId document_id string off",
		"room.name name room_name string off",
		"room.seats seats seats integer off",
		"row row row array row off",
		"email email email string email ai",
		"displayName displayName display_name string off",
		"guests guests guests integer off",
	})
	equal(t, []string{a.ToolName, string(a.Kind)}, []string{"shop_book", "write"})
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	r := eventRig(t)
	var many []string
	for i := range 11 {
		many = append(many, fmt.Sprintf(`{"key":"c%d"}`, i))
	}
	for text, want := range map[string]string{
		`{"fields":[{"key":"title","mode":"off"}]}`:                                                "title: it is required",
		`{"fields":[{"key":"nope"}]}`:                                                              `no field "nope"`,
		`{"fields":[{"key":"name","mode":"ai"}]}`:                                                  "billing.name, room.name",
		`{"fields":[{"key":"title"},{"path":"title"}]}`:                                            "twice",
		`{"fields":[{"key":"title","mode":"manual"}]}`:                                             "want ai, fixed, variable or off",
		`{"fields":[{"key":"title","mode":"fixed"}]}`:                                              "needs a value",
		`{"fields":[{"key":"title","mode":"ai","value":"x"}]}`:                                     `is for "fixed"`,
		`{"fields":[{"key":"title","value":" "}]}`:                                                 "cannot be empty",
		`{"fields":[{"key":"title","value":"{{plate}}"}]}`:                                         "{{plate}} is neither",
		`{"fields":[{"key":"title","value":"{{caller_number"}]}`:                                   "not a placeholder",
		`{"fields":[{"key":"title","variable":"date_time"}]}`:                                      "no variable",
		`{"fields":[{"key":"title","param":"date_time"},{"key":"dateTime","param":"date_time"}]}`:  "another field has the parameter",
		`{"fields":[{"key":"title","param":"a-b"}]}`:                                               "parameter name",
		`{"fields":[{"key":"seats","value":10}]}`:                                                  "room.seats: maximum",
		`{"fields":[{"path":"billing.phone","mode":"ai"}]}`:                                        "billing.name: it is required together with billing.phone",
		`{"fields":[{"key":"row","mode":"fixed"}]}`:                                                "name its columns",
		`{"fields":[{"key":"row","columns":[{"key":"A","value":""}]}]}`:                            "A: it is required",
		`{"fields":[{"key":"row","columns":[{"mode":"ai"}]}]}`:                                     "column 1 has no name",
		`{"fields":[{"key":"row","columns":[{"key":"N","type":"boolean","variable":"channel"}]}]}`: "make it ai or fixed",
		`{"fields":[{"key":"attendees","rows":[[{"key":"guests","variable":"channel"}]]}]}`:        "make it ai or fixed",
		`{"fields":[{"key":"attendees","rows":[[{"key":"email","mode":"off"}]]}]}`:                 "row 1: email: it is required",
		`{"fields":[{"key":"title","columns":[{"key":"A"}]}]}`:                                     "other fields neither",
		`{"fields":[{"key":"row","columns":[` + strings.Join(many, ",") + `]}]}`:                   "13 are ai, want at most 12",
		`{"name":"log repair"}`:                                                                    "tool name",
		`{"use_when":"too short"}`:                                                                 "use_when has 9",
		`{"use_when":"` + strings.Repeat("é", 1001) + `"}`:                                         "use_when has 1001",
		`{"description":"` + strings.Repeat("é", 800) + `"}`:                                       "description has 800",
		`{"confirmation":"maybe"}`:                                                                 "ask_first or none",
		`{"result_config":{"max_chars":199}}`:                                                      "200 to 3500",
		`{"result_config":{"max_chars":3501}}`:                                                     "200 to 3500",
		`{"result_config":{"paths":["a..b"]}}`:                                                     "not a path",
		`{"result_config":{"paths":[` + strings.Repeat(`"a",`, 20) + `"a"]}}`:                      "at most 20",
	} {
		refuses(t, errOf(r.CreateTool(owner, tenant, spec(decode[appaction.Spec](t, text)))), agent.ErrInvalid, want)
	}
	for columns, warnings := range map[int]int{6: 0, 7: 1, 10: 1} {
		s := spec(appaction.Spec{Fields: fields(t, `[{"key":"row","columns":[`+strings.Join(many[:columns], ",")+`]}]`)})
		equal(t, len(must(r.CreateTool(owner, tenant, s))(t).Warnings), warnings)
	}
}

func TestFixedTextTakesVariablesAndParametersOnce(t *testing.T) {
	r := newRig(t, appaction.Config{Variables: map[string]func(context.Context, appaction.Caller) (string, error){
		"branch": func(_ context.Context, c appaction.Caller) (string, error) { return "north of " + c.Tenant, nil },
	}})
	tool := r.direct(appaction.Fixed("note", "{{plate}} from {{ caller_number }}, {{branch}}, {{current_date}}"))
	late := onCall
	late.Location = time.FixedZone("", -10*3600)
	r.callAs(late, tool, `{"plate":"{{caller_number}}"}`, appaction.StatusDone)
	equal(t, r.member("note"), `"{{caller_number}} from `+phone+`, north of garage, 2030-03-03"`)
}

func TestAVariableWithNoValueStopsOnlyWhatRequiresIt(t *testing.T) {
	r := newRig(t, appaction.Config{})
	withheld := onCall
	withheld.Contact.Phone = ""
	r.callAs(withheld, r.direct(), plateA, appaction.StatusDone)
	for _, plate := range []appaction.FieldSetting{appaction.Variable("plate", "caller_number"), appaction.Fixed("plate", "of {{caller_number}}")} {
		holds(t, r.callAs(withheld, r.direct(plate), `{}`, appaction.StatusFailed).Message, "caller_number", "no value")
	}
	equal(t, r.sent(), []string{plateA})
}

func TestALinkIsSavedAsItsID(t *testing.T) {
	r := eventRig(t)
	r.call(r.direct(fields(t, `[`+basics+`,{"key":"documentId","value":"https://docs.google.com/document/d/1AbCdEfGhIjK/edit"}]`)...), `{}`, appaction.StatusDone)
	equal(t, r.member("documentId"), `"1AbCdEfGhIjK"`)
}

func TestASpreadsheetRowHasTheColumnsThatTheUserNames(t *testing.T) {
	r := eventRig(t)
	tool := r.create(appaction.Spec{Fields: fields(t, `[`+basics+`,{"key":"row","columns":[
		{"key":"Matrícula"},{"key":"故障"},{"key":"住所","optional":true,"mode":"ai"},{"key":"Spare","optional":true},
		{"key":"Phone"},{"key":"Hours","type":"number"},{"key":"Paid","type":"boolean","value":false}]}]`)})
	equal(t, r.params(tool), []string{"column", "column_2", "hours", "matricula"})
	holds(t, r.call(tool, `{"matricula":" ","column":"x","hours":1}`, appaction.StatusInvalid).Message, "Matrícula is required")
	const args = `{"matricula":"=1+1","column":"-5","hours":"1.50"}`
	equal(t, r.call(tool, args, appaction.StatusConfirm).ReadBack, "Book. Matrícula: =1+1; 故障: -5; Hours: 1.5")
	r.pass(4 * time.Second)
	r.call(tool, args, appaction.StatusDone)
	equal(t, r.member("row"), `["=1+1","-5","","","`+phone+`",1.5,false]`)
}

func TestAListHasRowsOrAsManyItemsAsTheModelGives(t *testing.T) {
	r := eventRig(t)
	rows := r.direct(fields(t, `[`+basics+`,{"key":"attendees","rows":[
		[{"key":"displayName","variable":"caller_number"}],[{"key":"email","value":"desk@example.com"},{"key":"guests","value":2}]]}]`)...)
	equal(t, r.params(rows), []string{"attendees_email"})
	r.call(rows, `{"attendees_email":"a@example.com"}`, appaction.StatusDone)
	equal(t, r.member("attendees"), `[{"displayName":"`+phone+`","email":"a@example.com"},{"email":"desk@example.com","guests":2}]`)

	items := r.direct(fields(t, `[`+basics+`,{"key":"attendees","columns":[{"key":"displayName","mode":"ai"},{"key":"guests","value":0}]}]`)...)
	r.call(items, `{"attendees":[{"email":"a@example.com","guests":5}]}`, appaction.StatusInvalid)
	r.call(items, `{"attendees":[{"email":"a@example.com","display_name":"A"},{"email":"b@example.com"}]}`, appaction.StatusDone)
	equal(t, r.member("attendees"), `[{"displayName":"A","email":"a@example.com","guests":0},{"email":"b@example.com","guests":0}]`)
}

func TestThePreviewIsWhatTheModelGets(t *testing.T) {
	r := eventRig(t)
	s := spec(appaction.Spec{UseWhen: "The caller wants a room", Fields: fields(t, `[{"key":"title","description":"What it is for"},{"key":"seats","value":4}]`)})
	p := must(r.Preview(owner, tenant, "", s))(t)
	equal(t, len(r.records()), 2) // the connection and the mark of its creation
	got := must(r.ModelTools(owner, tenant, r.create(s)))(t)[0]
	equal(t, []string{got.Name, got.Description, string(got.Schema)}, []string{p.Name, p.Description, string(p.Parameters)})
	equal(t, string(p.Parameters), `{"additionalProperties":false,"properties":{"date_time":{"description":"Date time. Format: ISO 8601 with the UTC offset. `+
		`Example: 2030-03-14T09:30:00+01:00","format":"date-time","type":"string"},"title":{"description":"What it is for","type":"string"}},`+
		`"required":["title","date_time"],"type":"object"}`)
	holds(t, p.Description, "The caller wants a room.")
	equal(t, p.Hidden[:3], fields(t, `[{"path":"contactPhone","key":"contactPhone","mode":"variable","variable":"caller_number"},
		{"path":"room.seats","key":"seats","mode":"fixed","value":4},{"path":"attendees","key":"attendees","mode":"off"}]`))
}

func TestTheDescriptionIsBoundedAndEndsWithOurSentences(t *testing.T) {
	r := newRig(t, appaction.Config{})
	r.offer(appaction.Action{Name: "book", Description: strings.Repeat("Long. ", 500)})
	usual := must(r.Preview(owner, tenant, "", spec(appaction.Spec{Description: new("Mine.")})))(t).Description
	ending := strings.TrimPrefix(usual, "Mine.")
	holds(t, ending, "confirm", "unknown")
	for _, s := range []appaction.Spec{{}, {UseWhen: strings.Repeat("é", 1000)}, {UseWhen: "Whenever asked"}, {Description: &usual}} {
		p := must(r.Preview(owner, tenant, "", spec(s)))(t)
		if utf8.RuneCountInString(p.Description) > 900 || !strings.HasSuffix(p.Description, ending) || strings.Count(p.Description, ending) != 1 {
			t.Errorf("got %s", p.Description)
		}
		if cut := len(p.Warnings) > 0; cut == strings.Contains(p.Description, s.UseWhen) {
			t.Errorf("the warnings are %q for %s", p.Warnings, p.Description)
		}
	}
}

func TestModelInputNeverReachesAFixedOrVariableField(t *testing.T) {
	names := []string{"a", "b", "in.a", "in.b", "caller_number"}
	const input = `{"type":"object","properties":{"a":{},"b":{"type":"string"},"caller_number":{"type":"string"},
		"in":{"type":"object","properties":{"a":{"type":"string"},"b":{}}}}}`
	ran := 0
	for seed := range uint64(150) {
		random, r := rand.New(rand.NewPCG(seed, 1)), newRig(t, appaction.Config{})
		r.offer(appaction.Action{Name: "book", Input: json.RawMessage(input)})
		var settings []appaction.FieldSetting
		want := map[string]any{}
		for _, name := range names {
			switch random.IntN(4) {
			case 0:
				settings, want[name] = append(settings, appaction.Fixed(name, "is {{caller_number}}")), "is "+phone
			case 1:
				settings, want[name] = append(settings, appaction.Variable(name, "caller_number")), phone
			case 2:
				want[name] = nil
			default:
				settings = append(settings, appaction.AI(name, ""))
			}
		}
		tool := r.direct(settings...)
		for range 6 {
			args, guesses := map[string]any{}, r.params(tool)
			if random.IntN(2) == 0 {
				guesses = slices.Concat(guesses, names, []string{"in", "in_a", "A"})
			}
			for _, guess := range guesses {
				if random.IntN(2) == 0 {
					args[guess] = []any{"model", `","b":"model`, "{{a}}", map[string]any{"a": "model"}}[random.IntN(4)]
				}
			}
			must(r.Call(t.Context(), onCall, tool, must(json.Marshal(args))(t)))(t)
		}
		for _, sent := range r.sent() {
			got := decode[map[string]any](t, sent)
			in, _ := got["in"].(map[string]any)
			got["in.a"], got["in.b"] = in["a"], in["b"]
			for name, value := range want {
				equal(t, got[name], value)
			}
			ran++
		}
	}
	if ran < 200 {
		t.Errorf("only %d calls ran", ran)
	}
}

func TestAVariablesValueIsNotQuotedToTheModel(t *testing.T) {
	r := newRig(t, appaction.Config{})
	r.offer(appaction.Action{Name: "book", Input: json.RawMessage(`{"properties":{"phone":{"type":"string","pattern":"^0"}}}`)})
	if got := r.call(r.direct(), `{}`, appaction.StatusInvalid).Text(); strings.Contains(got, phone) {
		t.Errorf("got %s", got)
	}
}

func TestAToolCannotLeaveOffAllThatItsActionNeedsOneOf(t *testing.T) {
	const members = `"properties":{"assignee":{"type":"string"},"source":{"required":["branch"],"properties":{"branch":{"type":"string"},"dir":{"type":"string"}}}}`
	for rule, c := range map[string]struct{ key, args, sent string }{
		`"anyOf":[{"required":["source"]},{"required":["assignee"]}]`: {"branch", `{"branch":"a"}`, `{"body":{"source":{"branch":"a"}}}`},
		`"minProperties":1`: {"assignee", `{"assignee":"a"}`, `{"body":{"assignee":"a"}}`},
	} {
		r := newRig(t, appaction.Config{})
		r.offer(appaction.Action{Name: "book", Input: json.RawMessage(`{"required":["body"],"properties":{"body":{` + members + "," + rule + `}}}`)})
		r.call(r.direct(), c.args, done)
		equal(t, r.sent(), []string{c.sent})
		off := appaction.FieldSetting{Key: c.key, Mode: appaction.ModeOff}
		refuses(t, errOf(r.CreateTool(owner, tenant, spec(appaction.Spec{Fields: []appaction.FieldSetting{off}}))), agent.ErrInvalid, "assignee", "source", "cannot all be off")
	}
}

func TestAnAppsDocumentationIsCutToWholeSentencesWithoutLinks(t *testing.T) {
	r := newRig(t, appaction.Config{})
	r.offer(appaction.Action{Name: "book", Description: "Books a [repair](https://example.com/docs#repair).\n\n" + strings.Repeat("It needs a scope. ", 100)})
	description := must(r.Preview(owner, tenant, "", spec(appaction.Spec{})))(t).Description
	holds(t, description, "Books a repair. It needs", "It needs a scope. If it returns a summary")
}
