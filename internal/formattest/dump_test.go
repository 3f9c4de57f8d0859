package formattest

import (
	"database/sql"
	"fmt"
	"strings"

	"github.com/turnkeep/turnkeep/internal/expect"
)

// dump returns SQL that rebuilds the database.
func dump(db *sql.DB) string {
	var b strings.Builder
	b.WriteString("-- Written by go test ./internal/formattest -dump. Do not edit.\n")
	for _, object := range query(db, `SELECT type, name, sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY rowid`) {
		fmt.Fprintf(&b, "%s;\n", object[2])
		if object[0] != "table" {
			continue
		}
		for _, row := range query(db, fmt.Sprint("SELECT * FROM ", object[1])) {
			literals := make([]string, len(row))
			for i, v := range row {
				literals[i] = literal(v)
			}
			fmt.Fprintf(&b, "INSERT INTO %s VALUES (%s);\n", object[1], strings.Join(literals, ", "))
		}
	}
	return b.String()
}

func literal(v any) string {
	switch v := v.(type) {
	case nil:
		return "NULL"
	case string:
		return quote(v)
	case []byte:
		return "CAST(" + quote(string(v)) + " AS BLOB)"
	}
	return fmt.Sprint(v)
}

// quote leaves printable ASCII legible, and spells other bytes in hex.
func quote(s string) string {
	b := []byte{'\''}
	for _, c := range []byte(s) {
		switch {
		case c == '\'':
			b = append(b, "''"...)
		case c < ' ' || c > '~':
			b = fmt.Appendf(b, "'||x'%02x'||'", c)
		default:
			b = append(b, c)
		}
	}
	return string(b) + "'"
}

func query(db *sql.DB, statement string) (all [][]any) {
	rows := expect.Must(db.Query(statement))
	defer rows.Close()
	width := len(expect.Must(rows.Columns()))
	for rows.Next() {
		row, dest := make([]any, width), make([]any, width)
		for i := range row {
			dest[i] = &row[i]
		}
		expect.OK(rows.Scan(dest...))
		all = append(all, row)
	}
	expect.OK(rows.Err())
	return all
}
