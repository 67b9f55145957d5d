package cluster

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Target is a retry topic, a parking topic or a DLQ.
type Target struct {
	Sources []string      // the main topics whose records it takes
	Delay   time.Duration // that its records wait; 0 for the other two
	Parking bool
}

// CheckTargets returns an error that names each target that would lose records.
// It passes those whose settings it cannot read.
func (c *Client) CheckTargets(targets map[string]Target) error {
	if len(targets) == 0 {
		return nil
	}
	names := sortedKeys(targets)
	configs, _ := c.configs(names)
	var errs []error
	for _, name := range names {
		errs = append(errs, targets[name].check(name, configs[name]))
	}
	return errors.Join(errs...)
}

// check returns an error if a topic with config would lose the target's records.
func (t Target) check(name string, config map[string]string) error {
	if t.Parking {
		return checkParking(name, config["cleanup.policy"])
	}
	var errs []error
	if policy := config["cleanup.policy"]; strings.Contains(policy, "compact") {
		errs = append(errs, fmt.Errorf("topic %q is compacted (cleanup.policy=%s) and would lose records that share a key; set cleanup.policy=delete",
			name, policy))
	}
	if ms, ok := number(config, "retention.ms"); ok && ms >= 0 && ms < t.Delay.Milliseconds() {
		errs = append(errs, fmt.Errorf("topic %q has a retention of %s, shorter than its delay of %s; raise retention.ms",
			name, time.Duration(ms)*time.Millisecond, t.Delay))
	}
	return errors.Join(errs...)
}

func checkParking(name, policy string) error {
	if policy == "" || strings.TrimSpace(policy) == "compact" {
		return nil
	}
	return fmt.Errorf("parking topic %q has cleanup.policy=%s, under which parked messages expire; set cleanup.policy=compact", name, policy)
}

func number(config map[string]string, name string) (int64, bool) {
	n, err := strconv.ParseInt(config[name], 10, 64)
	return n, err == nil
}
