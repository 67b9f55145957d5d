package shunt

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/time/rate"

	"github.com/shunt/shunt/internal/cluster"
	"github.com/shunt/shunt/internal/engine"
	"github.com/shunt/shunt/internal/pace"
	"github.com/shunt/shunt/internal/pool"
)

// A registry holds a router's topics, and keeps their chains from crossing.
type registry struct {
	topics []*registered
	byName map[string]*registered // by main or retry topic
	gates  map[*rate.Limiter]*pace.Gate
}

type registered struct {
	rules   engine.Rules
	workers int
	limit   *pool.Limit // of workers, shared with replays
	lane    *pool.Lane
	gate    *pace.Gate // nil without a rate limit
}

func (g *registry) add(t *Topic, slots *pool.Pool) error {
	if t == nil {
		return errors.New("cannot register a nil topic; make one with NewTopic or NewBatchTopic")
	}
	rules, err := t.rules()
	if err == nil {
		err = cmp.Or(g.conflict(rules), g.parkingConflict(rules))
	}
	if err != nil {
		return fmt.Errorf("topic %q: %w", t.name, err)
	}
	added := &registered{rules: rules, workers: math.MaxInt}
	if t.workers != nil {
		added.workers = *t.workers
	}
	added.limit = pool.NewLimit(added.workers)
	added.lane = slots.Lane(added.limit)
	if g.byName == nil {
		g.byName, g.gates = map[string]*registered{}, map[*rate.Limiter]*pace.Gate{}
	}
	if t.limiter != nil {
		added.gate = cmp.Or(g.gates[t.limiter], pace.NewGate(t.limiter))
		g.gates[t.limiter] = added.gate
	}
	for _, name := range rules.Consumed() {
		g.byName[name] = added
	}
	g.topics = append(g.topics, added)
	return nil
}

func (g *registry) conflict(rules engine.Rules) error {
	consumed := rules.Consumed()
	for i, name := range consumed {
		if owner := g.byName[name]; owner != nil {
			return fmt.Errorf("%q is already consumed for topic %q; register a topic once, and give each step a retry topic of its own",
				name, owner.rules.Topic)
		}
		if slices.Contains(consumed[:i], name) {
			return fmt.Errorf("%q is used twice in the chain; give each step a retry topic of its own", name)
		}
		for _, other := range g.topics {
			if i > 0 && other.rules.Chain.DLQ == name {
				return fmt.Errorf("retry topic %q is the DLQ of topic %q; give the step a topic of its own", name, other.rules.Topic)
			}
		}
	}
	for dlq := rules.Chain.DLQ; dlq != ""; {
		if slices.Contains(consumed, dlq) {
			return fmt.Errorf("DLQ %q feeds back into its own chain; name a topic that does not lead to %q", rules.Chain.DLQ, dlq)
		}
		owner := g.byName[dlq]
		if owner == nil {
			break
		}
		if owner.rules.Topic != dlq {
			return fmt.Errorf("DLQ %q is a retry topic of topic %q; name another topic", dlq, owner.rules.Topic)
		}
		dlq = owner.rules.Chain.DLQ
	}
	return nil
}

// parkingConflict keeps parking topics from having any other use.
func (g *registry) parkingConflict(added engine.Rules) error {
	pairs := [][2]engine.Rules{{added, added}}
	for _, t := range g.topics {
		pairs = append(pairs, [2]engine.Rules{added, t.rules}, [2]engine.Rules{t.rules, added})
	}
	for _, pair := range pairs {
		parker, user := pair[0], pair[1]
		if name := parker.Chain.Parking().Parking; name != "" && (name == user.Chain.DLQ || slices.Contains(user.Consumed(), name)) {
			return fmt.Errorf("%q is the parking topic of %q, and also the main topic, a retry topic or the DLQ of %q; give Park a topic of its own",
				name, parker.Topic, user.Topic)
		}
	}
	return nil
}

// find returns the registered topic with the given name.
func (g *registry) find(name string) (*registered, error) {
	switch t := g.byName[name]; {
	case t == nil:
		if target := g.targets()[name]; target.Parking {
			return nil, fmt.Errorf("shunt: topic %q is not registered; it is the parking topic of %q", name, target.Sources[0])
		} else if len(target.Sources) > 0 {
			return nil, fmt.Errorf("shunt: topic %q is not registered; it is the DLQ of %q", name, target.Sources[0])
		}
		return nil, fmt.Errorf("shunt: topic %q is not registered", name)
	case t.rules.Topic != name:
		return nil, fmt.Errorf("shunt: topic %q is not registered; it is a retry topic of %q", name, t.rules.Topic)
	default:
		return t, nil
	}
}

// targets returns the topics that the router publishes to.
func (g *registry) targets() map[string]cluster.Target {
	targets := map[string]cluster.Target{}
	for _, t := range g.topics {
		for _, step := range t.rules.Chain.Steps {
			if step.Topic != "" {
				targets[step.Topic] = cluster.Target{Sources: []string{t.rules.Topic}, Delay: step.Delay}
			}
		}
		if name := t.rules.Chain.Parking().Parking; name != "" {
			targets[name] = cluster.Target{Sources: append(targets[name].Sources, t.rules.Topic), Parking: true}
		}
		if dlq := t.rules.Chain.DLQ; dlq != "" {
			targets[dlq] = cluster.Target{Sources: append(targets[dlq].Sources, t.rules.Topic)}
		}
	}
	return targets
}
