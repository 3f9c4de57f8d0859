package admin

import (
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"

	"github.com/turnkeep/turnkeep/agent"
)

const jsonType = "application/json"

// ServeHTTP answers POST .../<operation>, with JSON both ways, and
// GET .../openapi.json. It reads only the last element of the path, so it can
// be mounted under any prefix, such as "/v1/".
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := path.Base(r.URL.Path)
	body, err := a.answer(w, r, name)
	a.write(w, r, name, body, err)
}

func (a *API) answer(w http.ResponseWriter, r *http.Request, name string) ([]byte, error) {
	c, err := a.authenticate(r)
	if err != nil {
		return nil, err
	}
	if name == openAPIName {
		return a.openAPI, allowOnly(http.MethodGet, w, r)
	}
	op := a.operations[name]
	if op == nil {
		return nil, fmt.Errorf("%w: this host has no operation %.100q; %s lists those that it has", agent.ErrNotFound, name, openAPIName)
	}
	if err := allowOnly(http.MethodPost, w, r); err != nil {
		return nil, err
	}
	if err := checkOrigin(r); err != nil {
		return nil, err
	}
	return a.run(r.Context(), c, op, func() ([]byte, error) { return readBody(w, r) })
}

func allowOnly(method string, w http.ResponseWriter, r *http.Request) error {
	if r.Method == method {
		return nil
	}
	w.Header().Set("Allow", method)
	return fmt.Errorf("%w: use %s", errMethod, method)
}

var sameOrigin http.CrossOriginProtection

// checkOrigin keeps another site's form from using a host's session cookie. A
// browser sends JSON across origins only if the host's CORS policy allows it.
func checkOrigin(r *http.Request) error {
	if sameOrigin.Check(r) == nil {
		return nil
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType == jsonType {
		return nil
	}
	return fmt.Errorf("%w: a request from another origin needs the Content-Type %s", agent.ErrForbidden, jsonType)
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, errTooLarge
	} else if err != nil {
		return nil, fmt.Errorf("%w: the request's body was cut short", agent.ErrInvalid)
	}
	return body, nil
}

func (a *API) write(w http.ResponseWriter, r *http.Request, name string, body []byte, err error) {
	status, header := http.StatusOK, w.Header()
	if err != nil {
		status, body = a.refuse(r.Context(), name, err)
	}
	if status == http.StatusUnauthorized && header.Get("WWW-Authenticate") == "" {
		header.Set("WWW-Authenticate", "Bearer")
	}
	header.Set("Content-Type", jsonType)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(body) // it fails only if the caller has left
}
