// Package openapi makes an app of an OpenAPI 3 document.
//
// GET and HEAD operations are reads. DELETE operations, and those with delete
// or remove in their name, are not offered. Any other is a write.
// [appaction.App.Overrule] changes each of these.
//
// An operation's fields are under path, query, header, cookie and body, such
// as path.petId or body.category.name.
package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/appaction"
	"github.com/turnkeep/turnkeep/appaction/internal/flat"
	"github.com/turnkeep/turnkeep/appaction/internal/naming"
	"github.com/turnkeep/turnkeep/internal/document"
	"github.com/turnkeep/turnkeep/internal/endpoint"
)

const maxDocument = 64 << 20

// Config configures the app.
type Config struct {
	// By default these are made from the document's title. Saved tools refer to
	// the ID, so set it if the title can change.
	ID, Name string

	// BaseURL is where requests, and the client's credential, go. By default
	// it is the document's first server.
	BaseURL string

	// Client returns a connection's client, which adds the credential: the
	// document's security schemes are not read.
	Client appaction.ClientFunc
}

type object = flat.Schema

// A source is a parsed document.
type source struct {
	Config
	root object

	// Each schema that is referred to is converted once, for all operations.
	definitions map[string]*definition
}

// filler matches the words of a title that do not tell one app from another.
var filler = regexp.MustCompile(`^(?:the|api|rest|http|openapi|swagger|v?\d+)$`)

var errNoServer = fmt.Errorf("%w: the document names no absolute server; set BaseURL", agent.ErrInvalid)

var methods = []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
	http.MethodDelete, http.MethodOptions, http.MethodTrace}

// New reads a document of version 3.0 or 3.1, in JSON or YAML of up to 64 MiB.
// An operation that cannot be an action is in the app's LeftOut, and so is one
// that refers to another file: nothing is fetched.
func New(data []byte, cfg Config) (appaction.App, error) {
	s, err := parse(data, cfg)
	if err != nil {
		return appaction.App{}, err
	}
	title := flat.Text(child(s.root, "info")["title"])
	short := slices.DeleteFunc(naming.Words(strings.ToLower(title)), filler.MatchString)
	app := appaction.App{ID: cmp.Or(cfg.ID, naming.Snake("api", short[:min(len(short), 2)]...)), Name: cmp.Or(cfg.Name, title)}
	names, paths := naming.Set{}, child(s.root, "paths")
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if strings.HasPrefix(path, "x-") {
			continue
		}
		item, err := s.follow(paths[path])
		if err != nil {
			app.LeftOut = append(app.LeftOut, appaction.LeftOut{Action: path, Reason: err.Error()})
		}
		for _, method := range methods {
			op := child(item, strings.ToLower(method))
			if op == nil {
				continue
			}
			name := names.Take(cmp.Or(flat.Text(op["operationId"]), naming.Snake("", method, path)))
			action, err := s.action(name, method, path, item, op)
			if errors.Is(err, errNoServer) {
				return appaction.App{}, err
			}
			if err != nil {
				app.LeftOut = append(app.LeftOut, appaction.LeftOut{Action: name, Reason: err.Error()})
				continue
			}
			app.Actions = append(app.Actions, action)
		}
	}
	return app, nil
}

func parse(data []byte, cfg Config) (*source, error) {
	if cfg.Client == nil {
		return nil, fmt.Errorf("%w: Client is nil", agent.ErrInvalid)
	}
	if _, err := endpoint.Parse("BaseURL", cfg.BaseURL); cfg.BaseURL != "" && err != nil {
		return nil, err
	}
	doc, err := document.ParseUpTo(data, maxDocument)
	if err != nil {
		return nil, err
	}
	s := &source{Config: cfg, definitions: map[string]*definition{}}
	if flat.Decode(doc.JSON, &s.root) != nil || !strings.HasPrefix(flat.Text(s.root["openapi"]), "3") {
		return nil, fmt.Errorf(`%w: this is not an OpenAPI 3 document, which has "openapi": "3.x.y"; convert Swagger 2 first`, agent.ErrInvalid)
	}
	return s, nil
}

// follow returns the object that v is, or refers to.
func (s *source) follow(v any) (object, error) {
	const maxHops = 32
	for range maxHops {
		o, _ := v.(object)
		ref, ok := o["$ref"].(string)
		if !ok {
			return o, nil
		}
		if v, ok = flat.Resolve(s.root, ref); !ok {
			return nil, dangling(ref)
		}
	}
	return nil, errors.New("its references go round in a circle")
}

func dangling(ref string) error {
	if strings.HasPrefix(ref, "#") {
		return fmt.Errorf("it refers to %.200q, which the document does not have", ref)
	}
	return fmt.Errorf("it refers to %.200q, in another file; bundle the document first", ref)
}

// server returns the base URL, from the first of the objects that has servers.
func (s *source) server(scopes ...object) string {
	for _, scope := range scopes {
		if servers := list(scope["servers"]); len(servers) > 0 && s.BaseURL == "" {
			first, _ := servers[0].(object)
			url, variables := flat.Text(first["url"]), child(first, "variables")
			for name := range variables {
				url = strings.ReplaceAll(url, "{"+name+"}", flat.Text(child(variables, name)["default"]))
			}
			return url
		}
	}
	return s.BaseURL
}

func child(o object, name string) object {
	c, _ := o[name].(object)
	return c
}

func list(v any) []any {
	l, _ := v.([]any)
	return l
}
