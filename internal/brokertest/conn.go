package brokertest

import (
	"encoding/binary"
	"io"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A conn is one connection through a Link.
type conn struct {
	net.Conn
	socket net.Conn // beneath TLS, if there is any
	link   *Link

	unread []byte // of the last answer

	// Guarded by link.mu.
	forgotten bool
	edits     map[int32]func(answer []byte) []byte // by correlation id
}

func (c *conn) Close() error {
	c.link.mu.Lock()
	delete(c.link.conns, c)
	c.link.mu.Unlock()
	return c.Conn.Close()
}

// Write relies on sarama writing one whole request at a time.
func (c *conn) Write(frame []byte) (int, error) {
	c.link.mu.Lock()
	silent, refused, watcher := c.link.silent || c.forgotten, c.link.refused, c.link.watcher
	if hidden := c.link.hidden; hidden != nil {
		if req, ok := parse(frame).(*kmsg.MetadataRequest); ok {
			c.edits[int32(binary.BigEndian.Uint32(frame[8:]))] = func(answer []byte) []byte { return hidden.orphan(req, answer) }
		}
	}
	c.link.mu.Unlock()

	if refused != nil || watcher != nil {
		frame = slices.Clone(frame)
		req := parse(frame)
		if watcher != nil && req != nil {
			watcher(req)
		}
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			spoil(produce, refused)
		}
	}
	if silent {
		return len(frame), nil
	}
	return c.Conn.Write(frame)
}

// Read takes in one whole answer at a time, so that it can be edited.
func (c *conn) Read(b []byte) (int, error) {
	if len(c.unread) == 0 {
		var size [4]byte
		if _, err := io.ReadFull(c.Conn, size[:]); err != nil {
			return 0, err
		}
		answer := make([]byte, binary.BigEndian.Uint32(size[:]))
		if _, err := io.ReadFull(c.Conn, answer); err != nil {
			return 0, err
		}
		id := (&kbin.Reader{Src: answer}).Int32()
		c.link.mu.Lock()
		if edit := c.edits[id]; edit != nil {
			answer = edit(answer)
		}
		c.link.mu.Unlock()
		c.unread = append(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer...)
	}
	n := copy(b, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// orphan returns the answer to req without p's leader.
func (p *partition) orphan(req *kmsg.MetadataRequest, answer []byte) []byte {
	body := 4 // after the correlation id
	if req.IsFlexible() {
		body++ // and no tags
	}
	res := req.ResponseKind().(*kmsg.MetadataResponse)
	if res.ReadFrom(answer[body:]) != nil {
		return answer
	}
	for _, topic := range res.Topics {
		for i := range topic.Partitions {
			if part := &topic.Partitions[i]; *topic.Topic == p.topic && part.Partition == p.id {
				part.Leader, part.ErrorCode = -1, kerr.LeaderNotAvailable.Code
			}
		}
	}
	return res.AppendTo(slices.Clone(answer[:body]))
}

// parse returns the request in frame, whose bytes it shares, or nil if there is none.
func parse(frame []byte) kmsg.Request {
	r := kbin.Reader{Src: frame}
	r.Int32() // size
	req := kmsg.RequestForKey(r.Int16())
	if req == nil {
		return nil
	}
	req.SetVersion(r.Int16())
	r.Int32()          // correlation id
	r.NullableString() // client id
	if req.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if req.ReadFrom(r.Src) != nil {
		return nil
	}
	return req
}

// spoil changes the checksum of each batch that is bound for one of the topics.
func spoil(req *kmsg.ProduceRequest, topics []string) {
	const checksumAt = 17 // in a record batch
	for _, topic := range req.Topics {
		if slices.Contains(topics, topic.Topic) {
			for _, p := range topic.Partitions {
				p.Records[checksumAt]++
			}
		}
	}
}
