package release_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/internal/expect"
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
	expect.OK(h.setLive(second))
	other.wantAnswer("four")
	expect.OK(h.setLive(first))
	other.wantAnswer("three")
	expect.Equal(t, expect.Must(h.Draft(h.ctx, tenant, desk)), draft)
}

func TestFirstReleaseThatIsNotActivatedFreezesWhatServes(t *testing.T) {
	h := newHost(t)
	h.stage(h.save(saying("one")))
	h.stage(h.save(saying("two")))
	h.save(saying("three"))
	expect.OK(h.clock.Play(h.ctx, 400*24*time.Hour, h.RunDue))
	h.replica().wantAnswer("one")
	expect.Equal(t, h.status().LiveReleaseID, "")
}

func TestASupersededSaveStaysForRetriesAndThenGoes(t *testing.T) {
	h := newHost(t)
	h.save(saying("one"))
	pinned := h.status().Serving
	first := h.ship(saying("two"))
	h.ship(saying("three"))
	expect.OK(h.clock.Play(h.ctx, 29*24*time.Hour, h.RunDue))
	expect.Equal(t, expect.Must(h.replica().answer(pinned, "hello")), "one")

	expect.OK(h.clock.Play(h.ctx, 400*24*time.Hour, h.RunDue))
	expect.Error(t, expect.Failure(h.replica().answer(pinned, "hello")), agent.ErrNotFound)
	expect.Equal(t, expect.Must(h.replica().answer(first.ID, "hello")), "two")
}

func TestNameAndLogLevelApplyOnSave(t *testing.T) {
	h := newHost(t)
	live := h.ship(saying("one", `"name": "Old"`))
	h.wantAnswer("one")
	d := h.replica().save(saying("one", `"name": "New"`, `"logLevel": "debug"`))
	expect.Equal(t, d.ContentHash, live.ContentHash)
	expect.Equal(t, h.status().DraftDiffers, false)
	def := expect.Must(h.Program(h.ctx, tenant, desk, "")).Definition()
	expect.Equal(t, []string{def.Name, def.LogLevel}, []string{"New", "debug"})
}

func TestAnErasedAgentLeavesNothingInCaches(t *testing.T) {
	h := newHost(t)
	other := h.replica()
	h.ship(saying("before"))
	other.wantAnswer("before")
	expect.OK(h.EraseTenant(h.ctx, tenant))
	expect.Equal(t, h.ship(saying("after")).Number, 1)
	other.wantAnswer("after")
}

func TestPublishingHandsBackADraftThatChanged(t *testing.T) {
	h := newHost(t)
	reviewed := h.save(saying("one"))
	current := h.save(saying("two"))
	for _, err := range []error{expect.Failure(h.tryPublish(reviewed)), expect.Failure(h.ForcePublish(h.ctx, tenant, request(reviewed), "urgent"))} {
		expect.Error(t, err, agent.ErrConflict)
		stale, _ := errors.AsType[*release.StaleError](err)
		expect.Equal(t, stale.Draft, current)
	}
	expect.Error(t, expect.Failure(h.tryPublish(release.Draft{AgentID: desk})), agent.ErrInvalid, "expectedContentHash")
	expect.Equal(t, h.status().Releases, 0)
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
	expect.Equal(t, hash(`"tests":[ {"name":"greets"} ]`, tools, booking("https://crm.example", `{"B":"2","A":"1"}`), `"name": "N"`, `"logLevel": "off"`), base)
	expect.Equal(t, hash(`"tests": []`, `"appTools": []`), hash())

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
	expect.Equal(t, h.ship(saying("no tests")).Basis, release.Untested)

	d := h.save(saying("one", someTests))
	expect.Error(t, expect.Failure(h.tryPublish(d)), release.ErrNotPassed)
	h.grade(d, "run-1")
	expect.Error(t, expect.Failure(h.tryPublish(h.save(saying("two", someTests)))), release.ErrNotPassed)
	rel := h.ship(saying("one", someTests))
	expect.Equal(t, []string{string(rel.Basis), rel.TestRunID}, []string{"tested", "run-1"})

	h.gate.untestable = "it has MCP servers"
	expect.Error(t, expect.Failure(h.tryPublish(d)), release.ErrNotPassed, "MCP servers")
	h.db.Gate = nil
	expect.Error(t, expect.Failure(h.tryPublish(d)), release.ErrNotPassed, "does not run tests")

	expect.Error(t, expect.Failure(h.ForcePublish(h.ctx, tenant, request(d), " \n")), agent.ErrInvalid, "reason")
	id := expect.Must(h.ForcePublish(h.ctx, tenant, request(d), "the provider is down")).ID
	rel = expect.Must(h.Get(h.ctx, tenant, desk, id))
	expect.Equal(t, []string{string(rel.Basis), rel.Reason, rel.PublishedBy.ID}, []string{"forced", "the provider is down", "owner"})
}

func TestValidateListsWhatForceCannotWaive(t *testing.T) {
	h := newHost(t)
	h.putTool("book", `{}`)
	h.gate.untestable = "it has MCP servers"
	d := h.save(saying("one", someTests, `"appTools": ["book"]`, `"preActions": [{"action": "no/such/action"}]`,
		booking("https://crm.example/api", `{}`, `"credential": "crm"`)))
	val := expect.Must(h.Validate(h.ctx, tenant, desk))
	var paths []string
	for _, p := range val.Errors {
		paths = append(paths, p.Path)
	}
	expect.Equal(t, paths, []string{"preActions[0].action", "tools[0].steps[0].credential", "appTools[0]"})
	expect.Equal(t, val, release.Validation{
		ContentHash: d.ContentHash, Errors: val.Errors, HasTests: true, NotTestable: "it has MCP servers",
		NeedMocks: []release.MockedStep{{Path: "tools[0].steps[0]", Tool: "book", Action: "http"}},
	})
	expect.Error(t, expect.Failure(h.ForcePublish(h.ctx, tenant, request(d), "urgent")), agent.ErrInvalid, paths...)
}

func TestCredentialsAreCheckedBeforeAReleaseServes(t *testing.T) {
	h := newHost(t)
	d := h.save(saying("one", booking("https://crm.example/api", `{}`, `"credential": "crm"`)))
	force := func() error { return expect.Failure(h.ForcePublish(h.ctx, tenant, request(d), "urgent")) }
	expect.Error(t, force(), agent.ErrInvalid, `"crm"`, "does not exist")
	h.vault.Set(tenant, "crm", agent.Credential{Endpoint: "https://other.example"})
	expect.Error(t, force(), agent.ErrInvalid, `"crm"`, "another endpoint")
	h.vault.Set(tenant, "crm", agent.Credential{Endpoint: "https://crm.example"})
	first := expect.Must(h.tryPublish(d))

	h.ship(saying("two"))
	h.vault.Revoke(tenant, "crm")
	expect.Error(t, h.setLive(first), agent.ErrInvalid, `"crm"`, "revoked")
	h.wantAnswer("two")
}

type brokenVault struct{}

func (brokenVault) Credential(context.Context, string, string) (agent.Credential, error) {
	return agent.Credential{}, errors.New("connection refused")
}

func TestAVaultOutageIsNotAFaultOfTheDraft(t *testing.T) {
	h := hostOn(t, stores.Memory(t, nil), brokenVault{})
	d := h.save(saying("one", booking("https://crm.example", `{}`, `"credential": "crm"`)))
	expect.Error(t, expect.Failure(h.Validate(h.ctx, tenant, desk)), agent.ErrUnavailable)
	expect.Error(t, expect.Failure(h.tryPublish(d)), agent.ErrUnavailable)
}

func TestSetLiveRefusesAStaleExpectationAndForeignIDs(t *testing.T) {
	h := newHost(t)
	h.save(saying("zero"))
	save := h.status().Serving
	first, second := h.ship(saying("one")), h.ship(saying("two"))
	set := func(tenant, id, expected string) error {
		return h.SetLive(h.ctx, tenant, release.SetLiveRequest{AgentID: desk, ReleaseID: id, ExpectedLiveReleaseID: expected})
	}
	expect.Error(t, set(tenant, first.ID, ""), agent.ErrConflict, second.ID)
	expect.Error(t, set(tenant, first.ID, first.ID), agent.ErrConflict)
	expect.Error(t, set(tenant, save, second.ID), agent.ErrNotFound)

	expect.Must(h.Save(h.ctx, "other", release.SaveRequest{AgentID: desk, Definition: saying("theirs")}))
	expect.Error(t, set("other", first.ID, ""), agent.ErrNotFound)
	expect.Error(t, expect.Failure(h.Get(h.ctx, "other", desk, first.ID)), agent.ErrNotFound)
	h.wantAnswer("two")
}

func TestAppToolsAreKeptWhileListedAndCheckedOnRollback(t *testing.T) {
	h := newHost(t)
	expect.Error(t, expect.Failure(h.trySave(saying("one", `"appTools": ["sheet"]`))), agent.ErrInvalid, "appTools[0]", "sheet")
	h.putTool("sheet", `{"tab": "A"}`)
	assign := func(agentID string) error {
		return h.do(func(tx *engine.Tx) error { return h.db.Drafts.Assign(tx, owner, agentID, "sheet") })
	}
	expect.Error(t, assign(desk), agent.ErrNotFound)
	first := h.ship(saying("one"))
	expect.OK(assign(desk))
	expect.OK(assign(desk))
	expect.Error(t, h.deleteTool("sheet"), agent.ErrConflict) // the draft lists it

	second := expect.Must(h.tryPublish(expect.Must(h.Draft(h.ctx, tenant, desk))))
	h.putTool("sheet", `{"tab": "B"}`)
	expect.Equal(t, h.status().DraftDiffers, true)
	expect.Equal(t, changes(h, second.ID, release.TheDraft), []string{`appToolSettings.sheet.tab: "A" -> "B"`})

	h.save(saying("one"))
	expect.Error(t, h.deleteTool("sheet"), agent.ErrConflict) // the live release does
	expect.OK(h.setLive(first))
	expect.OK(h.setLive(second))
	expect.Error(t, h.deleteTool("sheet"), agent.ErrConflict)
	expect.OK(h.setLive(first))
	expect.OK(h.deleteTool("sheet"))
	expect.Error(t, h.setLive(second), agent.ErrInvalid, "sheet")
}

func TestBaseVersion(t *testing.T) {
	h := newHost(t)
	save := func(base int64) (release.Draft, error) {
		return h.Save(h.ctx, tenant, release.SaveRequest{AgentID: desk, Definition: saying("one"), BaseVersion: &base})
	}
	expect.Error(t, expect.Failure(save(3)), agent.ErrNotFound)
	expect.Equal(t, expect.Must(save(0)).Version, 1)
	expect.Error(t, expect.Failure(save(0)), agent.ErrConflict)
	current := expect.Must(save(1))
	stale, _ := errors.AsType[*release.StaleError](expect.Failure(save(1)))
	expect.Equal(t, stale.Draft, current)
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
		expect.Error(t, expect.Failure(h.trySave(def)), agent.ErrInvalid, mention)
	}
	expect.Error(t, expect.Failure(h.trySave(&definition.Definition{Instructions: string(make([]byte, 1<<20))})), agent.ErrTooLarge)
	expect.Equal(t, expect.Must(h.Draft(h.ctx, tenant, desk)), before)
}

func TestListsAndAuditTrail(t *testing.T) {
	h := newHost(t)
	first := h.ship(saying("one"))
	h.clock.Advance(time.Hour)
	second := expect.Must(h.ForcePublish(h.ctx, tenant, request(h.save(saying("two"))), "urgent"))
	expect.OK(h.setLive(first))

	page, next, err := h.List(h.ctx, tenant, desk, agent.Page{Limit: 1})
	expect.OK(err)
	rest, next, err := h.List(h.ctx, tenant, desk, agent.Page{Cursor: next})
	expect.OK(err)
	expect.Equal(t, append(page, rest...), []release.Release{second, first})
	expect.Equal(t, next, "")

	events, _, err := h.Audit(h.ctx, tenant, desk, agent.Page{})
	expect.OK(err)
	by, later := release.Actor{Kind: agent.Person, ID: "owner"}, start.Add(time.Hour)
	expect.Equal(t, events, []release.Event{
		{Seq: 5, Kind: release.Activated, At: later, By: by, ReleaseID: first.ID, Activated: true, PreviousReleaseID: second.ID},
		{Seq: 4, Kind: release.Published, At: later, By: by, DraftVersion: 2, ReleaseID: second.ID, Reason: "urgent", Activated: true, PreviousReleaseID: first.ID},
		{Seq: 3, Kind: release.Saved, At: later, By: by, DraftVersion: 2},
		{Seq: 2, Kind: release.Published, At: start, By: by, DraftVersion: 1, ReleaseID: first.ID, Activated: true},
		{Seq: 1, Kind: release.Saved, At: start, By: by, DraftVersion: 1},
	})
	_, _, err = h.List(h.ctx, tenant, "nobody", agent.Page{})
	expect.Error(t, err, agent.ErrNotFound)
}
