package cluster

import (
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

// Only a broker that answers with part of a batch shows this, and neither test broker does.
func TestFetchMaxIsLifted(t *testing.T) {
	given := sarama.NewConfig()
	given.Consumer.Fetch.Max = 1000
	cfg, err := Config(given)
	require.NoError(t, err)
	require.Zero(t, cfg.Consumer.Fetch.Max)
}
