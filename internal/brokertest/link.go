package brokertest

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Link is the network between a sarama client and its brokers, which a test
// can watch and break. It works on the client's side, and so with any broker.
type Link struct {
	tls *tls.Config // nil for plaintext

	mu      sync.Mutex
	conns   map[*conn]struct{}
	cut     bool
	silent  bool
	refused []string // topics
	watcher func(kmsg.Request)
}

// NewLink makes every client that is built from cfg connect through a new Link.
// It takes over cfg's TLS settings, to see requests before they are encrypted.
func NewLink(cfg *sarama.Config) *Link {
	l := &Link{conns: make(map[*conn]struct{})}
	if cfg.Net.TLS.Enable {
		l.tls = cfg.Net.TLS.Config
		cfg.Net.TLS.Enable, cfg.Net.TLS.Config = false, nil
	}
	cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, l
	return l
}

// Cut closes every connection and refuses new ones, like a broker that is down.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = true
	l.sever()
}

// Silence loses every request from now on, like a broker that hangs.
func (l *Link) Silence() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.silent = true
}

// Forget loses every request on the connections that are open now, and closes none,
// like a firewall that has lost its state. New connections work.
func (l *Link) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		c.forgotten = true
	}
}

// RefuseWrites makes the broker refuse all that is produced to the topics,
// with an error that is worth retrying. It does so by spoiling checksums.
func (l *Link) RefuseWrites(topics ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.refused = topics
}

// Heal ends every fault. After Silence it closes the connections,
// which would otherwise wait for answers that were lost.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silent {
		l.sever()
	}
	l.cut, l.silent, l.refused = false, false, nil
}

// Watch has fn called with each request before it is sent, on the sender's
// goroutine. The request is held up until fn returns.
func (l *Link) Watch(fn func(kmsg.Request)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watcher = fn
}

// Conns returns how many connections the client has opened and not closed.
func (l *Link) Conns() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns)
}

func (l *Link) sever() {
	for c := range l.conns {
		_ = c.socket.Close() // it may be closed already
	}
}

// Dial is for sarama to call.
func (l *Link) Dial(network, addr string) (net.Conn, error) {
	socket, err := net.DialTimeout(network, addr, Patience)
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: socket, socket: socket, link: l}
	if l.tls != nil {
		cfg := l.tls.Clone()
		cfg.ServerName, _, _ = net.SplitHostPort(addr)
		c.Conn = tls.Client(socket, cfg)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		return nil, errors.Join(errors.New("the link is cut"), socket.Close())
	}
	l.conns[c] = struct{}{}
	return c, nil
}

type conn struct {
	net.Conn
	socket net.Conn // beneath TLS, if there is any
	link   *Link

	forgotten bool // guarded by link.mu
}

func (c *conn) Close() error {
	c.link.mu.Lock()
	delete(c.link.conns, c)
	c.link.mu.Unlock()
	return c.Conn.Close()
}

// Write relies on sarama writing one whole request at a time.
func (c *conn) Write(frame []byte) (int, error) {
	c.link.mu.Lock()
	silent, refused, watcher := c.link.silent || c.forgotten, c.link.refused, c.link.watcher
	c.link.mu.Unlock()

	if refused != nil || watcher != nil {
		frame = slices.Clone(frame)
		req := parse(frame)
		if watcher != nil && req != nil {
			watcher(req)
		}
		if produce, ok := req.(*kmsg.ProduceRequest); ok {
			spoil(produce, refused)
		}
	}
	if silent {
		return len(frame), nil
	}
	return c.Conn.Write(frame)
}

// parse returns the request in frame, whose bytes it shares, or nil if there is none.
func parse(frame []byte) kmsg.Request {
	r := kbin.Reader{Src: frame}
	r.Int32() // size
	req := kmsg.RequestForKey(r.Int16())
	if req == nil {
		return nil
	}
	req.SetVersion(r.Int16())
	r.Int32()          // correlation id
	r.NullableString() // client id
	if req.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	if req.ReadFrom(r.Src) != nil {
		return nil
	}
	return req
}

// spoil changes the checksum of each batch that is bound for one of the topics.
func spoil(req *kmsg.ProduceRequest, topics []string) {
	const checksumAt = 17 // in a record batch
	for _, topic := range req.Topics {
		if slices.Contains(topics, topic.Topic) {
			for _, p := range topic.Partitions {
				p.Records[checksumAt]++
			}
		}
	}
}
