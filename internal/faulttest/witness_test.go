//go:build unix

package faulttest

import (
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/turnkeep/turnkeep/agent"
)

// An event is something that happened in a replica. All replicas write theirs
// to one pipe, where short writes are atomic: so events have one order, in
// which a cause comes before its effect, and they survive a SIGKILL.
type event struct {
	Kind    eventKind
	Run     string    // one call of the agent
	Ref     agent.Ref `json:",omitzero"`
	Turn    string    `json:",omitzero"`
	Subject string    `json:",omitzero"`
	At      time.Time `json:",omitzero"`
}

type eventKind int

const (
	started  eventKind = iota // Turn in Ref, At the store's time
	saw                       // the input with the id Subject, At the true time
	stalled                   // between the sends
	asked                     // for the part Subject to be sent
	sent                      // the part Subject has reached the provider
	refused                   // the send that was last asked for
	returned                  // from the agent
)

// An id is a turn's or an input's, which is unique only in its conversation.
type id struct {
	agent.Ref
	ID string
}

// A run is one call of the agent.
type run struct {
	turn  id
	began time.Time

	superseded bool            // a run with a newer lease has started in its conversation
	fenced     map[string]bool // the parts that it asked for after that
	refused    bool
	returned   bool
}

// A sighting is an input's appearance in a run.
type sighting struct {
	turn string
	at   time.Time
}

type reply struct {
	turn id
	part string
}

// A witness is what the outside world saw, whatever the store claims.
type witness struct {
	mu        sync.Mutex
	runs      map[string]*run
	byRef     map[agent.Ref][]*run
	sightings map[id][]sighting
	sends     map[reply]int
	late      []reply // sent by a run that was fenced when it asked
	stalls    []*run
}

func newWitness() *witness {
	return &witness{runs: map[string]*run{}, byRef: map[agent.Ref][]*run{}, sightings: map[id][]sighting{}, sends: map[reply]int{}}
}

func (w *witness) follow(events io.Reader) error {
	for decoder := json.NewDecoder(events); ; {
		var e event
		if err := decoder.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		w.note(e)
	}
}

func (w *witness) note(e event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := w.runs[e.Run]
	switch e.Kind {
	case started:
		// A replica may be frozen before it reports a start, so it is the store's
		// time, not the order of events, that tells whose lease is newer.
		r = &run{turn: id{e.Ref, e.Turn}, began: e.At, fenced: map[string]bool{}}
		for _, other := range w.byRef[e.Ref] {
			other.superseded = other.superseded || other.began.Before(r.began)
			r.superseded = r.superseded || r.began.Before(other.began)
		}
		w.runs[e.Run], w.byRef[e.Ref] = r, append(w.byRef[e.Ref], r)
	case saw:
		input := id{r.turn.Ref, e.Subject}
		w.sightings[input] = append(w.sightings[input], sighting{r.turn.ID, e.At})
	case stalled:
		w.stalls = append(w.stalls, r)
	case asked:
		r.fenced[e.Subject] = r.superseded
	case sent:
		w.sends[reply{r.turn, e.Subject}]++
		if r.fenced[e.Subject] {
			w.late = append(w.late, reply{r.turn, e.Subject})
		}
	case refused:
		r.refused = true
	case returned:
		r.returned = true
	}
}

// sees calls f while no event is being noted.
func (w *witness) sees(f func() bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return f()
}
