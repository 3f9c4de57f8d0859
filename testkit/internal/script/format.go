package script

import "encoding/json"

// The types of this file are a test as it is written. A field that takes more
// than one form is raw JSON here. tests.schema.json describes the same.

type testText struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Repeat      *int           `json:"repeat"`
	Clock       *string        `json:"clock"`
	Channel     string         `json:"channel"`
	Contact     contactText    `json:"contact"`
	Monitors    string         `json:"monitors"`
	Documents   []documentText `json:"documents"`
	Mocks       []mockText     `json:"mocks"`
	Turns       []turnText     `json:"turns"`
}

type contactText struct {
	Name       string         `json:"name"`
	Phone      string         `json:"phone"`
	Email      string         `json:"email"`
	Attributes map[string]any `json:"attributes"`
}

type documentText struct {
	Type    string          `json:"type"`
	ID      string          `json:"id"`
	Data    json.RawMessage `json:"data"`
	Deleted bool            `json:"deleted"`
}

type mockText struct {
	Action   string          `json:"action"`
	Tool     string          `json:"tool"`
	When     json.RawMessage `json:"when"`
	Output   json.RawMessage `json:"output"`
	Error    string          `json:"error"`
	Timeout  bool            `json:"timeout"`
	Sequence []answerText    `json:"sequence"`
}

type answerText struct {
	Output  json.RawMessage `json:"output"`
	Error   string          `json:"error"`
	Timeout bool            `json:"timeout"`
}

type turnText struct {
	User     json.RawMessage `json:"user"`
	Tap      *string         `json:"tap"`
	Human    *string         `json:"human"`
	Wait     *string         `json:"wait"`
	Document *documentText   `json:"document"`
	Expect   expectText      `json:"expect"`
	Soft     expectText      `json:"expect_soft"`
}

type expectText struct {
	Replies       *boundsText       `json:"replies"`
	ReplyMatch    []string          `json:"reply_match"`
	ReplyNotMatch []string          `json:"reply_not_match"`
	Required      []json.RawMessage `json:"tools_required"`
	Forbidden     []json.RawMessage `json:"tools_forbidden"`
	Order         []string          `json:"tools_order"`
	Menu          *bool             `json:"menu"`
	Paused        *bool             `json:"paused"`
	Lost          *bool             `json:"lost"`
	Effects       []effectText      `json:"effects"`
	Assert        json.RawMessage   `json:"assert"`
	Judge         json.RawMessage   `json:"judge"`
}

type boundsText struct {
	Min *int `json:"min"`
	Max *int `json:"max"`
}

type toolText struct {
	Name string            `json:"name"`
	Args map[string]string `json:"args"`
}

type effectText struct {
	Action    string   `json:"action"`
	Tool      string   `json:"tool"`
	Min       *int     `json:"min"`
	Max       *int     `json:"max"`
	Match     []string `json:"match"`
	EachMatch []string `json:"each_match"`
	NotMatch  []string `json:"not_match"`
}

type conditionText struct {
	Expr string `json:"expr"`
}
