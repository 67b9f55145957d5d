package produce

import (
	"slices"
	"time"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/pace"
)

// A streak is a run of failed tries. The zero value is none.
type streak struct {
	tries  int
	since  time.Time // of the first try, or the last that changed denied
	denied bool
}

// backOff tells the owners of reqs about err, waits, and returns the requests still wanted, in order.
func (p *Producer) backOff(s *streak, topic string, reqs []*Request, err error) []*Request {
	p.report(s, topic, err)
	if reqs = p.keepWanted(reqs, err); len(reqs) == 0 {
		*s = streak{}
		return nil
	}
	pace.Reconnect.Sleep(p.ctx, s.tries)
	return p.keepWanted(reqs, err)
}

// report adds a failed try to its streak, and tells of it.
func (p *Producer) report(s *streak, topic string, err error) {
	if s.tries++; s.tries == 1 || s.denied != cluster.Denied(err) {
		s.since, s.denied = time.Now(), cluster.Denied(err)
	}
	if p.opts.OnFailure != nil && p.ctx.Err() == nil {
		p.opts.OnFailure(topic, err, time.Since(s.since))
	}
}

func (p *Producer) keepWanted(reqs []*Request, err error) []*Request {
	closed := p.ctx.Err() != nil
	if closed {
		err = ErrClosed
	}
	return slices.DeleteFunc(reqs, func(req *Request) bool {
		if !closed && req.Owner.Retry(err) {
			return false
		}
		req.Owner.Done(err)
		return true
	})
}
