package testkit

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/testkit/internal/tape"
)

// A Recording holds what a model was asked and answered in each test, so that
// the suite can run again without the model. It hides nothing of that, but it
// has no key and no HTTP request. The zero value is empty. It is safe for
// concurrent use.
type Recording struct {
	mu    sync.Mutex
	tapes map[string][]tape.Tape // by test and repetition
}

const recordingFormat = 1

type recordingFile struct {
	Format int                    `json:"format"`
	Tests  map[string][]tape.Tape `json:"tests"`
}

// LoadRecording reads a file that [Recording.Save] wrote.
func LoadRecording(path string) (*Recording, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file recordingFile
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, fmt.Errorf("%w: %s is not a recording: %w", agent.ErrInvalid, path, err)
	}
	if file.Format != recordingFormat {
		return nil, fmt.Errorf("%w: %s has the recording format %d, want %d; record it again", agent.ErrInvalid, path, file.Format, recordingFormat)
	}
	return &Recording{tapes: file.Tests}, nil
}

// Save writes the recording as JSON that suits version control.
func (r *Recording) Save(path string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	data, err := json.MarshalIndent(recordingFile{recordingFormat, r.tapes}, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

func (r *Recording) get(test string, repetition int) (tape.Tape, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if tapes := r.tapes[test]; repetition < len(tapes) {
		return tapes[repetition], true
	}
	return tape.Tape{}, false
}

func (r *Recording) put(test string, tapes []tape.Tape) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tapes == nil {
		r.tapes = map[string][]tape.Tape{}
	}
	r.tapes[test] = tapes
}
