package engine

import (
	"context"
	"fmt"

	"github.com/IBM/sarama"
)

// intercept lets the interceptors change each record, and keeps a copy of what they were given.
func (p *Partition) intercept(gulp []queued) {
	for i := range gulp {
		q := &gulp[i]
		q.stored = detach(q.rec)
		p.route.Intercept(p.ctx, q.rec)
		q.size += sizeOf(q.rec)
	}
}

// Intercept applies the route's interceptors to rec, in place. As in sarama, one that panics stops
// neither the others nor the delivery. None can change where the record is, as marks depend on that.
func (r *Route) Intercept(ctx context.Context, rec *sarama.ConsumerMessage) {
	topic, partition, offset := rec.Topic, rec.Partition, rec.Offset
	for _, interceptor := range r.Interceptors {
		func() {
			defer func() {
				rec.Topic, rec.Partition, rec.Offset = topic, partition, offset
				if v := recover(); v != nil {
					r.logPanic(ctx, "interceptor", rec, fmt.Sprint(v))
				}
			}()
			interceptor.OnConsume(rec)
		}()
	}
}
