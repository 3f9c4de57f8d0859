package admin

import (
	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
)

var (
	readDraft    = access{scopes: []string{agent.ScopeRead, agent.ScopeWrite, agent.ScopeAdmin}, anyOne: true}
	writeDraft   = access{scopes: []string{agent.ScopeWrite, agent.ScopeAdmin}, anyOne: true}
	ship         = access{scopes: []string{agent.ScopeAdmin}, noAutomation: true}
	readReleases = access{scopes: []string{agent.ScopeRead}, adminOverMCP: true}

	readActions = access{scopes: []string{appaction.ScopeReadActions}}
	readTools   = access{scopes: []string{appaction.ScopeReadTools}}
	editTools   = access{scopes: []string{appaction.ScopeWriteTools, appaction.ScopeWriteActions}}
	settleRun   = access{scopes: editTools.scopes, noAutomation: true}

	// Monitors and conversations have no scopes in Go, where the host is the caller.
	readData  = access{scopes: []string{agent.ScopeRead}}
	writeData = access{scopes: []string{agent.ScopeWrite}}
	settle    = access{scopes: writeData.scopes, noAutomation: true}
	erase     = access{scopes: []string{agent.ScopeErase}, noAutomation: true}
)

// table lists the operations of the features that are on. A method's signature
// gives the operation its request and response types.
func table(rt *turnkeep.Runtime, cfg Config) (all []*operation) {
	add := func(group string, on bool, operations ...*operation) {
		for _, op := range operations {
			if op.group = group; on {
				all = append(all, op)
			}
		}
	}
	r, t, a, m, c := releases{rt.Releases}, tests{rt.Tests}, apps{rt.Apps}, monitors{rt}, conversations{rt, cfg.Erase}

	add("Releases", rt.Releases != nil,
		define("saveDraft", r.save, writeDraft, alters, "Replace an agent's draft, or create the agent. Until its first release, contacts get the draft."),
		define("getDraft", r.draft, readDraft, reads, "Get an agent's draft. Header values are masked, and saving a mask back keeps the value."),
		define("validateDraft", r.validate, ship, reads, "Check the draft, and get the contentHash to publish it by and the steps that need mocks."),
		define("publish", r.publish, ship, alters, "Make the draft the next release. If it has tests, a full run of this content must have passed."),
		define("forcePublish", r.force, ship, alters, "Publish without a passing test run. The release keeps the reason."),
		define("setLiveRelease", r.setLive, ship, alters, "Have any release answer from the next turn on, as in a rollback. The draft stays as it is."),
		define("listReleases", r.list, readReleases, reads, "List an agent's releases, newest first, and say which is live."),
		define("getRelease", r.get, readReleases, reads, "Get a release with its definition. Header values are masked."),
		define("getReleaseStatus", r.status, readReleases, reads, "Say what is live and whether the draft differs from it."),
		define("compareReleases", r.compare, readReleases, reads, "List the fields in which two releases, or one and the draft, differ."),
		define("listAuditEvents", r.audit, readReleases, reads, "List who saved, published and activated an agent, newest first."),
	)
	add("Tests", rt.Tests != nil,
		define("testDraft", t.start, ship, adds, "Queue a run of the draft's tests in a sandbox. Poll getTestRun for the verdict."),
		define("getTestRun", t.get, readReleases, reads, "Get a test run with the transcripts and checks of the tests that have ended."),
		define("listTestRuns", t.list, readReleases, reads, "List an agent's test runs, newest first, without transcripts."),
		define("cancelTestRun", t.cancel, ship, alters, "Stop a test run. One that has ended is returned as it is."),
	)
	add("Apps", rt.Apps != nil,
		define("listApps", a.list, readActions, reads, "List the apps that can be connected."),
		define("listAppActions", a.actions, readActions, reads, "List or search the actions that can become tools."),
		define("getAppAction", a.action, readActions, reads, "Get an action with its fields and their suggested settings."),
		define("createConnection", a.connect, editTools, adds, "Record an account in an app. Its secret stays with the host."),
		define("getConnection", a.connection, readActions, reads, "Get a connection."),
		define("listConnections", a.connections, readActions, reads, "List the connections."),
		define("renewConnection", a.renew, editTools, alters, "Say that a connection has a working credential again."),
		define("expireConnection", a.expire, editTools, alters, "Stop a connection's tools until it is renewed."),
		define("deleteConnection", a.disconnect, editTools, alters, "Delete a connection that no tool uses."),
		define("createAppTool", a.createTool, editTools, adds, "Make a tool of an action on a connection. Give only the fields that differ from the suggestions."),
		define("getAppTool", a.tool, readTools, reads, "Get an app tool with its settings and its state."),
		define("listAppTools", a.tools, readTools, reads, "List the app tools."),
		define("updateAppTool", a.updateTool, editTools, alters, "Change an app tool. The connection and the off switch apply at once, the rest when an agent is published."),
		define("previewAppTool", a.preview, readTools, reads, "Show what the model gets of a tool and what is hidden from it, also with settings that are not saved."),
		define("tryAppTool", a.try, editTools, alters, "Run a tool once, also with settings that are not saved. A read really runs; a write is a dry run by default."),
		define("deleteAppTool", a.deleteTool, editTools, alters, "Delete an app tool that no draft or live release lists."),
		define("listAppToolRuns", a.runs, readTools, reads, "List real executions of app tools, newest first."),
		define("resolveAppToolRun", a.resolve, settleRun, alters, "Record whether a run with an unknown outcome happened. Nothing runs again."),
	)
	add("Monitors", true,
		define("listMonitors", m.list, readData, reads, "List monitors. A filtered page may be short without being the last."),
		define("getMonitor", m.get, readData, reads, "Get a monitor."),
		define("cancelMonitor", m.cancel, writeData, alters, "End an armed monitor without a wake. If it has ended in another way, the conflict says how."),
	)
	add("Conversations", true,
		define("listConversations", c.list, readData, reads, "List all conversations, or those that are paused, have a failed turn or have an unknown outcome."),
		define("getConversation", c.state, readData, reads, "Get a conversation's pending input, pause, failed turns and unknown outcomes."),
		define("getHistory", c.history, readData, reads, "List a conversation's messages, events and calls, newest first. Each input has its fate."),
		define("getMessageFate", c.fate, readData, reads, "Say which turn and release answered a message, or why it got no reply."),
		define("pauseConversation", c.pause, writeData, alters, "Silence the agent in a conversation. A longer pause that is running stays."),
		define("resumeConversation", c.resume, writeData, alters, "End a conversation's pause."),
		define("setReplyDelay", c.setReplyDelay, writeData, alters, "Set or clear how long the agent waits for silence in a conversation."),
		define("requeueTurn", c.requeue, writeData, alters, "Give a failed turn new attempts. Nothing that it did is repeated."),
		define("resolveUnknown", c.resolve, settle, alters, "Record whether a send or a write with an unknown outcome happened. Nothing runs again."),
		define("eraseConversation", c.erase, erase, alters, "Remove a conversation for good, with its monitors, prepared changes and app tool runs."),
		define("eraseTenant", c.eraseTenant, erase, alters, "Remove everything of the caller's tenant for good: conversations, agents, releases, tools and monitors."),
	)
	return all
}
