package fifo_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/fifo"
)

func TestQueueKeepsOrderAsItGrowsAndWraps(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	var q fifo.Queue[int]
	var want []int
	for i := range 10_000 {
		switch n := random.IntN(100); {
		case n < 10:
			q.PushFirst(i)
			want = slices.Insert(want, 0, i)
		case len(want) == 0 || n < 52:
			q.Push(i)
			want = append(want, i)
			require.Equal(t, i, *q.At(q.Len() - 1))
		case n < 62:
			q.DropLast()
			want = want[:len(want)-1]
		default:
			require.Equal(t, want[0], q.Pop())
			want = want[1:]
		}
		q.Shrink()
		require.Equal(t, len(want), q.Len())
	}
}
