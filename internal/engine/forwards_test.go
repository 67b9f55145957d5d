package engine

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFailingPublishIsNotAwaitedAndTakesNoPlace(t *testing.T) {
	t.Parallel()
	var f forwards
	for range maxPublishing {
		f.sent()
	}
	require.True(t, f.full())
	f.failed(io.ErrNoProgress, true)
	f.failed(io.EOF, false)
	require.Equal(t, maxPublishing-1, f.awaited())
	require.ErrorIs(t, f.err(), io.EOF)

	f.done(true)
	require.Equal(t, maxPublishing-1, f.awaited())
	require.NoError(t, f.err())
}
