package loop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
)

// maxCorrections bounds how often a turn sends back an answer that has no calls.
const maxCorrections = 2

// A run is one attempt at a turn.
type run struct {
	cfg     *Config
	turn    *agent.Turn
	tools   toolbox
	keys    keys
	journal journal // what the turn had done when this run began

	situation string
	past      []agent.ModelMessage // earlier turns
	current   []agent.ModelMessage // the input and the steps so far

	failures    map[int]string  // of the last step's calls
	doubtful    map[string]bool // calls whose outcome is unknown
	calls       int
	tokens      int64
	corrections int
}

func (a *Agent) begin(ctx context.Context, t *agent.Turn) (*run, error) {
	r := &run{cfg: &a.cfg, turn: t, keys: keys("loop:" + a.cfg.Name + ":")}
	var err error
	if r.tools, err = a.tools.with(ctx, a.cfg.Sources); err != nil {
		return nil, err
	}
	if r.situation, err = r.describeSituation(ctx); err != nil {
		return nil, err
	}
	history, err := t.History(ctx, a.cfg.HistoryEntries+len(t.Earlier))
	if err != nil {
		return nil, err
	}
	r.journal = index(ctx, t, history)
	r.past = trim(r.rebuild(history), a.cfg.HistoryTokens)
	r.current = r.opening(history)
	// The notes say what was done, and every effect of the loop has a key.
	t.Acknowledge()
	return r, nil
}

func (r *run) loop(ctx context.Context) error {
	for n := 0; ; n++ {
		s, err := r.ask(ctx, n)
		if err != nil {
			return err
		}
		r.tokens += s.Usage.Total()
		r.failures = nil
		if value, ok := r.tools.finalOutput(s); ok {
			return r.cfg.Output.Handle(ctx, r.turn, value)
		}
		switch {
		case len(s.Message.Calls) > 0:
			err = r.act(ctx, n, s)
		case s.Truncated:
			err = r.correct(s, "Your answer was cut off at the length limit and was not sent. Give a shorter one.", "the model's answers are cut off; raise MaxAnswerTokens")
		case r.cfg.Output != nil:
			err = r.correct(s, "That text was not sent. Finish by calling "+OutputTool+".", "the model does not hand in the structured output")
		default:
			return r.say(ctx, n, s.Message.Text)
		}
		if err != nil {
			return err
		}
	}
}

// ask returns the model's nth answer, from the journal if it is there.
func (r *run) ask(ctx context.Context, n int) (s step, err error) {
	note, err := r.turn.Remember(ctx, r.keys.step(n), func(ctx context.Context) (json.RawMessage, error) {
		resp, err := r.generate(ctx, n)
		if err != nil {
			return nil, err
		}
		resp.Message.Role = agent.RoleAssistant
		return json.Marshal(step{resp.Message, resp.Usage, resp.Truncated, r.failures})
	})
	if err != nil {
		return s, err
	}
	err = decode(note, &s)
	return s, err
}

func (r *run) generate(ctx context.Context, n int) (agent.ModelResponse, error) {
	if n >= r.cfg.MaxSteps {
		return agent.ModelResponse{}, fmt.Errorf("%w: the model has answered %d times without finishing (MaxSteps)", agent.ErrLimit, n)
	}
	if r.tokens >= r.cfg.MaxTokens {
		return agent.ModelResponse{}, fmt.Errorf("%w: the turn has used %d tokens of %d (MaxTokens)", agent.ErrLimit, r.tokens, r.cfg.MaxTokens)
	}
	for {
		resp, err := agent.Generate(ctx, r.cfg.Model, agent.ModelRequest{
			Instructions: r.cfg.Instructions,
			Situation:    r.situation,
			Messages:     portable(slices.Concat(r.past, r.current)),
			Tools:        r.tools.specs,
			MaxTokens:    r.cfg.MaxAnswerTokens,
		})
		switch {
		case err != nil && ctx.Err() != nil:
			return resp, context.Cause(ctx)
		case errors.Is(err, agent.ErrTooLarge) && len(r.past) > 0:
			// The budget is an estimate, and the model's window may be smaller.
			r.past = trim(r.past, tokens(r.past...)/2)
		default:
			return resp, err
		}
	}
}

// act settles the calls of step n and adds them to the transcript.
func (r *run) act(ctx context.Context, n int, s step) error {
	if r.calls += len(s.Message.Calls); r.calls > r.cfg.MaxCalls {
		return fmt.Errorf("%w: the model has asked for %d tool calls, want at most %d (MaxCalls)", agent.ErrLimit, r.calls, r.cfg.MaxCalls)
	}
	if r.cfg.Narrate && !s.Truncated {
		if err := r.say(ctx, n, s.Message.Text); err != nil {
			return err
		}
	}
	// Once the model has read a step's results they stand. A call that failed
	// is not in the journal, and might succeed now, behind the model's back.
	results, read := r.recorded(r.turn.ID, n, s, false)
	if !read {
		var err error
		if results, err = r.callAll(ctx, n, s); err != nil {
			return err
		}
	}
	r.failures = map[int]string{}
	for i, result := range results {
		if result.Failed {
			r.failures[i] = result.Text
			r.noteDoubt(s.Message.Calls[i], result)
		}
	}
	r.current = append(append(r.current, s.Message), results...)
	return nil
}

// correct sends an answer back to the model, or gives up for the reason given.
func (r *run) correct(s step, advice, reason string) error {
	if r.corrections++; r.corrections > maxCorrections {
		return fmt.Errorf("%w: %s", agent.ErrLimit, reason)
	}
	if strings.TrimSpace(s.Message.Text) != "" {
		r.current = append(r.current, s.Message)
	}
	r.current = append(r.current, notice(advice))
	return nil
}

// say sends the text of step n. A model that has none stays silent.
func (r *run) say(ctx context.Context, n int, text string) error {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	err := r.turn.Reply(ctx, text, agent.Key(r.keys.reply(n)))
	if errors.Is(err, agent.ErrUnknown) && !agent.Fatal(ctx, err) {
		return nil // the team is told, and a retry could not send it either
	}
	return err
}
