package produce

import (
	"runtime"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/require"
)

// A request that stayed reachable would keep its record's fetch alive, and a partition long since released.
func TestMailboxKeepsNothingThatARetryTookIn(t *testing.T) {
	type request [64]byte
	var (
		wg   sync.WaitGroup
		late weak.Pointer[request]
		took int
	)
	m := &mailbox[*request]{wg: &wg, items: make([]*request, 0, 8)} // as after a burst
	m.serve = func(queue []*request) {
		req := new(request)
		late = weak.Make(req)
		m.put(req)
		took = len(m.more(queue))
	}
	m.put(new(request))
	wg.Wait()
	require.Equal(t, 2, took)

	runtime.GC()
	require.Nil(t, late.Value())
	runtime.KeepAlive(m)
}
