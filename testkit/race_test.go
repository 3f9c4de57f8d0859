//go:build race

package testkit_test

const raceDetector = true
