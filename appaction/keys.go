package appaction

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/internal/engine"
	"github.com/turnkeep/turnkeep/store"
)

const (
	runQueue    = "app.run"
	noticeQueue = "app.notice"
)

// The kinds of a tenant's records.
const (
	kindRoster       = "ax" // the name and connection of every tool
	kindTool         = "at" // by id
	kindConnection   = "an" // by id
	kindRun          = "ar" // by id, which sorts by time
	kindToolRun      = "al" // an index: by tool, then run
	kindUnknown      = "au" // an index: by run
	kindBlock        = "av" // a mark, by values and variables
	kindConversation = "ac" // by conversation, then one of the following

	ofPrepared = "p" // by tool
	ofMark     = "m" // by tool and values
	ofRun      = "r" // an index: by call, then run
	ofNotice   = "n" // by run
)

// A trial's conversation is the empty one.
func conversationKey(ref agent.Ref, parts ...string) store.Key {
	return engine.Key(ref.Tenant, append([]string{kindConversation, ref.Conversation}, parts...)...)
}

func newID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:20]) }

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(engine.Key("", parts...)))
	return hex.EncodeToString(sum[:16])
}
