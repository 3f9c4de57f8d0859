package appaction_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/internal/engine"
)

var inChat = agent.Ref{Tenant: tenant, Conversation: "chat"}

// A chat is a conversation through debounce. Its agent calls the tool with each
// of args, and then replies.
type chat struct {
	*rig
	inbox    *debounce.Debouncer
	tool     string
	args     []string
	wrap     agent.Interceptor                        // around the agent's calls
	between  func(context.Context, *agent.Turn) error // after the calls, before the reply
	statuses []appaction.Status
	messages int
}

func newChat(r *rig, channel agent.ChannelKind, tool string) *chat {
	c := &chat{rig: r, tool: tool, args: []string{plateA}}
	c.inbox = must(debounce.New(r.db, debounce.Config{
		Agent: c, Sender: &agenttest.Sender{}, Notify: r.notify, Channel: debounce.Channel{Kind: channel, Window: new(time.Second)},
		Resolve: func(context.Context, agent.Ref) (debounce.Route, error) {
			return debounce.Route{Contact: agent.Contact{Phone: phone}}, nil
		},
	}))(r.t)
	return c
}

func messaging(t *testing.T) *chat {
	r := newRig(t, appaction.Config{})
	return newChat(r, agent.ChannelMessaging, r.create(appaction.Spec{}))
}

func (c *chat) Respond(ctx context.Context, t *agent.Turn) error {
	tools, err := c.ModelTools(ctx, t.Tenant, c.tool)
	if err != nil {
		return err
	}
	if c.wrap != nil {
		ctx = agent.Intercept(ctx, c.wrap)
	}
	for _, args := range c.args {
		out, err := t.Call(ctx, tools[0], json.RawMessage(args))
		if err != nil {
			return err
		}
		c.statuses = append(c.statuses, decode[appaction.Result](c.t, string(out)).Status)
	}
	if between := c.between; between != nil {
		c.between = nil
		if err := between(ctx, t); err != nil {
			return err
		}
	}
	return t.Reply(ctx, "Is that right?")
}

func (c *chat) message(author agent.Author, speaker string) agent.Message {
	c.messages++
	return agent.Message{Tenant: tenant, Conversation: "chat", ID: strconv.Itoa(c.messages), Author: author, Speaker: speaker, Text: "yes"}
}

func (c *chat) receive(author agent.Author, speaker string) error {
	return c.inbox.Receive(context.Background(), c.message(author, speaker))
}

// expect lets time pass and checks what the tool has said meanwhile.
func (c *chat) expect(d time.Duration, want ...appaction.Status) {
	c.t.Helper()
	c.pass(d)
	equal(c.t, c.statuses, want)
	c.statuses = nil
}

func (c *chat) say(speaker string, want ...appaction.Status) {
	c.t.Helper()
	ok(c.t, c.receive(agent.FromContact, speaker))
	c.expect(time.Second, want...)
}

func TestInATurnTheContactsNextMessageConfirms(t *testing.T) {
	onEachStore(t, func(t *testing.T, r *rig) {
		c := newChat(r, agent.ChannelMessaging, r.create(appaction.Spec{}))
		c.args = []string{plateA, plateB, plateA}
		c.say("", asked, asked, wait)
		c.say("", done, done, appaction.StatusDuplicate)
		equal(t, r.sent(), []string{`{"phone":"` + phone + `","plate":"A"}`, `{"phone":"` + phone + `","plate":"B"}`})
		c.args = []string{plateA}
		c.say("", asked)
		c.args = []string{plateB, plateA}
		c.say("", asked, asked) // the first cancelled what the earlier turn had prepared
	})
}

func TestWebChatNeedsTheMessageAndThePause(t *testing.T) {
	for pauseOnly, afterWake := range map[bool]appaction.Status{false: wait, true: done} {
		r := newRig(t, appaction.Config{PauseOnly: pauseOnly})
		c := newChat(r, agent.ChannelWebChat, r.create(appaction.Spec{}))
		c.say("", asked)
		c.say("", wait)
		c.pass(4 * time.Second)
		ok(t, c.inbox.Wake(t.Context(), c.message("", "")))
		c.expect(time.Second, afterWake)
		if !pauseOnly {
			c.say("", done)
		}
	}
}

func TestOnlyTheSameContactsLaterMessageConfirms(t *testing.T) {
	t.Run("not one from before the summary", func(t *testing.T) {
		c := messaging(t)
		c.between = func(context.Context, *agent.Turn) error { return c.receive(agent.FromContact, "") }
		c.say("", asked)
		c.expect(time.Second, wait)
		c.say("", done)
	})
	t.Run("not a wake, a human or automation", func(t *testing.T) {
		c := messaging(t)
		c.say("", asked)
		ok(t, errors.Join(c.receive(agent.FromAutomation, ""), c.receive(agent.FromHuman, ""), c.inbox.Wake(t.Context(), c.message("", ""))))
		c.expect(2*time.Hour, wait)
		c.say("", done)
	})
	t.Run("not another speaker", func(t *testing.T) {
		c := messaging(t)
		c.say("ann", asked)
		c.say("bob", wait)
		c.say("ann", done)
	})
	t.Run("not one of several who may have asked", func(t *testing.T) {
		c := messaging(t)
		ok(t, c.receive(agent.FromContact, "ann"))
		c.say("bob", asked)
		c.say("bob", asked)
		c.say("bob", done)
	})
	t.Run("not if a takeover held the summary", func(t *testing.T) {
		c := messaging(t)
		c.between = func(context.Context, *agent.Turn) error { return c.receive(agent.FromHuman, "") }
		c.say("", asked)
		c.pass(2 * time.Hour)
		c.say("", asked)
		c.say("", done)
	})
	t.Run("even after a long detour", func(t *testing.T) {
		c := messaging(t)
		c.say("", asked)
		c.args = nil
		for range 20 {
			c.say("")
		}
		c.args = []string{plateA}
		c.say("", done)
	})
}

// loseAnswer fails the next call of the tool after it has done its work, as a crash would.
func (c *chat) loseAnswer(then func()) {
	c.wrap = func(ctx context.Context, call *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
		out, err := next(ctx)
		if call.Parent != nil {
			return out, err
		}
		c.wrap = nil
		then()
		return nil, errors.New("interrupted")
	}
}

func TestARetriedTurnNeitherConfirmsItselfNorWritesTwice(t *testing.T) {
	c := messaging(t)
	c.loseAnswer(func() {})
	c.say("")
	c.expect(time.Minute, asked)
	c.loseAnswer(func() {
		c.update(c.tool, appaction.Spec{Name: "edited_meanwhile"})
		c.update(c.tool, appaction.Spec{Name: "shop_book"})
	})
	c.say("")
	c.expect(time.Minute, done)
	equal(t, len(c.sent()), 1)
	c.logged(done)
}

func TestATakeoverHoldsTheWrite(t *testing.T) {
	c := messaging(t)
	c.say("", asked)
	c.wrap = func(ctx context.Context, _ *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
		ok(t, c.receive(agent.FromHuman, ""))
		return next(context.WithoutCancel(ctx))
	}
	c.say("")
	equal(t, c.sent(), nil)
	c.logged()
}

func TestAWriteUnderWayIsRecordedDespiteATakeover(t *testing.T) {
	c := messaging(t)
	c.say("", asked)
	c.answer = func(ctx context.Context, _ appaction.Connection) (json.RawMessage, error) {
		return nil, errors.Join(c.receive(agent.FromHuman, ""), ctx.Err())
	}
	c.say("", done)
	c.logged(done)
}

func TestInATurnTheTeamIsToldOfAnUnknownOnce(t *testing.T) {
	c := messaging(t)
	c.fail(context.DeadlineExceeded)
	c.say("", asked)
	c.say("", unknown)
	c.say("", unknown)
	c.pass(time.Hour)
	equal(t, []any{len(c.sent()), len(c.notices), c.notices[0].Kind}, []any{1, 1, agent.NoticeUnknown})

	// Resolving it where the notice points lifts the refusal too.
	ok(t, c.inbox.ResolveUnknown(owner, inChat, c.notices[0].Subject, false))
	equal(t, c.runs(appaction.RunFilter{Unresolved: true}), nil)
	c.answer = nil
	c.say("", asked)
	c.say("", done)
}

func TestErasingAConversationLeavesNothingOfIt(t *testing.T) {
	onEachStore(t, func(t *testing.T, r *rig) {
		c := newChat(r, agent.ChannelMessaging, r.create(appaction.Spec{}))
		r.pass(2 * day)
		before := r.records()
		c.args = []string{`{"plate":"planted"}`}
		c.say("", asked)
		c.say("", done)
		r.fail(context.DeadlineExceeded)
		direct := onCall
		direct.Ref = inChat
		r.confirmAs(direct, c.tool, plateB, unknown)
		if !slices.ContainsFunc(r.records(), func(s string) bool { return strings.Contains(s, "planted") }) {
			t.Fatal("nothing was planted")
		}
		ok(t, c.inbox.Erase(t.Context(), inChat))
		equal(t, r.records(), before)
	})
}

func TestASandboxAsksForRealAndRunsOnlyMocks(t *testing.T) {
	host, empty := newRig(t, appaction.Config{}), newRig(t, appaction.Config{})
	settings := must(json.Marshal(must(host.Tool(owner, tenant, host.create(appaction.Spec{})))(t).Settings))(t)
	before := host.records()
	var last appaction.Result
	bot := agent.Func(func(ctx context.Context, turn *agent.Turn) error {
		tools := must(host.DefinitionTools(ctx, "", fmt.Appendf(nil, `[{"id":"not stored","settings":%s}]`, settings)))(t)
		last = decode[appaction.Result](t, string(must(turn.Call(ctx, tools[0], json.RawMessage(plateA)))(t)))
		return turn.Reply(ctx, "ok")
	})
	play := func(name string, mock func() (json.RawMessage, error), want ...appaction.Status) {
		t.Helper()
		ctx := agent.Intercept(engine.WithSandbox(t.Context(), empty.db), func(ctx context.Context, c *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
			if c.Action.Name != "apps/shop/book" || mock == nil {
				return next(ctx)
			}
			return mock()
		})
		conversation := &agenttest.Conversation{Ref: agent.Ref{Conversation: name}}
		for _, status := range want {
			ok(t, conversation.Say(ctx, bot, "yes"))
			equal(t, last.Status, status)
		}
	}
	play("mocked", func() (json.RawMessage, error) { return json.RawMessage(`{"id":1,"slot":"noon"}`), nil }, asked, done)
	equal(t, string(last.Data), `{"slot":"noon"}`)
	play("not mocked", nil, asked, appaction.StatusFailed)
	play("timing out", func() (json.RawMessage, error) { return nil, context.DeadlineExceeded }, asked, unknown, unknown)
	equal(t, host.sent(), nil)
	equal(t, host.records(), before)
}
