package produce

import (
	"errors"
	"slices"

	"github.com/IBM/sarama"
)

// maxDoubts is how many tries in a row, over some five seconds, make an unclear answer a refusal.
const maxDoubts = 8

// A doubt counts the tries in a row in which a record was too large, and got an unclear answer when compressed.
type doubt struct {
	req   *Request
	tries int
}

// write tries one batch, and a single record that is too large again with the other codecs.
func (p *partition) write(reqs []*Request, size int) (int64, error) {
	before := p.doubt
	p.doubt = doubt{}
	cfg := p.producer.client.Config()
	offset, refusal := p.writeAs(reqs, size, cfg.Producer.Compression)
	if refusal == nil || len(reqs) > 1 || !tooLarge(refusal) {
		return offset, refusal
	}
	var unclear error
	for _, codec := range fallbacks(cfg) {
		switch offset, err := p.writeAs(reqs, size, codec); {
		case tooLarge(err), refusesCodec(err):
		case mayRefuseCodec(err):
			unclear = err
		default:
			return offset, err
		}
	}
	if before.req != reqs[0] {
		before = doubt{req: reqs[0]}
	}
	if before.tries++; unclear != nil && before.tries < maxDoubts {
		p.doubt = before
		return 0, unclear
	}
	return 0, refusal
}

// fallbacks returns the codecs to try after the configured one. Noise is smallest with none.
func fallbacks(cfg *sarama.Config) []sarama.CompressionCodec {
	codecs := []sarama.CompressionCodec{sarama.CompressionGZIP, sarama.CompressionZSTD, sarama.CompressionNone}
	return slices.DeleteFunc(codecs, func(codec sarama.CompressionCodec) bool {
		tried := codec == cfg.Producer.Compression
		return tried || codec == sarama.CompressionZSTD && !cfg.Version.IsAtLeast(sarama.V2_1_0_0)
	})
}

// writeAs tries one batch with one codec. If it fails for its size, that is the batch's own.
func (p *partition) writeAs(reqs []*Request, size int, codec sarama.CompressionCodec) (int64, error) {
	// A broker may refuse a whole request for one batch's codec, so a fallback shares none.
	fallback := codec != p.producer.client.Config().Producer.Compression
	offset, err := p.ship(reqs, &shipment{size: size, alone: fallback}, codec)
	if errors.Is(err, errCrowded) {
		offset, err = p.ship(reqs, &shipment{size: size, alone: true}, codec)
	}
	if err == nil {
		p.sequence.advance(len(reqs))
	} else if _, fresh := errors.AsType[leaderlessError](err); !fresh && passing(err) && !tooLarge(err) {
		_ = p.producer.client.RefreshMetadata(p.Topic) // the leader may have moved
	}
	return offset, err
}

// ship completes s with the partition's leader and a batch of reqs, and sends it.
func (p *partition) ship(reqs []*Request, s *shipment, codec sarama.CompressionCodec) (int64, error) {
	client := p.producer.client
	if err := p.sequence.prepare(&p.producer.identity, client); err != nil {
		return 0, client.Explain(err)
	}
	leader, err := client.Leader(p.Topic, p.ID)
	if errors.Is(err, sarama.ErrLeaderNotAvailable) {
		return 0, leaderlessError{err}
	} else if err != nil {
		return 0, client.Explain(err)
	}
	encoder := encoders.Get().(*encoder)
	defer encoder.release()
	batch := encoder.encode(reqs)
	batch.Codec, batch.CompressionLevel = codec, sarama.CompressionLevelDefault
	if cfg := client.Config().Producer; codec == cfg.Compression {
		batch.CompressionLevel = cfg.CompressionLevel
	}
	p.sequence.stamp(batch)
	s.leader, s.partition, s.batch = leader, p.Partition, batch
	return p.producer.link(leader).write(s)
}
