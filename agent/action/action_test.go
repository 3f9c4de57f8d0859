package action_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/agenttest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// run invokes one of the built-in actions.
func run(ctx context.Context, c action.Config, name, input string) (string, error) {
	all := action.Builtins(c)
	out, err := agent.Invoke(ctx, all[slices.IndexFunc(all, func(a agent.Action) bool { return a.Name == name })], json.RawMessage(input))
	return string(out), err
}

func ExampleFunc() {
	type order struct {
		ID   int64  `json:"id" jsonschema:"the order's number"`
		Note string `json:"note,omitempty"`
	}
	track := action.Func("track", "Find a parcel.", agent.Read, func(_ context.Context, in order) (string, error) {
		return fmt.Sprintf("order %d has shipped", in.ID), nil
	})
	for _, input := range []string{`{"id": 9007199254740993}`, `{"note": "soon"}`} {
		out, err := agent.Invoke(context.Background(), track, json.RawMessage(input))
		fmt.Printf("%s, %v\n", out, err)
	}
	// Output:
	// "order 9007199254740993 has shipped", <nil>
	// , missing property 'id'
}

func TestDocuments(t *testing.T) {
	var docs, watches action.MemoryDocuments
	docs.Put("south", "orders", "other", json.RawMessage(`{"state": "open"}`))
	watches.Put("north", "monitors", "m1", json.RawMessage(`{"state":"armed"}`))
	c := action.Config{Documents: &docs, ReadOnlyTypes: map[string]action.DocumentReader{"monitors": &watches}}
	ctx := action.WithScope(t.Context(), action.Scope{Ref: agent.Ref{Tenant: "north"}})
	for _, step := range []struct{ name, input, want string }{
		{action.CreateDocument, `{"itemType":"orders","data":{"state":"open","n":9007199254740993}}`, `{"itemId":"doc-1","data":{"n":9007199254740993,"state":"open"}}`},
		{action.CreateDocument, `{"itemType":"orders","data":{"state":"open","to":{"zip":1}}}`, `"doc-2"`},
		{action.CountDocuments, `{"itemType":"orders","where":{"state":"open"}}`, `{"count":2}`},
		{action.CountDocuments, `{"itemType":"orders","where":{"to.zip":1.0}}`, `{"count":1}`},
		{action.SearchDocuments, `{"itemType":"orders","limit":1}`, `"state":"open"}}],"next":"doc-2"}`},
		{action.SearchDocuments, `{"itemType":"orders","cursor":"doc-2"}`, `{"items":[{"itemId":"doc-2"`},
		{action.SearchDocuments, `{"itemType":"orders","limit":501}`, `want 1 to 500`},
		{action.UpdateDocument, `{"itemType":"orders","itemId":"doc-2","data":{"status":404,"to":null}}`, `"data":{"state":"open","status":404}}`},
		{action.GetDocument, `{"itemType":"orders","itemId":"doc-2"}`, `{"found":true,"itemId":"doc-2","data":{"state":"open","status":404}}`},
		{action.DeleteDocument, `{"itemType":"orders","itemId":"doc-2"}`, `"doc-2"`},
		{action.GetDocument, `{"itemType":"orders","itemId":"doc-2"}`, `{"found":false`},
		{action.GetDocument, `{"itemType":"orders","itemId":"other"}`, `{"found":false`},
		{action.DeleteDocument, `{"itemType":"orders","itemId":"other"}`, `not found`},
		{action.GetDocument, `{"itemType":"monitors","itemId":"m1"}`, `"armed"`},
		{action.CreateDocument, `{"itemType":"monitors","data":{}}`, `read-only`},
		{action.UpdateDocument, `{"itemType":"monitors","itemId":"m1","data":{}}`, `read-only`},
		{action.DeleteDocument, `{"itemType":"monitors","itemId":"m1"}`, `read-only`},
	} {
		if out, err := run(ctx, c, step.name, step.input); !strings.Contains(fmt.Sprint(out, err), step.want) {
			t.Errorf("%s %s = %s, %v; want %s", step.name, step.input, out, err, step.want)
		}
	}
}

func TestActionsInATurnKeepToItsTenantAndContact(t *testing.T) {
	var contacts action.MemoryContacts
	var variables action.MemoryVariables
	chat := agenttest.Conversation{Ref: agent.Ref{Tenant: "north", Conversation: "c1"}}
	contacts.Put(chat.Ref, agent.Contact{Name: "Ada", Attributes: map[string]any{"old": true}})
	variables.Set("north", "opens", "9:00")
	variables.Set("south", "opens", "10:00")
	c := action.Config{Contacts: &contacts, Variables: &variables}

	err := chat.Say(t.Context(), agent.Func(func(ctx context.Context, _ *agent.Turn) error {
		ctx = action.WithScope(ctx, action.Scope{Ref: agent.Ref{Tenant: "south"}})
		_, err1 := run(ctx, c, action.UpdateContact, `{"email": "ada@example.com", "attributes": {"plan": "family", "old": null}}`)
		_, err2 := run(ctx, c, action.UpdateConversation, `{"assignee": "desk"}`)
		if out, err := run(ctx, c, action.ResolveVariable, `{"name": "opens"}`); out != `{"value":"9:00"}` {
			t.Errorf("variable: %s, %v", out, err)
		}
		return errors.Join(err1, err2)
	}), "hi")
	if err != nil {
		t.Fatal(err)
	}
	want := agent.Contact{Name: "Ada", Email: "ada@example.com", Attributes: map[string]any{"plan": "family"}}
	if diff := cmp.Diff(want, contacts.Contact(chat.Ref)); diff != "" || *contacts.Conversation(chat.Ref).Assignee != "desk" {
		t.Error(diff, contacts.Conversation(chat.Ref))
	}
	if _, err := run(t.Context(), c, action.UpdateContact, `{"name": "x"}`); !errors.Is(err, agent.ErrInvalid) {
		t.Errorf("without a conversation: %v", err)
	}
}

func TestMessagesGoThroughTheTurn(t *testing.T) {
	chat := agenttest.Conversation{Ref: agent.Ref{Conversation: "c1"}}
	a := agent.Func(func(ctx context.Context, _ *agent.Turn) error {
		_, err1 := run(ctx, action.Config{}, action.Reply, `{"text": "Hello.", "parts": ["When?"], "menu": [{"id": "mo", "label": "Monday"}]}`)
		_, err2 := run(ctx, action.Config{}, action.SendToContact, `{"conversationId": "desk", "text": "New lead"}`)
		return errors.Join(err1, err2)
	})
	if err := errors.Join(chat.Say(t.Context(), a, "hi"), chat.Retry(t.Context(), a)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range chat.Sender.Sent() {
		got = append(got, fmt.Sprint(m.Conversation, " ", m.Text, " ", len(m.Parts)))
	}
	if diff := cmp.Diff([]string{"c1 Hello. 0", "c1 When? 1", "desk New lead 0"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestSendingOutsideATurnNeedsASender(t *testing.T) {
	const input = `{"conversationId": "c1", "text": "Reminder"}`
	if _, err := run(t.Context(), action.Config{}, action.SendToContact, input); !errors.Is(err, agent.ErrInvalid) {
		t.Errorf("without a sender: %v", err)
	}
	var sender agenttest.Sender
	if _, err := run(t.Context(), action.Config{Sender: &sender}, action.SendToContact, input); err != nil || sender.Sent()[0].Author != agent.FromAutomation {
		t.Errorf("sent %v, %v", sender.Sent(), err)
	}
}
