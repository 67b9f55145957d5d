package cluster

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
)

// A Target is a retry topic or a DLQ.
type Target struct {
	Sources []string      // the main topics whose records it takes
	Delay   time.Duration // that its records wait; 0 for a DLQ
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
		if policy := configs[name]["cleanup.policy"]; strings.Contains(policy, "compact") {
			errs = append(errs, fmt.Errorf("topic %q is compacted (cleanup.policy=%s) and would lose records that share a key; set cleanup.policy=delete",
				name, policy))
		}
		if ms, ok := number(configs[name], "retention.ms"); ok && ms >= 0 && ms < targets[name].Delay.Milliseconds() {
			errs = append(errs, fmt.Errorf("topic %q has a retention of %s, shorter than its delay of %s; raise retention.ms",
				name, time.Duration(ms)*time.Millisecond, targets[name].Delay))
		}
	}
	return errors.Join(errs...)
}

const (
	// headerRoom is what the headers of a hop or dead letter may add to a record, generously.
	headerRoom = 16 << 10
	// leastRetention is how long a record in a new target outlives its delay, at least.
	leastRetention = 7 * 24 * time.Hour
)

// CreateTargets creates the targets that do not exist, in the image of their sources.
func (c *Client) CreateTargets(targets map[string]Target) error {
	if len(targets) == 0 {
		return nil
	}
	// A DLQ can be the source of another target, so each round may make room for the next.
	for names := sortedKeys(targets); len(names) > 0; {
		found, err := c.metadata(names, false)
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return found[name] != nil && found[name].Err == sarama.ErrNoError })
		var later []string
		for _, name := range names {
			if slices.ContainsFunc(targets[name].Sources, func(source string) bool { return slices.Contains(names, source) }) {
				later = append(later, name)
			} else if err := c.create(name, targets[name]); err != nil {
				return fmt.Errorf("create topic %q: %w", name, err)
			}
		}
		names = later
	}
	return nil
}

func (c *Client) create(name string, target Target) error {
	detail, err := c.design(target)
	if err != nil {
		return err
	}
	admin, err := c.Admin()
	if err != nil {
		return err
	}
	if err := admin.CreateTopic(name, detail, false); err != nil && !errors.Is(err, sarama.ErrTopicAlreadyExists) {
		return c.Explain(err)
	}
	_, err = c.Describe(name) // so that it is visible when CreateTargets returns
	return err
}

// design gives a target the most that any of its sources has of everything.
func (c *Client) design(target Target) (*sarama.TopicDetail, error) {
	if _, err := c.Describe(target.Sources...); err != nil {
		return nil, err
	}
	sources, err := c.metadata(target.Sources, false)
	if err != nil {
		return nil, err
	}
	configs, err := c.configs(target.Sources)
	if err != nil {
		return nil, err
	}
	detail := &sarama.TopicDetail{}
	size, inSync, retention := int64(0), int64(1), leastRetention.Milliseconds()
	for _, name := range target.Sources {
		config, source := configs[name], sources[name]
		if config == nil || source == nil || len(source.Partitions) == 0 {
			return nil, fmt.Errorf("cannot read the settings of topic %q, which takes the DescribeConfigs permission", name)
		}
		detail.NumPartitions = max(detail.NumPartitions, int32(len(source.Partitions)))
		detail.ReplicationFactor = max(detail.ReplicationFactor, int16(len(source.Partitions[0].Replicas)))
		raise(&size, config, "max.message.bytes")
		raise(&inSync, config, "min.insync.replicas")
		raise(&retention, config, "retention.ms")
	}
	if retention += target.Delay.Milliseconds(); retention < 0 {
		retention = -1 // for ever, as the sum overflowed
	}
	detail.ConfigEntries = map[string]*string{
		"cleanup.policy":      new("delete"),
		"retention.ms":        new(strconv.FormatInt(retention, 10)),
		"retention.bytes":     new("-1"),
		"max.message.bytes":   new(strconv.FormatInt(min(max(size, 1<<20)+headerRoom, math.MaxInt32), 10)),
		"min.insync.replicas": new(strconv.FormatInt(inSync, 10)),
	}
	return detail, nil
}

func raise(n *int64, config map[string]string, name string) {
	if value, ok := number(config, name); ok {
		*n = max(*n, value)
	}
}

func number(config map[string]string, name string) (int64, bool) {
	n, err := strconv.ParseInt(config[name], 10, 64)
	return n, err == nil
}
