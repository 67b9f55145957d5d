package engine

import (
	"sync"
	"sync/atomic"

	"github.com/IBM/sarama"
)

// A Budget shares a limit on buffered records equally among the partitions in play.
type Budget struct {
	limit int64

	mu         sync.Mutex
	partitions int64
	pauseAt    atomic.Int64 // the bytes at which a partition stops fetching
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// FetchSize returns how much to ask for at a time for each of so many partitions. Small records
// take several times their size in the log once they are decoded.
func (b *Budget) FetchSize(partitions int) int32 {
	return int32(min(max(b.limit/int64(max(1, partitions))/8, 16<<10), 1<<30))
}

func (b *Budget) add(partitions int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.partitions += partitions
	// Half of a share is left for the fetch that is under way when a partition pauses.
	b.pauseAt.Store(b.limit / max(1, b.partitions) / 2)
}

// sizeOf estimates the memory that a fetched record takes.
func sizeOf(rec *sarama.ConsumerMessage) int64 {
	const perRecord, perHeader = 224, 56
	return int64(perRecord + perHeader*len(rec.Headers) + bytesOf(rec))
}

func bytesOf(rec *sarama.ConsumerMessage) int {
	n := len(rec.Key) + len(rec.Value)
	for _, h := range rec.Headers {
		n += len(h.Key) + len(h.Value)
	}
	return n
}
