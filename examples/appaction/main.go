// Appaction shows an app's action as a safe tool.
//
// By default it plays a garage's phone line, which logs repairs in a
// spreadsheet. The Sheets server is a stand-in on a loopback address, and the
// model's calls are scripted.
//
// With -openapi FILE it prints what a model would see of each action of an
// OpenAPI document, one JSON object a line, and names on standard error those
// that cannot become a tool.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/openapi"
	"github.com/turnkeep/turnkeep/store/memory"
)

func main() {
	file := flag.String("openapi", "", "print the tools of the OpenAPI 3 document in `FILE`")
	flag.Parse()
	var err error
	switch {
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q; name a document with -openapi", flag.Arg(0))
	case *file == "":
		err = garage(asOwner(), os.Stdout)
	default:
		err = listTools(asOwner(), *file, os.Stdout, os.Stderr)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "appaction:", err)
		os.Exit(1)
	}
}

// asOwner stands for the host's login, which maps its roles to scopes.
func asOwner() context.Context {
	return agent.WithPrincipal(context.Background(), agent.Principal{Kind: agent.Person, ID: "owner", Scopes: []string{
		appaction.ScopeReadActions, appaction.ScopeWriteActions, appaction.ScopeReadTools, appaction.ScopeWriteTools,
	}})
}

func listTools(ctx context.Context, file string, stdout, stderr io.Writer) error {
	document, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	app, err := openapi.New(document, openapi.Config{
		BaseURL: "http://127.0.0.1", // a document need not name its server
		Client: func(context.Context, appaction.Connection) (*http.Client, error) {
			return nil, errors.New("a preview sends nothing")
		},
	})
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	svc, err := appaction.New(memory.New(), appaction.Config{Apps: []appaction.App{app}})
	if err != nil {
		return err
	}
	apps, err := svc.Apps(ctx, "")
	if err != nil {
		return err
	}
	for _, left := range apps[0].LeftOut {
		fmt.Fprintf(stderr, "left out %s: %s\n", left.Action, left.Reason)
	}
	out := json.NewEncoder(stdout)
	out.SetEscapeHTML(false)
	for page := (agent.Page{}); ; {
		actions, next, err := svc.Actions(ctx, "", appaction.ActionFilter{}, page)
		if err != nil {
			return err
		}
		for _, a := range actions {
			if p, err := svc.Preview(ctx, "", "", appaction.Spec{App: a.App, Action: a.Name}); err != nil {
				fmt.Fprintf(stderr, "left out %s: with its suggested settings: %v\n", a.Name, err)
			} else if err := out.Encode(modelView{p.Name, p.Description, p.Parameters}); err != nil {
				return err
			}
		}
		if page.Cursor = next; next == "" {
			return nil
		}
	}
}

type modelView struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
}
