package monitor

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/internal/schema"
)

// The names of the actions.
const (
	ActionCreate = "actions/monitors/create"
	ActionCancel = "actions/monitors/cancel"
)

// Actions returns [ActionCreate] and [ActionCancel], for the steps of a
// definition. They reach every conversation of the tenant, so give a model
// [Service.ModelTools] instead.
func (s *Service) Actions() []agent.Action {
	return []agent.Action{
		s.createAction(),
		define(ActionCancel, "Cancel a monitor.", agent.Write, cancelSchema,
			func(ctx context.Context, in cancelRequest) (cancelResult, error) { return s.cancelFor(ctx, in.ID, "") }),
	}
}

func (s *Service) createAction() agent.Action {
	a := define(ActionCreate, "Arm a monitor that wakes a conversation later.", agent.Write, createSchema,
		func(ctx context.Context, r request) (Receipt, error) { return s.create(ctx, r, false) })
	a.Unevaluated = []string{"condition"}
	return a
}

// ModelTools returns tools with which a model arms, lists and cancels the
// monitors of its own conversation: remind_later, list_watches, cancel_watch,
// and watch_document and watch_tool if the host has documents and tools.
// What they arm has [Watch.AlwaysWake] unless the model turns it off.
func (s *Service) ModelTools() []agent.Action {
	arming := func(name string, kind Type, description string, parameters json.RawMessage) agent.Action {
		return define(name, description+" Returns at once: tell the contact that you will report back, then end your turn.", agent.Write, parameters,
			func(ctx context.Context, in modelRequest) (Receipt, error) {
				r := in.request
				r.Type, r.Condition, r.AlwaysWake = kind, condition{in.Condition}, in.AlwaysWake == nil || *in.AlwaysWake
				return s.create(ctx, r, true)
			})
	}
	tools := []agent.Action{arming("remind_later", TimeWatch,
		"Be woken in this conversation at a time, within 7 days. Give exactly one of fireAt and delayMinutes.", remindSchema)}
	if s.config.Documents != nil {
		tools = append(tools, arming("watch_document", DocumentWatch,
			"Be woken in this conversation once a document meets a condition.", watchDocumentSchema))
	}
	if s.config.Tools != nil {
		tools = append(tools, arming("watch_tool", ToolWatch,
			"Have one of your read-only tools run every few minutes, and be woken once its answer meets a condition.", watchToolSchema))
	}
	return append(tools,
		define("list_watches", "List the monitors that are armed in this conversation.", agent.Read, object(nil), s.listOwn),
		define("cancel_watch", "Cancel a monitor of this conversation.", agent.Write, cancelSchema,
			func(ctx context.Context, in cancelRequest) (cancelResult, error) {
				ref, err := own(ctx)
				if err != nil {
					return cancelResult{}, err
				}
				return s.cancelFor(ctx, in.ID, ref.Conversation)
			}))
}

// A modelRequest has the condition as plain text, which models get right more often.
type modelRequest struct {
	request
	Condition  string `json:"condition"`
	AlwaysWake *bool  `json:"alwaysWake"`
}

// create arms a monitor for the call that ctx belongs to.
func (s *Service) create(ctx context.Context, r request, byModel bool) (_ Receipt, err error) {
	scope := action.ScopeFrom(ctx)
	w := r.watch(agent.Ref{Tenant: scope.Tenant, Conversation: cmp.Or(r.Conversation, scope.Conversation)})
	from := origin{model: byModel}
	if w.Ref == scope.Ref {
		from.contact = scope.Contact
	}
	if call := agent.CallFrom(ctx); call != nil {
		w.Key = call.ID
	}
	if t := agent.TurnFrom(ctx); t != nil {
		w.AgentID, from.chain = cmp.Or(w.AgentID, t.AgentID), chainOf(t)
	}
	if r.FireAt != "" {
		w.At, err = parseFireAt(r.FireAt, func() (*time.Location, error) { return s.location(ctx, w.Ref) })
		if err != nil {
			return Receipt{}, err
		}
	}
	return s.arm(ctx, w, from)
}

type cancelRequest struct {
	ID string `json:"monitorId"`
}

// A cancelResult tells who won a race between cancelling and firing.
type cancelResult struct {
	ID        string `json:"monitorId"`
	State     State  `json:"monitorState"`
	Cancelled bool   `json:"cancelled"`
}

// cancelFor cancels a monitor of the call's tenant, and of conversation unless that is empty.
func (s *Service) cancelFor(ctx context.Context, id, conversation string) (cancelResult, error) {
	seen, err := s.get(ctx, action.ScopeFrom(ctx).Tenant, id)
	if err != nil {
		return cancelResult{}, err
	}
	if conversation != "" && seen.Conversation != conversation {
		return cancelResult{}, notFound(id)
	}
	monitor, err := s.cancel(ctx, &seen)
	return cancelResult{id, monitor.State, monitor.State == Cancelled}, err
}

// listOwn returns what a model needs to tell its monitors apart. The rest, such
// as the arguments that a step gave to a hidden tool, is not for its eyes.
func (s *Service) listOwn(ctx context.Context, _ struct{}) ([]summary, error) {
	ref, err := own(ctx)
	if err != nil {
		return nil, err
	}
	list := []summary{}
	for w, err := range s.all(ctx, ref, "") {
		if err != nil {
			return nil, err
		}
		if w.State == Armed {
			list = append(list, summary{w.ID, w.Type, w.Note, w.FireAt, w.ArmedAt, w.ExpiresAt})
		}
	}
	slices.SortStableFunc(list, func(a, b summary) int { return a.ArmedAt.Compare(b.ArmedAt) })
	return list, nil
}

type summary struct {
	ID        string    `json:"monitorId"`
	Type      Type      `json:"watchType"`
	Note      string    `json:"note,omitzero"`
	FireAt    time.Time `json:"fireAt,omitzero"`
	ArmedAt   time.Time `json:"armedAtIso"`
	ExpiresAt time.Time `json:"expiresAtIso"`
}

func own(ctx context.Context) (agent.Ref, error) {
	ref := action.ScopeFrom(ctx).Ref
	if ref.Conversation == "" {
		return ref, invalid("this tool works only in a conversation")
	}
	return ref, nil
}

// define makes an idempotent action of f. It checks the input itself, as the
// schema is all that keeps a model to its own conversation.
func define[In, Out any](name, description string, class agent.Class, parameters json.RawMessage, f func(context.Context, In) (Out, error)) agent.Action {
	run := func(ctx context.Context, input json.RawMessage) (json.RawMessage, error) {
		s, err := schema.Compile(parameters)
		if err != nil {
			return nil, err
		}
		if input, err = s.Coerce(input); err != nil {
			return nil, err
		}
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			return nil, invalid("%s", strings.TrimPrefix(err.Error(), "json: "))
		}
		out, err := f(ctx, in)
		if err != nil {
			return nil, err
		}
		return json.Marshal(out)
	}
	return agent.Action{Name: name, Description: description, Schema: parameters, Class: class, Idempotent: true, Run: run}
}
