package admin

import (
	"context"

	"github.com/turnkeep/turnkeep"
	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/monitor"
)

type monitors struct{ rt *turnkeep.Runtime }

type monitorRef struct {
	MonitorID string `json:"monitorId"`
}

type monitorQuery struct {
	monitor.Filter
	paging
}

type monitorList struct {
	Monitors []monitor.Monitor `json:"monitors"`
	more
}

func (m monitors) list(ctx context.Context, tenant string, req monitorQuery) (list monitorList, err error) {
	list.Monitors, list.NextCursor, err = m.rt.Monitors.List(ctx, tenant, req.Filter, req.page())
	if err == nil && len(list.Monitors) == 0 && req.Conversation != "" {
		err = conversations{rt: m.rt}.find(ctx, agent.Ref{Tenant: tenant, Conversation: req.Conversation})
	}
	return list, err
}

func (m monitors) get(ctx context.Context, tenant string, req monitorRef) (monitor.Monitor, error) {
	return m.rt.Monitors.Get(ctx, tenant, req.MonitorID)
}

func (m monitors) cancel(ctx context.Context, tenant string, req monitorRef) (monitor.Monitor, error) {
	return m.rt.Monitors.Cancel(ctx, tenant, req.MonitorID)
}
