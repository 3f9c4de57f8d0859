package release_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/definition"
	"github.com/turnkeep/turnkeep/agent/scripted"
	"github.com/turnkeep/turnkeep/release"
	"github.com/turnkeep/turnkeep/store/memory"
)

func Example() {
	builder, err := definition.NewBuilder(definition.Config{
		Providers: map[string]agent.Provider{"scripted": scripted.Model{}.Provider()},
	})
	if err != nil {
		log.Fatal(err)
	}
	releases, err := release.New(memory.New(), release.Config{Builder: builder})
	if err != nil {
		log.Fatal(err)
	}
	ctx := agent.WithPrincipal(context.Background(), agent.Principal{
		Kind: agent.Person, ID: "owner", Scopes: []string{agent.ScopeAdmin, agent.ScopeRead},
	})
	save := func(instructions string) release.PublishRequest {
		def := &definition.Definition{Model: definition.Model{Provider: "scripted", Name: "demo"}, Instructions: instructions}
		draft, err := releases.Save(ctx, "", release.SaveRequest{AgentID: "desk", Definition: def})
		if err != nil {
			log.Fatal(err)
		}
		return release.PublishRequest{AgentID: "desk", ExpectedContentHash: draft.ContentHash}
	}

	first, _ := releases.Publish(ctx, "", save("Be brief."))

	// Someone saves between the review and the publication.
	reviewed, latest := save("Be kind."), save("Be kind and brief.")
	_, err = releases.Publish(ctx, "", reviewed)
	if stale, ok := errors.AsType[*release.StaleError](err); ok {
		fmt.Println("review again:", stale.Draft.Definition.Instructions)
	}
	second, _ := releases.Publish(ctx, "", latest)

	changes, _ := releases.Compare(ctx, "", "desk", first.ID, second.ID)
	for _, c := range changes {
		fmt.Printf("release %d changes %s from %s to %s\n", second.Number, c.Path, c.From, c.To)
	}

	err = releases.SetLive(ctx, "", release.SetLiveRequest{AgentID: "desk", ReleaseID: first.ID, ExpectedLiveReleaseID: second.ID})
	fmt.Println("rolled back:", err == nil)
	// Output:
	// review again: Be kind and brief.
	// release 2 changes instructions from "Be brief." to "Be kind and brief."
	// rolled back: true
}
