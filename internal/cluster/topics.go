package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/IBM/sarama"

	"github.com/shunt/shunt/internal/pace"
)

// ErrRecreated is the error for offsets whose topic has given way to another of its name.
var ErrRecreated = errors.New("the topic was deleted and created again")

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
		if !errors.Is(err, sarama.ErrUnknownTopicOrPartition) || try == tries || !pace.Reconnect.Sleep(c.ctx, try) {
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
	return c.metadataAt(broker, topics, create)
}

// CoordinatorsView returns what the coordinator of group says of topics, leaving out those that do
// not exist. A commit needs that broker anyway, so asking it first adds no way for one to fail.
func (c *Client) CoordinatorsView(group string, topics []string) (map[string]*sarama.TopicMetadata, error) {
	coordinator, err := c.Coordinator(group)
	if err != nil {
		return nil, fmt.Errorf("find the coordinator of group %q: %w", group, c.Explain(err))
	}
	found, err := c.metadataAt(coordinator, topics, false)
	if err != nil {
		_ = c.RefreshCoordinator(group)
	}
	return found, err
}

// TopicID returns the ID that tells a topic from earlier ones of its name. It is zero before Kafka 2.8.
func (c *Client) TopicID(name string) (sarama.Uuid, error) {
	found, err := c.metadata([]string{name}, false)
	switch topic := found[name]; {
	case err != nil:
		return sarama.Uuid{}, err
	case topic == nil:
		return sarama.Uuid{}, MissingError{name}
	case topic.Err != sarama.ErrNoError:
		return sarama.Uuid{}, fmt.Errorf("topic %q: %w", name, topic.Err)
	default:
		return topic.Uuid, nil
	}
}

func (c *Client) metadataAt(broker *sarama.Broker, topics []string, create bool) (map[string]*sarama.TopicMetadata, error) {
	req := sarama.NewMetadataRequest(c.Config().Version, topics)
	req.AllowAutoTopicCreation = create
	res, err := broker.GetMetadata(req)
	if err == nil && len(res.Brokers) == 0 {
		err = sarama.ErrBrokerNotAvailable // it is starting, and knows of no topic yet
	}
	if err != nil {
		_ = broker.Close() // the next try connects anew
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

// Settings returns those of a topic, or none if it may not read them.
func (c *Client) Settings(topic string) (map[string]string, error) {
	configs, err := c.configs([]string{topic})
	return configs[topic], err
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
