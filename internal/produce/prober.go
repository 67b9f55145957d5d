package produce

import (
	"io"
	"math"
	"net"
	"time"

	"github.com/IBM/sarama"
)

// A prober sends produce requests that store nothing, as they are for a partition that no topic has.
// It has a connection of its own, so that the hang-ups which it causes fail no other request.
type prober struct {
	broker *sarama.Broker
	cfg    *sarama.Config
	topic  string
}

// send implements probe.
func (p prober) send(size int) error {
	_ = p.broker.Open(p.cfg) // it may be open already
	if connected, _ := p.broker.Connected(); !connected {
		return sarama.ErrNotConnected // a hang-up before the request says nothing of its size
	}
	_, err := p.broker.Produce(p.request(size))
	if err != nil {
		_ = p.broker.Close()
	}
	return err
}

// request returns a request that takes exactly size bytes.
func (p prober) request(size int) *sarama.ProduceRequest {
	padded := func(value, key int) *sarama.ProduceRequest {
		req := newRequest(p.cfg)
		req.AddBatch(p.topic, math.MaxInt32, &sarama.RecordBatch{
			Version: 2, PartitionLeaderEpoch: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
			Records: []*sarama.Record{{Value: make([]byte, value)}, {OffsetDelta: 1, Key: make([]byte, key)}},
		})
		return req
	}
	// A length takes more bytes as it grows, so no value gives some sizes. A short key makes up the rest.
	const room = 32
	framing := wireSize(p.cfg, padded(0, 0))
	value := max(0, size-framing-room)
	return padded(value, max(0, size-wireSize(p.cfg, padded(value, 0))))
}

// wireSize returns how many bytes req takes when a client with cfg sends it, or 0 if it cannot be sent.
// sarama tells that only by sending it, so it is sent to a connection that counts.
func wireSize(cfg *sarama.Config, req *sarama.ProduceRequest) int {
	counter, own := new(counter), sarama.NewConfig()
	own.Version, own.ClientID, own.ApiVersionsRequest = cfg.Version, cfg.ClientID, false
	own.Net.Proxy.Enable, own.Net.Proxy.Dialer = true, counter
	broker := sarama.NewBroker("")
	if broker.Open(own) != nil {
		return 0
	}
	defer broker.Close()
	unanswered := *req
	unanswered.RequiredAcks = sarama.NoResponse
	_, _ = broker.Produce(&unanswered) // nothing is counted if it fails
	return counter.written
}

// A counter is a connection to nowhere, and its own dialer.
type counter struct{ written int }

func (c *counter) Write(b []byte) (int, error) {
	c.written += len(b)
	return len(b), nil
}

func (c *counter) Dial(_, _ string) (net.Conn, error) { return c, nil }
func (*counter) Read([]byte) (int, error)             { return 0, io.EOF }
func (*counter) Close() error                         { return nil }
func (*counter) LocalAddr() net.Addr                  { return &net.TCPAddr{} }
func (*counter) RemoteAddr() net.Addr                 { return &net.TCPAddr{} }
func (*counter) SetDeadline(time.Time) error          { return nil }
func (*counter) SetReadDeadline(time.Time) error      { return nil }
func (*counter) SetWriteDeadline(time.Time) error     { return nil }
