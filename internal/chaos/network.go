package main

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"

	"github.com/shunt/shunt/internal/apache"
)

func init() { toxics.Register("valve", new(valve)) }

// A link is the proxy through which the routers reach one broker.
type link struct {
	proxy *toxiproxy.Proxy
	valve *valve
}

func newLink(broker string) (*link, error) {
	addr, err := apache.FreeAddr()
	if err != nil {
		return nil, err
	}
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(server, broker, addr, broker)
	toxic, err := proxy.Toxics.AddToxicJson(strings.NewReader(`{"type": "valve", "stream": "downstream"}`))
	if err != nil {
		return nil, err
	}
	return &link{proxy, toxic.Toxic.(*valve)}, proxy.Start()
}

// A valve is a toxic that delays or drops a broker's responses. It stays in place
// and is adjusted, because adding or removing a toxic waits on every connection,
// which a frozen or killed router can hold up for good.
type valve struct {
	delay atomic.Int64 // a time.Duration
	muted atomic.Bool
}

// GetBufferSize lets delayed chunks queue, so that a delay does not limit bandwidth.
func (*valve) GetBufferSize() int { return 1024 }

// Pipe serves one connection.
func (v *valve) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	holed := false
	for chunk := range stub.Input {
		if holed = holed || v.muted.Load(); !holed {
			time.Sleep(time.Until(chunk.Timestamp.Add(time.Duration(v.delay.Load()))))
			stub.Output <- chunk
		}
	}
}
