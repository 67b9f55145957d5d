package cluster

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"
)

const (
	// headerRoom is what the headers of a hop or dead letter may add to a record, generously.
	headerRoom = 16 << 10
	// unlimited is what Kafka writes as -1.
	unlimited = math.MaxInt64

	hour = int64(time.Hour / time.Millisecond)
	day  = 24 * hour
	// leastRetention is how long a record in a new target should outlive its delay, at least.
	leastRetention = 7 * day
)

// An image is the most that any of a target's sources has of everything.
type image struct {
	partitions int32
	replicas   int16
	numbers    map[string]int64  // their settings
	defaults   map[string]string // the cluster's settings, as far as the sources show them
}

func (c *Client) image(sources []string) (*image, error) {
	if _, err := c.Describe(sources...); err != nil {
		return nil, err
	}
	topics, err := c.metadata(sources, false)
	if err != nil {
		return nil, err
	}
	admin, err := c.Admin()
	if err != nil {
		return nil, err
	}
	m := &image{numbers: map[string]int64{}, defaults: map[string]string{}}
	for _, name := range sources {
		resource := &sarama.ConfigResource{Type: sarama.TopicResource, Name: name}
		results, err := admin.DescribeConfigs([]*sarama.ConfigResource{resource}, sarama.DescribeConfigsOptions{IncludeSynonyms: true})
		if err != nil {
			return nil, fmt.Errorf("read the settings of %s: %w", name, c.Explain(err))
		}
		topic := topics[name]
		if len(results) == 0 || results[0].ErrorCode != sarama.ErrNoError || topic == nil || len(topic.Partitions) == 0 {
			return nil, fmt.Errorf("cannot read the settings of topic %q, which takes the DescribeConfigs permission", name)
		}
		m.partitions = max(m.partitions, int32(len(topic.Partitions)))
		m.replicas = max(m.replicas, int16(len(topic.Partitions[0].Replicas)))
		for _, entry := range results[0].Configs {
			if n, ok := parseLimit(entry.Value); ok {
				m.numbers[entry.Name] = max(m.numbers[entry.Name], n)
			}
			m.defaults[entry.Name] = cmp.Or(m.defaults[entry.Name], inherited(entry))
		}
	}
	return m, nil
}

// inherited returns the value that a topic has if it is given none, or "" if entry does not show it.
func inherited(entry sarama.ConfigEntry) string {
	if entry.Default || entry.Source > sarama.SourceTopic {
		return entry.Value
	}
	i := slices.IndexFunc(entry.Synonyms, func(s *sarama.ConfigSynonym) bool { return s.Source > sarama.SourceTopic })
	if i < 0 || strings.HasSuffix(entry.Synonyms[i].ConfigName, ".hours") || strings.HasSuffix(entry.Synonyms[i].ConfigName, ".minutes") {
		return ""
	}
	return entry.Synonyms[i].ConfigValue
}

// wishes returns the settings of a target.
func (m *image) wishes(target Target) wishes {
	size := m.numbers["max.message.bytes"]
	common := wishes{
		m.numberWish("max.message.bytes", 0, math.MaxInt32, min(max(size, 1<<20), math.MaxInt32-headerRoom)+headerRoom, size, 1_000_000, 64<<10),
		m.numberWish("min.insync.replicas", 0, math.MaxInt16, max(m.numbers["min.insync.replicas"], 1), 1),
	}
	if target.Parking {
		return slices.Concat(wishes{m.cleanup("compact")}, common, tidying)
	}
	wait, kept := target.Delay.Milliseconds(), m.numbers["retention.ms"]
	retention := min(max(kept, leastRetention), unlimited-wait) + wait
	return append(wishes{
		m.cleanup("delete"),
		m.numberWish("retention.ms", max(wait, 1), 100*365*day, retention, kept, leastRetention, day, max(wait, hour)),
		m.numberWish("retention.bytes", 0, 1<<50, unlimited, 1<<30),
	}, common...)
}

// tidying has compaction remove what is settled from a parking topic within a day, however quiet that is.
var tidying = wishes{
	{name: "segment.ms", values: []string{formatLimit(4 * hour), unset}},
	{name: "max.compaction.lag.ms", values: []string{formatLimit(6 * hour), unset}},
	{name: "delete.retention.ms", values: []string{formatLimit(6 * hour), unset}},
}

func (m *image) cleanup(policy string) wish {
	w := wish{name: "cleanup.policy", values: []string{policy}}
	if m.defaults[w.name] == policy {
		w.values = append(w.values, unset)
	}
	return w
}

// numberWish returns a wish for best, or else for the largest of the others or the cluster's default.
// If least is not 0, no value below it will do, nor a default that is unknown.
func (m *image) numberWish(name string, least, most, best int64, others ...int64) wish {
	w := wish{name: name, values: []string{formatLimit(best)}, most: min(best, most)}
	others = slices.DeleteFunc(others, func(n int64) bool { return n >= best })
	fallback, known := parseLimit(m.defaults[name])
	if known {
		others = append(others, fallback)
	}
	slices.Sort(others)
	for _, n := range slices.Backward(slices.Compact(others)) {
		if n < max(least, 1) {
			break
		}
		if n != best {
			w.values = append(w.values, formatLimit(n))
		}
		if known && n == fallback {
			w.values = append(w.values, unset)
		}
	}
	if !known && least == 0 {
		w.values = append(w.values, unset)
	}
	return w
}

func parseLimit(value string) (int64, bool) {
	n, err := strconv.ParseInt(value, 10, 64)
	if n < 0 {
		n = unlimited
	}
	return n, err == nil
}

func formatLimit(n int64) string {
	if n == unlimited {
		return "-1"
	}
	return strconv.FormatInt(n, 10)
}
