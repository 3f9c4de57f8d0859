package debounce

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/contain"
)

const resolveTimeout = 30 * time.Second

// resolve asks the host about a conversation and fills in the configured defaults.
func (d *Debouncer) resolve(ctx context.Context, ref agent.Ref) (r Route, err error) {
	if d.cfg.Resolve != nil {
		ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
		defer cancel()
		err = contain.Call(func() (err error) {
			if r, err = d.cfg.Resolve(ctx, ref); err != nil {
				return err
			}
			return r.Channel.validate()
		})
		if err != nil {
			return Route{}, fmt.Errorf("resolving the conversation: %w", err)
		}
	}
	if r.Agent == nil {
		r.Agent = d.cfg.Agent
	}
	r.AgentID = cmp.Or(r.AgentID, d.cfg.AgentID)
	r.Channel = Channel{
		Kind:   cmp.Or(r.Channel.Kind, d.cfg.Channel.Kind, agent.ChannelMessaging),
		Window: cmp.Or(r.Channel.Window, d.cfg.Channel.Window),
		Pause:  cmp.Or(r.Channel.Pause, d.cfg.Channel.Pause),
	}
	return r, nil
}

// window returns the channel's window, unless the conversation overrides it.
func (c Channel) window(override *time.Duration) time.Duration {
	if w := cmp.Or(override, c.Window); w != nil {
		return *w
	}
	if c.Kind == agent.ChannelEmail {
		return 0
	}
	return defaultWindow
}
