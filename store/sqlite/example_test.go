package sqlite_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/turnkeep/turnkeep/store"
	"github.com/turnkeep/turnkeep/store/sqlite"
)

func ExampleOpen() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	db, err := sqlite.Open(ctx, filepath.Join(dir, "bot.db"))
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	// The guard lets only the first of two equal writes through.
	create := store.Op{Kind: store.Put, Record: store.Record{Key: "greeting", Version: store.Absent, Value: []byte("hello")}}
	for range 2 {
		fmt.Println(db.Commit(ctx, []store.Tx{{create}}))
	}
	// Output:
	// [true] <nil>
	// [false] <nil>
}
