// Package celenv compiles and evaluates CEL expressions over JSON data, within
// limits that make it safe to let tenants write them.
//
// Besides standard CEL, expressions have the string extensions, optional
// syntax and maps.get(value, 'a.b.c', default). Whole and fractional numbers
// mix freely, as they do in JSON.
package celenv

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
)

// Config declares what expressions may use.
type Config struct {
	Variables []string
	Functions []Function

	MaxLength int           // of an expression, in bytes; 8,192 by default
	MaxCost   int           // of an evaluation, in about one unit per operation; 1,000,000 by default
	Timeout   time.Duration // of an evaluation; 2 s by default
	CacheSize int           // compiled expressions to keep; 1,024 by default
}

// A Function is one that the host adds.
type Function struct {
	Name string // may have dots, as in "geo.distance"
	Args int    // how many it takes

	// Call computes the result. If it is nil, each evaluation supplies a [Func]
	// among its variables, under the function's name.
	Call Func
}

// A Func gets nil, bool, int64, uint64, float64, json.Number, string, []byte,
// time.Time, []any and map[string]any, and returns what [Vars] may hold. It
// must be quick and safe for concurrent use.
type Func func(args []any) (any, error)

// ErrLimit reports an expression that is too long, costly or slow.
var ErrLimit = errors.New("the expression exceeds a limit")

// An Error is a fault in the text of an expression.
type Error struct {
	Line, Column int // from 1
	Message      string
}

func (e *Error) Error() string { return fmt.Sprintf("%d:%d: %s", e.Line, e.Column, e.Message) }

const (
	maxNodes   = 2000
	maxNesting = 100
)

// An Env compiles expressions. It is safe for concurrent use.
type Env struct {
	config   Config
	cel      *cel.Env
	builtins map[string]*functions.Overload // by function name
	hosted   map[string]Func

	mu    sync.RWMutex
	cache map[source]*Program
}

type source struct {
	text string
	url  bool
}

// New returns an environment with the given variables and functions.
func New(c Config) (*Env, error) {
	if c.MaxLength < 0 || c.MaxCost < 0 || c.Timeout < 0 || c.CacheSize < 0 {
		return nil, errors.New("celenv: MaxLength, MaxCost, Timeout and CacheSize must not be negative")
	}
	c.MaxLength, c.MaxCost = cmp.Or(c.MaxLength, 8192), cmp.Or(c.MaxCost, 1_000_000)
	c.Timeout, c.CacheSize = cmp.Or(c.Timeout, 2*time.Second), cmp.Or(c.CacheSize, 1024)
	e := &Env{config: c, hosted: map[string]Func{}, cache: map[source]*Program{}}

	opts := append(mixedArithmetic(),
		cel.CustomTypeAdapter(adapter{}),
		cel.OptionalTypes(),
		ext.Strings(),
		mapsGet(),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		cel.ParserExpressionSizeLimit(c.MaxLength),
		cel.ParserRecursionLimit(maxNesting),
		cel.ExpressionNodeLimit(maxNodes),
	)
	for _, name := range c.Variables {
		opts = append(opts, cel.Variable(name, cel.DynType))
	}
	base, err := cel.NewEnv(opts...)
	if err != nil {
		return nil, fmt.Errorf("celenv: %w", err)
	}
	if e.builtins, err = bindings(base); err != nil {
		return nil, fmt.Errorf("celenv: %w", err)
	}

	opts = []cel.EnvOption{cel.EagerlyValidateDeclarations(true)}
	for _, f := range c.Functions {
		if _, taken := e.hosted[f.Name]; taken || f.Name == "" || f.Args < 0 || base.HasFunction(f.Name) {
			return nil, fmt.Errorf("celenv: function %q needs a name of its own and 0 or more Args", f.Name)
		}
		e.hosted[f.Name] = f.Call
		args := make([]*cel.Type, f.Args)
		for i := range args {
			args[i] = cel.DynType
		}
		// cel-go wants a binding, but the plan replaces every call of it.
		unused := cel.FunctionBinding(func(...ref.Val) ref.Val { return nil })
		opts = append(opts, cel.Function(f.Name, cel.Overload("host_"+f.Name, args, cel.DynType, unused)))
	}
	if e.cel, err = base.Extend(opts...); err != nil {
		return nil, fmt.Errorf("celenv: %w", err)
	}
	return e, nil
}

// Compile checks an expression, or finds it in the cache. It fails with an
// [*Error] or with [ErrLimit].
func (e *Env) Compile(expr string) (*Program, error) { return e.cached(source{text: expr}) }

// CompileURL is like Compile for an expression that joins a URL with +. Quoted
// text and the first operand are taken as they are. Every other operand is
// percent-encoded, so that it cannot change the URL's structure.
func (e *Env) CompileURL(expr string) (*Program, error) {
	return e.cached(source{text: expr, url: true})
}

func (e *Env) cached(src source) (*Program, error) {
	e.mu.RLock()
	p := e.cache[src]
	e.mu.RUnlock()
	if p != nil {
		return p, nil
	}
	p, err := e.compile(src)
	if err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	// Evicting at random needs no bookkeeping on a hit, and unlike evicting the
	// oldest it still hits when a sweep cycles through more than fits.
	for victim := range e.cache {
		if len(e.cache) < e.config.CacheSize {
			break
		}
		delete(e.cache, victim)
	}
	e.cache[src] = p
	return p, nil
}

// bindings returns the implementation of each strict function.
func bindings(env *cel.Env) (map[string]*functions.Overload, error) {
	found := map[string]*functions.Overload{}
	for name, decl := range env.Functions() {
		overloads, err := decl.Bindings()
		if err != nil {
			return nil, err
		}
		for _, o := range overloads {
			if o.Operator == name && !o.NonStrict {
				found[name] = o
			}
		}
	}
	return found, nil
}
