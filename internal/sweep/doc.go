// Package sweep times every public entry point of a runtime with all features
// on, on every store, at a usual size and at ten times that:
//
//	go test ./internal/sweep -run '^$' -bench . -benchtime 7x -timeout 30m -table /tmp/sweep.md
//
// Give -benchtime a count: most cases prepare more than they time. Size scales
// both what is stored and what each call is given; sizes_test.go has the figures.
// Inputs are random, and -seed draws others. Models are scripted, and the clock
// is manual.
package sweep
