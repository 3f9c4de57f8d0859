package sqlite_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/turnkeep/turnkeep/agent"
	"github.com/turnkeep/turnkeep/debounce"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A message that was accepted is still there after a restart.
func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	for _, text := range []string{"hello", "anyone there?"} {
		db, err := sqlite.Open(ctx, filepath.Join(dir, "bot.db"))
		check(err)
		d, err := debounce.New(db, debounce.Config{})
		check(err)
		check(d.Receive(ctx, agent.Message{Conversation: "chat", Text: text}))
		state, err := d.State(ctx, agent.Ref{Conversation: "chat"})
		check(err)
		fmt.Println(state.Pending, "pending")
		check(db.Close())
	}
	// Output:
	// 1 pending
	// 2 pending
}

// The store's tables stand beside the host's own.
func ExampleNew() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)

	app, err := sql.Open("sqlite", filepath.Join(dir, "app.db"))
	check(err)
	defer app.Close()
	_, err = app.ExecContext(ctx, `CREATE TABLE orders (id INTEGER PRIMARY KEY)`)
	check(err)

	db, err := sqlite.New(ctx, app, sqlite.Options{Prefix: "bot_"})
	check(err)
	defer db.Close()

	var tables string
	check(app.QueryRowContext(ctx, `SELECT group_concat(name, ' ' ORDER BY name) FROM sqlite_schema WHERE type = 'table'`).Scan(&tables))
	fmt.Println(tables)
	// Output: bot_meta bot_records orders
}
