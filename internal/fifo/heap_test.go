package fifo_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/fifo"
)

func TestHeapGivesOutTheLeastFirst(t *testing.T) {
	t.Parallel()
	h := fifo.NewHeap(cmp.Less[int])
	for _, v := range rand.New(rand.NewPCG(1, 1)).Perm(100) {
		h.Push(v)
	}
	for _, want := range slices.Sorted(h.All()) {
		require.Equal(t, want, h.First())
		require.Equal(t, want, h.Pop())
	}
	require.Zero(t, h.Len())
}
