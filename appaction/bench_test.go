package appaction_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/turnkeep/turnkeep/appaction"
)

// BenchmarkCall is our own cost, on the memory store and with an app that answers at once.
func BenchmarkCall(b *testing.B) {
	for _, c := range []struct {
		name string
		spec appaction.Spec
		asks bool
	}{
		{name: "read", spec: appaction.Spec{Action: "find"}},
		{name: "write", spec: appaction.Spec{Confirmation: appaction.ConfirmNone}},
		{name: "summary and write", asks: true},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, appaction.Config{})
			tool := r.create(c.spec)
			b.ReportAllocs()
			for b.Loop() {
				if r.inputs = nil; c.asks {
					r.clock.Advance(4 * time.Second)
					r.call(tool, plateA, asked)
					r.clock.Advance(4 * time.Second)
				}
				r.call(tool, plateA, done)
			}
		})
	}
}

// BenchmarkResult is a whole read, by the size of the app's answer.
func BenchmarkResult(b *testing.B) {
	const item = `{"id":12345,"title":"Brakes squeal when cold","state":"open","owner":{"id":7,"login":"ann"}},`
	for size := 1_000; size <= 10_000_000; size *= 10 {
		b.Run(fmt.Sprint(size/1000, "KB"), func(b *testing.B) {
			r := newRig(b, appaction.Config{})
			tool := r.create(appaction.Spec{Action: "find"})
			r.reply("[" + strings.Repeat(item, size/len(item)) + "{}]")
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				r.inputs = nil
				r.call(tool, plateA, done)
			}
		})
	}
}
