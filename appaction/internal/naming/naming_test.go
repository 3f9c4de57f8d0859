package naming_test

import (
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/internal/schema"
)

func TestSnake(t *testing.T) {
	for name, want := range map[string]string{
		"startTime": "start_time", "HTTPServer": "http_server", "userIDs": "user_ids", "X-Request-ID": "x_request_id",
		"Número de matrícula": "numero_de_matricula", "Straße": "strasse", "Ｎａｍｅ": "name", "line1": "line1",
		"2fa": "field_2fa", "Имя": "field", "住所 2": "field_2", "": "field",
	} {
		if got := naming.Snake("field", name); got != want {
			t.Errorf("Snake(%q) = %q, want %q", name, got, want)
		}
	}
}

func TestWordsDecideNotSubstrings(t *testing.T) {
	for name, want := range map[string]bool{"deletePet": true, "sub_issue_remove": true, "list_deleted_items": false, "undelete": false} {
		if naming.Deletes(name) != want {
			t.Errorf("Deletes(%q) is not %v", name, want)
		}
	}
	for name, want := range map[string]bool{"phoneNumber": true, "Teléfono": true, "home_phone": true, "phone_type": false, "microphone": false, "number": false} {
		if naming.Phone(name) != want {
			t.Errorf("Phone(%q) is not %v", name, want)
		}
	}
}

func FuzzNamesAreValidAndUnique(f *testing.F) {
	for _, seed := range []string{"startTime", "名前", "9", "_", "_-x", "\xff", strings.Repeat("aB", 60)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		_ = naming.Label(name)
		taken, seen := naming.Set{}, map[string]bool{}
		for range 12 {
			got := taken.Take(naming.Snake("field", name))
			if err := schema.CheckParameterName(got); err != nil || seen[got] {
				t.Fatalf("%q gives %q, again or invalid: %v", name, got, err)
			}
			seen[got] = true
		}
	})
}
