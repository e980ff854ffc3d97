package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/handlers/logs"
)

// The lock lets two copies start at once, which IF NOT EXISTS alone does not.
const schema = `
SELECT pg_advisory_xact_lock(hashtext('sluice'));
CREATE TABLE IF NOT EXISTS sluice_owner (
	only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
	epoch    bigint NOT NULL
);
CREATE TABLE IF NOT EXISTS sluice_chunks (
	log          text COLLATE "C",
	end_offset   bigint,
	first_offset bigint NOT NULL,
	data         bytea NOT NULL,
	PRIMARY KEY (log, end_offset)
)`

// A store is a [logs.Store] with a row for each chunk.
type store struct{ pool *pgxpool.Pool }

func openStore(ctx context.Context, url string) (*store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // its text may quote the password
		return nil, errors.New("--database must be a URL such as postgres://user:password@host:5432/database")
	}
	config.ConnConfig.RuntimeParams["synchronous_commit"] = "on" // whatever the database's default

	// An owner that falls silent in the middle of a write would otherwise keep its lock, and block the next.
	config.ConnConfig.RuntimeParams["idle_in_transaction_session_timeout"] = "10s"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		pool.Close()
		return nil, fmt.Errorf("creating the tables: %w", err)
	}
	return &store{pool}, nil
}

// Own waits for the writes that are under way, since each holds a lock on the row.
func (s *store) Own(ctx context.Context) (epoch int64, err error) {
	err = s.pool.QueryRow(ctx, `
		INSERT INTO sluice_owner (epoch) VALUES (1)
		ON CONFLICT (only_row) DO UPDATE SET epoch = sluice_owner.epoch + 1
		RETURNING epoch`).Scan(&epoch)
	return epoch, err
}

// fenced makes a change in one transaction with the check that this process still owns the database.
func (s *store) fenced(ctx context.Context, epoch int64, change string, args pgx.NamedArgs) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		var latest int64
		if err := tx.QueryRow(ctx, `SELECT epoch FROM sluice_owner FOR SHARE`).Scan(&latest); err != nil {
			return err
		}
		if latest != epoch {
			return logs.ErrFenced
		}
		_, err := tx.Exec(ctx, change, args)
		return err
	})
}

// List hops from one log to the next in the index, so it does not slow down as they grow.
func (s *store) List(ctx context.Context) ([]string, error) {
	rows, _ := s.pool.Query(ctx, `
		WITH RECURSIVE names (log) AS (
			SELECT min(log) FROM sluice_chunks
			UNION ALL
			SELECT (SELECT min(log) FROM sluice_chunks WHERE log > names.log) FROM names WHERE log IS NOT NULL
		)
		SELECT log FROM names WHERE log IS NOT NULL`)
	return pgx.CollectRows(rows, pgx.RowTo[string]) // it returns the query's error too
}

func (s *store) Append(ctx context.Context, epoch int64, chunks []logs.Chunk) error {
	var names []string
	var firsts, ends []int64
	var data [][]byte
	for _, chunk := range chunks {
		names = append(names, chunk.Log)
		firsts = append(firsts, chunk.Offset)
		ends = append(ends, chunk.End)
		data = append(data, chunk.Data)
	}
	return s.fenced(ctx, epoch, `
		INSERT INTO sluice_chunks (log, first_offset, end_offset, data)
		SELECT * FROM unnest(@names::text[], @firsts::bigint[], @ends::bigint[], @data::bytea[])
		ON CONFLICT DO NOTHING`,
		pgx.NamedArgs{"names": names, "firsts": firsts, "ends": ends, "data": data})
}

func (s *store) Read(ctx context.Context, log string, offset int64, maxBytes int) ([]logs.Chunk, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT log, first_offset, end_offset, data FROM (
			SELECT *, sum(octet_length(data)) OVER (ORDER BY end_offset) - octet_length(data) AS bytes_before
			FROM sluice_chunks WHERE log = $1 AND end_offset > $2 ORDER BY end_offset LIMIT 2000
		) AS next WHERE bytes_before < $3 ORDER BY end_offset`,
		log, offset, max(maxBytes, 1))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[logs.Chunk])
}

func (s *store) Trim(ctx context.Context, epoch int64, log string, offset int64) error {
	return s.fenced(ctx, epoch, `DELETE FROM sluice_chunks WHERE log = @log AND end_offset <= @offset`,
		pgx.NamedArgs{"log": log, "offset": offset})
}

func (s *store) Delete(ctx context.Context, epoch int64, log string) error {
	return s.fenced(ctx, epoch, `DELETE FROM sluice_chunks WHERE log = @log`, pgx.NamedArgs{"log": log})
}
