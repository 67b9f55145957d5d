package fifo

import (
	"container/heap"
	"iter"
	"slices"
)

// A Heap gives out the least of its values first. It is not safe for concurrent use.
type Heap[T any] struct{ values heapValues[T] }

// NewHeap returns an empty heap in the given order.
func NewHeap[T any](less func(a, b T) bool) Heap[T] { return Heap[T]{heapValues[T]{less: less}} }

// Len returns the number of values in h.
func (h *Heap[T]) Len() int { return len(h.values.all) }

// First returns the least value. The heap must not be empty.
func (h *Heap[T]) First() T { return h.values.all[0] }

// Push adds v.
func (h *Heap[T]) Push(v T) { heap.Push(&h.values, v) }

// Pop removes and returns the least value. The heap must not be empty.
func (h *Heap[T]) Pop() T { return heap.Pop(&h.values).(T) }

// DeleteFunc removes the values for which del reports true.
func (h *Heap[T]) DeleteFunc(del func(T) bool) {
	h.values.all = slices.DeleteFunc(h.values.all, del)
	heap.Init(&h.values)
}

// All yields the values in no order.
func (h *Heap[T]) All() iter.Seq[T] { return slices.Values(h.values.all) }

// heapValues implements heap.Interface.
type heapValues[T any] struct {
	all  []T
	less func(a, b T) bool
}

func (h *heapValues[T]) Len() int           { return len(h.all) }
func (h *heapValues[T]) Less(i, j int) bool { return h.less(h.all[i], h.all[j]) }
func (h *heapValues[T]) Swap(i, j int)      { h.all[i], h.all[j] = h.all[j], h.all[i] }
func (h *heapValues[T]) Push(v any)         { h.all = append(h.all, v.(T)) }

func (h *heapValues[T]) Pop() any {
	last := len(h.all) - 1
	v := h.all[last]
	if h.all = slices.Delete(h.all, last, last+1); last == 0 && cap(h.all) > 16 {
		h.all = nil
	}
	return v
}
