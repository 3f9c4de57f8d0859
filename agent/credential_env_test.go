package agent_test

import (
	"errors"
	"testing"

	"github.com/turnkeep/turnkeep/agent"
)

func TestEnvCredentialsGoOnlyWhereTheyAreBound(t *testing.T) {
	for name, value := range map[string]string{"TK_CRM": "a\n", "TK_MOVED": "b", "TK_MOVED_ENDPOINT": "https://new.example", "TK_LOOSE": "c"} {
		t.Setenv(name, value)
	}
	vault := agent.EnvCredentials{"TK_CRM": "https://crm.example", "TK_MOVED": "https://crm.example", "TK_UNSET": "https://crm.example", "TK_LOCAL": "http://localhost:11434"}
	for _, c := range []struct {
		name, url, secret string
		err               error
	}{
		{"TK_CRM", "https://crm.example/a", "a", nil},
		{"TK_MOVED", "https://new.example/a", "b", nil},
		{"TK_MOVED", "https://crm.example/a", "", agent.ErrCredentialEndpoint},
		{"TK_LOOSE", "https://crm.example/a", "", agent.ErrCredentialMissing},
		{"TK_UNSET", "https://crm.example/a", "", agent.ErrCredentialMissing},
		{"TK_LOCAL", "http://localhost:11434/v1", "", nil},
	} {
		got, err := agent.ResolveCredential(t.Context(), vault, "", c.name, c.url)
		if !errors.Is(err, c.err) || got.Secret.Reveal() != c.secret {
			t.Errorf("%s for %s = %q, %v; want %q, %v", c.name, c.url, got.Secret.Reveal(), err, c.secret, c.err)
		}
	}
}
