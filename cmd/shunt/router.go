package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/internal/replay"
)

// router returns a router that knows of a topic what Replay, Skip and RetryNow need. It is never run, and handler may be nil if it is never called.
func (s *session) router(sources replay.Sources, handler shunt.BatchHandlerFunc) (_ *shunt.Router, err error) {
	router, err := shunt.New(s.brokers, sources.Group, shunt.WithSaramaConfig(s.config), shunt.WithLogger(s.logger()),
		shunt.WithBufferLimit(64<<20))
	if err != nil {
		return nil, err
	}
	var steps []shunt.RetryStep
	for _, topic := range slices.DeleteFunc(slices.Clone(sources.Consumed), func(t string) bool { return t == sources.Topic }) {
		steps = append(steps, shunt.RetryTopic(topic, 0, 1))
	}
	opts := []shunt.TopicOption{shunt.WithRetry(steps...), shunt.WithBatch(batchSize, 10*time.Millisecond)}
	if sources.DLQ != "" {
		opts = append(opts, shunt.WithDLQ(sources.DLQ))
	}
	if handler == nil {
		handler = func(context.Context, []*shunt.Message) error { return errors.ErrUnsupported }
	}
	defer func() {
		if v := recover(); v != nil { // Register panics on a bad name, and these come from flags and records
			err = fmt.Errorf("%v", v)
		}
	}()
	return router.Register(shunt.NewBatchTopic(sources.Topic, handler, opts...)), nil
}
