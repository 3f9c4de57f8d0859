package sweep

// The usual size. Each is multiplied by a world's size.
const (
	// What a tenant has stored.
	conversations = 200 // each answered once, with a reminder armed
	history       = 100 // messages in the long conversation
	releases      = 5   // of one agent, and as many runs of its tests
	appTools      = 10  // on as many connections
	appRuns       = 20
	appActions    = 30 // of the app

	// What one call or one pass of the workers is given.
	words   = 20 // in a text, on average
	burst   = 5  // fragments of a turn; conversations or watches due at once
	tools   = 6  // in a definition; a third as many app tools and tests
	fields  = 6  // of an app's action
	items   = 20 // in a document or an app's answer
	erased  = 20 // messages of a conversation that is imported or erased
	tenancy = 4  // conversations of a tenant that is erased
)
