package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/shunt/shunt"
)

// once calls apply and commits what it did, unless the handler of that name has had the message before.
func once(ctx context.Context, db *sql.DB, name string, msg *shunt.Message, apply func(*sql.Tx) error) error {
	// Until apply runs, no error can be the message's fault.
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return shunt.Unavailable(err, time.Second)
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit

	res, err := tx.ExecContext(ctx,
		`INSERT INTO handled (handler, origin) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
		name, msg.Origin().String())
	if err != nil {
		return shunt.Unavailable(err, time.Second)
	}
	if inserted, err := res.RowsAffected(); err != nil || inserted == 0 {
		return err // nil for a duplicate
	}
	if err := apply(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type payment struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

// credit returns a handler that adds each payment to its account, once.
func credit(db *sql.DB) shunt.HandlerFunc {
	return shunt.JSON(func(ctx context.Context, msg *shunt.Message, p payment) error {
		return once(ctx, db, "ledger.credit", msg, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx,
				`INSERT INTO accounts (name, cents) VALUES ($1, $2)
				 ON CONFLICT (name) DO UPDATE SET cents = accounts.cents + excluded.cents`,
				p.Account, p.Cents)
			return err
		})
	})
}
