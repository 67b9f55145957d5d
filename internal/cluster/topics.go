package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/chain"
)

// A Partition names one partition of a topic.
type Partition struct {
	Topic string
	ID    int32
}

func (p Partition) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.ID) }

// A MissingError lists topics that do not exist.
type MissingError []string

func (e MissingError) Error() string { return "missing topics: " + strings.Join(e, ", ") }

func (MissingError) Unwrap() error { return sarama.ErrUnknownTopicOrPartition }

// Describe returns the partitions of the given topics, in that order. Its error names every
// topic that is missing or denied.
func (c *Client) Describe(topics ...string) ([]Partition, error) {
	// A cluster that creates topics on demand, or has just been told to, needs a moment to show them.
	const tries = 6
	for try := 1; ; try++ {
		partitions, err := c.describe(topics)
		if !errors.Is(err, sarama.ErrUnknownTopicOrPartition) || try == tries || !chain.Reconnect.Sleep(c.ctx, try) {
			return partitions, err
		}
	}
}

func (c *Client) describe(topics []string) ([]Partition, error) {
	found, err := c.metadata(topics, c.Config().Metadata.AllowAutoTopicCreation)
	if err != nil {
		return nil, err
	}
	var partitions []Partition
	var missing MissingError
	var errs []error
	for _, name := range topics {
		switch topic := found[name]; {
		case topic == nil:
			missing = append(missing, name)
		case topic.Err != sarama.ErrNoError:
			errs = append(errs, fmt.Errorf("topic %q: %w", name, topic.Err))
		default:
			for id := range topic.Partitions {
				partitions = append(partitions, Partition{name, int32(id)})
			}
		}
	}
	if missing != nil {
		errs = append(errs, missing)
	}
	return partitions, errors.Join(errs...)
}

// metadata returns what a broker says of topics, leaving out those that do not exist yet.
func (c *Client) metadata(topics []string, create bool) (map[string]*sarama.TopicMetadata, error) {
	if _, err := c.RefreshController(); err != nil {
		return nil, c.Explain(err)
	}
	broker, err := c.Controller()
	if err != nil {
		return nil, c.Explain(err)
	}
	req := sarama.NewMetadataRequest(c.Config().Version, topics)
	req.AllowAutoTopicCreation = create
	res, err := broker.GetMetadata(req)
	if err != nil {
		return nil, fmt.Errorf("describe topics at broker %s: %w", broker.Addr(), c.Explain(err))
	}
	found := map[string]*sarama.TopicMetadata{}
	for _, topic := range res.Topics {
		if topic.Err != sarama.ErrUnknownTopicOrPartition && topic.Err != sarama.ErrLeaderNotAvailable {
			found[topic.Name] = topic
		}
	}
	return found, nil
}

// configs returns the settings of those of the topics whose settings it may read.
func (c *Client) configs(topics []string) (map[string]map[string]string, error) {
	admin, err := c.Admin()
	if err != nil {
		return nil, err
	}
	var resources []*sarama.ConfigResource
	for _, topic := range topics {
		resources = append(resources, &sarama.ConfigResource{Type: sarama.TopicResource, Name: topic})
	}
	results, err := admin.DescribeConfigs(resources, sarama.DescribeConfigsOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the settings of %s: %w", strings.Join(topics, ", "), c.Explain(err))
	}
	configs := map[string]map[string]string{}
	for _, result := range results {
		if result.ErrorCode == sarama.ErrNoError {
			configs[result.Name] = map[string]string{}
			for _, entry := range result.Configs {
				configs[result.Name][entry.Name] = entry.Value
			}
		}
	}
	return configs, nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
