package group

import (
	"reflect"

	"github.com/IBM/sarama"
)

// config returns the settings of a membership's clients. With eager set, a member that negotiates
// offers a strategy that plain sarama consumers share.
func (m *Member) config(eager bool) *sarama.Config {
	cfg := *m.Config
	consumer, rebalance := &cfg.Consumer, &cfg.Consumer.Group.Rebalance

	consumer.Interceptors = nil // the engine applies them, as it must keep the stored bytes
	consumer.Retry.Max = 0
	consumer.Fetch.Default = min(consumer.Fetch.Default, m.Budget.FetchSize(len(m.Partitions)))
	// sarama fetches again only when the last answer is all in the partitions' channels.
	if cfg.ChannelBufferSize == sarama.NewConfig().ChannelBufferSize {
		cfg.ChannelBufferSize = min(max(cfg.ChannelBufferSize, int(consumer.Fetch.Default)/128), 8192)
	}

	strategies := rebalance.GroupStrategies
	switch {
	case m.Negotiate && eager:
		strategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky(), sarama.NewBalanceStrategyRange()}
	case m.Negotiate:
		strategies = []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky()}
	case rebalance.Strategy != nil: //nolint:staticcheck // deprecated, and still what sarama prefers
		strategies = []sarama.BalanceStrategy{rebalance.Strategy} //nolint:staticcheck // likewise
	}
	rebalance.Strategy, rebalance.GroupStrategies = nil, nil //nolint:staticcheck // likewise
	for _, strategy := range strategies {
		rebalance.GroupStrategies = append(rebalance.GroupStrategies, unshared(strategy))
	}
	return &cfg
}

// unshared replaces those of sarama's strategies that hold state, as the caller's config may serve other groups too.
func unshared(strategy sarama.BalanceStrategy) sarama.BalanceStrategy {
	for _, fresh := range []sarama.BalanceStrategy{sarama.NewBalanceStrategyCooperativeSticky(), sarama.NewBalanceStrategySticky()} {
		if reflect.TypeOf(fresh) == reflect.TypeOf(strategy) {
			return fresh
		}
	}
	return strategy
}
