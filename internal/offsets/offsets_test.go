package offsets_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/offsets"
)

// setOf returns the set of the bits of mask.
func setOf(mask uint64) offsets.Set {
	var l offsets.List
	for i := range int64(64) {
		if mask>>i&1 == 1 {
			l.Add(i)
		}
	}
	return l.Set
}

func TestSetsAgreeWithBitMasks(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		a, b, n := random.Uint64()|random.Uint64(), random.Uint64()&random.Uint64(), random.Int64N(64)
		require.Equal(t, setOf(a|b), setOf(a).Union(setOf(b)))
		require.Equal(t, setOf(a&^b), setOf(a).Minus(setOf(b)))
		require.Equal(t, setOf(a&b), setOf(a).Intersect(setOf(b)))
		require.Equal(t, a>>n&1 == 1, setOf(a).Has(n))
		require.Equal(t, setOf(b&^a), setOf(b).Minus(setOf(a)))
		require.Equal(t, setOf(a&(1<<n-1)), setOf(a).Below(n))
		require.Equal(t, setOf(a&^(1<<n-1)), setOf(a).From(n))
	}
}

func decode(metadata string) (offsets.List, error) {
	commit, err := offsets.Decode(0, metadata)
	return commit.List, err
}

func encode(list offsets.List, limit int) string { return offsets.Commit{List: list}.Metadata(limit) }

// The text is how a list is kept in Kafka. Every later release must read it.
func TestStoredFormOfAList(t *testing.T) {
	t.Parallel()
	const stored = "shunt1:rAIFAwIB3QcB"
	list := offsets.List{ID: 300, Set: offsets.Set{{From: 5, To: 8}, {From: 10, To: 11}, {From: 1000, To: 1001}}}
	require.Equal(t, stored, encode(list, offsets.MaxList))
	decoded, err := decode(stored)
	require.NoError(t, err)
	require.Equal(t, list, decoded)
	require.Empty(t, encode(offsets.List{}, offsets.MaxList))
}

func TestAFullListMergesAndMissesNothing(t *testing.T) {
	t.Parallel()
	for _, spread := range []int64{2, 50, 1 << 40} {
		random := rand.New(rand.NewPCG(1, uint64(spread)))
		var list offsets.List
		var added offsets.Set
		for offset := int64(0); len(added) < 100_000; offset += 2 + random.Int64N(spread) {
			list.Add(offset)
			added = append(added, offsets.Range{From: offset, To: offset + 1})
			if len(added)%20_000 != 0 {
				continue
			}
			metadata := encode(list, offsets.MaxList)
			require.LessOrEqual(t, len(metadata), offsets.MaxList)
			require.Greater(t, len(metadata), offsets.MaxList/2, "it merges no more than it must")
			var err error
			list, err = decode(metadata)
			require.NoError(t, err)
			require.Empty(t, added.Minus(list.Set))
		}
	}
}

func TestAMergedListSaysSoInAFormThatEveryReleaseReads(t *testing.T) {
	t.Parallel()
	const stored = "shunt1:hwAFBg" // 7 in two bytes, 5, 6
	list := offsets.List{ID: 7, Set: offsets.Set{{From: 5, To: 7}, {From: 10, To: 11}}}
	require.Equal(t, stored, encode(list, 13))
	decoded, err := decode(stored)
	require.NoError(t, err)
	require.Equal(t, offsets.List{ID: 7, Set: offsets.Span(5, 11), Merged: true}, decoded)
}

func TestMergingClosesTheNarrowestGaps(t *testing.T) {
	t.Parallel()
	var list offsets.List
	for i := range int64(5000) {
		list.Add(2 * i)
	}
	list.Add(1_000_000)
	list = list.Fit(offsets.MaxList)
	require.Equal(t, int64(1), list.Set.From(10_000).Count())
}

func TestProgressAppliesOnlyToItsOwnList(t *testing.T) {
	t.Parallel()
	progress := offsets.Commit{Offset: 10, ID: 7, Set: offsets.Span(3, 10)}
	require.Equal(t, offsets.Span(0, 3), progress.Replayed(7))
	require.Empty(t, progress.Replayed(8))
	require.Empty(t, offsets.Commit{Offset: 10}.Replayed(offsets.WholeLog), "a commit without metadata is not progress")
}

var unreadable = []string{
	"kafka-streams", "shunt2:AQ", "shunt1:", "shunt1:!!", "shunt1:AQU", "shunt1:AQUA",
	"shunt1:_____38", "shunt1:Af__________fwE",
}

func TestDecodeRefusesWhatEncodeDidNotWrite(t *testing.T) {
	t.Parallel()
	for _, metadata := range unreadable {
		list, err := decode(metadata)
		require.Error(t, err, metadata)
		require.Zero(t, list)
	}
}

// FuzzDecode checks that whatever decodes is a well-formed set, and loses nothing when it is encoded again.
func FuzzDecode(f *testing.F) {
	for _, metadata := range append(unreadable, "", "shunt1:rAIFAwIB3QcB", "shunt1:AQABAAE") {
		f.Add(metadata, 20)
	}
	f.Fuzz(func(t *testing.T, metadata string, limit int) {
		list, _ := decode(metadata)
		end := int64(-1)
		for _, r := range list.Set {
			require.True(t, end < r.From && r.From < r.To, list.Set)
			end = r.To
		}
		before := list.Set
		again, err := decode(encode(list, max(0, limit)))
		require.NoError(t, err)
		require.Equal(t, list.ID, again.ID)
		require.Empty(t, before.Minus(again.Set))
	})
}
