package group

import (
	"sync"

	"github.com/IBM/sarama"
)

// A stream is the state of a claim's fetching, through any number of sarama's partition consumers.
// Its methods are safe for concurrent use, and never call the engine, which calls some under its lock.
type stream struct {
	mu       sync.Mutex
	consumer sarama.PartitionConsumer // nil between two
	paused   bool
	cause    error // the latest reason why nothing arrives
	caughtUp bool  // since the survey last asked, a probe has found nothing to fetch, or parked messages were being read
}

// attach sets the consumer, or with nil removes it.
func (s *stream) attach(consumer sarama.PartitionConsumer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.consumer = consumer
	if consumer != nil && s.paused {
		consumer.Pause()
	}
}

func (s *stream) open() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.consumer != nil
}

func (s *stream) setFetching(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paused = !on
	switch {
	case s.consumer == nil:
	case on:
		s.consumer.Resume()
	default:
		s.consumer.Pause()
	}
}

// end returns the end of the log as of the last fetch that brought records, or 0.
func (s *stream) end() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.consumer == nil {
		return 0
	}
	return s.consumer.HighWaterMarkOffset()
}

// failed records why nothing arrives.
func (s *stream) failed(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cause = cause
}

// confirm records that nothing arrives because there is nothing to fetch.
func (s *stream) confirm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.caughtUp = s.caughtUp || s.consumer != nil
}

// progressed records that nothing arrives because the claim is still reading its parked messages.
func (s *stream) progressed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.caughtUp = true
}

// health reports whether the stream has been in order since the last call, given whether
// records have arrived, and if not then the cause, where one is known.
func (s *stream) health(moved bool) (ok bool, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ok = moved || s.caughtUp || s.paused && s.consumer != nil
	s.caughtUp = false
	if ok {
		s.cause = nil
	}
	return ok, s.cause
}
