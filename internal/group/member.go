// Package group keeps a router in its consumer group, and gives each claim to the engine.
package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
)

// Options configure a member.
type Options struct {
	Brokers []string
	Group   string
	Config  *sarama.Config
	// Negotiate is set if the caller chose no balance strategy.
	Negotiate bool
	// Owners maps each topic to consume to its registered topic. A main topic maps to itself.
	Owners     map[string]string
	Partitions []cluster.Partition // of those topics, at the start
	Budget     *engine.Budget
	Log        *slog.Logger

	// Drain is how long handlers may go on after their partition is taken away.
	Drain time.Duration
	// Hurry ends when a shutdown may take no longer.
	Hurry context.Context
	// Open makes the engine's partition for a claim.
	Open func(engine.Session, engine.Claim, engine.Controls) *engine.Partition
}

// A Member is one router's membership of a group.
type Member struct {
	Options
	admin  *cluster.Client // on connections of its own, as polls and joins hold up the group's
	starts map[cluster.Partition]cluster.Commit

	// Set by Run, before any claim.
	ctx    context.Context // ends when the member is to leave
	fail   context.CancelCauseFunc
	group  sarama.ConsumerGroup
	wire   context.Context // ends when the group's connections are cut
	chores sync.WaitGroup

	mu     sync.Mutex
	id     string // empty while not in the group
	cause  error  // that ended the last session
	claims map[cluster.Partition]*engine.Partition
}

// New returns a member that has not joined yet. Run closes the admin.
func New(ctx context.Context, admin *cluster.Client, opts Options) (*Member, error) {
	m := &Member{Options: opts, admin: admin, claims: map[cluster.Partition]*engine.Partition{}}
	return m, m.chooseStarts(ctx)
}

// errLeaving is the cause of a session that ends because the member shuts down.
var errLeaving = errors.New("member is shutting down")

// Run takes part in the group until ctx ends, and then lets go of its partitions, commits and
// leaves. It returns an error only for what retrying cannot cure.
func (m *Member) Run(ctx context.Context) error {
	m.ctx, m.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	defer m.fail(nil)
	defer context.AfterFunc(ctx, func() { m.fail(errLeaving) })()
	m.chores.Go(m.keepUp)

	var err error
	for eager, tries := false, 1; err == nil && m.ctx.Err() == nil; tries++ {
		var unresolved *net.DNSError
		switch err = m.participate(m.config(eager)); {
		case errors.Is(err, sarama.ErrInconsistentGroupProtocol) && m.Negotiate && !eager:
			m.Log.Warn("the group's members refuse cooperative rebalancing; joining it eagerly", "group", m.Group)
			eager, err = true, nil
		case errors.Is(err, errSilent), errors.As(err, &unresolved):
			m.Log.Warn("lost touch with the group; rejoining", "group", m.Group, "error", err)
			if unresolved != nil {
				chain.Reconnect.Sleep(m.ctx, tries)
			}
			err = nil
		}
	}
	m.fail(err)
	_ = m.admin.Close() // interrupts the chores
	m.chores.Wait()
	if err = context.Cause(m.ctx); errors.Is(err, errLeaving) {
		return nil
	}
	return fmt.Errorf("group %q: %w", m.Group, err)
}

// participate is one membership, on connections of its own.
func (m *Member) participate(cfg *sarama.Config) error {
	wire, cut := context.WithCancel(context.Background())
	defer cut()
	m.wire = wire
	client, err := connect(wire, m.Brokers, cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	if m.group, err = sarama.NewConsumerGroupFromClient(m.Group, client); err != nil {
		return err
	}
	ctx, giveUp := context.WithCancelCause(m.ctx)
	defer giveUp(nil)

	var wg sync.WaitGroup
	wg.Go(m.watchErrors) // ends when Close closes the channel
	wg.Go(func() {
		if err := m.watchCoordinator(wire, client); err != nil {
			m.setID("")
			giveUp(err)
			cut()
		}
	})
	err = m.rejoin(ctx, client)
	if err := m.group.Close(); err != nil && wire.Err() == nil {
		m.Log.Warn("could not leave the group cleanly", "group", m.Group, "error", err)
	}
	m.setID("")
	cut()
	wg.Wait()
	return err
}

// rejoin runs one session after another, until ctx ends or joining is hopeless.
func (m *Member) rejoin(ctx context.Context, client connection) error {
	for failures := 0; ctx.Err() == nil; {
		began := time.Now()
		err := m.session(ctx)
		if err == nil || ctx.Err() != nil {
			failures = 0
			continue
		}
		if fatal(err) {
			return client.Explain(err)
		}
		if time.Since(began) > m.Config.Consumer.Group.Session.Timeout {
			failures = 0
		}
		failures++
		m.setID("")
		m.Log.Warn("lost touch with the group; rejoining", "group", m.Group, "error", client.Explain(err))
		if chain.Reconnect.Sleep(ctx, failures) {
			// sarama would go on asking a coordinator that is down.
			_ = client.RefreshCoordinator(m.Group)
		}
	}
	return context.Cause(ctx)
}

// session joins and consumes. It returns nil if the session ended in an ordinary rebalance.
func (m *Member) session(ctx context.Context) error {
	if err := m.group.Consume(ctx, slices.Sorted(maps.Keys(m.Owners)), handler{m}); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if rebalance(m.cause) {
		return nil
	}
	return m.cause
}

func (m *Member) watchErrors() {
	var last time.Time
	for err := range m.group.Errors() {
		if fatal(err) {
			m.fail(err)
		} else if time.Since(last) > time.Second { // one broken connection is an error for each of its partitions
			last = time.Now()
			m.Log.Warn("consumer error", "group", m.Group, "error", err)
		}
	}
}

// Fail makes Run leave the group and return err. It must be called only while claims are being served.
func (m *Member) Fail(err error) { m.fail(err) }

func fatal(err error) bool {
	return cluster.Denied(err) || errors.Is(err, sarama.ErrFencedInstancedId) ||
		errors.Is(err, sarama.ErrInconsistentGroupProtocol) || errors.Is(err, sarama.ErrInvalidSessionTimeout) ||
		errors.Is(err, sarama.ErrInvalidGroupId)
}

// rebalance reports whether a session ended for cause in the ordinary course of things.
func rebalance(cause error) bool {
	return errors.Is(cause, sarama.ErrRebalanceInProgress) || errors.Is(cause, sarama.ErrSessionPartitionCountChanged)
}

func (m *Member) setID(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.id = id
}

// Snapshot returns the member's id, which is empty while it is not in the group, and its claims.
func (m *Member) Snapshot() (id string, claims map[cluster.Partition]*engine.Partition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.id, maps.Clone(m.claims)
}
