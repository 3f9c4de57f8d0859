package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Calls speak PostgreSQL's binary format directly, because pgx's codecs allocate
// for each element of an array.
var binaryFormat = []int16{pgtype.BinaryFormatCode}

// call runs one statement and returns once it has committed. read must copy what
// it keeps, and start afresh each time.
//
// It repeats a statement that the server rolled back in favour of another, as
// happens where the host's isolation level is stricter than read committed.
func (s *Store) call(ctx context.Context, sql string, params [][]byte, read func(*pgconn.ResultReader)) error {
	const serializationFailure, deadlockDetected = "40001", "40P01"
	for ctx.Err() == nil {
		err := s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
			var result *pgconn.ResultReader
			if session := conn.Conn().PgConn(); s.prepare {
				statement, err := conn.Conn().Prepare(ctx, sql, sql) // once per connection
				if err != nil {
					return err
				}
				result = session.ExecStatement(ctx, statement, params, binaryFormat, binaryFormat)
			} else {
				result = session.ExecParams(ctx, sql, params, nil, binaryFormat, binaryFormat)
			}
			read(result)
			_, err := result.Close()
			return err
		})
		pgErr, ok := errors.AsType[*pgconn.PgError](err)
		if !ok || pgErr.Code != serializationFailure && pgErr.Code != deadlockDetected {
			return err
		}
	}
	return ctx.Err()
}

func bigint(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

func bigintOf(column []byte) int64 { return int64(binary.BigEndian.Uint64(column)) }

// An array has one dimension. After the header, each element follows its length.
type array []byte

const arrayHeader, elementHeader = 20, 4

func bigintsOf(a array) (numbers []int64) {
	for element := range slices.Chunk(a[arrayHeader:], elementHeader+8) {
		numbers = append(numbers, bigintOf(element[elementHeader:]))
	}
	return numbers
}

// start empties a, for the caller to add n elements of about size bytes in all.
func (a *array) start(elementOID uint32, n, size int) {
	const dimensions, hasNulls, lowerBound = 1, 0, 1
	*a = slices.Grow((*a)[:0], arrayHeader+elementHeader*n+size)
	for _, field := range [...]uint32{dimensions, hasNulls, elementOID, uint32(n), lowerBound} {
		*a = binary.BigEndian.AppendUint32(*a, field)
	}
}

func (a *array) addBigint(n int64) {
	*a = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(*a, 8), uint64(n))
}

func addBytes[S ~string | ~[]byte](a *array, s S) {
	*a = append(binary.BigEndian.AppendUint32(*a, uint32(len(s))), s...)
}

func arrayOf[S ~string](elementOID uint32, elements []S) array {
	size := 0
	for _, s := range elements {
		size += len(s)
	}
	var a array
	a.start(elementOID, len(elements), size)
	for _, s := range elements {
		addBytes(&a, s)
	}
	return a
}
