//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
)

// Both drafts do their work before the scripted model is asked.
const (
	writer = `{"agentId": "desk", "definition": {"model": {"provider": "scripted"}, "preActions": [
		{"action": "actions/documents/create", "input": {"itemType": "ct:repairs", "data": {"bike": "red", "state": "open"}}},
		{"action": "actions/contacts/update", "input": {"name": "Ada", "attributes": {"card": 9007199254740993, "old": 1}}},
		{"action": "actions/contacts/update", "input": {"attributes": {"old": null}}},
		{"action": "actions/monitors/create", "input": {"watchType": "dynadata_doc", "itemType": "ct:repairs", "note": "Tell Ada.",
			"itemId": {"expr": "workflow.step(0).itemId"}, "condition": {"expr": "doc.state == 'done'"}}}]}}`
	reader = `{"agentId": "desk", "definition": {"model": {"provider": "scripted"}, "preActions": [
		{"action": "actions/documents/search", "input": {"itemType": "ct:repairs", "where": {"bike": "red"}}},
		{"action": "actions/documents/update", "input": {"itemType": "ct:repairs",
			"itemId": {"expr": "workflow.step(0).items[0].itemId"}, "data": {"state": "done"}}},
		{"action": "actions/network/http/request/send", "input": {"method": "POST", "url": %q,
			"body": [{"expr": "workflow.step(1).data"}, {"expr": "contact.name"}, {"expr": "contact.attributes"}]}}]}}`
)

func TestWhatAnAgentWroteOutlivesTheProcess(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db string) {
		read := make(chan json.RawMessage, 10)
		outside := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			var body json.RawMessage
			_ = json.NewDecoder(r.Body).Decode(&body) // the test reads what came
			read <- body
		}))
		defer outside.Close()

		s := start(t, nil, "-db", db, "-token", token)
		s.api("saveDraft", writer)
		s.say("m1", "My red bike squeaks.")
		s.await("getMessageFate", fate("m1"), "answered")
		s.stop()

		s = start(t, nil, "-db", db, "-token", token)
		s.api("saveDraft", fmt.Sprintf(reader, outside.URL))
		s.say("m2", "It is mended.")
		s.await("getMessageFate", fate("m2"), "answered")
		if len(read) == 0 {
			t.Fatal("a step failed")
		}
		contains(t, string(<-read), `[{"bike":"red","state":"done"},"Ada",{"card":9007199254740993}]`)
		s.await("listMonitors", `{}`, `"fired"`) // by the hint: the process does not live to see a sweep

		own := must(open(t.Context(), db))
		defer own.Close()
		for _, erase := range []struct {
			operation, body string
			left            int
		}{{"eraseConversation", `{"conversationId": "chat"}`, 1}, {"eraseTenant", `{"tenant": ""}`, 0}} {
			s.api(erase.operation, erase.body)
			var left int
			if err := own.own.QueryRowContext(t.Context(), `SELECT count(*) FROM records`).Scan(&left); err != nil || left != erase.left {
				t.Errorf("%s left %d records, %v; want %d", erase.operation, left, err, erase.left)
			}
		}
		s.stop()
	})
}

func TestRecords(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, name string) {
		ctx := t.Context()
		db := must(open(ctx, name))
		defer db.Close()
		r := &records{db.own, must(turnkeep.New(db.store, turnkeep.Config{})).Monitors}

		id := must(r.Create(ctx, tenant, "notes", json.RawMessage(`{}`)))
		var writers sync.WaitGroup
		for i := range 4 {
			writers.Go(func() {
				must(r.Update(ctx, tenant, "notes", id, fmt.Appendf(nil, `{"f%d": 1}`, i)))
				must(r.Create(ctx, tenant, "notes", fmt.Appendf(nil, `{"odd": %t}`, i%2 == 1)))
			})
		}
		writers.Wait()
		contains(t, string(must(r.Get(ctx, tenant, "notes", id))), `{"f0":1,"f1":1,"f2":1,"f3":1}`)

		var pages []int
		for q := (action.Query{Type: "notes", Page: agent.Page{Limit: 2}}); len(pages) == 0 || q.Cursor != ""; {
			found, next, err := r.Search(ctx, tenant, q)
			pages, q.Cursor = append(pages, len(must(found, err))), next
		}
		odd := must(r.Count(ctx, tenant, action.Query{Type: "notes", Where: map[string]json.RawMessage{"odd": []byte("true")}}))
		others := must(r.Count(ctx, "other", action.Query{Type: "notes"}))
		if diff := cmp.Diff([]int{2, 2, 1, 2, 0}, append(pages, odd, others)); diff != "" {
			t.Errorf("three pages and two counts:\n%s", diff)
		}
		contains(t, fmt.Sprint(r.Delete(ctx, tenant, "notes", id), r.Delete(ctx, tenant, "notes", id)), "<nil> "+agent.ErrNotFound.Error())

		must(db.own.ExecContext(ctx, `INSERT INTO records VALUES ('', 'variables', 'opening', '{"value": "9 to 5"}')`))
		contains(t, string(must(r.Variable(ctx, tenant, "opening"))), `"9 to 5"`)
	})
}
