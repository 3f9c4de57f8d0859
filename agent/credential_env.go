package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
)

// EnvCredentials is a vault in the process's environment. Every tenant gets the
// same credentials, so it suits a host with one.
//
// The credential NAME is $NAME, bound to the URL in $NAME_ENDPOINT or, without
// that, to the URL that the map has for NAME. A variable with neither is no
// credential, so a definition cannot read the rest of the environment.
type EnvCredentials map[string]string

// Credential implements [Credentials].
func (e EnvCredentials) Credential(_ context.Context, _, name string) (Credential, error) {
	secret, endpoint := os.Getenv(name), cmp.Or(os.Getenv(name+"_ENDPOINT"), e[name])
	if endpoint == "" {
		return Credential{}, fmt.Errorf("%w: set $%[2]s, and $%[2]s_ENDPOINT to the URL that may get it", ErrCredentialMissing, name)
	}
	// A model on this machine, such as Ollama's, usually wants no key.
	if u, err := url.Parse(endpoint); secret == "" && (err != nil || u.Hostname() != "localhost" && u.Hostname() != "127.0.0.1") {
		return Credential{}, fmt.Errorf("%w: set $%s", ErrCredentialMissing, name)
	}
	return Credential{Secret: NewSecret(secret), Endpoint: endpoint}, nil
}
