package engine

import (
	"log/slog"
	"time"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/telemetry"
)

// A verdict is what becomes of an entry after an attempt. It is reached without the lock and
// applied with it. An entry with the zero verdict was cut short, and stays unsettled.
type verdict struct {
	outcome telemetry.Outcome // it is settled
	forward *forward          // it is to be published

	retry       bool // it is to run again
	wait        time.Duration
	unavailable bool
}

// conclude reaches the verdicts on the attempt that ended in err.
func (w *worker) conclude(err error) {
	p, r := w.p, w.p.route
	if w.cancel != nil {
		w.cancel()
	}
	if r.Metrics != nil {
		r.Metrics.Attempted(w.ctx, p.clock()-w.began, err != nil)
	}
	if err != nil {
		w.judge(err)
		return
	}
	w.answered()
	if r.Tracer != nil {
		for _, e := range w.batch {
			e.trail.succeed()
		}
		w.span.EndProcess(telemetry.Success, telemetry.Fault{})
	}
}

func (t *trail) succeed() {
	if t != nil {
		t.attempts++
		t.end(telemetry.Success)
	}
}

// answered tells the lane that the dependency is there.
func (w *worker) answered() {
	if w.p.route.Lane.Answered(w.probe) {
		w.p.route.Log.Info("dependency is back; topic resumes", "topic", w.p.route.Topic)
	}
	w.probe = false
}

// judge reaches the verdicts on an attempt in which something failed.
func (w *worker) judge(err error) {
	p := w.p
	each, _ := err.(Errors) //nolint:errorlint // only the Handler's own result, never a wrapped one
	canceled := p.ctx.Err() != nil
	var fault telemetry.Fault
	var mark *MarkedError
	if each == nil && !canceled {
		fault, mark = p.inspect(err)
		w.span.Exception(fault)
	}
	answered := false
	for i, e := range w.batch {
		if each != nil && each[i] != nil && !canceled {
			fault, mark = p.inspect(each[i])
			w.span.Exception(fault)
		}
		var v verdict
		switch {
		case each != nil && each[i] == nil:
			e.trail.succeed()
			v.outcome = telemetry.Success
		case canceled:
			p.trailOf(e) // so that it is counted as canceled
		default:
			v = w.fail(e, fault, mark)
		}
		answered = answered || v != verdict{} && !v.unavailable
		w.verdicts = append(w.verdicts, v)
	}
	if answered {
		w.answered()
	}
	w.holdLane()
	if canceled {
		w.span.EndProcess(telemetry.Canceled, telemetry.Fault{})
	} else {
		w.span.EndProcess(telemetry.Failed, fault)
	}
}

// fail follows the chain from a failed attempt.
func (w *worker) fail(e *entry, fault telemetry.Fault, mark *MarkedError) verdict {
	p, r := w.p, w.p.route
	t := p.trailOf(e)
	t.fault = fault
	t.span.Exception(fault)

	var next chain.Next
	switch {
	case p.src.Replay != nil:
		next.Kind = chain.Drop
	case mark == nil:
		next = r.Chain.After(t.position)
	case mark.Permanent:
		next = r.Chain.End()
	default:
		wait := max(r.Scale(mark.Wait), minProbeWait)
		w.report(e, Failure{Err: fault.Err, Attempts: t.attempts, Next: chain.Next{Wait: wait}, Unavailable: true})
		return verdict{retry: true, wait: wait, unavailable: true}
	}
	t.attempts++
	w.report(e, Failure{Err: fault.Err, Attempts: t.attempts, Next: next, Replayed: p.src.Replay != nil})

	switch {
	case next.Kind == chain.Inline:
		t.position = next.Position
		return verdict{retry: true, wait: r.Scale(next.Wait)}
	case next.Kind != chain.Drop:
		return verdict{forward: w.newForward(e, next)}
	case p.src.Replay != nil:
		t.end(telemetry.Failed)
		return verdict{outcome: telemetry.Failed}
	default:
		t.end(telemetry.Dropped)
		return verdict{outcome: telemetry.Dropped}
	}
}

// holdLane tells the lane if the dependency was unavailable. The first message that said so speaks for its batch.
func (w *worker) holdLane() {
	r := w.p.route
	var first *trail
	var wait time.Duration
	for i, v := range w.verdicts {
		if v.unavailable {
			if wait = max(wait, v.wait); first == nil {
				first = w.batch[i].trail
			}
		}
	}
	if first == nil {
		return
	}
	if r.Lane.Unavailable(&first.suspect, wait, first.fault.Text, w.probe) {
		r.Log.LogAttrs(w.ctx, slog.LevelWarn, "dependency is unavailable; topic waits",
			slog.String("topic", r.Topic), slog.Duration("wait", wait), slog.String("error", first.fault.Text))
	}
	w.probe = false
}

// apply acts on the verdicts of a batch, under the lock.
func (p *Partition) apply(batch []*entry, verdicts []verdict) {
	p.backOff(batch, verdicts)
	for i, e := range batch {
		switch v := verdicts[i]; {
		case v.outcome != "":
			p.scheduler.release(e)
			p.settle(e, v.outcome)
		case v.forward != nil:
			// It is queued before its key is released, so a key's hops stay in order.
			e.state, e.created, e.Record, e.stored = publishing, e.Record.Timestamp.UnixMilli(), nil, nil
			e.size += forwardSize
			p.intake.bytes += forwardSize
			p.publishing++
			p.route.Sender.Send(&v.forward.request)
			p.scheduler.release(e)
		default:
			e.state = waiting
		}
	}
}
