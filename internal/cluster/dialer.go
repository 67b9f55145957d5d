package cluster

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/proxy"
)

// A dialer makes connections that close when ctx ends.
type dialer struct {
	ctx      context.Context
	next     proxy.Dialer
	patience time.Duration // with a broker that sends nothing
	opened   time.Time
	heard    atomic.Int64 // when a broker last sent something, as a duration since opened
}

func (d *dialer) Dial(network, addr string) (net.Conn, error) {
	if err := d.ctx.Err(); err != nil {
		return nil, err
	}
	var c net.Conn
	var err error
	if next, ok := d.next.(proxy.ContextDialer); ok {
		c, err = next.DialContext(d.ctx, network, addr)
	} else {
		c, err = d.next.Dial(network, addr)
	}
	if err != nil || strings.HasPrefix(network, "udp") { // sarama resolves names through its dialer too
		return c, err
	}
	return &conn{c, d, context.AfterFunc(d.ctx, func() { _ = c.Close() })}, nil
}

type conn struct {
	net.Conn
	dialer *dialer
	forget func() bool
}

func (c *conn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n > 0 {
		now := time.Now()
		c.dialer.heard.Store(int64(now.Sub(c.dialer.opened)))
		_ = c.SetReadDeadline(now.Add(c.dialer.patience)) // sarama's is for a whole answer, however large and slow
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.Close() // sarama would wait out two more timeouts on it while it connects
	}
	return n, err
}

func (c *conn) Close() error {
	c.forget()
	return c.Conn.Close()
}
