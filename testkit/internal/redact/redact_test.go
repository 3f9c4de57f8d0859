package redact_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/testkit/internal/redact"
)

func TestTextKeepsOnlyTheHarmlessPartsOfAURL(t *testing.T) {
	for in, want := range map[string]string{
		"https://crm.example":                                 "https://crm.example",
		"https://crm.example/api":                             "https://crm.example/api",
		"https://crm.example:8443/v1/orders/17":               "https://crm.example:8443/v1/***",
		"https://hooks.example/T0A1/B2":                       "https://hooks.example/***",
		"https://crm.example/api/x?key=k1&page=2#frag":        "https://crm.example/api/***?key=***&page=***#***",
		"https://crm.example/?c2VjcmV0=":                      "https://crm.example?***",
		"postgres://ada:p@ss@db.example/main":                 "postgres://***@db.example/main",
		"https://ada:pa/ss@crm.example/":                      "***",
		`Get "https://crm.example/orders/9?t=1": refused`:     `Get "https://crm.example/***?t=***": refused`,
		"Book at https://crm.example/booking/77. Thank you!":  "Book at https://crm.example/***. Thank you!",
		`{"u":"https:\/\/crm.example\/orders\/9"}`:            `{"u":"https://crm.example/***"}`,
		"grant=code&client_secret=abc&state=1":                "grant=code&client_secret=***&state=1",
		"Authorization: Bearer abc.def":                       "Authorization: ***",
		`bad body {"apiKey": "two words", "n": 1}`:            `bad body {"apiKey": "***", "n": 1}`,
		`<a><ns:Password t="1">a b</ns:Password><b>c</b></a>`: `<a><ns:Password t="1">***</ns:Password><b>c</b></a>`,
		"Tuesday at 10:00: see you":                           "Tuesday at 10:00: see you",
	} {
		var r redact.Redactor
		if got := r.Text(in); got != want {
			t.Errorf("Text(%q) = %q, want %q", in, got, want)
		} else if again := r.Text(got); again != want {
			t.Errorf("a second pass turns %q into %q", got, again)
		}
	}
}

func TestJSONHidesValuesByWhereTheyStand(t *testing.T) {
	for in, want := range map[string]string{
		`{"headers":{"X-Clinic":"north"},"body":{"day":"north"}}`:       `{"headers":{"X-Clinic":"***"},"body":{"day":"north"}}`,
		`{"body":{"users":[{"Password":1234,"name":"Ada"}]}}`:           `{"body":{"users":[{"Password":"***","name":"Ada"}]}}`,
		`{"credentials":{"user":["a"]},"id":9007199254740993}`:          `{"credentials":{"user":["***"]},"id":9007199254740993}`,
		`{"query":{"q":"x"},"search":{"query":"x"}}`:                    `{"query":{"q":"***"},"search":{"query":"x"}}`,
		`{"url":"crm.example/a b"}`:                                     `{"url":"***"}`,
		`{"url":"https://crm.example/a b"}`:                             `{"url":"https://crm.example/***"}`,
		`{"body":"{\"api_key\":\"k\",\"n\":1}"}`:                        `{"body":"{\"api_key\":\"***\",\"n\":1}"}`,
		`[{"name":"api_key","value":"k"},{"name":"day","value":"Tue"}]`: `[{"name":"api_key","value":"***"},{"name":"day","value":"Tue"}]`,
		`{"passengers":2}`:    `{"passengers":2}`,
		`not json, token=abc`: `not json, token=***`,
	} {
		if got := new(redact.Redactor).JSON([]byte(in)); got != want {
			t.Errorf("JSON(%s) = %s, want %s", in, got, want)
		}
	}
}

func TestALearnedSecretIsHiddenWhereverItTurnsUp(t *testing.T) {
	var r redact.Redactor
	r.JSON([]byte(`{"url":"https://crm.example/api/orders/Zx81-k?q=a%2Fb12cd","headers":{"Authorization":"Bearer tok.123"},"body":{"password":"hunter"}}`))
	got := r.Text(`orders Zx81-k a/b12cd tok.123 tok\.123 hunter`)
	if want := "orders *** *** *** *** ***"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnOrdinaryWordOfAURLIsHiddenOnlyOnRequest(t *testing.T) {
	var r redact.Redactor
	r.JSON([]byte(`{"url":"https://crm.example/api/orders?day=Tuesday","headers":{"X-A":"swordfish","X-B":"north"}}`))
	const text = "orders Tuesday swordfish north reorders"
	if got, want := r.Text(text), "orders Tuesday *** north reorders"; got != want {
		t.Errorf("Text gives %q, want %q", got, want)
	}
	if got, want := r.Words(r.Text(text)), "*** *** *** *** reorders"; got != want {
		t.Errorf("Words gives %q, want %q", got, want)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add("a", "https://h.example/x?y=")
	f.Add("headers", `{"token":"`)
	f.Fuzz(func(t *testing.T, name, around string) {
		const planted = "Pl4nted-Secret"
		value, _ := json.Marshal([]any{map[string]string{"token": planted}, map[string]string{name: around + " " + planted}})
		var r redact.Redactor
		got := r.JSON(value)
		if !json.Valid([]byte(got)) {
			t.Fatalf("%s became %s, which is not JSON", value, got)
		}
		if strings.Contains(r.Text(got), planted) {
			t.Fatalf("%s became %s", value, got)
		}
	})
}
