package group

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestASkipsWaitForItsCommitEndsWithItsClaim(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m := &Member{commits: &committer{chore: newChore[struct{}](nil)}} // no round ever comes
		c := &claim{handedOver: make(chan struct{})}
		c.ctx, c.end = context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() {
			c.end(nil)
			close(c.handedOver)
		})
		began := time.Now()
		require.Error(t, m.commitSurely(t.Context(), c))
		require.Equal(t, time.Second, time.Since(began))
	})
}
