package pace

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// horizon is how far ahead a gate reserves tokens, and how often it looks at a limiter that is slower than that.
	horizon = 200 * time.Millisecond
	// timerStep is about how late a timer can be. Where the burst is less than that much, tokens are handed out so much early.
	timerStep = 2 * time.Millisecond
)

// A Gate hands out the tokens of a limiter to those who wait, in turn. It reserves only for the first
// of them and only a moment ahead, so a new rate applies at once, and one who leaves wastes little.
type Gate struct {
	limiter *rate.Limiter

	mu        sync.Mutex // is never held while another is taken
	waiting   []*Pass
	tokens    int       // taken from the limiter for the first who waits
	readyAt   time.Time // when the last of those is there
	grantedAt time.Time // when a pass last got its tokens
	timer     *time.Timer
}

// NewGate returns a gate for limiter, which others may use too.
func NewGate(limiter *rate.Limiter) *Gate { return &Gate{limiter: limiter} }

// A Pass is one user's place at a gate. The gate's lock guards it.
type Pass struct {
	gate *Gate
	wake func()

	wanted    int // more than 0 while it waits
	tokens    int
	grantedAt time.Time
	renewed   bool // it has lost tokens to age since it last spent any
}

// Pass returns a pass that calls wake, on a goroutine of its own, when a wait is over.
func (g *Gate) Pass(wake func()) *Pass { return &Pass{gate: g, wake: wake} }

// Ask reports whether p has n tokens. If not, p waits for them.
func (p *Pass) Ask(n int) bool {
	g, now := p.gate, time.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	// Passes that sat on their tokens, in a pause or for want of a worker, would all spend them at once.
	if p.tokens >= n && !p.renewed && now.Sub(p.grantedAt) > horizon && n <= g.limiter.Burst() &&
		(g.grantedAt.After(p.grantedAt) || g.limiter.TokensAt(now) >= 1) {
		p.tokens, p.renewed = 0, true
	}
	if p.tokens < n && p.wanted == 0 {
		p.wanted, g.waiting = n-p.tokens, append(g.waiting, p)
		if len(g.waiting) == 1 {
			g.serve(now)
		}
	}
	return p.tokens >= n
}

// Spend uses n tokens, after Ask has reported true.
func (p *Pass) Spend(n int) {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	p.tokens, p.renewed = p.tokens-n, false
}

// Waits reports whether p is waiting for tokens.
func (p *Pass) Waits() bool {
	p.gate.mu.Lock()
	defer p.gate.mu.Unlock()
	return p.wanted > 0
}

// Leave ends any wait.
func (p *Pass) Leave() {
	g := p.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	p.wanted, g.waiting = 0, slices.DeleteFunc(g.waiting, func(other *Pass) bool { return other == p })
}

// serve grants what it can, sets the timer for the rest, and returns the passes whose wait is over.
func (g *Gate) serve(now time.Time) (served []*Pass) {
	for len(g.waiting) > 0 {
		first := g.waiting[0]
		wait := g.readyAt.Sub(now)
		switch {
		case wait > 0:
		case g.tokens >= first.wanted:
			g.tokens, g.grantedAt = g.tokens-first.wanted, now
			first.tokens, first.wanted, first.grantedAt = first.tokens+first.wanted, 0, now
			g.waiting, served = slices.Delete(g.waiting, 0, 1), append(served, first)
		case !g.reserve(now, first.wanted-g.tokens):
			wait = horizon / 2
		}
		if wait > 0 {
			g.wakeAfter(wait)
			break
		}
	}
	return served
}

// reserve takes up to n tokens that are there within the horizon, and reports false if there is none.
func (g *Gate) reserve(now time.Time, n int) bool {
	limit := g.limiter.Limit()
	if limit != rate.Inf {
		n = int(min(float64(n), float64(g.limiter.Burst()), g.limiter.TokensAt(now)+float64(limit)*horizon.Seconds()))
	}
	if n < 1 {
		return false
	}
	reservation := g.limiter.ReserveN(now, n)
	wait := reservation.DelayFrom(now)
	if wait > 2*horizon { // the limiter has changed in between
		reservation.CancelAt(now)
		return false
	}
	if float64(limit)*timerStep.Seconds() > float64(g.limiter.Burst()) {
		wait -= timerStep
	} else if wait > 0 {
		wait++ // the limiter rounds down
	}
	g.tokens, g.readyAt = g.tokens+n, now.Add(wait)
	return true
}

func (g *Gate) wakeAfter(wait time.Duration) {
	if g.timer == nil {
		g.timer = time.AfterFunc(wait, g.ring)
	} else {
		g.timer.Reset(wait)
	}
}

func (g *Gate) ring() {
	g.mu.Lock()
	served := g.serve(time.Now())
	g.mu.Unlock()
	for _, p := range served {
		p.wake()
	}
}
