package release_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store"
)

var anyMask = regexp.MustCompile(`\[hidden:\w+\]`)

func changes(h *host, from, to string) (lines []string) {
	for _, c := range expect.Must(h.Compare(h.ctx, tenant, desk, from, to)) {
		lines = append(lines, anyMask.ReplaceAllString(fmt.Sprintf("%s: %s -> %s", c.Path, c.From, c.To), "***"))
	}
	return lines
}

// edit returns def with text replaced in its JSON.
func edit(def *definition.Definition, from, to string) *definition.Definition {
	return expect.Must(definition.Parse([]byte(strings.Replace(string(expect.Must(json.Marshal(def))), from, to, 1))))
}

func TestNoReadShowsAHeaderValue(t *testing.T) {
	h := newHost(t)
	with := func(secret string) *definition.Definition {
		literal := fmt.Sprintf(`{"X-Key": %q}`, secret)
		return saying("one",
			booking("https://crm.example", literal),
			`"preActions": [`+httpStep("https://crm.example", `{"X-Key": {"expr": "'`+secret+`' + contact.id"}}`)+`]`,
			`"structuredOutput": {"schema": {"type": "object"}, "steps": [`+httpStep("https://crm.example", `{"expr": "{'X-Key': '`+secret+`'}"}`)+`]}`,
			`"mcpServers": [{"name": "m", "url": "https://mcp.example", "headers": `+literal+`}]`)
	}
	empty := h.ship(saying("none"))
	old := h.save(with("hunter1"))
	rel := expect.Must(h.tryPublish(old))
	saved := h.save(with("hunter2"))
	list, _, _ := h.List(h.ctx, tenant, desk, agent.Page{})
	audit, _, _ := h.Audit(h.ctx, tenant, desk, agent.Page{})
	for i, view := range []any{
		saved, rel, list, audit, h.status(), expect.Failure(h.tryPublish(old)),
		expect.Must(h.Draft(h.ctx, tenant, desk)), expect.Must(h.Get(h.ctx, tenant, desk, rel.ID)), expect.Must(h.Validate(h.ctx, tenant, desk)),
		changes(h, rel.ID, release.TheDraft), changes(h, empty.ID, rel.ID),
	} {
		if text := string(expect.Must(json.Marshal(view))); strings.Contains(text, "hunter") {
			t.Errorf("view %d shows a header value: %s", i, text)
		}
	}
	expect.Equal(t, len(changes(h, rel.ID, release.TheDraft)), 4)
	expect.Equal(t, h.save(saved.Definition).ContentHash, saved.ContentHash)
}

func TestHeadersAreHiddenUnderAMiscasedKeyAndOnlyInACopy(t *testing.T) {
	h := newHost(t)
	def := edit(saying("one", booking("https://crm.example", `{"X-Key": "hunter2"}`)), `"headers"`, `"Headers"`)
	saved := h.save(def)
	if text := string(expect.Must(json.Marshal(saved))); strings.Contains(text, "hunter") {
		t.Errorf("a value shows in %s", text)
	}
	expect.Equal(t, h.save(saved.Definition).ContentHash, saved.ContentHash)
	if text := string(expect.Must(json.Marshal(def))); !strings.Contains(text, `"Headers":{"X-Key":"hunter2"}`) {
		t.Errorf("saving changed the caller's definition to %s", text)
	}
}

func TestHeaderValuesFollowTheLiveRelease(t *testing.T) {
	got := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got <- r.Header.Get("X-Key") }))
	defer server.Close()
	h := newHost(t)
	wantSent := func(want string) {
		t.Helper()
		expect.Must(h.answer("", "book"))
		expect.Equal(t, <-got, want)
	}
	first := h.ship(saying("one", booking(server.URL, `{"X-Key": "old"}`)))
	d := h.save(saying("one", booking(server.URL, `{"X-Key": "new"}`)))
	wantSent("old")
	h.ship(edit(d.Definition, `"one"`, `"two"`))
	wantSent("new")
	expect.OK(h.setLive(first))
	wantSent("old")
}

func TestSavingAHiddenViewKeepsTheValues(t *testing.T) {
	h := newHost(t)
	a, b := httpStep("https://crm.example", `{"X-Key": "a"}`), httpStep("https://crm.example", `{"X-Key": "b"}`)
	swapped := h.save(saying("one", `"preActions": [`+b+`,`+a+`]`))
	old := h.ship(saying("one", `"preActions": [`+a+`,`+b+`]`))

	view := expect.Must(h.Draft(h.ctx, tenant, desk)).Definition
	view.PreActions[0], view.PreActions[1] = view.PreActions[1], view.PreActions[0]
	expect.Equal(t, h.save(view).ContentHash, swapped.ContentHash)

	h.ship(saying("no headers"))
	expect.Equal(t, h.save(expect.Must(h.Get(h.ctx, tenant, desk, old.ID)).Definition).ContentHash, old.ContentHash)
}

func TestAValueThatNeverServedLeavesTheStoreWithItsDraft(t *testing.T) {
	h := newHost(t)
	h.ship(saying("one"))
	old := h.save(saying("one", booking("https://crm.example", `{"X-Key": "hunter2"}`)))
	h.save(saying("two"))
	for _, r := range expect.Must(h.db.Scan(h.ctx, store.Range{End: "\xff", Limit: 100})) {
		if strings.Contains(string(r.Value), "hunter2") {
			t.Errorf("the record %q keeps the value", r.Key)
		}
	}
	// Whoever still edits that draft hears of the newer one, not of a bad mask.
	req := release.SaveRequest{AgentID: desk, Definition: old.Definition, BaseVersion: &old.Version}
	expect.Error(t, expect.Failure(h.Save(h.ctx, tenant, req)), agent.ErrConflict, "review version 3")
}

func TestAMaskOutOfPlaceIsRefused(t *testing.T) {
	h := newHost(t)
	d := h.save(saying("one", booking("https://crm.example/api", `{"X-Key": "a"}`),
		`"mcpServers": [{"name": "m", "url": "https://mcp.example", "headers": {"X-Other": "b"}}]`))
	mask := anyMask.FindString(string(d.Definition.Tools[0].Steps[0].Input))
	for _, c := range []struct{ from, to, mention string }{
		{"crm.example", "elsewhere.example", "tools[0].steps[0]"},
		{"/api", "/other", "another endpoint"},
		{"mcp.example", "elsewhere.example", "mcpServers[0]"},
		{"X-Key", "Referer", "another endpoint or header"},
		{mask, "Bearer " + mask, "whole value"},
		{`"` + mask + `"`, `["` + strings.Trim(mask, "[]") + `"]`, "in quotes"}, // as YAML reads it without them
		{`"one"`, `"` + mask + `"`, "whole value"},
	} {
		expect.Error(t, expect.Failure(h.trySave(edit(d.Definition, c.from, c.to))), agent.ErrInvalid, c.mention)
	}
	expect.Error(t, expect.Failure(h.Save(h.ctx, tenant, release.SaveRequest{AgentID: "copy", Definition: d.Definition})), agent.ErrInvalid, "another agent")
	expect.Equal(t, expect.Must(h.Draft(h.ctx, tenant, desk)), d)
}

func TestStatusTellsHeadersApart(t *testing.T) {
	h := newHost(t)
	differs := func(text, url, headers string) [2]bool {
		h.save(saying(text, booking(url, headers)))
		s := h.status()
		return [2]bool{s.DraftDiffers, s.HeadersDiffer}
	}
	const url, key = "https://crm.example", `{"X-Key": "a"}`
	expect.Equal(t, differs("one", url, key), [2]bool{false, false})
	h.ship(saying("one", booking(url, key)))
	expect.Equal(t, differs("one", url, key), [2]bool{false, false})
	expect.Equal(t, differs("two", url+"/v2", key), [2]bool{true, false})
	expect.Equal(t, differs("one", url, `{"X-Key": "b"}`), [2]bool{true, true})
	expect.Equal(t, differs("one", url, `{}`), [2]bool{true, true})
}

func TestStatusSeesValuesSwappedButNotStepsMovedOrToolsRenamed(t *testing.T) {
	h := newHost(t)
	step := func(host, key string) string { return httpStep("https://"+host+".example", `{"X-Key": "`+key+`"}`) }
	tool := func(name string, steps ...string) *definition.Definition {
		return saying("one", fmt.Sprintf(`"tools": [{"name": %q, "steps": [%s]}]`, name, strings.Join(steps, ",")))
	}
	differs := func(def *definition.Definition) bool { h.save(def); return h.status().HeadersDiffer }
	h.ship(tool("book", step("a", "1"), step("b", "2")))
	expect.Equal(t, differs(tool("book", step("a", "2"), step("b", "1"))), true)
	expect.Equal(t, differs(tool("book", step("b", "2"), step("a", "1"))), false)
	expect.Equal(t, differs(tool("reserve", step("a", "1"), step("b", "2"))), false)
}

func TestCompareGoesFieldByField(t *testing.T) {
	h := newHost(t)
	tool := func(name, url, key, main string) string {
		return fmt.Sprintf(`{"name": %q, "steps": [%s], "output": {"main": %s}}`, name, httpStep(url, `{"X-Key": "`+key+`"}`), main)
	}
	first := h.ship(saying("one", `"instructions": "Be brief."`,
		`"tools": [{"name": "gone"}, `+tool("a", "https://a.example", "1", `[9007199254740992]`)+`,`+tool("b", "https://b.example", "1", `1`)+`]`))
	second := h.ship(saying("two",
		`"tools": [`+tool("b", "https://b.example", "2", `1.0`)+`,`+tool("a", "https://c.example", "1", `[9007199254740993, null]`)+`]`))
	expect.Equal(t, changes(h, first.ID, second.ID), []string{
		`instructions: "Be brief." -> `,
		`model.name: "one" -> "two"`,
		`tools: ["gone","a","b"] -> ["b","a"]`,
		`tools["a"].output.main[0]: 9007199254740992 -> 9007199254740993`,
		`tools["a"].output.main[1]:  -> null`,
		`tools["a"].steps[0].input.url: "https://a.example" -> "https://c.example"`,
		`tools["b"].steps[0].input.headers.X-Key: "***" -> "***"`,
		`tools["gone"]: {"name":"gone"} -> `,
	})
	expect.Equal(t, changes(h, second.ID, release.TheDraft), nil)
	expect.Error(t, expect.Failure(h.Compare(h.ctx, tenant, desk, "release-9", release.TheDraft)), agent.ErrNotFound, "release-9")
}
