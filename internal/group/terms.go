package group

import (
	"context"
	"errors"
	"time"
)

// drainTerm ends when handlers must be canceled. It leaves a third of the rebalance timeout for
// the rest of the handover, and nothing if the partition may already be another member's.
func (m *Member) drainTerm(sess, connCtx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(m.Hurry, min(m.Drain, m.Config.Consumer.Group.Rebalance.Timeout*2/3))
	cancelIfLost := func() {
		cause := context.Cause(sess)
		if errors.Is(cause, context.Canceled) && m.ctx.Err() != nil {
			cause = context.Cause(m.ctx) // sarama saw m.ctx end, and canceled the session before the cause reached it
		}
		if cause != nil && !rebalance(cause) && !errors.Is(cause, errLeaving) {
			cancel()
		}
	}
	cancelIfLost()
	stop := context.AfterFunc(sess, cancelIfLost)
	stopConn := context.AfterFunc(connCtx, cancel) // the session may have ended for another cause before
	return ctx, func() { stop(); stopConn(); cancel() }
}

// publishTerm ends when publishes under way are no longer worth waiting for: soon if other
// members wait for the partition, and in a shutdown only once it has to hurry.
func (m *Member) publishTerm() (context.Context, context.CancelFunc) {
	if m.leaving() && m.Hurry.Err() == nil {
		return context.WithCancel(m.Hurry)
	}
	brief := min(3*time.Second, m.Config.Consumer.Group.Rebalance.Timeout/6)
	if m.Hurry.Err() != nil {
		brief = 100 * time.Millisecond
	}
	return context.WithTimeout(context.Background(), brief)
}

// commitTerm returns how long a claim's last commit is tried, unless a Shutdown has more time to give.
func (m *Member) commitTerm() time.Duration {
	group := m.Config.Consumer.Group
	if m.leaving() && m.Hurry.Err() == nil {
		return group.Session.Timeout
	}
	return min(5*time.Second, group.Rebalance.Timeout/12)
}
