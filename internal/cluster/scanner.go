package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

var (
	// ErrCorrupt is the error for a batch of records that cannot be decoded.
	ErrCorrupt = errors.New("corrupt batch")
	// ErrThrottled is the error for a fetch that a quota left unanswered. Its wait is over when it is returned.
	ErrThrottled = errors.New("a quota throttles the fetch")
)

// A Scanner fetches from one partition at a time, and tells how far it got. It has a connection of
// its own: sarama decodes an answer under its connection's lock, so partitions that shared one would
// be read one at a time. It is not safe for concurrent use.
type Scanner struct {
	client *Client
	leader *sarama.Broker
	usual  int32
	size   int32 // of the next fetch; less than the usual size while a corrupt batch lies ahead

	redirected bool // a leader has sent it to a follower in place of an answer
}

// NewScanner returns a scanner that connects when it is first used. It must be closed.
func (c *Client) NewScanner() *Scanner {
	return &Scanner{client: c, usual: c.Config().Consumer.Fetch.Default, size: c.Config().Consumer.Fetch.Default}
}

// Resize sets how much a fetch asks for.
func (s *Scanner) Resize(bytes int32) { s.usual, s.size = bytes, bytes }

// Close hangs up. A later Read connects anew.
func (s *Scanner) Close() {
	if s.leader != nil {
		_ = s.leader.Close()
		s.leader = nil
	}
}

// A Chunk is what one fetch brought.
type Chunk struct {
	Records []*sarama.ConsumerMessage // less markers and the records of aborted transactions
	Next    int64                     // the offset to go on from
	// Short is set if the fetch asked for less than usual, to stay clear of a corrupt batch.
	Short bool
}

// Read returns the records of p from offset on. At the end of the log it returns none.
// It returns those before a corrupt batch, and ErrCorrupt only when that is the first.
func (s *Scanner) Read(ctx context.Context, p Partition, offset int64) (Chunk, error) {
	const largest = 64 << 20
	usual := s.usual
	for {
		block, err := s.fetch(ctx, p, offset)
		if errors.Is(err, ErrCorrupt) && s.size > 1 {
			s.size = max(min(s.size, usual)/8, 1) // a broker sends the first batch whole, however little is asked for
			continue
		}
		if err != nil {
			return Chunk{}, err
		}
		recs, next, err := unpack(p, block)
		if err != nil {
			return Chunk{}, err
		}
		short := s.size < usual
		// The answer may end within the first batch that has records, behind some that compaction left empty.
		partial := next <= offset && (block.Partial || len(block.RecordsSet) > 0)
		switch {
		case partial && short && s.size > 1:
			s.size = 1
		case partial && !short && s.size < largest:
			s.size *= 4
		case partial:
			return Chunk{}, fmt.Errorf("%w at offset %d: it is not as long as it says", ErrCorrupt, offset)
		default:
			s.size = int32(min(int64(s.size)*4, int64(usual)))
			recs = slices.DeleteFunc(recs, func(rec *sarama.ConsumerMessage) bool { return rec.Offset < offset })
			return Chunk{Records: recs, Next: max(next, offset), Short: short}, nil
		}
	}
}

func (s *Scanner) fetch(ctx context.Context, p Partition, offset int64) (*sarama.FetchResponseBlock, error) {
	epoch, err := s.connect(p)
	if err != nil {
		return nil, s.failed(p, err)
	}
	cfg := s.client.Config()
	req := &sarama.FetchRequest{
		Version: 4, SessionEpoch: -1, MaxWaitTime: 500, // without MinBytes, only a read from tiered storage waits
		MaxBytes: s.size, Isolation: cfg.Consumer.IsolationLevel,
	}
	switch {
	case cfg.Version.IsAtLeast(sarama.V2_7_0_0) && !s.redirected:
		req.Version = 12 // the first in which sarama accepts an error that comes with null records
	case cfg.Version.IsAtLeast(sarama.V2_1_0_0):
		req.Version = 10 // the first that carries zstd, and the last that only leaders serve
	}
	req.AddBlock(p.Topic, p.ID, offset, s.size, epoch)
	res, err := s.leader.Fetch(req)
	if err == nil {
		switch block := res.GetBlock(p.Topic, p.ID); {
		case block == nil && res.ThrottleTime > 0:
			return nil, waitOut(ctx, res.ThrottleTime)
		case block == nil:
			err = sarama.ErrIncompleteResponse
		case block.Err != sarama.ErrNoError:
			err = block.Err
		case block.PreferredReadReplica >= 0 && !s.redirected:
			s.redirected = true
			return s.fetch(ctx, p, offset)
		default:
			return block, nil
		}
	}
	if Undecodable(err) {
		s.Close() // sarama fails every later request on the connection
		return nil, fmt.Errorf("%w at offset %d: %w", ErrCorrupt, offset, err)
	}
	return nil, s.failed(p, err)
}

// connect opens a connection to the leader of p unless there is one, and returns the leader's epoch.
func (s *Scanner) connect(p Partition) (int32, error) {
	leader, epoch, err := s.client.LeaderAndEpoch(p.Topic, p.ID)
	if err != nil {
		return 0, err
	}
	if s.leader == nil || s.leader.Addr() != leader.Addr() {
		s.Close()
		s.leader = sarama.NewBroker(leader.Addr())
		if err := s.leader.Open(s.client.Config()); err != nil {
			return 0, err
		}
	}
	_, err = s.leader.Connected()
	return epoch, err
}

// failed readies the next try, for which the leader may be another.
func (s *Scanner) failed(p Partition, err error) error {
	s.Close()
	_ = s.client.RefreshMetadata(p.Topic)
	return s.client.Explain(err)
}

// waitOut sits out a quota's wait here, where ctx can end it. sarama would do so before the next request.
func waitOut(ctx context.Context, throttle time.Duration) error {
	select {
	case <-time.After(throttle):
		return ErrThrottled
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Undecodable reports whether a fetch failed for what the answer held. The errors of
// decompression have no common type, so it goes by those of brokers and networks.
func Undecodable(err error) bool {
	if code, ok := errors.AsType[sarama.KError](err); ok {
		return code == sarama.ErrInvalidMessage
	}
	_, network := errors.AsType[net.Error](err)
	return !network && !slices.ContainsFunc(connectionErrors, func(target error) bool { return errors.Is(err, target) })
}

var connectionErrors = []error{
	io.EOF, io.ErrUnexpectedEOF, context.Canceled, sarama.ErrNotConnected, sarama.ErrOutOfBrokers,
	sarama.ErrClosedClient, sarama.ErrIncompleteResponse,
}
