package engine

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/offsets"
)

func TestAnInheritanceSpeaksUpToItsLastFinishedOrSuspectedRecord(t *testing.T) {
	t.Parallel()
	suspects := offsets.Crashes{offsets.Near: offsets.Span(1, 2), offsets.Running: offsets.Span(2, 4)}
	guard := crash.NewGuard(offsets.Commit{Crashes: suspects}, 100, crash.Options{Stage: crash.NewStage(), Log: slog.New(slog.DiscardHandler)})
	h := newInheritance(offsets.Set{{From: 3, To: 4}, {From: 5, To: 6}}, guard)
	var finished []int64
	var cares []crash.Care
	for offset := range int64(7) {
		skip, care := h.look(offset)
		if cares = append(cares, care); skip {
			finished = append(finished, offset)
		}
	}
	require.Equal(t, []int64{3, 5}, finished)
	require.Equal(t, []crash.Care{crash.None, crash.Watched, crash.Isolated, crash.None, crash.None, crash.None, crash.None}, cares)
	require.Equal(t, int64(6), h.until)
}
