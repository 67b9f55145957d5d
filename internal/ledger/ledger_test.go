package ledger_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/crash"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/ledger"
	"github.com/shunt/shunt/internal/offsets"
)

type partition struct {
	progress engine.Progress
	ahead    engine.Ahead
}

func (p *partition) Progress() engine.Progress {
	progress := p.progress
	p.progress.Drops = nil
	return progress
}

func (p *partition) Ahead() engine.Ahead { return p.ahead }

func start(from offsets.Commit) (*ledger.Ledger, *partition, *crash.Guard) {
	p := &partition{progress: engine.Progress{Next: from.Offset}, ahead: engine.Ahead{Last: offsets.Witness{Offset: -1}}}
	guard := crash.NewGuard(from, 1000, crash.Options{
		Stage: crash.NewStage(), Log: slog.New(slog.DiscardHandler), Commit: func(context.Context) error { return nil },
	})
	return ledger.New(from, p, guard), p, guard
}

func (*partition) Parked() (offsets.Parking, int64) { return offsets.Parking{}, 0 }

func TestALedgerKeepsWhatItInheritedUntilTheOffsetPassesIt(t *testing.T) {
	t.Parallel()
	from := offsets.Commit{
		Offset: 10, ID: 7, Set: offsets.Span(2, 3),
		Finished: offsets.Finished{Handled: offsets.Span(11, 20), Dropped: offsets.Span(20, 22)},
		Witness:  offsets.Witness{Offset: 30, Record: 1, Log: 2},
	}
	l, p, _ := start(from)
	require.Equal(t, from, l.Commit(), "before any record has arrived")

	// The partition has skipped the inherited records, and cannot tell which of them were drops.
	p.ahead = engine.Ahead{Handled: offsets.Span(11, 25), Last: offsets.Witness{Offset: 25, Record: 3}}
	commit := l.Commit()
	require.Equal(t, offsets.Finished{Handled: offsets.Set{{From: 11, To: 20}, {From: 22, To: 25}}, Dropped: offsets.Span(20, 22)}, commit.Finished)
	require.Equal(t, from.Witness, commit.Witness)

	p.progress, p.ahead = engine.Progress{Next: 40, Drops: []int64{10, 35}}, engine.Ahead{Last: offsets.Witness{Offset: 39, Record: 4}}
	commit = l.Commit()
	require.Equal(t, offsets.List{ID: 7, Set: offsets.Set{{From: 2, To: 3}, {From: 10, To: 11}, {From: 20, To: 22}, {From: 35, To: 36}}}, commit.List)
	require.Zero(t, commit.Finished)
	require.Equal(t, offsets.Witness{Offset: 39, Record: 4, Log: 2}, commit.Witness)
}

func TestOnlyALedgersLastCommitSaysThatThePartitionIsNotInUse(t *testing.T) {
	t.Parallel()
	l, _, guard := start(offsets.Commit{Offset: 10})
	require.Empty(t, l.Commit().Metadata(offsets.MaxMetadata))
	guard.Arm(t.Context())
	require.True(t, l.Commit().Crashes[offsets.Owned].Has(10))
	l.Release()
	require.Empty(t, l.Commit().Metadata(offsets.MaxMetadata))
}

func TestALedgerShedsOnlyFromTheListThatWasMeant(t *testing.T) {
	t.Parallel()
	l, _, _ := start(offsets.Commit{Offset: 10, ID: 7, Set: offsets.Span(2, 6)})
	l.Shed(8, offsets.Span(0, 10))
	l.Shed(7, offsets.Span(0, 4))
	require.Equal(t, offsets.List{ID: 7, Set: offsets.Span(4, 6)}, l.Drops())
	l.Shed(7, offsets.Span(0, 10))
	require.Zero(t, l.Drops())
}
