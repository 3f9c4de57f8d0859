// Package contain runs a host's callbacks so that their panics, errors and
// interruptions do no harm.
package contain

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
)

// A PanicError is a panic that was turned into an error.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Panic turns a panic into *err. It must be deferred.
func Panic(err *error) {
	if v := recover(); v != nil {
		*err = &PanicError{v, debug.Stack()}
	}
}

// Call runs f and returns its panic as an error.
func Call(f func() error) (err error) {
	defer Panic(&err)
	return f()
}

// Text returns a callback's error as text that is fit to store: valid UTF-8 of
// bounded length.
func Text(err error) string {
	const limit = 2000
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), limit)], "\uFFFD")
}

// Unanswered reports whether err came in place of another system's answer: a
// timeout, a cancellation or a failure of the network. Even a failure to dial
// counts, since it may be that of a redirect after the request was served.
func Unanswered(err error) bool {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Op != "parse"
	}
	var timeout interface{ Timeout() bool }
	_, inNetwork := errors.AsType[*net.OpError](err)
	return inNetwork || errors.As(err, &timeout) && timeout.Timeout() ||
		slices.ContainsFunc([]error{context.Canceled, io.EOF, io.ErrUnexpectedEOF, syscall.ECONNRESET}, func(cut error) bool { return errors.Is(err, cut) })
}

// Shield returns a context that ends when ctx does, unless the cause is spared.
// It keeps ctx's deadline either way.
func Shield(ctx context.Context, spared error) (_ context.Context, stop func()) {
	shielded, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	relay := func() {
		// A deadline is left to the shielded context, so that it reports one.
		if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, spared) && !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancel(cause)
		}
	}
	relay()
	unhook, release := context.AfterFunc(ctx, relay), func() {}
	if deadline, ok := ctx.Deadline(); ok {
		shielded, release = context.WithDeadline(shielded, deadline)
	}
	return shielded, func() { unhook(); release(); cancel(nil) }
}
