package flat

import (
	"bytes"
	"encoding/json"
)

// Decode is [json.Unmarshal] with exact numbers.
func Decode(data []byte, v any) error {
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	return d.Decode(v)
}

// Encode is [json.Marshal] without the escapes for HTML, which cost a model tokens.
func Encode(v any) (json.RawMessage, error) {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	err := e.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

// Text returns a decoded value as it goes into a sentence, a URL or a form: a
// string as it is, null as nothing, and any other as JSON.
func Text(v any) string {
	switch v := v.(type) {
	case nil:
		return ""
	case string:
		return v
	}
	raw, _ := Encode(v) // it was decoded from JSON
	return string(raw)
}
