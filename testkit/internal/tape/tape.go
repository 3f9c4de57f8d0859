// Package tape keeps the model exchanges of one conversation and plays them back.
package tape

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/canon"
)

// A Tape is one conversation's exchanges, in the order of their answers.
type Tape struct {
	Clock     time.Time  `json:"clock"` // at which the conversation began
	Exchanges []Exchange `json:"exchanges"`
}

// An Exchange is a request and its answer. The request is the first Kept lines
// of the one before, followed by Lines, so a tape grows as its conversation does.
type Exchange struct {
	Kept     int                 `json:"kept"`
	Lines    []string            `json:"lines"`
	Response agent.ModelResponse `json:"response"`
}

// lines writes out all of a request that can change the answer.
func lines(req agent.ModelRequest) []string {
	out := make([]string, 0, 2+len(req.Tools)+len(req.Messages))
	add := func(label, text string) { out = append(out, strings.ToValidUTF8(label+": "+text, "\uFFFD")) }
	add("instructions", req.Instructions)
	for _, tool := range req.Tools {
		schema, _ := canon.JSON(tool.Schema) // one that is not JSON is the provider's to refuse
		add("tool "+tool.Name, tool.Description+" "+string(schema))
	}
	for _, m := range req.Messages {
		text := m.Text
		for _, call := range m.Calls {
			text += " calls " + call.Name + call.Arguments
		}
		if m.Role == agent.RoleTool {
			add("result", text)
		} else {
			add(string(m.Role), text)
		}
	}
	add("situation", req.Situation)
	return out
}

// shared returns the length of the prefix that a and b have in common.
func shared[E comparable](a, b []E) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// A Recorder fills a tape. It is safe for concurrent use.
type Recorder struct {
	mu        sync.Mutex
	last      []string
	exchanges []Exchange
}

// Add records an exchange.
func (r *Recorder) Add(req agent.ModelRequest, resp agent.ModelResponse) {
	request := lines(req)
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := shared(r.last, request)
	r.exchanges = append(r.exchanges, Exchange{kept, slices.Clone(request[kept:]), resp})
	r.last = request
}

// Tape returns what was recorded.
func (r *Recorder) Tape(clock time.Time) Tape {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Tape{clock, slices.Clip(r.exchanges)}
}

// A Player answers requests from a tape. It is safe for concurrent use.
type Player struct {
	mu     sync.Mutex
	unused []recorded
}

type recorded struct {
	number   int
	request  []string
	response agent.ModelResponse
}

// Play returns a player at the start of the tape.
func (t Tape) Play() *Player {
	var p Player
	var request []string
	for i, e := range t.Exchanges {
		request = slices.Concat(request[:max(0, min(e.Kept, len(request)))], e.Lines)
		p.unused = append(p.unused, recorded{i + 1, request, e.Response})
	}
	return &p
}

// Answer returns the response to the first unused request that equals req, so
// requests that an agent makes at once may come in any order. If there is none
// it says how req differs from the next one, quoting both through hide.
func (p *Player) Answer(req agent.ModelRequest, hide func(string) string) (agent.ModelResponse, error) {
	request := lines(req)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unused) == 0 {
		return agent.ModelResponse{}, errors.New("the agent made more model requests than the recording has")
	}
	if i := slices.IndexFunc(p.unused, func(r recorded) bool { return slices.Equal(r.request, request) }); i >= 0 {
		response := p.unused[i].response
		p.unused = slices.Delete(p.unused, i, i+1)
		return response, nil
	}
	next := p.unused[0]
	n := shared(next.request, request)
	was, is := hide(lineAt(next.request, n)), hide(lineAt(request, n))
	if was == is {
		return agent.ModelResponse{}, fmt.Errorf("model request %d differs from the recording in a hidden value of %q", next.number, excerpt(is, 0))
	}
	at := shared([]byte(was), []byte(is))
	return agent.ModelResponse{}, fmt.Errorf("model request %d differs from the recording\nrecorded: %s\nnow:      %s", next.number, excerpt(was, at), excerpt(is, at))
}

// Finish fails if the tape has exchanges left.
func (p *Player) Finish() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unused) > 0 {
		return fmt.Errorf("the agent never made model request %d of the recording", p.unused[0].number)
	}
	return nil
}

func lineAt(request []string, n int) string {
	if n < len(request) {
		return request[n]
	}
	return "(nothing)"
}

// excerpt returns a line's label and its text around a position.
func excerpt(line string, at int) string {
	const before, after = 60, 120
	label, _, _ := strings.Cut(line, ": ")
	start, end := at-before, min(at+after, len(line))
	for end < len(line) && !utf8.RuneStart(line[end]) {
		end++
	}
	if end < len(line) {
		line = line[:end] + "…"
	}
	if start > len(label)+len(": ") {
		line = label + ": …" + strings.ToValidUTF8(line[start:], "")
	}
	return line
}
