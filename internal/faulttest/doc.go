// Package faulttest runs turnkeep as three real processes, harms them and their
// database under load, and checks that nothing was lost or doubled.
//
// By default it runs a short form. TURNKEEP_FAULT_MESSAGES sets the least number
// of messages, and with it the number of faults; TURNKEEP_FAULT_SEED sets the
// seed of the faults' order, victims and timing. The long form is
//
//	TURNKEEP_FAULT_MESSAGES=100000 go test -v -timeout 1h ./internal/faulttest
package faulttest
