package agent

import (
	"net/http"
)

// A Provider makes the models that definitions name.
type Provider struct {
	// BaseURL is the endpoint of a model that names none, and so the one that
	// its credential must be bound to. It is empty if there is no network.
	BaseURL string

	// New is cheap and makes no request, so it can be called with a freshly
	// resolved key for each one.
	New func(ModelConfig) (Model, error)
}

// A ModelConfig says which model to use and how to reach it. Nothing is taken
// from the environment.
type ModelConfig struct {
	Name    string       `json:"name"`
	BaseURL string       `json:"baseUrl,omitempty"` // empty means the provider's own
	Key     string       `json:"-"`                 // empty sends none
	Client  *http.Client `json:"-"`                 // nil means [http.DefaultClient]
}
