// Package formattest shows that today's code carries on from the databases that
// earlier releases wrote.
//
// Each file in testdata is an SQLite database as SQL text, written through the
// public API with records of every feature. A release adds its own:
//
//	go test ./internal/formattest -dump v0.2
//
// The file of a published release never changes. If it fails, mend the code.
package formattest
