package cluster_test

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/shunt/shunt"
)

type settings = map[string]string

// A rule reports whether a managed cluster refuses a new topic's settings.
type rule func(settings) bool

func forbid(name string) rule { return func(s settings) bool { return s[name] != "" } }

func demand(name string) rule { return func(s settings) bool { return s[name] == "" } }

func capAt(name string, most int64) rule {
	return func(s settings) bool {
		n, _ := strconv.ParseInt(s[name], 10, 64)
		return n < 0 || n > most
	}
}

// A managed cluster has a main topic, and rules for further ones.
type managed struct {
	main      settings
	described *kmsg.DescribeConfigsResponseResourceConfig // if set, all that it says of a topic
	rules     []rule
	code      *kerr.Error
}

func (m managed) start(t *testing.T) *kfake.Cluster {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1))
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	require.NoError(t, broker.CreateTopic("main", 1, m.main))
	broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: m.code, Count: -1, When: func(req kmsg.Request) bool {
		asked := settings{}
		for _, c := range req.(*kmsg.CreateTopicsRequest).Topics[0].Configs {
			asked[c.Name] = *c.Value
		}
		return slices.ContainsFunc(m.rules, func(refuses rule) bool { return refuses(asked) })
	}})
	if m.described != nil {
		broker.ControlKey(kmsg.DescribeConfigs.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			broker.KeepControl()
			res := req.ResponseKind().(*kmsg.DescribeConfigsResponse)
			res.Resources = []kmsg.DescribeConfigsResponseResource{{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "main", Configs: []kmsg.DescribeConfigsResponseResourceConfig{*m.described},
			}}
			return res, nil, true
		})
	}
	return broker
}

// createRetryTopic has a router create the topic "retry", with a delay of two hours, and returns what it logs.
func createRetryTopic(t *testing.T, broker *kfake.Cluster) (logged string, err error) {
	var log strings.Builder
	router, err := shunt.New(broker.ListenAddrs(), "group", shunt.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	require.NoError(t, err)
	handler := func(context.Context, *shunt.Message) error { return nil }
	err = router.Register(shunt.NewTopic("main", handler, shunt.WithRetry(shunt.RetryTopic("retry", 2*time.Hour, 1)))).CreateTopics(t.Context())
	return log.String(), err
}

func settingsOf(t *testing.T, broker *kfake.Cluster, topic string) settings {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...))
	require.NoError(t, err)
	defer client.Close()
	described, err := kadm.NewClient(client).DescribeTopicConfigs(t.Context(), topic)
	require.NoError(t, err)
	all := settings{}
	for _, c := range described[0].Configs {
		all[c.Key] = c.MaybeValue()
	}
	return all
}

func TestAManagedClusterGetsTheBestTopicThatItAllows(t *testing.T) {
	t.Parallel()
	ideal := settings{
		"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1", "max.message.bytes": "2016384", "min.insync.replicas": "3",
	}
	for name, c := range map[string]struct {
		code    *kerr.Error
		rules   []rule
		instead settings
	}{
		"no rules":                   {kerr.PolicyViolation, nil, nil},
		"no min.insync.replicas":     {kerr.InvalidConfig, []rule{forbid("min.insync.replicas")}, settings{"min.insync.replicas": "1"}},
		"few in-sync replicas":       {kerr.PolicyViolation, []rule{capAt("min.insync.replicas", 2)}, settings{"min.insync.replicas": "2"}},
		"a cap on size":              {kerr.InvalidRequest, []rule{capAt("max.message.bytes", 2_005_000)}, settings{"max.message.bytes": "2005000"}},
		"a cap on the log's bytes":   {kerr.PolicyViolation, []rule{capAt("retention.bytes", 5e9), demand("retention.bytes")}, settings{"retention.bytes": "5000000000"}},
		"a retention just the delay": {kerr.PolicyViolation, []rule{capAt("retention.ms", 7_200_000), demand("retention.ms")}, settings{"retention.ms": "7200000"}},
		"several caps": {
			kerr.PolicyViolation,
			[]rule{capAt("retention.ms", 2_592_000_000), capAt("max.message.bytes", 1_048_588), forbid("min.insync.replicas")},
			settings{"retention.ms": "2592000000", "max.message.bytes": "1048588", "min.insync.replicas": "1"},
		},
		"no settings at all": {
			kerr.InvalidConfig,
			[]rule{func(s settings) bool { return len(s) > 0 }},
			settings{"cleanup.policy": "delete", "retention.ms": "604800000", "retention.bytes": "-1", "max.message.bytes": "1048588", "min.insync.replicas": "1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			main := settings{"retention.ms": "-1", "max.message.bytes": "2000000", "min.insync.replicas": "3"}
			broker := managed{main: main, rules: c.rules, code: c.code}.start(t)
			logged, err := createRetryTopic(t, broker)
			require.NoError(t, err)

			got := settingsOf(t, broker, "retry")
			for setting, best := range ideal {
				require.Equal(t, cmp.Or(c.instead[setting], best), got[setting], setting)
			}
			for setting := range c.instead {
				require.Regexp(t, "level=WARN.* topic=retry setting="+setting, logged)
			}
			require.Equal(t, len(c.instead), strings.Count(logged, "\n"))
		})
	}
}

func TestNoTopicIsCreatedThatWouldLoseRecords(t *testing.T) {
	t.Parallel()
	const byDefault = kmsg.ConfigSourceStaticBrokerConfig
	entry := func(name, value string, source kmsg.ConfigSource) *kmsg.DescribeConfigsResponseResourceConfig {
		return &kmsg.DescribeConfigsResponseResourceConfig{Name: name, Value: &value, Source: source}
	}
	for name, m := range map[string]managed{
		"a cap below the delay":    {rules: []rule{capAt("retention.ms", 7_199_999), demand("retention.ms")}},
		"a default that is short":  {rules: []rule{forbid("retention.ms")}, described: entry("retention.ms", "60000", byDefault)},
		"a default that is hidden": {rules: []rule{forbid("retention.ms")}, described: entry("retention.ms", "-1", kmsg.ConfigSourceDynamicTopicConfig)},
		"a default that compacts":  {rules: []rule{forbid("cleanup.policy")}, described: entry("cleanup.policy", "compact", byDefault)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m.code = kerr.PolicyViolation
			broker := m.start(t)
			_, err := createRetryTopic(t, broker)
			require.ErrorIs(t, err, sarama.ErrPolicyViolation)
			require.ErrorContains(t, err, `topic "retry"`)
			require.Nil(t, broker.TopicInfo("retry"))
		})
	}
}

func TestAClusterThatAppliesOtherSettingsIsFoundOut(t *testing.T) {
	t.Parallel()
	broker := managed{}.start(t)
	broker.ControlKey(kmsg.CreateTopics.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		for _, c := range req.(*kmsg.CreateTopicsRequest).Topics[0].Configs {
			if c.Name == "retention.ms" {
				*c.Value = "60000"
			}
		}
		return nil, nil, false
	})
	logged, err := createRetryTopic(t, broker)
	require.ErrorContains(t, err, "shorter than its delay")
	require.Contains(t, logged, "topic=retry setting=retention.ms wanted=612000000 got=60000")
}
