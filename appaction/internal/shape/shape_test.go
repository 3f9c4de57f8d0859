package shape_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/turnkeep/turnkeep/appaction/internal/shape"
)

func shaped(t testing.TB, raw string, room int, paths ...string) shape.Result {
	t.Helper()
	selection, err := shape.Select(paths)
	if err != nil {
		t.Fatal(err)
	}
	r := shape.Shape([]byte(raw), selection, room)
	checkLimits(t, r, room)
	return r
}

func checkLimits(t testing.TB, r shape.Result, room int) {
	t.Helper()
	// This validator also refuses broken UTF-8 and a name that comes twice.
	if n := utf8.RuneCount(r.JSON) + len(r.Cut); n > room || !jsontext.Value(r.JSON).IsValid() {
		t.Fatalf("not JSON, or %d characters in a room of %d: %s", n, room, r.JSON)
	}
	var v any
	d := json.NewDecoder(strings.NewReader(string(r.JSON)))
	d.UseNumber()
	if err := d.Decode(&v); err != nil {
		t.Fatal(err)
	}
	for queue := []any{v}; len(queue) > 0; queue = queue[1:] {
		switch v := queue[0].(type) {
		case string:
			if utf8.RuneCountInString(v) > shape.MaxText {
				t.Fatalf("a text is too long: %s", v)
			}
		case []any:
			if queue = append(queue, v...); len(v) > shape.MaxItems {
				t.Fatalf("a list has %d items", len(v))
			}
		case map[string]any:
			for _, member := range v {
				queue = append(queue, member)
			}
		}
	}
}

func TestShape(t *testing.T) {
	const issue = `{"id":7,"title":"Leak","owner":{"id":8,"name":"Ann","token":"x"},"items":[{"id":1,"n":"a"},{"id":2,"n":"b"}]}`
	for _, c := range []struct {
		name, raw, want, cut string
		paths                []string
	}{
		{name: "ids and versions go", raw: `{"id":1,"node_id":"x","userIDs":[1],"etag":"e","_rev":2,"__v":0,"apiVersion":"3","paid":true,"valid":"yes"}`, want: `{"paid":true,"valid":"yes"}`},
		{name: "secrets go by name", raw: `{"accessToken":"a","api_key":"b","login":{"Password":"c","pass":"d"},"auth":"e","pin":1234,"boarding_pass":"7A","has_password":true,"token_type":"user"}`, want: `{"login":{},"boarding_pass":"7A","has_password":true,"token_type":"user"}`},
		{name: "a named value goes", raw: `[{"value":"hunter2","name":"DB_PASSWORD"},{"name":"size","value":"L"}]`, want: `[{"name":"DB_PASSWORD"},{"name":"size","value":"L"}]`},
		{name: "a named value goes even if selected", raw: `[{"name":"DB_PASSWORD","value":"hunter2"}]`, paths: []string{"value"}, want: `[{}]`},
		{name: "an API's addresses go", raw: `{"url":"https://api.example.com/pets/7","link":"https://example.com/rex"}`, want: `{"link":"https://example.com/rex"}`, cut: "1 field"},
		{name: "a link keeps its host", raw: `"https://docs.example.com/d/1qFo9cWEGi7JqeOGvSs93SyFdsSI8J30"`, want: `"https://docs.example.com/[removed]"`},
		{name: "lists are cut", raw: `[1,2,3,4,5,6,7,8,9,10,11,12]`, want: `[1,2,3,4,5,6,7,8,9,10]`, cut: "2 items"},
		{name: "texts are cut by characters", raw: `"` + strings.Repeat("é", 501) + `"`, want: `"` + strings.Repeat("é", 499) + `…"`, cut: "1 text"},
		{name: "numbers stay exact", raw: `[12345678901234567890,1.50]`, want: `[12345678901234567890,1.50]`},
		{name: "what is not JSON is a text", raw: "<p>\"}\xff", want: `"<p>\"}�"`},
		{name: "a selected id stays", raw: issue, paths: []string{"id", "items[].id"}, want: `{"id":7,"items":[{"id":1},{"id":2}]}`},
		{name: "an id inside a selection goes", raw: issue, paths: []string{"owner"}, want: `{"owner":{"name":"Ann"}}`},
		{name: "a selected secret goes", raw: issue, paths: []string{"owner.token", "title"}, want: `{"title":"Leak","owner":{}}`},
		{name: "a name selects in each item", raw: issue, paths: []string{"items.n"}, want: `{"items":[{"n":"a"},{"n":"b"}]}`},
		{name: "an index selects past the cut", raw: `[0,1,2,3,4,5,6,7,8,9,10,11]`, paths: []string{"[11]"}, want: `[11]`},
		{name: "a selected id may look random", raw: `{"id":"1qFo9cWEGi7JqeOGvSs93SyFdsSI8J30"}`, paths: []string{"id"}, want: `{"id":"1qFo9cWEGi7JqeOGvSs93SyFdsSI8J30"}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := shaped(t, c.raw, 2000, c.paths...); string(got.JSON) != c.want || got.Cut != c.cut {
				t.Errorf("got %s, cut %q\nwant %s, cut %q", got.JSON, got.Cut, c.want, c.cut)
			}
		})
	}
}

func TestEveryItemKeepsItsTitleBeforeAnyKeepsDetails(t *testing.T) {
	var items []string
	for i := range 10 {
		items = append(items, fmt.Sprintf(`{"colour":"dark red","remarks":%q,"title":"Item %d"}`, strings.Repeat("so on ", 80), i))
	}
	got := shaped(t, "["+strings.Join(items, ",")+"]", 300)
	if strings.Count(string(got.JSON), `"title"`) != 10 || !strings.Contains(got.Cut, "fields") {
		t.Errorf("got %s, cut %q", got.JSON, got.Cut)
	}
}

func TestAPriceInPartsCountsAsMuchAsAPlainValue(t *testing.T) {
	const flight = `{"number":"HAT084","origin":"DEN","crew":{"size":4},"prices":{"economy":87}}`
	got := shaped(t, "["+strings.Repeat(flight+",", 9)+flight+"]", 400)
	if !strings.HasPrefix(string(got.JSON), `[{"number":"HAT084","origin":"DEN","prices":{"economy":87}},`) {
		t.Errorf("got %s", got.JSON)
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	for _, text := range []string{
		"Call +34 600 123 456 or write to ann.lee@example.com on 2030-03-14T09:30:00+01:00.",
		"IBAN ES9121000418450200051332, parcel 1Z999AA10123456784, order 123e4567-e89b-12d3-a456-426614174000",
		"Reset your password in the settings. The basic plan: 20 euros. Key: C major.",
		"https://example.com/blog/how-to-replace-brake-pads-in-2030?page=2",
		"TestWorksheetAppendRowWithEmptyValue, task-force-alpha-report",
	} {
		if got, cut := shape.Scrub(text, 500); got != text || cut {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	for _, path := range []string{"", "a..b", "a.", "a[0", strings.Repeat("a.", 20) + "a"} {
		if _, err := shape.Select([]string{path}); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}

// A generator makes JSON values with a secret somewhere in them.
type generator struct {
	*rand.Rand
	secret  string
	planted bool
}

const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

func (g *generator) from(alphabet string, n int) string {
	runes, out := []rune(alphabet), make([]rune, n)
	for i := range out {
		out[i] = runes[g.IntN(len(runes))]
	}
	return string(out)
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// disguise returns a text in which the secret can be told.
func (g *generator) disguise() string {
	return fmt.Sprintf(g.pick("%s", "ghp_%s", "sk-%s", "sk_live_%s", "xoxb-1-%s", "eyJhbGciOi.%s.sig", "Bearer %s", "Authorization: Basic %s",
		"password=%s", "my password is %s", "API key: %s", `{"client_secret": "a %s"}`, `{\"token\":\"%s\"}`, "<password>%s</password>",
		"https://example.com/?a=1&access_token=%s", "postgres://app:%s@db/x", "-----BEGIN RSA PRIVATE KEY-----\n%s\n"), g.secret)
}

func (g *generator) value(depth int) any {
	switch kind := g.IntN(8); {
	case depth < 3 && kind < 2 || depth == 0 && kind < 5:
		object := map[string]any{}
		for range g.IntN(8) {
			object[g.pick("name", "id", "body", "items", "value", "ü\"", g.from("xyz", 3))] = g.value(depth + 1)
		}
		switch g.IntN(6) {
		case 0:
			object[g.pick("password", "apiKey", "refresh_token", "X-Api-Key")], g.planted = []any{g.secret[:12]}, true
		case 1:
			object[g.disguise()], g.planted = 1, true
		}
		return object
	case depth < 3 && kind == 2:
		items := make([]any, g.IntN(14))
		for i := range items {
			items[i] = g.value(depth + 1)
		}
		return items
	case kind == 3:
		// Often the secret lies across the place where the text is cut.
		g.planted = true
		return g.from("ab é😀\n", g.IntN(2)*(440+g.IntN(70))) + " " + g.disguise() + " and so on"
	case kind == 4:
		return g.Float64()
	}
	return g.from("ab \"\\\x01é😀", g.IntN(1+g.IntN(700)))
}

func TestOutputIsBoundedAndAPlantedSecretNeverSurvives(t *testing.T) {
	planted := 0
	for seed := range uint64(1500) {
		g := &generator{Rand: rand.New(rand.NewPCG(seed, 1))}
		g.secret = g.from(alphanumeric, 37) + "a1B"
		raw, err := json.Marshal(g.value(0))
		if err != nil {
			t.Fatal(err)
		}
		var paths []string
		if seed%4 == 0 {
			paths = []string{g.pick("name", "items", "*.body", "password", "items[].value")}
		}
		got := shaped(t, string(raw), 60+g.IntN(3400), paths...)
		for i := 0; i+6 <= len(g.secret); i++ {
			if strings.Contains(string(got.JSON), g.secret[i:i+6]) {
				t.Fatalf("seed %d: part of %s survives in %s", seed, g.secret, got.JSON)
			}
		}
		if g.planted {
			planted++
		}
	}
	if planted < 500 {
		t.Errorf("only %d values had a secret", planted)
	}
}

func TestALabelMakesEvenAPlainWordASecret(t *testing.T) {
	for _, form := range []string{"password=%s", "Password: %s", "the password is %s", "API key: %s", `"secret":"two %s"`, "Bearer %s",
		"Authorization: Basic %s", "ftp://me:%s@host", "?x=1&token=%s", "<apiKey>%s</apiKey>", "ghp_%s", "DB_PASSWORD = '%s'"} {
		if got, _ := shape.Scrub(fmt.Sprintf(form, "huntertwo"), 500); strings.Contains(got, "hunter") {
			t.Errorf("got %s", got)
		}
	}
}

func FuzzShape(f *testing.F) {
	f.Add(`{"a":[1,{"id":2,"b":"c d"}],"a":null}`, "a[].b", uint16(100))
	f.Add(`{"\ud800":1,"\udc00":"token=x"}`, "", uint16(0))
	f.Add(strings.Repeat("[", 40)+strings.Repeat("]", 40), "*", uint16(9))
	f.Add(`"`+strings.Repeat(`\u0001`, 600)+`"`, "", uint16(70))
	f.Fuzz(func(t *testing.T, raw, path string, room uint16) {
		selection, _ := shape.Select([]string{path}) // a bad path selects everything
		limit := 60 + int(room)%3500
		checkLimits(t, shape.Shape([]byte(raw), selection, limit), limit)
	})
}

func BenchmarkShape(b *testing.B) {
	item := `{"id":12345,"title":"Brakes squeal when cold","state":"open","owner":{"id":7,"login":"ann"},"body":"` + strings.Repeat("It began last week. ", 6) + `"}`
	for _, kind := range []struct {
		name string
		make func(size int) string
	}{
		{"list", func(size int) string { return "[" + strings.Repeat(item+",", size/len(item)-1) + item + "]" }},
		{"object", func(size int) string {
			var s strings.Builder
			for i := 0; s.Len() < size-len(item); i++ {
				fmt.Fprintf(&s, `"k%d":%s,`, i, item)
			}
			return "{" + s.String() + `"last":1}`
		}},
		{"text", func(size int) string { return `"` + strings.Repeat("token is ", size/9) + `"` }},
	} {
		for _, size := range []int{1e3, 1e4, 1e5, 1e6, 1e7} {
			raw := []byte(kind.make(size))
			b.Run(fmt.Sprintf("%s/%dKB", kind.name, size/1000), func(b *testing.B) {
				b.SetBytes(int64(len(raw)))
				b.ReportAllocs()
				for b.Loop() {
					shape.Shape(raw, nil, 2000)
				}
			})
		}
	}
}
