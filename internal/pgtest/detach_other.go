//go:build !unix

package pgtest

import (
	"fmt"
	"os/exec"
)

func detach(*exec.Cmd) error {
	return fmt.Errorf("a throwaway cluster needs a Unix shell, which is %w", ErrNotInstalled)
}
