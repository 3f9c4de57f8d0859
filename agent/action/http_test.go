package action_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/action"
	"github.com/turnkeep/turnkeep/agent/agenttest"
	"github.com/turnkeep/turnkeep/internal/netguard"
)

var local = action.Config{AllowNetworks: netguard.Loopback()}

func serve(t *testing.T, h http.HandlerFunc) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func TestRequestsAreEncodedAsValues(t *testing.T) {
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintln(w, r.Method, r.URL.RawQuery, r.Header["X-N"], r.Header.Get("Content-Type"), string(body))
	})
	for fields, want := range map[string]string{
		`"query": {"q": "a&b=c", "id": [9007199254740993, true], "no": null}`:                                      `GET x=a%20b&id=9007199254740993&id=true&q=a%26b%3Dc []`,
		`"method": "post", "headers": {"x-n": 7}, "body": {"a":1}`:                                                 `POST x=a%20b [7] application/json {\"a\":1}`,
		`"method": "PUT", "body": "[1]"`:                                                                           `text/plain; charset=utf-8 [1]`,
		`"method": "POST", "headers": {"Content-Type": "application/x-www-form-urlencoded"}, "body": {"a": "1&b"}`: `a=1%26b`,
		`"headers": {"X-N": "1\r\nX-Admin: 1"}`:                                                                    `headers.X-N: the value has a line break`,
		`"timeoutSeconds": 121`:                                                                                    `want 0 to 120`,
	} {
		if out, err := run(t.Context(), local, action.HTTP, `{"url": "`+url+`?x=a b", `+fields+`}`); !strings.Contains(fmt.Sprint(out, err), want) {
			t.Errorf("%s: %s, %v; want %s", fields, out, err, want)
		}
	}
	for _, bad := range []string{url + "/orders/..", url + "/%2e%2E/x", "ftp" + url[4:], "/relative", "http://:80/", "http://ada:hunter2@" + url[7:]} {
		if _, err := run(t.Context(), local, action.HTTP, `{"url": "`+bad+`"}`); !errors.Is(err, agent.ErrInvalid) {
			t.Errorf("%s: %v", bad, err)
		}
	}
}

func TestEveryStatusIsAResultWithABoundedBody(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, "\uFEFF{\"id\": 9007199254740993}", `{"status":200,"data":{"id":9007199254740993}}`},
		{204, "", `{"status":204,"data":null}`},
		{404, "123", `{"status":404,"data":"123"}`},
		{503, "{oops <b>\xff", `{"status":503,"data":"{oops <b>` + "\uFFFD" + `"}`},
		{200, strings.Repeat("x", 2<<20), `{"status":200,"data":"` + strings.Repeat("x", 200<<10) + `","truncated":true}`},
	} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(c.status); fmt.Fprint(w, c.body) })
		if out, err := run(t.Context(), local, action.HTTP, `{"url": "`+url+`"}`); out != c.want {
			t.Errorf("%.100s, %v; want %.100s", out, err, c.want)
		}
	}
}

func TestAnAnswerIsReadInItsCharset(t *testing.T) {
	for _, body := range []string{"{\"city\":\"S\xe3o Paulo\"}", `{"city":"São Paulo"}`} {
		url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json; charset=ISO-8859-1")
			fmt.Fprint(w, body)
		})
		if out, err := run(t.Context(), local, action.HTTP, `{"url": "`+url+`"}`); out != `{"status":200,"data":{"city":"São Paulo"}}` {
			t.Errorf("%q: %s, %v", body, out, err)
		}
	}
}

func TestOnlyAWriteThatLeftHasAnUnknownOutcome(t *testing.T) {
	hangUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	silent := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	for _, c := range []struct {
		config           action.Config
		method, url      string
		unknown, notSent bool
	}{
		{local, "POST", hangUp, true, false},
		{local, "DELETE", silent, true, false},
		{local, "GET", hangUp, false, false},
		{action.Config{}, "POST", hangUp, false, true},
	} {
		_, err := run(t.Context(), c.config, action.HTTP, fmt.Sprintf(`{"method": %q, "url": "%s/?key=hunter2", "timeoutSeconds": 0.5}`, c.method, c.url))
		_, notSent := errors.AsType[*agent.NotSentError](err)
		if err == nil || errors.Is(err, agent.ErrUnknown) != c.unknown || notSent != c.notSent || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", c.method, err)
		}
	}
}

func TestCredentialReachesOnlyItsEndpoint(t *testing.T) {
	const secret = "hunter/2<x>"
	outside := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "keys: ", len(r.Header["X-Key"]), len(r.Header["X-Own"]))
	}
	other := serve(t, outside)
	home := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch to := r.URL.Query().Get("to"); {
		case to != "":
			http.Redirect(w, r, to, http.StatusTemporaryRedirect)
		case r.URL.Path == "/api/echo":
			_ = json.NewEncoder(w).Encode(map[string]string{"got": r.Header.Get("X-Key")})
		default:
			outside(w, r)
		}
	})
	var vault agenttest.Credentials
	vault.Set("", "crm", agent.Credential{Secret: agent.NewSecret(secret), Endpoint: home + "/api", Header: "X-Key"})
	c := action.Config{Credentials: &vault, AllowNetworks: netguard.Loopback()}
	request := func(method, url, want string) {
		t.Helper()
		ctx := action.WithScope(t.Context(), action.Scope{Credential: "crm"})
		out, err := run(ctx, c, action.HTTP, fmt.Sprintf(`{"method": %q, "url": %q, "headers": {"X-Own": "1"}}`, method, url))
		if got := fmt.Sprint(out, err); !strings.Contains(got, want) || strings.Contains(got, "hunter") {
			t.Errorf("%s %s: %s, want %s", method, url, got, want)
		}
	}
	request("GET", home+"/api/echo", `{"got":"[secret]"}`)
	request("GET", home+"/api?to=/api/x", "keys: 1 1")
	request("GET", home+"/api?to=/public", "keys: 0 1")
	request("GET", home+"/api?to="+other+"/api", "keys: 0 0")
	request("POST", home+"/api?to=/api/x", `"status":307`)
	request("GET", other+"/api", "bound to another endpoint")
	vault.Revoke("", "crm")
	request("GET", home+"/api", `credential "crm": the credential was revoked`)
}
