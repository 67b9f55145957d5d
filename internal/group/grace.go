package group

import (
	"time"

	"github.com/shunt/shunt/internal/cluster"
)

// DeniedFor is how long a running member must be denied something before it gives up, so that ACLs
// or credentials that are being changed or reloaded do not stop a service.
const DeniedFor = 10 * time.Second

// A grace times a run of denials of one kind of request. The zero value has seen none.
type grace struct{ since time.Time }

// usedUp takes the result of each try, and reports whether all have been denied for DeniedFor.
func (g *grace) usedUp(err error) bool {
	if !cluster.Denied(err) {
		g.since = time.Time{}
		return false
	}
	if g.since.IsZero() {
		g.since = time.Now()
	}
	return time.Since(g.since) >= DeniedFor
}
