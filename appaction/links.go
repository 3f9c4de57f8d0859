package appaction

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
)

// releaseLink is what package release sees of tools.
type releaseLink struct{}

func (releaseLink) Copy(tx *engine.Tx, id string) (engine.ToolCopy, error) {
	t, err := getTool(tx, tx.Get, id)
	return engine.ToolCopy{ID: id, Name: t.Name, Connection: t.Connection, Settings: t.Settings}, err
}

// Check needs only the tool: the connection that it has now cannot be deleted.
func (releaseLink) Check(tx *engine.Tx, tool engine.ToolCopy) error {
	_, err := getTool(tx, tx.Get, tool.ID)
	if !errors.Is(err, agent.ErrNotFound) {
		return err
	}
	gone := fmt.Sprintf("the app tool %s (%s) was deleted", cmp.Or(tool.Name, tool.ID), tool.ID)
	if tool.Connection != "" && !tx.Get(connectionKey(tx.Tenant, tool.Connection), nil) {
		gone += fmt.Sprintf(", and so was its connection %q", tool.Connection)
	}
	return fmt.Errorf("%w: %s", agent.ErrNotFound, gone)
}
