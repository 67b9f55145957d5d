package offsets

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzSections gets past the checksums. Whatever the bodies are, the sets are well formed, lie from the offset on, and survive encoding.
func FuzzSections(f *testing.F) {
	f.Add(int64(9), []byte{0x4d, 0x80}, []byte{2, 0, 1, 0, 0, 0, 2, 3, 1})
	f.Add(int64(1<<62), []byte{0, 0, 0, 0, 0, 0, 0, 1, 255, 255, 255, 255, 255, 255, 255, 255}, []byte{255})
	f.Fuzz(func(t *testing.T, offset int64, finished, crashes []byte) {
		c := Commit{Offset: max(offset, 0), Witness: Witness{Offset: 1 << 62}}
		c, _ = Decode(c.Offset, "shunt1:AA"+c.section(logSection, c.Witness.encode())+c.section(finishedSection, finished)+c.section(crashesSection, crashes))
		for _, set := range append(c.Crashes[:], c.Finished.Handled, c.Finished.Dropped) {
			end := c.Offset - 1
			for _, r := range set {
				require.True(t, end < r.From && r.From < r.To, set)
				end = r.To
			}
		}
		require.Empty(t, c.Finished.Handled.Intersect(c.Finished.Dropped))
		again, err := Decode(c.Offset, c.Metadata(1<<20))
		require.NoError(t, err)
		require.Equal(t, c.Finished, again.Finished)
	})
}
