package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A Partition names one partition of a topic.
type Partition struct {
	Topic string
	ID    int32
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.ID) }

// Compare orders partitions by topic, and then by number.
func (p Partition) Compare(q Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, q.Topic), cmp.Compare(p.ID, q.ID))
}

// PartitionErrors is the error of a request that failed for these partitions, and succeeded for the others.
type PartitionErrors map[Partition]error

// Error names the first partition that was denied, or else the first of all.
func (e PartitionErrors) Error() string {
	failed := slices.SortedFunc(maps.Keys(e), Partition.Compare)
	p := failed[max(0, slices.IndexFunc(failed, func(p Partition) bool { return Denied(e[p]) }))]
	return fmt.Sprintf("%s: %v", p, e[p])
}

func (e PartitionErrors) Unwrap() []error { return slices.Collect(maps.Values(e)) }

func (e PartitionErrors) orNil() error {
	if len(e) == 0 {
		return nil
	}
	return e
}

// ErrorFor returns what the error of a request means for one of its partitions.
func ErrorFor(err error, p Partition) error {
	if each, ok := errors.AsType[PartitionErrors](err); ok {
		return each[p]
	}
	return err
}
