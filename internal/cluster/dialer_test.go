package cluster

import (
	"context"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type dialFunc func() net.Conn

func (f dialFunc) Dial(string, string) (net.Conn, error) { return f(), nil }

// dialPipe returns a connection with a deadline as sarama sets it, and the broker's end.
func dialPipe(ctx context.Context, t *testing.T) (client, broker net.Conn) {
	const patience = 10 * time.Second
	near, broker := net.Pipe()
	d := &dialer{ctx: ctx, next: dialFunc(func() net.Conn { return near }), patience: patience, opened: time.Now()}
	client, err := d.Dial("tcp", "broker")
	require.NoError(t, err)
	require.NoError(t, client.SetReadDeadline(time.Now().Add(patience)))
	return client, broker
}

func TestASlowAnswerMayOutlastTheReadTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, broker := dialPipe(t.Context(), t)
		go func() {
			for range 5 {
				time.Sleep(9 * time.Second)
				_, _ = broker.Write([]byte{0})
			}
		}()
		_, err := io.ReadFull(client, make([]byte, 5))
		require.NoError(t, err)
	})
}

func TestASilentConnectionCostsOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := dialPipe(t.Context(), t)
		_, err := client.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.ErrorIs(t, client.SetReadDeadline(time.Time{}), io.ErrClosedPipe)
	})
}

func TestAResolverCanTellThatItsConnectionCarriesPackets(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	defer server.Close()
	c, err := (&dialer{ctx: t.Context(), next: new(net.Dialer)}).Dial("udp", server.LocalAddr().String())
	require.NoError(t, err)
	defer c.Close()
	require.Implements(t, (*net.PacketConn)(nil), c)
}

func TestAConnectionEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		client, _ := dialPipe(ctx, t)
		_, err := client.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.ErrClosedPipe)
	})
}
