package chain_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/internal/chain"
	"github.com/shunt/shunt/internal/pace"
)

var (
	doubling = pace.Backoff{Initial: time.Second, Max: 30 * time.Second, Multiplier: 2}
	mixed    = []chain.Step{
		{Attempts: 2, Backoff: doubling},
		{Attempts: 2, Topic: "a", Delay: 10 * time.Second},
		{Attempts: 1, Backoff: doubling},
		{Attempts: 1, Topic: "b", Delay: 5 * time.Minute},
	}
)

func at(step, attempt int) chain.Position { return chain.Position{Step: step, Attempt: attempt} }

func TestAfterWalksEveryStepAndEndsInTheDLQ(t *testing.T) {
	t.Parallel()
	c, pos := chain.Chain{Steps: mixed, DLQ: "dlq"}, chain.First
	for _, want := range []chain.Next{
		{Kind: chain.Inline, Position: at(0, 1), Wait: time.Second},
		{Kind: chain.Inline, Position: at(0, 2), Wait: 2 * time.Second},
		{Kind: chain.Hop, Position: at(1, 1), Wait: 10 * time.Second, Topic: "a"},
		{Kind: chain.Hop, Position: at(1, 2), Wait: 10 * time.Second, Topic: "a"},
		{Kind: chain.Inline, Position: at(2, 1), Wait: time.Second},
		{Kind: chain.Hop, Position: at(3, 1), Wait: 5 * time.Minute, Topic: "b"},
		{Kind: chain.DeadLetter, Topic: "dlq"},
	} {
		require.Equal(t, want, c.After(pos))
		pos = want.Position
	}
}

func TestAnEmptyChainDrops(t *testing.T) {
	t.Parallel()
	require.Equal(t, chain.Next{Kind: chain.Drop}, chain.Chain{}.After(chain.First))
}

func TestInsteadTriesEachLaterTopicOnce(t *testing.T) {
	t.Parallel()
	c := chain.Chain{Steps: mixed, DLQ: "dlq"}
	var topics []string
	for next := c.After(at(0, 2)); next.Kind != chain.Drop; next = c.Instead(next) {
		topics = append(topics, next.Topic)
	}
	require.Equal(t, []string{"a", "b", "dlq"}, topics)
}
