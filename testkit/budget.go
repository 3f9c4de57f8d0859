package testkit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/turnkeep/turnkeep/agent"
)

// A Budget is the host's account of the tokens that tenants may spend on tests.
type Budget interface {
	// Remaining is asked before a run, a test and each request to a model. An
	// error, such as for maintenance, makes the test [CouldNotRun].
	Remaining(ctx context.Context, tenant string) (tokens int64, err error)

	// Spend is told of each answer of a model, on whoever's key it was made and
	// even if its test is then interrupted.
	Spend(ctx context.Context, tenant string, used agent.Usage) error
}

// MemoryBudget is a [Budget] in memory. In the zero value nobody has any tokens.
type MemoryBudget struct {
	mu     sync.Mutex
	tokens map[string]int64
}

// Grant adds to a tenant's tokens.
func (b *MemoryBudget) Grant(tenant string, tokens int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.tokens == nil {
		b.tokens = map[string]int64{}
	}
	b.tokens[tenant] += tokens
}

// Remaining implements [Budget].
func (b *MemoryBudget) Remaining(_ context.Context, tenant string) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tokens[tenant], nil
}

// Spend implements [Budget].
func (b *MemoryBudget) Spend(_ context.Context, tenant string, used agent.Usage) error {
	b.Grant(tenant, -used.Total())
	return nil
}

// A meter stands between a conversation and its tokens. Either error ends the
// conversation: as a [*halt] says, or else as [CouldNotRun].
type meter interface {
	admit(ctx context.Context) error
	spend(ctx context.Context, used agent.Usage) error
}

// A tokenLimit is the meter of a [Runner].
type tokenLimit struct {
	most int64
	used atomic.Int64
}

func (l *tokenLimit) admit(context.Context) error { return within(l.used.Load(), l.most) }

func (l *tokenLimit) spend(_ context.Context, used agent.Usage) error {
	l.used.Add(used.Total())
	return nil
}

func within(used, most int64) error {
	if most > 0 && used >= most {
		return &halt{OutOfBudget, fmt.Sprintf("the run has used %d tokens, and its limit is %d", used, most)}
	}
	return nil
}

// A halt ends a conversation before its script does.
type halt struct {
	status Status
	reason string
}

func (h *halt) Error() string { return h.reason }
