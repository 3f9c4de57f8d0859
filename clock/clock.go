// Package clock is the source of time for stores: the real one, or a manual
// one that tests and replays move by hand.
package clock

import "time"

// A Clock tells the time and runs timers. It is safe for concurrent use.
type Clock interface {
	Now() time.Time

	// At calls f once the clock has reached t, which may be at once. f must
	// not block. The deadline is absolute so that a clock which moves between
	// Now and At cannot make a timer late. stop reports whether it prevented
	// the call.
	At(t time.Time, f func()) (stop func() bool)
}

// Real is the system's clock.
type Real struct{}

// Now returns [time.Now].
func (Real) Now() time.Time { return time.Now() }

// At implements [Clock].
func (Real) At(t time.Time, f func()) (stop func() bool) {
	return time.AfterFunc(time.Until(t), f).Stop
}
