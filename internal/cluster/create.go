package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/IBM/sarama"
)

// CreateTargets creates the targets that do not exist, in the image of their sources.
// It logs each setting that the cluster would not give as it was asked.
func (c *Client) CreateTargets(targets map[string]Target, log *slog.Logger) error {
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
			} else if err := c.create(name, targets[name], log); err != nil {
				return fmt.Errorf("create topic %q: %w", name, err)
			}
		}
		names = later
	}
	return nil
}

func (c *Client) create(name string, target Target, log *slog.Logger) error {
	image, err := c.image(target.Sources)
	if err != nil {
		return err
	}
	admin, err := c.Admin()
	if err != nil {
		return err
	}
	wishes := image.wishes(target)
	config, err := wishes.negotiate(func(config map[string]string, validateOnly bool) error {
		detail := &sarama.TopicDetail{NumPartitions: image.partitions, ReplicationFactor: image.replicas, ConfigEntries: map[string]*string{}}
		for key, value := range config {
			detail.ConfigEntries[key] = &value
		}
		return admin.CreateTopic(name, detail, validateOnly)
	})
	if err != nil && !errors.Is(err, sarama.ErrTopicAlreadyExists) {
		return c.Explain(err)
	}
	if _, err := c.Describe(name); err != nil { // so that it is visible when CreateTargets returns
		return err
	}

	// A cluster may also accept a setting and apply another. That shows only if the topic's settings may be read.
	actual, _ := c.configs([]string{name})
	for _, w := range wishes {
		if got := cmp.Or(actual[name][w.name], config[w.name]); got != w.values[0] || config[w.name] == unset {
			log.Warn("cluster did not allow a topic setting", "topic", name, "setting", w.name,
				"wanted", w.values[0], "got", cmp.Or(got, "the cluster's default"))
		}
	}
	return target.check(name, actual[name])
}
