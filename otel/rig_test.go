package otel_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/clock"
	"github.com/turnkeep/turnkeep/internal/expect"
	"github.com/turnkeep/turnkeep/internal/stores"
	"github.com/turnkeep/turnkeep/otel"
	"github.com/turnkeep/turnkeep/store"
)

func TestMain(m *testing.M) { stores.Main(m) }

// private is in every message, tool input, result and error of these tests.
const private = "4111-1111"

// A replica is a runtime whose telemetry stays in memory.
type replica struct {
	*turnkeep.Runtime
	t      *testing.T
	clock  *clock.Manual
	spans  *tracetest.InMemoryExporter
	reader *sdkmetric.ManualReader
}

func newClock() *clock.Manual { return clock.NewManual(time.Date(2027, 3, 1, 9, 0, 0, 0, time.UTC)) }

func newReplica(t *testing.T, cfg turnkeep.Config) *replica {
	c := newClock()
	return replicaOn(t, stores.Memory(t, c), c, cfg)
}

func replicaOn(t *testing.T, s store.Store, c *clock.Manual, cfg turnkeep.Config) *replica {
	r := &replica{t: t, clock: c, spans: tracetest.NewInMemoryExporter(), reader: sdkmetric.NewManualReader()}
	tel := expect.Must(otel.New(otel.Config{
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.spans)),
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)),
	}))
	cfg.AgentID, cfg.Middleware, cfg.OnFate, cfg.Logger = "desk", tel.Middleware, tel.OnFate, slog.New(slog.DiscardHandler)
	if cfg.Agent != nil || cfg.Definitions != nil {
		cfg.Sender = new(agenttest.Sender)
	}
	r.Runtime = expect.Must(turnkeep.New(s, cfg))
	expect.Must(tel.ObserveBacklog(r.Runtime))
	t.Cleanup(func() {
		if all := fmt.Sprintf("%+v %v", r.spans.GetSpans(), r.metrics("")); strings.Contains(all, private) {
			t.Errorf("the telemetry holds private text: %s", all)
		}
	})
	return r
}

func (r *replica) receive(conversation string, from agent.Author) {
	expect.OK(r.Receive(r.t.Context(), agent.Message{Tenant: "acme", Conversation: conversation, Author: from, Text: "card " + private}))
}

func (r *replica) play(d time.Duration) { expect.OK(r.clock.Play(r.t.Context(), d, r.RunDue)) }

// metrics returns the series whose names start with prefix. A histogram has a
// count, and a sum unless it is of real time.
func (r *replica) metrics(prefix string) map[string]float64 {
	var rm metricdata.ResourceMetrics
	expect.OK(r.reader.Collect(context.Background(), &rm))
	series := map[string]float64{}
	for _, scope := range rm.ScopeMetrics {
		for _, m := range scope.Metrics {
			add := func(suffix string, attrs attribute.Set, v float64) {
				if name := m.Name + suffix + "{" + attrs.Encoded(attribute.DefaultEncoder()) + "}"; strings.HasPrefix(name, prefix) {
					series[name] = v
				}
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, p := range data.DataPoints {
					add("", p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[int64]:
				for _, p := range data.DataPoints {
					add("", p.Attributes, float64(p.Value))
				}
			case metricdata.Gauge[float64]:
				for _, p := range data.DataPoints {
					add("", p.Attributes, p.Value)
				}
			case metricdata.Histogram[int64]:
				for _, p := range data.DataPoints {
					add(":sum", p.Attributes, float64(p.Sum))
				}
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					if add(":count", p.Attributes, float64(p.Count)); !strings.HasSuffix(m.Name, "duration") {
						add(":sum", p.Attributes, p.Sum)
					}
				}
			}
		}
	}
	return series
}

func attributesOf(s tracetest.SpanStub) map[string]string {
	attrs := map[string]string{}
	for _, a := range s.Attributes {
		attrs[string(a.Key)] = a.Value.String()
	}
	return attrs
}
