package cluster

import (
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/IBM/sarama"
)

// unset is the value that leaves a setting to the cluster's default.
const unset = ""

// A wish is one setting of a new topic.
type wish struct {
	name   string
	values []string // those that lose no record, the best first
	most   int64    // for a number, how far to look for the cluster's cap
}

// wishes are in order of importance.
type wishes []wish

// A createFunc asks the cluster to create a topic with config, or only whether it would.
type createFunc func(config map[string]string, validateOnly bool) error

// negotiate creates a topic with the best settings that the cluster allows. It returns the settings
// that it asked for last, with any error. A refusal tells which setting is at fault only in prose
// that differs from one vendor to the next, so they are found by trial.
func (ws wishes) negotiate(create createFunc) (map[string]string, error) {
	config := map[string]string{}
	for _, w := range ws {
		config[w.name] = w.values[0]
	}
	refusal := create(config, false)
	if !refusesSettings(refusal) {
		return config, refusal
	}
	if err := ws.search(config, create); refusesSettings(err) {
		return config, fmt.Errorf("the cluster refuses it with any cleanup.policy and retention.ms that are known to lose no record: %w", refusal)
	} else if err != nil {
		return config, err
	}
	for _, w := range ws {
		if err := w.raise(config, create); err != nil {
			return config, err
		}
	}
	return config, create(config, false)
}

// search leaves in config the first combination of values that the cluster allows.
// It tries each with the others, as a cluster may demand one setting and refuse another.
func (ws wishes) search(config map[string]string, create createFunc) (err error) {
	if len(ws) == 0 {
		return create(config, true)
	}
	for _, value := range ws[0].values {
		if config[ws[0].name] = value; value == unset {
			delete(config, ws[0].name)
		}
		if err = ws[1:].search(config, create); !refusesSettings(err) {
			break
		}
	}
	return err
}

// raise takes a number in config that is allowed, but is not the best, up to the cluster's cap.
func (w wish) raise(config map[string]string, create createFunc) error {
	allowed, ok := number(config, w.name)
	if !ok || allowed < 0 || config[w.name] == w.values[0] {
		return nil
	}
	trial := maps.Clone(config)
	for refused := w.most + 1; refused-allowed > 1; {
		middle := allowed + (refused-allowed)/2
		trial[w.name] = strconv.FormatInt(middle, 10)
		switch err := create(trial, true); {
		case err == nil:
			allowed, config[w.name] = middle, trial[w.name]
		case refusesSettings(err):
			refused = middle
		default:
			return err
		}
	}
	return nil
}

func refusesSettings(err error) bool {
	return errors.Is(err, sarama.ErrPolicyViolation) || errors.Is(err, sarama.ErrInvalidConfig) || errors.Is(err, sarama.ErrInvalidRequest)
}
