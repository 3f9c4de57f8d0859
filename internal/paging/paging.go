// Package paging gives every list the same page sizes.
package paging

import (
	"cmp"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
)

const defaultLimit, maxLimit = 50, 500

// Limit returns how many items a page may have, or refuses the number that it asks for.
func Limit(page agent.Page) (int, error) {
	if page.Limit < 0 || page.Limit > maxLimit {
		return 0, fmt.Errorf("%w: limit is %d, want 1 to %d", agent.ErrInvalid, page.Limit, maxLimit)
	}
	return cmp.Or(page.Limit, defaultLimit), nil
}
