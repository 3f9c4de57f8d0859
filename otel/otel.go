// Package otel reports turns to OpenTelemetry: spans by the semantic conventions
// for generative AI, and metrics of backlog, lateness, fates and tokens.
//
// Put [Telemetry.Middleware] and [Telemetry.OnFate] in the Config of package
// turnkeep or debounce, and give the result to [Telemetry.ObserveBacklog].
//
// Nothing that is reported holds a message's text, a tool's input or output, or
// an error's text. Spans name the tenant and the conversation; metrics name
// neither, and have a bounded number of series.
package otel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0" // the last that has the GenAI names
	"go.opentelemetry.io/otel/semconv/v1.41.0/genaiconv"
	"go.opentelemetry.io/otel/trace"

	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store"
)

const scope = "github.com/turnkeep/turnkeep/otel"

// The attributes that the conventions lack.
const (
	keyTenant   = attribute.Key("turnkeep.tenant")
	keyTurn     = attribute.Key("turnkeep.turn.id")
	keyAttempt  = attribute.Key("turnkeep.turn.attempt")
	keyMessages = attribute.Key("turnkeep.turn.messages")
	keyLateness = attribute.Key("turnkeep.turn.lateness")
	keyHeld     = attribute.Key("turnkeep.held")
	keyClass    = attribute.Key("turnkeep.tool.class")
	keyFate     = attribute.Key("turnkeep.fate")
	keyReason   = attribute.Key("turnkeep.fate.reason")
	keyQueue    = attribute.Key("turnkeep.queue")
)

// The first two are what the conventions advise.
var (
	durationBuckets = metric.WithExplicitBucketBoundaries(.01, .02, .04, .08, .16, .32, .64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92)
	tokenBuckets    = metric.WithExplicitBucketBoundaries(1, 4, 16, 64, 256, 1<<10, 1<<12, 1<<14, 1<<16, 1<<18, 1<<20, 1<<22, 1<<24, 1<<26)
	latenessBuckets = metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 1800)
)

// Config says where telemetry goes. A nil provider means the global one.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// Telemetry has the hooks that report. It is safe for concurrent use.
type Telemetry struct {
	tracer trace.Tracer
	meter  metric.Meter

	turnDuration, toolDuration, lateness metric.Float64Histogram

	chatDuration genaiconv.ClientOperationDuration
	tokens       genaiconv.ClientTokenUsage
	messages     metric.Int64Counter
	backlog      metric.Int64ObservableGauge
	backlogAge   metric.Float64ObservableGauge

	providers, models, tools, reasons vocabulary
}

// New creates the instruments. It starts nothing.
func New(cfg Config) (*Telemetry, error) {
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	m := cfg.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL))
	tel := &Telemetry{meter: m, tracer: cfg.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL))}
	seconds, about := metric.WithUnit("s"), metric.WithDescription

	var errs [8]error
	tel.chatDuration, errs[0] = genaiconv.NewClientOperationDuration(m, durationBuckets)
	tel.tokens, errs[1] = genaiconv.NewClientTokenUsage(m, tokenBuckets)
	tel.turnDuration, errs[2] = m.Float64Histogram("turnkeep.turn.duration", seconds, durationBuckets, about("Length of an attempt at a turn."))
	tel.toolDuration, errs[3] = m.Float64Histogram("turnkeep.tool.duration", seconds, durationBuckets, about("Length of a call of a tool or a step."))
	tel.lateness, errs[4] = m.Float64Histogram("turnkeep.turn.lateness", seconds, latenessBuckets, about("Time from when an attempt could begin until it did."))
	tel.messages, errs[5] = m.Int64Counter("turnkeep.messages", metric.WithUnit("{message}"), about("Messages and events that reached a fate."))
	tel.backlog, errs[6] = m.Int64ObservableGauge("turnkeep.backlog", metric.WithUnit("{job}"), about("Work that is due and that no replica has begun."))
	tel.backlogAge, errs[7] = m.Float64ObservableGauge("turnkeep.backlog.age", seconds, about("How long the oldest work in the backlog has been due."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("otel: creating the instruments: %w", err)
	}
	return tel, nil
}

// OnFate counts messages by the fate that they reach. It fits [debounce.Config].
func (tel *Telemetry) OnFate(c debounce.FateChange) {
	attrs := []attribute.KeyValue{keyFate.String(string(c.To.State))}
	if c.To.State == debounce.Ignored { // the reason of a failure is an error's text
		attrs = append(attrs, keyReason.String(tel.reasons.admit(c.To.Reason)))
	}
	tel.messages.Add(context.Background(), int64(c.Messages), metric.WithAttributes(attrs...))
}

// A Backlogger is a turnkeep.Runtime or a [debounce.Debouncer].
type Backlogger interface {
	Backlog(context.Context) (map[string]store.Backlog, error)
}

// backlogTimeout keeps a store that hangs from using up a collection's time.
const backlogTimeout = 3 * time.Second

// ObserveBacklog reads the backlog from the store at each collection, until the
// registration is undone or the provider shuts down. Every replica reports the
// whole of it: take their maximum, not their sum.
//
// While the store cannot be read, the gauges are absent and the error goes to
// OpenTelemetry's error handler.
func (tel *Telemetry) ObserveBacklog(of Backlogger) (metric.Registration, error) {
	return tel.meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, backlogTimeout)
		defer cancel()
		queues, err := of.Backlog(ctx)
		if err != nil {
			// Returning it could cost the export of every other metric.
			otel.Handle(fmt.Errorf("turnkeep: reading the backlog: %w", err))
		}
		for name, b := range queues {
			queue := metric.WithAttributes(keyQueue.String(name))
			o.ObserveInt64(tel.backlog, int64(b.Due), queue)
			o.ObserveFloat64(tel.backlogAge, b.Age.Seconds(), queue)
		}
		return nil
	}, tel.backlog, tel.backlogAge)
}
