package admin

import (
	"context"
	"fmt"

	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/release"
)

type releases struct{ service *release.Service }

type agentRef struct {
	AgentID string `json:"agentId"`
}

type agentPage struct {
	agentRef
	paging
}

type releaseRef struct {
	agentRef
	ReleaseID string `json:"releaseId"`
}

const definitionField = "definition"

type saveRequest struct {
	agentRef
	Definition  *definition.Definition `json:"definition" jsonschema:"The whole definition: an object, or the text of a JSON or YAML file."`
	BaseVersion *int64                 `json:"baseVersion,omitempty" jsonschema:"The version that was edited, or 0 for a new agent. If the draft has another, the save conflicts. Without it the save overwrites."`
}

// expand reads a definition that came as text. Its faults keep that text's lines.
func (saveRequest) expand(root *document.Node) error {
	node := root.Field(definitionField)
	text, ok := node.Text()
	if !ok {
		return nil
	}
	doc, err := document.Parse([]byte(text))
	if err != nil {
		return fmt.Errorf("%s: %w", definitionField, err)
	}
	*node = *doc.Root
	node.Key = definitionField
	return nil
}

func (r releases) save(ctx context.Context, tenant string, req saveRequest) (release.Draft, error) {
	return r.service.Save(ctx, tenant, release.SaveRequest{AgentID: req.AgentID, Definition: req.Definition, BaseVersion: req.BaseVersion})
}

func (r releases) draft(ctx context.Context, tenant string, req agentRef) (release.Draft, error) {
	return r.service.Draft(ctx, tenant, req.AgentID)
}

func (r releases) validate(ctx context.Context, tenant string, req agentRef) (release.Validation, error) {
	return r.service.Validate(ctx, tenant, req.AgentID)
}

type publishRequest struct {
	AgentID             string `json:"agentId"`
	ExpectedContentHash string `json:"expectedContentHash" jsonschema:"The contentHash of the draft that was reviewed."`
	Activate            *bool  `json:"activate,omitempty" jsonschema:"Whether the release goes live; true by default."`
}

func (r releases) publish(ctx context.Context, tenant string, req publishRequest) (release.Release, error) {
	return r.service.Publish(ctx, tenant, release.PublishRequest(req))
}

type forceRequest struct {
	publishRequest
	Reason string `json:"reason" jsonschema:"Why the tests are waived."`
}

func (r releases) force(ctx context.Context, tenant string, req forceRequest) (release.Release, error) {
	return r.service.ForcePublish(ctx, tenant, release.PublishRequest(req.publishRequest), req.Reason)
}

type setLiveRequest struct {
	AgentID               string `json:"agentId"`
	ReleaseID             string `json:"releaseId"`
	ExpectedLiveReleaseID string `json:"expectedLiveReleaseId,omitempty" jsonschema:"The release that is live now. Leave it out only if none is."`
}

type liveRelease struct {
	LiveReleaseID string `json:"liveReleaseId" jsonschema:"Empty until a release is activated."`
}

func (r releases) setLive(ctx context.Context, tenant string, req setLiveRequest) (liveRelease, error) {
	return liveRelease{req.ReleaseID}, r.service.SetLive(ctx, tenant, release.SetLiveRequest(req))
}

type releaseList struct {
	Releases []release.Release `json:"releases"`
	liveRelease
	more
}

func (r releases) list(ctx context.Context, tenant string, req agentPage) (list releaseList, err error) {
	// In this order, the live release is never newer than the list.
	if list.LiveReleaseID, err = r.service.Live(ctx, tenant, req.AgentID); err != nil {
		return list, err
	}
	list.Releases, list.NextCursor, err = r.service.List(ctx, tenant, req.AgentID, req.page())
	return list, err
}

func (r releases) get(ctx context.Context, tenant string, req releaseRef) (release.Release, error) {
	return r.service.Get(ctx, tenant, req.AgentID, req.ReleaseID)
}

func (r releases) status(ctx context.Context, tenant string, req agentRef) (release.Status, error) {
	return r.service.Status(ctx, tenant, req.AgentID)
}

type compareRequest struct {
	agentRef
	From string `json:"from" jsonschema:"A releaseId, or the word draft."`
	To   string `json:"to" jsonschema:"A releaseId, or the word draft."`
}

type comparison struct {
	Changes []release.Change `json:"changes"`
}

func (r releases) compare(ctx context.Context, tenant string, req compareRequest) (c comparison, err error) {
	c.Changes, err = r.service.Compare(ctx, tenant, req.AgentID, req.From, req.To)
	return c, err
}

type auditList struct {
	Events []release.Event `json:"events"`
	more
}

func (r releases) audit(ctx context.Context, tenant string, req agentPage) (list auditList, err error) {
	list.Events, list.NextCursor, err = r.service.Audit(ctx, tenant, req.AgentID, req.page())
	return list, err
}
