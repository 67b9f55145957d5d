package group

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/cluster"
)

// A revocation and the last commit wait for a claim that is asking.
func TestASilentBrokerDoesNotHoldAClaimThatAsksForItsLeader(t *testing.T) {
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	given := sarama.NewConfig()
	given.Net.ReadTimeout = time.Hour
	cfg, err := cluster.Config(given)
	require.NoError(t, err)
	wire, cut := context.WithTimeout(t.Context(), 20*time.Second)
	defer cut()
	c, err := connect(wire, []string{silent.Addr().String()}, cfg)
	require.NoError(t, err)

	require.True(t, c.PartitionNotReadable("orders", 0))
	require.NoError(t, wire.Err(), "it answered only when the connection was cut")
	cut()
	require.NoError(t, c.Close())
}
