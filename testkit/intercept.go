package testkit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/internal/canon"
	"github.com/turnkeep/turnkeep/testkit/internal/script"
	"github.com/turnkeep/turnkeep/testkit/internal/world"
)

// A treatment is what becomes of a call that no mock answers.
type treatment int

const (
	mocked   treatment = iota // it fails the test
	asItIs                    // it runs: it has no effect but through further calls
	replaced                  // the sandbox's action of that name runs
)

// replaceable says, for each action that the sandbox has its own of, whether it
// belongs to monitors.
var replaceable = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for _, a := range prototypes() {
		names[a.Name] = slices.ContainsFunc(monitorPrototypes(), func(m agent.Action) bool { return m.Name == a.Name })
	}
	return names
})

// treatmentOf goes by the name first, because an agent in Go may hold actions
// that were built on the host's real store.
func treatmentOf(a agent.Action, input json.RawMessage, liveMonitors bool) treatment {
	ofMonitors, ours := replaceable()[a.Name]
	switch {
	case a.Name == action.HTTP || a.Name == action.CreateDocument || a.Name == action.DeleteDocument,
		ofMonitors && !liveMonitors, world.Reassigns(a.Name, input):
		return mocked
	case ours:
		return replaced
	case a.Composite || a.Class == agent.LocalRead:
		return asItIs
	}
	return mocked
}

// A site is where calls of an action are counted, to tell equal steps apart.
type site struct {
	parent *agent.Call
	name   string
}

// intercept records a call and decides what answers it.
func (s *sandbox) intercept(ctx context.Context, c *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	outer := c
	for outer.Parent != nil {
		outer = outer.Parent
	}
	e := &Event{Kind: EventAction, Name: c.Action.Name, Input: plain(c.Input)}
	if e.Name == action.HTTP {
		e.Input = asSent(e.Input)
	}
	if outer.Action.Run != nil && s.subject.isTool(outer.Action) { // a Transport's request has no Run
		if e.Tool = outer.Action.Name; outer == c {
			e.Kind = EventTool
		}
	}
	how := treatmentOf(c.Action, c.Input, s.test.LiveMonitors)
	// A tool that only wraps further calls is no effect itself. It may share its
	// name with one of them, as an ask-first tool does.
	wrapper := e.Kind == EventTool && c.Action.Composite && how == asItIs && e.Name != action.Reply && e.Name != action.SendToContact
	if wrapper && agent.TurnFrom(ctx) == nil {
		return next(ctx) // a monitor's poll, which the agent did not call
	}
	s.mu.Lock()
	if s.add(e); !wrapper {
		s.effects = append(s.effects, e)
	}
	nth := s.calls[site{c.Parent, e.Name}]
	s.calls[site{c.Parent, e.Name}]++
	s.mu.Unlock()

	var answer *script.Answer
	var doubt string
	if !wrapper {
		answer, doubt = s.mock(ctx, e, outer.Input)
	}
	var out json.RawMessage
	var err error
	switch {
	case answer != nil:
		out, err = play(answer)
	case how == asItIs:
		out, err = next(ctx)
	case how == replaced:
		if out, err = s.replace(ctx, c); errors.Is(err, world.ErrForeign) {
			s.breach(s.subject.step(e.Tool, e.Name, nth) + ": " + err.Error())
		}
	default:
		err = errors.New("no mock for " + s.subject.step(e.Tool, e.Name, nth) + doubt)
		s.breach(err.Error())
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if e.Mocked = answer != nil; err != nil {
		e.Error = err.Error()
		if _, asked := errors.AsType[*mockError](err); e.Kind == EventTool && !asked && s.breaches == nil {
			s.toolError = cmp.Or(s.toolError, e.Name+": "+e.Error)
		}
	} else if len(out) > 0 {
		e.Output = plain(out)
	}
	return out, err
}

// plain writes JSON with no needless escapes, so that patterns can be written
// as the text reads.
func plain(value json.RawMessage) string {
	if out, err := canon.JSON(value); err == nil {
		return string(out)
	}
	quoted, _ := json.Marshal(string(value)) // a string always encodes
	return string(quoted)
}

// asSent spells out a request's method, so that a mock or a check on it holds
// however the step wrote it.
func asSent(request string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(request), &fields) != nil || fields == nil {
		return request
	}
	var method string
	_ = json.Unmarshal(fields["method"], &method) // absent means GET
	sent := cmp.Or(strings.ToUpper(method), http.MethodGet)
	if sent == method {
		return request
	}
	fields["method"], _ = json.Marshal(sent) // a string always encodes
	whole, _ := json.Marshal(fields)         // and so does what was decoded
	return plain(whole)
}

// replace runs the sandbox's own action in place of the call's.
func (s *sandbox) replace(ctx context.Context, c *agent.Call) (json.RawMessage, error) {
	if t := agent.TurnFrom(ctx); t != nil {
		// A monitor's id derives from its call's, and reaches the model. A turn's
		// id is random, and would make every replay diverge.
		s.mu.Lock()
		c.ID = fmt.Sprint(s.turns) + strings.TrimPrefix(c.ID, t.ID)
		s.mu.Unlock()
	}
	own := s.actions()
	return own[slices.IndexFunc(own, func(a agent.Action) bool { return a.Name == c.Action.Name })].Run(ctx, c.Input)
}

// generate meters, records and replays the requests to a model.
func (s *sandbox) generate(ctx context.Context, req agent.ModelRequest, next agent.Model) (resp agent.ModelResponse, err error) {
	if err := s.admit(); err != nil {
		return resp, err
	}
	if s.player == nil {
		resp, err = next.Generate(ctx, req)
	} else if resp, err = s.player.Answer(req, s.hideText); err != nil {
		s.halt(&halt{Failed, "the replay diverged: " + err.Error()})
	}
	if err == nil && s.recorder != nil {
		s.recorder.Add(req, resp)
	}
	s.mu.Lock()
	s.usage, s.outage = s.usage.Add(resp.Usage), nil
	if unavailable(err) {
		s.outage = err
	}
	s.mu.Unlock()
	if resp.Usage.Total() > 0 {
		if err := s.meter.spend(ctx, resp.Usage); err != nil {
			s.halt(fmt.Errorf("the tokens could not be counted: %w", err))
		}
	}
	return resp, err
}

// admit ends the conversation unless it may spend tokens.
func (s *sandbox) admit() error {
	if s.ctx.Err() == nil {
		if err := s.meter.admit(s.ctx); err != nil {
			s.halt(err)
		}
	}
	return context.Cause(s.ctx)
}

// unavailable reports whether err kept the agent from answering through no
// fault of its own.
func unavailable(err error) bool {
	if _, asked := errors.AsType[*mockError](err); asked || err == nil {
		return false
	}
	return errors.Is(err, agent.ErrModelOutage) || errors.Is(err, agent.ErrModelRateLimit) ||
		errors.Is(err, agent.ErrModelCredential) || errors.Is(err, context.DeadlineExceeded)
}
