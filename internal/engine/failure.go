package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/header"
	"github.com/shunt/shunt/internal/telemetry"
)

// A MarkedError is a handler's error with its advice on what to do about it.
// Of several in a chain of errors, the outermost counts.
type MarkedError struct {
	Err    error
	Advice Advice
	Wait   time.Duration // for Outage and Later
}

// Advice is what an error says beyond that the attempt failed.
type Advice int

// The kinds of advice.
const (
	Permanent Advice = iota // retrying cannot cure it
	Crash                   // the message kills the process
	Outage                  // the dependency is unavailable
	Later                   // this message cannot go yet
)

func (e *MarkedError) Error() string { return e.Err.Error() }

func (e *MarkedError) Unwrap() error { return e.Err }

// A Failure is a failed attempt and what follows it.
type Failure struct {
	Err      error
	Attempts int // so far, across deliveries
	Next     chain.Next
}

// inspect reads a handler's error. Its methods are the handler's code, and panic on a nil pointer in it.
func (p *Partition) inspect(err error) (fault telemetry.Fault, mark *MarkedError) {
	defer func() {
		if v := recover(); v != nil {
			fault.Type = fmt.Sprintf("%T", err)
			fault.Text = fmt.Sprintf("error of type %s panicked: %v", fault.Type, v)
		}
	}()
	fault.Err = err
	mark, _ = errors.AsType[*MarkedError](err)
	fault.Text = header.Cut(err.Error(), header.MaxError)
	if p.route.Tracer != nil && mark != nil {
		fault.Type = telemetry.TypeOf(mark.Err)
	} else if p.route.Tracer != nil {
		fault.Type = telemetry.TypeOf(err)
	}
	return fault, mark
}

// panicked returns the error for a handler that did not return, given what recover returned.
func (w *worker) panicked(value any) error {
	w.calling = false
	err := errors.New("handler called runtime.Goexit")
	if cause, ok := value.(error); ok {
		err = fmt.Errorf("handler panicked: %w", cause)
	} else if value != nil {
		err = fmt.Errorf("handler panicked: %v", value)
	}
	w.p.route.Log.panicked(w.ctx, "handler", w.batch[0].Record, err.Error())
	return err
}

// report tells the log and the topic's hook of a failed attempt.
func (w *worker) report(e *entry, f Failure) {
	w.p.logFailure(e.offset, e.trail, f.Next)
	w.p.tell(w.ctx, e, f)
}

// tell calls the topic's hook.
func (p *Partition) tell(ctx context.Context, e *entry, f Failure) {
	if p.route.OnFailure == nil {
		return
	}
	// On a goroutine of its own, not even runtime.Goexit in the hook can harm the message.
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() {
			if v := recover(); v != nil {
				p.route.Log.panicked(ctx, "failure hook", e.Record, fmt.Sprint(v))
			}
		}()
		p.route.OnFailure(ctx, &e.Delivery, f)
	}()
	<-done
}

func (p *Partition) logFailure(offset int64, t *trail, next chain.Next) {
	var log *slog.Logger
	switch next.Kind {
	case chain.Outage: // the lane's hold has a line of its own
	case chain.Stay:
		p.logKept(offset, t.fault.Text)
	case chain.Drop, chain.Hold:
		log = p.route.Log.Logger // never rationed, as the line may be all that anyone sees of the message
	case chain.DeadLetter:
		log = p.route.Log.rationed(logDeadLetter)
	default:
		log = p.route.Log.rationed(logRetry)
	}
	if log == nil {
		return
	}
	attrs := append(p.at(offset), slog.Int("attempts", t.attempts), slog.String("error", t.fault.Text))
	switch next.Kind {
	case chain.Drop:
		log.LogAttrs(p.ctx, slog.LevelError, "message dropped", attrs...)
	case chain.Hold:
		log.LogAttrs(p.ctx, slog.LevelError, "message is held, as its chain never gives up", attrs...)
	case chain.Keep:
		log.LogAttrs(p.ctx, slog.LevelWarn, "replayed message failed again", attrs...)
	case chain.Inline:
		log.LogAttrs(p.ctx, slog.LevelWarn, "message failed; retrying in process", append(attrs, slog.Duration("wait", next.Wait))...)
	case chain.Park:
		log.LogAttrs(p.ctx, slog.LevelWarn, "message failed; parking it", append(attrs, slog.String("to", next.Topic), slog.Duration("wait", next.Wait))...)
	case chain.Hop:
		log.LogAttrs(p.ctx, slog.LevelWarn, "message failed; sending it on for a later retry", append(attrs, slog.String("to", next.Topic))...)
	default:
		log.LogAttrs(p.ctx, slog.LevelWarn, "message failed; sending it to the DLQ", append(attrs, slog.String("to", next.Topic))...)
	}
}
