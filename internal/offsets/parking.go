package offsets

import (
	"encoding/binary"
	"math"
)

// Parking says where a partition's parked messages are. The zero Parking stands for a chain that parks nothing.
type Parking struct {
	Topic     string
	Log       uint32 // LogID of the parking topic's first partition
	Partition int32
	From      int64 // no live record lies before this offset
	Producer  int64 // -1 for none
	Epoch     int16
	NextSeq   int64 // no message has had this number, or a higher one
	Messages  int64
	Keys      int64
	Closed    bool // nothing is parked, and nobody may write
	Endless   bool // the chain never gives up
	// Abandoned says that an owner which does not park has handled whatever the journal holds.
	Abandoned bool
}

// For returns what an owner whose chain parks in topic, or nowhere, is to start from. Where p counts
// no message, an owner that died may still have parked some, which the commit has not passed.
func (p Parking) For(topic string) Parking {
	switch {
	case p.Topic == topic:
		return p
	case topic != "" || p.Closed:
		return Parking{}
	default:
		p.Abandoned = true
		return p
	}
}

func (p Parking) encode() (raw []byte) {
	var flags int64
	if p.Closed {
		flags |= 1
	}
	if p.Endless {
		flags |= 2
	}
	if p.Abandoned {
		flags |= 4
	}
	for _, n := range [...]int64{flags, int64(p.Log), int64(p.Partition), p.From, p.Producer, int64(p.Epoch), p.NextSeq, p.Messages, p.Keys} {
		raw = binary.AppendUvarint(raw, uint64(n))
	}
	return append(raw, p.Topic...)
}

func decodeParking(raw []byte) (_ Parking, ok bool) {
	var n [9]int64
	for i, most := range [...]uint64{7, math.MaxUint32, math.MaxInt32, math.MaxInt64, math.MaxInt64, math.MaxInt16, 1 << 61, math.MaxInt64, math.MaxInt64} {
		value, size := binary.Uvarint(raw)
		if size <= 0 || value > most {
			return Parking{}, false
		}
		n[i], raw = int64(value), raw[size:]
	}
	if len(raw) == 0 {
		return Parking{}, false
	}
	return Parking{
		Closed: n[0]&1 != 0, Endless: n[0]&2 != 0, Abandoned: n[0]&4 != 0, Log: uint32(n[1]), Partition: int32(n[2]), From: n[3],
		Producer: n[4], Epoch: int16(n[5]), NextSeq: n[6], Messages: n[7], Keys: n[8], Topic: string(raw),
	}, true
}
