package crash

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASuspectSharesTheStageWithNobodyHoweverWaitsEnd(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		stage := NewStage()
		var running, solos atomic.Int64
		var wg sync.WaitGroup
		turn := func(random *rand.Rand) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(300))*time.Second)
			defer cancel()
			seat := stage.Sit(ctx)
			defer seat.Leave()
			alone := random.IntN(5) == 0
			if seat.Expired() || alone && seat.clear(ctx, "suspect") != nil {
				return
			}
			before := running.Add(1)
			time.Sleep(time.Duration(random.IntN(90)) * time.Second)
			if after := running.Add(-1); alone {
				assert.Equal(t, [2]int64{1, 0}, [2]int64{before, after})
				solos.Add(1)
				stage.reopen()
			}
		}
		for seed := range uint64(8) {
			wg.Go(func() {
				random := rand.New(rand.NewPCG(seed, 0))
				for range 300 {
					turn(random)
					time.Sleep(time.Second)
				}
			})
		}
		wg.Wait()
		require.Greater(t, solos.Load(), int64(20))
		require.Zero(t, stage.seated)
		require.Empty(t, stage.Suspect())
	})
}
