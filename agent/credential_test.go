package agent_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
)

func TestCredentialCoversOnlyItsEndpoint(t *testing.T) {
	c := agent.Credential{Endpoint: "https://crm.example/api/"}
	for url, want := range map[string]bool{
		"https://crm.example/api":                 true,
		"https://CRM.example:443/api/a%2Fb?x=..":  true,
		"http://crm.example/api":                  false,
		"https://crm.example:8443/api":            false,
		"https://crm.example.other.example/api":   false,
		"https://crm.example@other.example/api":   false,
		"https://crm.example/apis":                false,
		"https://crm.example/api/../admin":        false,
		"https://crm.example/api/%2e%2e%2Fadmin":  false,
		"https://crm.example/api/..;/admin":       false,
		"https://other.example/?crm.example/api/": false,
		"": false,
	} {
		if got := c.Covers(url); got != want {
			t.Errorf("Covers(%q) = %v", url, got)
		}
	}
	if (agent.Credential{}).Covers("") {
		t.Error("a credential without an endpoint covers something")
	}
}

func TestResolvingNamesTheCredentialAndTheReason(t *testing.T) {
	var vault agenttest.Credentials
	vault.Set("north", "crm", agent.Credential{Endpoint: "https://crm.example"})
	vault.Revoke("south", "crm")
	for _, c := range []struct {
		tenant, url string
		want        error
	}{
		{"north", "https://crm.example/x", nil},
		{"north", "https://other.example/x", agent.ErrCredentialEndpoint},
		{"south", "https://crm.example/x", agent.ErrCredentialRevoked},
		{"east", "https://crm.example/x", agent.ErrCredentialMissing},
	} {
		_, err := agent.ResolveCredential(t.Context(), &vault, c.tenant, "crm", c.url)
		if !errors.Is(err, c.want) || err != nil && !strings.Contains(err.Error(), `"crm"`) {
			t.Errorf("%s, %s: %v, want %v", c.tenant, c.url, err, c.want)
		}
	}
}

func TestSecretDoesNotPrint(t *testing.T) {
	c := agent.Credential{Secret: agent.NewSecret("hunter2\r\n")}
	var out strings.Builder
	for _, v := range []any{c, &c, c.Secret, struct{ hidden agent.Credential }{c}} {
		fmt.Fprintf(&out, "%v %+[1]v %#[1]v %[1]s %[1]q", v)
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		if err := json.NewEncoder(&out).Encode(v); err != nil {
			t.Fatal(err)
		}
	}
	if strings.Contains(out.String(), "hunter2") || c.Secret.Reveal() != "hunter2" {
		t.Error(out.String())
	}
}
