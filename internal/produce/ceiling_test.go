package produce

import (
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

func hangUpIf(cond bool) error {
	if cond {
		return io.EOF
	}
	return nil
}

func limitOf(limit int) probe { return func(size int) error { return hangUpIf(size > limit) } }

func TestACeilingIsFoundToTheByteAndFollowedWhenItMoves(t *testing.T) {
	var c ceiling
	for _, limit := range []int{1_046_528, 20_000, 1_500_000} {
		require.False(t, c.exceededBy(limit, limitOf(limit)))
		require.True(t, c.exceededBy(2_000_000, limitOf(limit)))
		require.EqualValues(t, limit, c)
		require.True(t, c.exceededBy(limit+1, limitOf(limit)))
	}
	require.False(t, c.exceededBy(2_000_000, limitOf(3_000_000)))
}

func TestNoFaultPassesForACeiling(t *testing.T) {
	const size = 1_000_000
	luck := rand.New(rand.NewPCG(1, 2))
	var probes, carried int
	for name, fault := range map[string]probe{
		"every request is cut":    func(int) error { return io.EOF },
		"every second is cut":     func(int) error { probes++; return hangUpIf(probes%2 == 0) },
		"every third is cut":      func(int) error { probes++; return hangUpIf(probes%3 == 0) },
		"half are cut":            func(int) error { return hangUpIf(luck.IntN(2) == 0) },
		"larger are cut oftener":  func(n int) error { return hangUpIf(luck.IntN(size) < n) },
		"large requests time out": func(n int) error { return map[bool]error{true: os.ErrDeadlineExceeded}[n > size/2] },
		"a connection carries only so much": func(n int) error {
			if carried += n; carried <= size/2 {
				return nil
			}
			carried = 0
			return io.EOF
		},
	} {
		for range 50 {
			require.False(t, new(ceiling).exceededBy(size, fault), name)
		}
	}
}

func TestAProbeHasExactlyTheSizeAskedFor(t *testing.T) {
	p := prober{cfg: sarama.NewConfig(), topic: "t"}
	for _, around := range []int{leastCeiling, 8 << 10, 1 << 20} { // where a length takes another byte
		for size := around; size < around+200; size++ {
			require.Equal(t, size, wireSize(p.cfg, p.request(size)))
		}
	}
}
