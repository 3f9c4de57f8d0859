package otel

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/semconv/v1.41.0/genaiconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnkeep/turnkeep/agent"
)

// Middleware gives each attempt at a turn a trace: an invoke_agent span, with a
// chat span for each [agent.Generate] and an execute_tool span for each call.
// What a retry finds in its journal does not run, and has no span.
//
// The trace links to the spans that the turn's messages name in their Metadata,
// under the key "traceparent".
func (tel *Telemetry) Middleware(next agent.Agent) agent.Agent {
	return agent.Func(func(ctx context.Context, t *agent.Turn) error {
		late := max(0, t.Now.Sub(t.Due)).Seconds()
		ctx, span := tel.start(ctx, semconv.GenAIOperationNameInvokeAgent, t.AgentID, trace.WithNewRoot(), trace.WithLinks(links(t)...),
			attributes(
				semconv.GenAIAgentID(t.AgentID), semconv.GenAIAgentName(t.AgentID), semconv.GenAIAgentVersion(t.Release),
				semconv.GenAIConversationID(t.Conversation), keyTenant.String(t.Tenant), keyTurn.String(t.ID),
				keyAttempt.Int(t.Attempt), keyMessages.Int(len(t.Fragments)), keyLateness.Float64(late)))
		tel.lateness.Record(ctx, late)

		began, err := time.Now(), errPanic
		defer func() {
			tel.turnDuration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(end(ctx, span, err)...))
		}()
		err = next.Respond(agent.InterceptModel(agent.Intercept(ctx, tel.executeTool), tel.chat), t)
		return err
	})
}

func (tel *Telemetry) executeTool(ctx context.Context, c *agent.Call, next func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	ctx, span := tel.start(ctx, semconv.GenAIOperationNameExecuteTool, c.Action.Name, attributes(
		semconv.GenAIToolName(clip(c.Action.Name)), semconv.GenAIToolType("function"),
		keyClass.String(string(cmp.Or(c.Action.Class, agent.Write)))))

	began, err := time.Now(), errPanic
	defer func() {
		attrs := append(end(ctx, span, err), semconv.GenAIToolName(tel.tools.admit(c.Action.Name)))
		tel.toolDuration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(attrs...))
	}()
	out, err := next(ctx)
	return out, err
}

func (tel *Telemetry) chat(ctx context.Context, req agent.ModelRequest, next agent.Model) (resp agent.ModelResponse, _ error) {
	ctx, span := tel.start(ctx, semconv.GenAIOperationNameChat, req.To.Model, trace.WithSpanKind(trace.SpanKindClient), attributes(
		semconv.GenAIProviderNameKey.String(clip(req.To.Provider)), semconv.GenAIRequestModel(clip(req.To.Model)),
		semconv.GenAIRequestMaxTokens(req.MaxTokens)))
	if t := agent.TurnFrom(ctx); t != nil {
		span.SetAttributes(semconv.GenAIConversationID(t.Conversation))
	}

	began, err := time.Now(), errPanic
	defer func() {
		name := cmp.Or(req.To.Provider, resp.Provider, other)
		span.SetAttributes(answer(name, &resp, err)...)
		outcome := end(ctx, span, err)

		provider := genaiconv.ProviderNameAttr(tel.providers.admit(name))
		model := present(semconv.GenAIRequestModel(tel.models.admit(cmp.Or(req.To.Model, resp.Model))))
		tel.chatDuration.Record(ctx, time.Since(began).Seconds(), genaiconv.OperationNameChat, provider, append(outcome, model...)...)
		if resp.Usage.Total() > 0 { // an answer that was refused is still paid for
			tel.tokens.Record(ctx, resp.Usage.Input, genaiconv.OperationNameChat, provider, genaiconv.TokenTypeInput, model...)
			tel.tokens.Record(ctx, resp.Usage.Output, genaiconv.OperationNameChat, provider, genaiconv.TokenTypeOutput, model...)
		}
	}()
	resp, err = next.Generate(ctx, req)
	return resp, err
}

// answer returns the attributes of a model's response.
func answer(provider string, resp *agent.ModelResponse, err error) []attribute.KeyValue {
	reason := "stop"
	switch {
	case err != nil:
		reason = "error"
	case resp.Truncated:
		reason = "length"
	case len(resp.Message.Calls) > 0:
		reason = "tool_call"
	}
	return present(
		semconv.GenAIProviderNameKey.String(clip(provider)),
		semconv.GenAIResponseModel(clip(resp.Model)),
		semconv.GenAIResponseFinishReasons(reason),
		semconv.GenAIUsageInputTokensKey.Int64(resp.Usage.Input),
		semconv.GenAIUsageOutputTokensKey.Int64(resp.Usage.Output),
		semconv.GenAIUsageCacheReadInputTokensKey.Int64(resp.Usage.Cached),
		semconv.GenAIUsageReasoningOutputTokensKey.Int64(resp.Usage.Reasoning),
	)
}

// start begins a span that is named after its operation and, if it is known, its subject.
func (tel *Telemetry) start(ctx context.Context, operation attribute.KeyValue, subject string, opts ...trace.SpanStartOption) (context.Context, trace.Span) {
	name := strings.TrimSpace(operation.Value.AsString() + " " + clip(subject))
	return tel.tracer.Start(ctx, name, append(opts, trace.WithAttributes(operation))...)
}

func attributes(attrs ...attribute.KeyValue) trace.SpanStartOption {
	return trace.WithAttributes(present(attrs...)...)
}

// present leaves out empty text and counts of zero.
func present(attrs ...attribute.KeyValue) []attribute.KeyValue {
	return slices.DeleteFunc(attrs, func(a attribute.KeyValue) bool {
		return a.Value == attribute.StringValue("") || a.Value == attribute.Int64Value(0)
	})
}

// links leads from a turn to the requests that brought its messages.
func links(t *agent.Turn) (links []trace.Link) {
	for _, m := range t.Fragments {
		ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(m.Metadata))
		if link := trace.LinkFromContext(ctx); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	return links
}
