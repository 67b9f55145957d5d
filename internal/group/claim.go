package group

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
)

// handler is a member as sarama calls it.
type handler struct{ *Member }

func (m handler) Setup(sess sarama.ConsumerGroupSession) error {
	if err := m.commitStarts(sess); err != nil {
		return err
	}
	m.setID(sess.MemberID())
	m.Log.Info("joined the group", "group", m.Group, "member", sess.MemberID())
	return nil
}

func (m handler) Cleanup(sess sarama.ConsumerGroupSession) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cause = context.Cause(sess.Context())
	return nil
}

func (m handler) ConsumeClaim(sess sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	id := cluster.Partition{Topic: claim.Topic(), ID: claim.Partition()}
	only := map[string][]int32{id.Topic: {id.ID}}
	p := m.Open(session{sess}, claim, engine.Controls{
		End: claim.HighWaterMarkOffset,
		Fetch: func(on bool) {
			if on {
				m.group.Resume(only)
			} else {
				m.group.Pause(only)
			}
		},
		Stop: engine.Stop{
			Drain:     func() (context.Context, context.CancelFunc) { return m.drainTerm(sess.Context()) },
			Publishes: m.publishTerm,
		},
	})

	m.mu.Lock()
	m.claims[id] = p
	m.mu.Unlock()
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.claims, id)
	}()

	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	// sarama starts at the oldest offset, and says so with a negative one, if it has no commit within the log.
	end := int64(math.MaxInt64)
	if claim.InitialOffset() < 0 {
		end = claim.HighWaterMarkOffset()
	}
	m.chores.Go(func() { m.load(ctx, id, end, p) })
	p.Run()
	return nil
}

// A session's marks take effect even where they do not move sarama's offset forward: at the same
// offset when drops were shed, and at a lower one when the log was cut short of the last commit.
type session struct{ sarama.ConsumerGroupSession }

func (s session) MarkMessage(msg *sarama.ConsumerMessage, metadata string) {
	s.ConsumerGroupSession.MarkMessage(msg, metadata)
	s.ResetOffset(msg.Topic, msg.Partition, msg.Offset+1, metadata)
}

// drainTerm ends when handlers must be canceled. It leaves a third of the rebalance timeout for
// the rest of the handover, and nothing if the partition may already be another member's.
func (m *Member) drainTerm(sess context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(m.Hurry, min(m.Drain, m.Config.Consumer.Group.Rebalance.Timeout*2/3))
	cancelIfLost := func() {
		cause := context.Cause(sess)
		if errors.Is(cause, context.Canceled) && m.ctx.Err() != nil {
			cause = context.Cause(m.ctx) // sarama saw m.ctx end, and canceled the session before the cause reached it
		}
		if cause != nil && !rebalance(cause) && !errors.Is(cause, errLeaving) && !errors.Is(cause, sarama.ErrSessionConsumeClaimExited) {
			cancel()
		}
	}
	cancelIfLost()
	stop := context.AfterFunc(sess, cancelIfLost)
	stopWire := context.AfterFunc(m.wire, cancel) // the session may have ended for another cause before
	return ctx, func() { stop(); stopWire(); cancel() }
}

// publishTerm ends when publishes under way are no longer worth waiting for: soon if other
// members wait for the partition, and in a shutdown only once it has to hurry.
func (m *Member) publishTerm() (context.Context, context.CancelFunc) {
	if errors.Is(context.Cause(m.ctx), errLeaving) && m.Hurry.Err() == nil {
		return context.WithCancel(m.Hurry)
	}
	brief := min(3*time.Second, m.Config.Consumer.Group.Rebalance.Timeout/6)
	if m.Hurry.Err() != nil {
		brief = 100 * time.Millisecond
	}
	return context.WithTimeout(context.Background(), brief)
}
