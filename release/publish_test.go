package release_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/release"
)

func TestSavesServeUntilTheFirstRelease(t *testing.T) {
	h := newHost(t)
	other := h.replica()
	h.save(saying("one"))
	other.wantAnswer("one")
	h.save(saying("two"))
	other.wantAnswer("two")
	first := h.ship(saying("three"))
	draft := h.save(saying("four"))
	other.wantAnswer("three")

	second := h.stage(draft)
	other.wantAnswer("three")
	check(h.setLive(second))
	other.wantAnswer("four")
	check(h.setLive(first))
	other.wantAnswer("three")
	equal(t, must(h.Draft(h.ctx, tenant, desk)), draft)
}

func TestFirstReleaseThatIsNotActivatedFreezesWhatServes(t *testing.T) {
	h := newHost(t)
	h.stage(h.save(saying("one")))
	h.stage(h.save(saying("two")))
	h.save(saying("three"))
	check(h.clock.Play(h.ctx, 400*24*time.Hour, h.RunDue))
	h.replica().wantAnswer("one")
	equal(t, h.status().LiveReleaseID, "")
}

func TestASupersededSaveStaysForRetriesAndThenGoes(t *testing.T) {
	h := newHost(t)
	h.save(saying("one"))
	pinned := h.status().Serving
	first := h.ship(saying("two"))
	h.ship(saying("three"))
	check(h.clock.Play(h.ctx, 29*24*time.Hour, h.RunDue))
	equal(t, must(h.replica().answer(pinned, "hello")), "one")

	check(h.clock.Play(h.ctx, 400*24*time.Hour, h.RunDue))
	wantError(t, failure(h.replica().answer(pinned, "hello")), agent.ErrNotFound)
	equal(t, must(h.replica().answer(first.ID, "hello")), "two")
}

func TestNameAndLogLevelApplyOnSave(t *testing.T) {
	h := newHost(t)
	live := h.ship(saying("one", `"name": "Old"`))
	h.wantAnswer("one")
	d := h.replica().save(saying("one", `"name": "New"`, `"logLevel": "debug"`))
	equal(t, d.ContentHash, live.ContentHash)
	equal(t, h.status().DraftDiffers, false)
	def := must(h.Program(h.ctx, tenant, desk, "")).Definition()
	equal(t, []string{def.Name, def.LogLevel}, []string{"New", "debug"})
}

func TestAnErasedAgentLeavesNothingInCaches(t *testing.T) {
	h := newHost(t)
	other := h.replica()
	h.ship(saying("before"))
	other.wantAnswer("before")
	check(h.EraseTenant(h.ctx, tenant))
	equal(t, h.ship(saying("after")).Number, 1)
	other.wantAnswer("after")
}

func TestPublishingHandsBackADraftThatChanged(t *testing.T) {
	h := newHost(t)
	reviewed := h.save(saying("one"))
	current := h.save(saying("two"))
	for _, err := range []error{failure(h.tryPublish(reviewed)), failure(h.ForcePublish(h.ctx, tenant, request(reviewed), "urgent"))} {
		wantError(t, err, agent.ErrConflict)
		stale, _ := errors.AsType[*release.StaleError](err)
		equal(t, stale.Draft, current)
	}
	wantError(t, failure(h.tryPublish(release.Draft{AgentID: desk})), agent.ErrInvalid, "expectedContentHash")
	equal(t, h.status().Releases, 0)
}

func TestContentHash(t *testing.T) {
	h := newHost(t)
	h.putTool("sheet", `{"a": 1, "b": 2}`)
	hash := func(extra ...string) string { return h.save(saying("one", extra...)).ContentHash }
	const tools = `"appTools": ["sheet"]`
	step := booking("https://crm.example", `{"A": "1", "B": "2"}`)
	base := hash(step, tools, someTests)

	h.putTool("sheet", `{"b":2,"a":1.0}`)
	h.vault.Set(tenant, "crm", agent.Credential{})
	equal(t, hash(`"tests":[ {"name":"greets"} ]`, tools, booking("https://crm.example", `{"B":"2","A":"1"}`), `"name": "N"`, `"logLevel": "off"`), base)
	equal(t, hash(`"tests": []`, `"appTools": []`), hash())

	elsewhere := newHost(t)
	elsewhere.putTool("sheet", `{"a": 1, "b": 2}`)
	different := map[string]string{
		"tests":        hash(step, tools, `"tests": [{"name": "other"}]`),
		"header value": hash(booking("https://crm.example", `{"A": "1", "B": "3"}`), tools, someTests),
		"secret":       elsewhere.save(saying("one", step, tools, someTests)).ContentHash,
	}
	h.putTool("sheet", `{"a": 9}`)
	different["tool settings"] = hash(step, tools, someTests)
	for what, got := range different {
		if got == base {
			t.Errorf("the hash ignores the %s", what)
		}
	}
}

func TestGate(t *testing.T) {
	h := newHost(t)
	equal(t, h.ship(saying("no tests")).Basis, release.Untested)

	d := h.save(saying("one", someTests))
	wantError(t, failure(h.tryPublish(d)), release.ErrNotPassed)
	h.grade(d, "run-1")
	wantError(t, failure(h.tryPublish(h.save(saying("two", someTests)))), release.ErrNotPassed)
	rel := h.ship(saying("one", someTests))
	equal(t, []string{string(rel.Basis), rel.TestRunID}, []string{"tested", "run-1"})

	h.gate.untestable = "it has MCP servers"
	wantError(t, failure(h.tryPublish(d)), release.ErrNotPassed, "MCP servers")
	h.db.Gate = nil
	wantError(t, failure(h.tryPublish(d)), release.ErrNotPassed, "does not run tests")

	wantError(t, failure(h.ForcePublish(h.ctx, tenant, request(d), " \n")), agent.ErrInvalid, "reason")
	id := must(h.ForcePublish(h.ctx, tenant, request(d), "the provider is down")).ID
	rel = must(h.Get(h.ctx, tenant, desk, id))
	equal(t, []string{string(rel.Basis), rel.Reason, rel.PublishedBy.ID}, []string{"forced", "the provider is down", "owner"})
}

func TestValidateListsWhatForceCannotWaive(t *testing.T) {
	h := newHost(t)
	h.putTool("book", `{}`)
	h.gate.untestable = "it has MCP servers"
	d := h.save(saying("one", someTests, `"appTools": ["book"]`, `"preActions": [{"action": "no/such/action"}]`,
		booking("https://crm.example/api", `{}`, `"credential": "crm"`)))
	val := must(h.Validate(h.ctx, tenant, desk))
	var paths []string
	for _, p := range val.Errors {
		paths = append(paths, p.Path)
	}
	equal(t, paths, []string{"preActions[0].action", "tools[0].steps[0].credential", "appTools[0]"})
	equal(t, val, release.Validation{
		ContentHash: d.ContentHash, Errors: val.Errors, HasTests: true, NotTestable: "it has MCP servers",
		NeedMocks: []release.MockedStep{{Path: "tools[0].steps[0]", Tool: "book", Action: "http"}},
	})
	wantError(t, failure(h.ForcePublish(h.ctx, tenant, request(d), "urgent")), agent.ErrInvalid, paths...)
}

func TestCredentialsAreCheckedBeforeAReleaseServes(t *testing.T) {
	h := newHost(t)
	d := h.save(saying("one", booking("https://crm.example/api", `{}`, `"credential": "crm"`)))
	force := func() error { return failure(h.ForcePublish(h.ctx, tenant, request(d), "urgent")) }
	wantError(t, force(), agent.ErrInvalid, `"crm"`, "does not exist")
	h.vault.Set(tenant, "crm", agent.Credential{Endpoint: "https://other.example"})
	wantError(t, force(), agent.ErrInvalid, `"crm"`, "another endpoint")
	h.vault.Set(tenant, "crm", agent.Credential{Endpoint: "https://crm.example"})
	first := must(h.tryPublish(d))

	h.ship(saying("two"))
	h.vault.Revoke(tenant, "crm")
	wantError(t, h.setLive(first), agent.ErrInvalid, `"crm"`, "revoked")
	h.wantAnswer("two")
}

type brokenVault struct{}

func (brokenVault) Credential(context.Context, string, string) (agent.Credential, error) {
	return agent.Credential{}, errors.New("connection refused")
}

func TestAVaultOutageIsNotAFaultOfTheDraft(t *testing.T) {
	h := hostOn(t, stores.Memory(t, nil), brokenVault{})
	d := h.save(saying("one", booking("https://crm.example", `{}`, `"credential": "crm"`)))
	wantError(t, failure(h.Validate(h.ctx, tenant, desk)), agent.ErrUnavailable)
	wantError(t, failure(h.tryPublish(d)), agent.ErrUnavailable)
}

func TestSetLiveRefusesAStaleExpectationAndForeignIDs(t *testing.T) {
	h := newHost(t)
	h.save(saying("zero"))
	save := h.status().Serving
	first, second := h.ship(saying("one")), h.ship(saying("two"))
	set := func(tenant, id, expected string) error {
		return h.SetLive(h.ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: id, ExpectedLiveReleaseID: expected})
	}
	wantError(t, set(tenant, first.ID, ""), agent.ErrConflict, second.ID)
	wantError(t, set(tenant, first.ID, first.ID), agent.ErrConflict)
	wantError(t, set(tenant, save, second.ID), agent.ErrNotFound)

	must(h.Save(h.ctx, "other", release.SaveRequest{AgentID: desk, Definition: saying("theirs")}))
	wantError(t, set("other", first.ID, ""), agent.ErrNotFound)
	wantError(t, failure(h.Get(h.ctx, "other", desk, first.ID)), agent.ErrNotFound)
	h.wantAnswer("two")
}

func TestAppToolsAreKeptWhileListedAndCheckedOnRollback(t *testing.T) {
	h := newHost(t)
	wantError(t, failure(h.trySave(saying("one", `"appTools": ["sheet"]`))), agent.ErrInvalid, "appTools[0]", "sheet")
	h.putTool("sheet", `{"tab": "A"}`)
	assign := func(agentID string) error {
		return h.do(func(tx *engine.Tx) error { return h.db.Drafts.Assign(tx, owner, agentID, "sheet") })
	}
	wantError(t, assign(desk), agent.ErrNotFound)
	first := h.ship(saying("one"))
	check(assign(desk))
	check(assign(desk))
	wantError(t, h.deleteTool("sheet"), agent.ErrConflict) // the draft lists it

	second := must(h.tryPublish(must(h.Draft(h.ctx, tenant, desk))))
	h.putTool("sheet", `{"tab": "B"}`)
	equal(t, h.status().DraftDiffers, true)
	equal(t, changes(h, second.ID, release.TheDraft), []string{`appToolSettings.sheet.tab: "A" -> "B"`})

	h.save(saying("one"))
	wantError(t, h.deleteTool("sheet"), agent.ErrConflict) // the live release does
	check(h.setLive(first))
	check(h.setLive(second))
	wantError(t, h.deleteTool("sheet"), agent.ErrConflict)
	check(h.setLive(first))
	check(h.deleteTool("sheet"))
	wantError(t, h.setLive(second), agent.ErrInvalid, "sheet")
}

func TestBaseVersion(t *testing.T) {
	h := newHost(t)
	save := func(base int64) (release.Draft, error) {
		return h.Save(h.ctx, tenant, release.SaveRequest{AgentID: desk, Definition: saying("one"), BaseVersion: &base})
	}
	wantError(t, failure(save(3)), agent.ErrNotFound)
	equal(t, must(save(0)).Version, 1)
	wantError(t, failure(save(0)), agent.ErrConflict)
	current := must(save(1))
	stale, _ := errors.AsType[*release.StaleError](failure(save(1)))
	equal(t, stale.Draft, current)
}

func TestBadSavesChangeNothing(t *testing.T) {
	h := newHost(t)
	before := h.save(saying("one"))
	for mention, def := range map[string]*definition.Definition{
		"definition is missing": nil,
		"tests[0].typo":         saying("x", `"tests": [{"typo": 1}]`),
		"tests must be a list":  {Tests: []byte(`{}`)},
		"list of tool ids":      {AppTools: []byte(`[1]`)},
		`"a" twice`:             {AppTools: []byte(`["a", "a"]`)},
		"logLevel":              {LogLevel: "loud"},
		"not JSON":              {PreActions: []definition.Step{{Input: []byte(`{`)}}},
		"repeats a key":         {PreActions: []definition.Step{{Input: []byte(`{"a": 1, "a": 2}`)}}},
	} {
		wantError(t, failure(h.trySave(def)), agent.ErrInvalid, mention)
	}
	wantError(t, failure(h.trySave(&definition.Definition{Instructions: string(make([]byte, 1<<20))})), agent.ErrTooLarge)
	equal(t, must(h.Draft(h.ctx, tenant, desk)), before)
}

func TestListsAndAuditTrail(t *testing.T) {
	h := newHost(t)
	first := h.ship(saying("one"))
	h.clock.Advance(time.Hour)
	second := must(h.ForcePublish(h.ctx, tenant, request(h.save(saying("two"))), "urgent"))
	check(h.setLive(first))

	page, next, err := h.List(h.ctx, tenant, desk, agent.Page{Limit: 1})
	check(err)
	rest, next, err := h.List(h.ctx, tenant, desk, agent.Page{Cursor: next})
	check(err)
	equal(t, append(page, rest...), []release.Release{second, first})
	equal(t, next, "")

	events, _, err := h.Audit(h.ctx, tenant, desk, agent.Page{})
	check(err)
	by, later := release.Actor{Kind: agent.Person, ID: "owner"}, start.Add(time.Hour)
	equal(t, events, []release.Event{
		{Seq: 5, Kind: release.Activated, At: later, By: by, ReleaseID: first.ID, Activated: true, PreviousReleaseID: second.ID},
		{Seq: 4, Kind: release.Published, At: later, By: by, DraftVersion: 2, ReleaseID: second.ID, Reason: "urgent", Activated: true, PreviousReleaseID: first.ID},
		{Seq: 3, Kind: release.Saved, At: later, By: by, DraftVersion: 2},
		{Seq: 2, Kind: release.Published, At: start, By: by, DraftVersion: 1, ReleaseID: first.ID, Activated: true},
		{Seq: 1, Kind: release.Saved, At: start, By: by, DraftVersion: 1},
	})
	_, _, err = h.List(h.ctx, tenant, "nobody", agent.Page{})
	wantError(t, err, agent.ErrNotFound)
}
