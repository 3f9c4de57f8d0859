package celenv

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

const (
	meterName    = "@meter" // no expression can spell it
	bytesPerUnit = 32
	checkEvery   = 256 // units between looks at the clock
)

// A meter holds the variables of one evaluation and counts its cost.
//
// cel-go's own cost limit charges a call after it ran, by the static types of
// its arguments and by their top level only. That lets one replace() or one
// comparison of nested lists exhaust the process, so calls are charged here,
// beforehand.
type meter struct {
	ctx    context.Context
	config *Config
	vars   Vars

	parsed   map[string]ref.Val
	patterns map[string]matcher

	spent, checked int
	deadline       time.Time
	err            error
}

func (m *meter) Parent() interpreter.Activation { return nil }

func (m *meter) ResolveName(name string) (any, bool) {
	if name == meterName {
		return m, true
	}
	v, ok := m.vars[name]
	raw, encoded := v.(json.RawMessage)
	if !encoded {
		return v, ok
	}
	if m.parsed == nil {
		m.parsed = map[string]ref.Val{}
	}
	if m.parsed[name] == nil {
		m.parsed[name] = adapter{}.NativeToValue(raw)
	}
	return m.parsed[name], true
}

func meterOf(frame *interpreter.ExecutionFrame) *meter {
	m, _ := frame.ResolveName(meterName)
	return m.(*meter)
}

// spend adds to the cost and reports whether the evaluation may go on.
func (m *meter) spend(units int) bool {
	m.spent += units
	switch {
	case m.err != nil:
	case m.spent > m.config.MaxCost:
		m.err = fmt.Errorf("%w: it costs more than %d operations", ErrLimit, m.config.MaxCost)
	case m.spent-m.checked < checkEvery:
	case m.ctx.Err() != nil:
		m.err = context.Cause(m.ctx)
	case m.checked == 0:
		m.checked, m.deadline = m.spent, time.Now().Add(m.config.Timeout)
	case time.Until(m.deadline) < 0:
		m.err = fmt.Errorf("%w: it ran for more than %v", ErrLimit, m.config.Timeout)
	default:
		m.checked = m.spent
	}
	return m.err == nil
}

// charge is like spend, but ends the evaluation in the way that cel-go
// provides. An error value would not do: || and exists() carry on after one.
func (m *meter) charge(units int) {
	if !m.spend(units) {
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded})
	}
}

// chargeDeep charges for visiting all of v, which may hold one list many times.
func (m *meter) chargeDeep(v ref.Val) {
	m.charge(1 + length(v)/bytesPerUnit)
	switch v := v.(type) {
	case traits.Mapper:
		for it := v.Iterator(); it.HasNext() == types.True; {
			key := it.Next()
			m.chargeDeep(key)
			m.chargeDeep(v.Get(key))
		}
	case traits.Lister:
		for it := v.Iterator(); it.HasNext() == types.True; {
			m.chargeDeep(it.Next())
		}
	case *types.Optional:
		if v.HasValue() {
			m.chargeDeep(v.GetValue())
		}
	}
}

// length returns the bytes of a string or of bytes, and otherwise 0.
func length(v ref.Val) int {
	switch v := v.(type) {
	case types.String:
		return len(v)
	case types.Bytes:
		return len(v)
	}
	return 0
}

// count returns the items of a list or a map, and otherwise 0.
func count(v ref.Val) int {
	switch v.(type) {
	case traits.Lister, traits.Mapper:
		return int(v.(traits.Sizer).Size().(types.Int))
	}
	return 0
}
