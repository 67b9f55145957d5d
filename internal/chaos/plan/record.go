package plan

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strconv"
)

// keys is small, so that a key recurs among the records that are in play together.
const keys = 400

// An ID numbers a record. The record's topic, key and value all follow from it.
type ID uint64

// Topic returns the main topic that the record is written to.
func (id ID) Topic() string { return Topics[id%ID(len(Topics))] }

// Key returns the record's key.
func (id ID) Key() string { return strconv.FormatUint(id.Roll(0)%keys, 10) }

// Value returns the record's value, of 96 bytes.
func (id ID) Value() []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(id)), 12)
}

// Roll returns a random number that depends on the ID and the seed alone.
func (id ID) Roll(seed uint64) uint64 { return rand.NewPCG(seed, uint64(id)).Uint64() }

// Identify returns a record's ID, and whether its key and value are intact.
func Identify(key, value []byte) (id ID, intact bool) {
	if len(value) < 8 {
		return 0, false
	}
	id = ID(binary.BigEndian.Uint64(value))
	return id, string(key) == id.Key() && bytes.Equal(value, id.Value())
}
