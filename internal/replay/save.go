package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/offsets"
	"github.com/shunt/shunt/internal/progress"
)

const (
	saveInterval = time.Second
	// lastSave is how long an interrupted run may go without storing more of its progress.
	lastSave = 10 * time.Second
)

var errUnsaved = errors.New("progress is not being saved")

func (r *run) progressGroup() string { return offsets.ProgressGroup(r.Route.Group, r.Route.Topic) }

// saveFirst shows, before anything is handled, whether progress can be kept, and how much.
// It also renews the progress of the partitions in which nothing is left.
func (r *run) saveFirst(ctx context.Context) error {
	if r.DryRun {
		return nil
	}
	if err := r.save(ctx, r.client); err != nil {
		return err
	}
	r.hold(nil)
	if heads, err := r.client.Load(r.progressGroup(), nil); err == nil {
		for _, f := range r.feeds {
			delete(heads, f.task.Partition)
		}
		_ = progress.Renew(r.client, r.progressGroup(), heads) // this run does not depend on it
	}
	if len(r.feeds) == 0 {
		return nil
	}
	f := r.feeds[0]
	err := r.client.Retry(ctx, func() error { return f.writer.CheckPages(r.client, *f.saved) })
	if cluster.Denied(err) {
		r.noPages, err = err, nil
	}
	return err
}

// saveMeanwhile saves while handlers run. None starts while that is slow or failing, and if it fails for good the run is aborted.
func (r *run) saveMeanwhile(ctx context.Context, abort context.CancelCauseFunc) {
	saved := make(chan error, 1)
	go func() { saved <- r.save(ctx, r.client) }()
	var err error
	select {
	case err = <-saved:
	case <-time.After(saveInterval):
		r.hold(errUnsaved)
		err = <-saved
	}
	if err != nil && !topicGone(err) { // its feeds say so themselves
		abort(fmt.Errorf("stopped, as %w: %w", errUnsaved, err))
		return
	}
	r.hold(nil)
}

func (r *run) hold(cause error) {
	for _, f := range r.feeds {
		f.ledger.hold(cause)
	}
}

func topicGone(err error) bool {
	return errors.Is(err, cluster.ErrRecreated) || errors.Is(err, sarama.ErrUnknownTopicOrPartition)
}

// save stores the progress that has changed.
func (r *run) save(ctx context.Context, client Cluster) error {
	if r.DryRun {
		return nil
	}
	var gone error
	for _, f := range r.feeds {
		commit := f.ledger.commit()
		if f.saved != nil && commit.Equal(*f.saved) {
			continue
		}
		tried := false
		err := client.Retry(ctx, func() error {
			if tried {
				r.hold(errUnsaved)
			}
			tried = true
			if err := f.guard.check(client); err != nil {
				return err
			}
			return f.writer.Save(client, commit)
		})
		if topicGone(err) {
			gone = err // the other topics' progress still holds
			continue
		}
		if err != nil {
			return err
		}
		f.saved = &commit
	}
	return gone
}

// saveLast saves even if ctx has ended, which cut the run's own connections.
func (r *run) saveLast(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	patience := time.AfterFunc(lastSave, func() {
		cancel(errors.New("timed out saving progress; the next run repeats what came after the last save"))
	})
	defer patience.Stop()
	client, err := r.Dial(ctx, r.Config)
	if err != nil {
		return err
	}
	defer client.Close()
	return r.save(ctx, patient{client, patience})
}

// A patient cluster gives a save more time with each commit that is stored, as it can have many pages.
type patient struct {
	Cluster
	patience *time.Timer
}

func (c patient) Store(group string, commits map[cluster.Partition]cluster.Stored) error {
	err := c.Cluster.Store(group, commits)
	if err == nil {
		c.patience.Reset(lastSave)
	}
	return err
}
