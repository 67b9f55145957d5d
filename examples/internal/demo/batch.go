package demo

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// Batch is the script of examples/batch.
var Batch = Script{
	intro: "Produced 250 page views, of which view-142 is malformed.",
	group: "analytics", topics: []string{"views"}, dlq: "views.dlq",
	records: func() (recs []record) {
		for i := range 250 {
			recs = append(recs, record{"views", fmt.Sprint("view-", i), fmt.Sprintf(`{"path":"/products/%d"}`, i%7)})
		}
		recs[142].value = `{"path":`
		return recs
	},
	report: func() {
		fmt.Printf("The warehouse got %d rows in %d inserts.\n", Warehouse.rows.Load(), Warehouse.inserts.Load())
	},
}

// Warehouse stands in for a database that takes as long for many rows as for one.
var Warehouse = &warehouse{}

type warehouse struct{ rows, inserts atomic.Int64 }

// Insert counts the rows.
func (w *warehouse) Insert(ctx context.Context, rows []string) error {
	if err := sleep(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	w.rows.Add(int64(len(rows)))
	w.inserts.Add(1)
	return nil
}
