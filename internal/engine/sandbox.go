package engine

import "context"

type sandboxKey struct{}

// WithSandbox returns a context that belongs to a test whose records live in db.
func WithSandbox(ctx context.Context, db *DB) context.Context {
	return context.WithValue(ctx, sandboxKey{}, db)
}

// Sandbox returns the DB of the test that ctx belongs to, or nil. An action that
// tests run for real writes there, whichever store it was built on.
func Sandbox(ctx context.Context) *DB {
	db, _ := ctx.Value(sandboxKey{}).(*DB)
	return db
}
