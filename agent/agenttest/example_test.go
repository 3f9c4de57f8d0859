package agenttest_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/agent/agenttest"
)

// A test finds out whether an agent can be retried. This one words its reply
// anew, but gives it a key, so the contact gets it once.
func ExampleConversation_Retry() {
	bot := agent.Func(func(ctx context.Context, t *agent.Turn) error {
		if err := t.Reply(ctx, fmt.Sprint("wording ", t.Attempt), agent.Key("answer")); err != nil || t.Attempt > 1 {
			return err
		}
		return errors.New("crashed after the reply")
	})
	var chat agenttest.Conversation
	fmt.Println(chat.Say(context.Background(), bot, "hi"))
	fmt.Println(chat.Retry(context.Background(), bot))
	fmt.Println(chat.Sender.Texts())
	// Output:
	// crashed after the reply
	// <nil>
	// [wording 1]
}
