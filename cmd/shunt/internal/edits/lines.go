package edits

import (
	"io"
	"slices"
)

// A lineCounter notes where the lines begin in what is read through it.
type lineCounter struct {
	in     io.Reader
	read   int64
	starts []int64 // of all but the first
	last   byte
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.in.Read(p)
	for _, b := range p[:n] {
		if c.last == '\n' || c.last == '\r' && b != '\n' {
			c.starts = append(c.starts, c.read)
		}
		c.last, c.read = b, c.read+1
	}
	return n, err
}

// at returns the number of the line that holds the byte at an offset.
func (c *lineCounter) at(offset int64) int {
	before, _ := slices.BinarySearch(c.starts, offset+1)
	return before + 1
}
