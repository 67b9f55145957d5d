package engine

import (
	"slices"

	"github.com/shunt/shunt/internal/pace"
)

// tokens is a partition's place at each of its route's rate limits. They are asked for only when a batch
// has its slot. Any earlier would spend the rate on messages that wait for their key, and let those run in a burst.
type tokens []*pace.Pass

func newTokens(gates []*pace.Gate, wake func()) (t tokens) {
	for _, gate := range gates {
		t = append(t, gate.Pass(wake))
	}
	return t
}

// take spends n of each limit. If one has too few, it reports false and waits for them.
func (t tokens) take(n int) bool {
	for _, pass := range t {
		if !pass.Ask(n) {
			return false
		}
	}
	for _, pass := range t {
		pass.Spend(n)
	}
	return true
}

func (t tokens) awaited() bool { return slices.ContainsFunc(t, (*pace.Pass).Waits) }

func (t tokens) stop() {
	for _, pass := range t {
		pass.Leave()
	}
}
