package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shunt/shunt/internal/apache"
	"github.com/shunt/shunt/internal/chaos/plan"
)

// sessionTimeout is sarama's default, which both groups use.
const sessionTimeout = 10 * time.Second

var (
	killRouter     = fault{"kill a router", (*run).killRouter}
	freezeRouter   = fault{"freeze a router", (*run).freezeRouter}
	restartRouters = fault{"restart the routers in turn", (*run).restartRouters}

	killCoordinator = fault{"kill a coordinator", (*run).killCoordinator}
	killLeader      = fault{"kill a leader", (*run).killLeader}
	restartBroker   = fault{"restart a broker", (*run).restartBroker}
	loseQuorum      = fault{"kill two brokers", (*run).loseQuorum}
	refuseHops      = fault{"refuse hops and dead letters", (*run).refuseHops}

	cutConnections   = fault{"cut connections", (*run).cutConnections}
	delayConnections = fault{"delay connections", (*run).delayConnections}
	muteBroker       = fault{"drop a broker's responses", (*run).muteBroker}
	addPartitions    = fault{"add partitions", (*run).addPartitions}
)

// victims returns the routers whose processes may be ended.
func (r *run) victims() []*router {
	if r.mode.watched {
		return r.fleet.routers[1:]
	}
	return r.fleet.routers
}

func (r *run) killRouter(ctx context.Context, dice *rand.Rand) error {
	victim := pick(dice, r.victims())
	victim.kill()
	sleep(ctx, between(dice, time.Second, 5*time.Second))
	return victim.start()
}

func (r *run) freezeRouter(ctx context.Context, dice *rand.Rand) error {
	victim := pick(dice, r.fleet.routers)
	if err := victim.signal(syscall.SIGSTOP); err != nil {
		return err
	}
	sleep(ctx, sessionTimeout+between(dice, 2*time.Second, 5*time.Second))
	return victim.signal(syscall.SIGCONT)
}

func (r *run) restartRouters(ctx context.Context, dice *rand.Rand) error {
	for _, victim := range r.victims() {
		sleep(ctx, between(dice, time.Second, 3*time.Second))
		if err := victim.stop(ctx); err != nil {
			return err
		}
		if err := victim.start(); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) killCoordinator(ctx context.Context, dice *rand.Rand) error {
	broker, err := r.cluster.coordinator(ctx, pick(dice, []string{plan.Eager, plan.Cooperative}))
	if err != nil {
		return err
	}
	return crash(ctx, dice, broker)
}

func (r *run) killLeader(ctx context.Context, dice *rand.Rand) error {
	broker, err := r.cluster.leader(ctx, pick(dice, plan.AllTopics()))
	if err != nil {
		return err
	}
	return crash(ctx, dice, broker)
}

func (r *run) restartBroker(ctx context.Context, dice *rand.Rand) error {
	broker := pick(dice, r.cluster.Brokers)
	broker.Stop()
	return broker.Start(ctx)
}

// loseQuorum takes every partition below its minimum of in-sync replicas.
func (r *run) loseQuorum(ctx context.Context, dice *rand.Rand) error {
	survivor := dice.IntN(len(r.cluster.Brokers))
	return crash(ctx, dice, slices.Delete(slices.Clone(r.cluster.Brokers), survivor, survivor+1)...)
}

// refuseHops takes only the retry topics and the DLQ below their minimum of
// in-sync replicas, so that records keep coming while every publish fails.
func (r *run) refuseHops(ctx context.Context, dice *rand.Rand) error {
	// The broker goes first: a write that is under way when the replicas become too few waits, and is not refused.
	broker := pick(dice, r.cluster.Brokers)
	broker.Stop()
	if err := r.cluster.requireReplicas(ctx, brokers, plan.Forwarded()); err != nil {
		return err
	}
	sleep(ctx, between(dice, 3*time.Second, 6*time.Second))
	if err := broker.Start(ctx); err != nil {
		return err
	}
	return r.cluster.requireReplicas(ctx, minInSync, plan.Forwarded())
}

// crash kills brokers, and starts them again once the controller has noticed.
func crash(ctx context.Context, dice *rand.Rand, nodes ...*apache.Node) error {
	for _, n := range nodes {
		n.Kill()
	}
	sleep(ctx, brokerTimeout+between(dice, 0, 2*time.Second))
	var g errgroup.Group
	for _, n := range nodes {
		g.Go(func() error { return n.Start(ctx) })
	}
	return g.Wait()
}

// cutConnections closes and refuses the connections to one broker, or to all.
func (r *run) cutConnections(ctx context.Context, dice *rand.Rand) error {
	links := r.cluster.links
	if dice.IntN(2) == 0 {
		links = []*link{pick(dice, links)}
	}
	for _, l := range links {
		l.proxy.Stop()
	}
	sleep(ctx, between(dice, time.Second, 6*time.Second))
	var err error
	for _, l := range links {
		err = errors.Join(err, l.proxy.Start())
	}
	return err
}

func (r *run) delayConnections(ctx context.Context, dice *rand.Rand) error {
	for _, l := range r.cluster.links {
		l.valve.delay.Store(int64(between(dice, 100*time.Millisecond, 800*time.Millisecond)))
		defer l.valve.delay.Store(0)
	}
	sleep(ctx, between(dice, 4*time.Second, 8*time.Second))
	return nil
}

// muteBroker lets requests take effect and loses their responses. The streams
// have holes afterwards, so it ends by closing the connections.
func (r *run) muteBroker(ctx context.Context, dice *rand.Rand) error {
	l := pick(dice, r.cluster.links)
	l.valve.muted.Store(true)
	sleep(ctx, between(dice, 3*time.Second, 8*time.Second))
	l.proxy.Stop()
	l.valve.muted.Store(false)
	return l.proxy.Start()
}

func (r *run) addPartitions(ctx context.Context, dice *rand.Rand) error {
	route := pick(dice, plan.Routes)
	return r.cluster.addPartition(ctx, route.Topic, route.RetryTopic())
}
