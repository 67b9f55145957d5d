package suite

import (
	"log/slog"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/shunt/shunt"
	"github.com/shunt/shunt/internal/brokertest"
)

func TestNoPasswordGoesInTheClearToAnAddressThatAsksForTLS(t *testing.T) {
	t.Parallel()
	type client func(t *testing.T, brokers []string, cfg *sarama.Config, topic string) error
	each(t, map[string]client{
		"a router": func(t *testing.T, brokers []string, cfg *sarama.Config, topic string) error {
			router, err := shunt.New(brokers, "billing", shunt.WithSaramaConfig(cfg), shunt.WithLogger(slog.New(slog.DiscardHandler)))
			require.NoError(t, err)
			return router.Register(shunt.NewTopic(topic, succeed, shunt.WithDLQ("dlq"))).CreateTopics(brokertest.Context(t))
		},
		"a publisher": func(t *testing.T, brokers []string, cfg *sarama.Config, topic string) error {
			p, err := shunt.NewPublisher(brokers, shunt.WithPublisherSaramaConfig(cfg))
			require.NoError(t, err)
			defer p.Close()
			return p.Publish(brokertest.Context(t), &shunt.Message{Topic: topic})
		},
	}, func(t *testing.T, connect client) {
		b, cfg := brokertest.NewPlaintext(t), brokertest.Config()
		cfg.Net.SASL.Enable, cfg.Net.SASL.User, cfg.Net.SASL.Password = true, b.User, b.Password

		require.Error(t, connect(t, []string{b.Addr, "SASL_SSL://" + b.Addr}, cfg, b.Topic))
		require.False(t, b.SawPassword())
		require.True(t, b.SawTLS())

		require.NoError(t, connect(t, []string{"SASL_PLAINTEXT://" + b.Addr}, cfg, b.Topic))
		require.True(t, b.SawPassword())
	})
}

func TestAnAddressAloneTurnsTLSOn(t *testing.T) {
	t.Parallel()
	f := setupSecure(t)
	f.allowGroups(kadm.OpRead, f.group)
	orders, dlq := f.retryTopic("orders", 1), f.writeTopic("dlq", 1)
	cfg := f.config()
	cfg.Net.TLS.Enable = false
	f.Addrs = []string{"SASL_SSL://" + f.Addrs[0] + "/"}

	require.NoError(t, f.publisher(cfg).PublishJSON(brokertest.Context(t), orders, nil, 1))
	f.start(shunt.NewTopic(orders, fail, shunt.WithRetry(), shunt.WithDLQ(dlq)), shunt.WithSaramaConfig(cfg))
	require.Equal(t, []string{"1"}, valuesOf(f.WaitRecords(dlq, 1)))
}
