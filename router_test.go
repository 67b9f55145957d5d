package shunt

import (
	"context"
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
)

var someBrokers = []string{"127.0.0.1:9092"}

// idleRouter returns a router that is never run, and so dials nothing.
func idleRouter(t *testing.T) *Router {
	r, err := New(someBrokers, fakeGroup, WithLogger(nil), WithSaramaConfig(nil))
	require.NoError(t, err)
	return r
}

func TestNewNamesWhatItRefuses(t *testing.T) {
	t.Parallel()
	invalid := sarama.NewConfig()
	invalid.Net.MaxOpenRequests = 0
	for _, tc := range []struct {
		brokers []string
		group   string
		opt     RouterOption
		want    string
	}{
		{nil, "g", WithWorkers(1), "no brokers"},
		{someBrokers, "", WithWorkers(1), "no consumer group"},
		{someBrokers, " ", WithWorkers(1), "no consumer group"},
		{someBrokers, "g", WithWorkers(0), "WithWorkers(0)"},
		{someBrokers, "g", WithBufferLimit(0), "WithBufferLimit(0)"},
		{someBrokers, "g", WithDrainTimeout(-time.Second), "WithDrainTimeout(-1s)"},
		{someBrokers, "g", WithSaramaConfig(invalid), "MaxOpenRequests"},
	} {
		r, err := New(tc.brokers, tc.group, tc.opt)
		require.Nil(t, r)
		require.ErrorContains(t, err, tc.want)
		require.Regexp(t, "^shunt: ", err.Error())
	}
}

func refusalOf(t *testing.T, r *Router, topics ...*Topic) (text string) {
	defer func() {
		text, _ = recover().(string)
		require.Regexp(t, "^shunt: ", text)
	}()
	r.Register(topics...)
	return ""
}

func TestRegisterRefusesAnInvalidTopic(t *testing.T) {
	t.Parallel()
	with := func(opts ...TopicOption) *Topic { return NewTopic("orders", succeeds, opts...) }
	backoff := func(cfg BackoffConfig) *Topic { return with(WithRetry(InProcessWithBackoff(1, cfg))) }
	batch := func(opts ...TopicOption) *Topic { return NewBatchTopic("orders", oneByOne(succeeds), opts...) }
	for _, tc := range []struct {
		topic *Topic
		want  string
	}{
		{nil, "nil topic; make one with NewTopic"},
		{NewTopic("orders", nil), `topic "orders": the handler is nil`},
		{NewBatchTopic("orders", nil), "the handler is nil"},
		{NewTopic("orders", JSON[int](nil)), "the handler is nil"},
		{NewTopic("", succeeds), "name is empty"},
		{NewTopic("my orders", succeeds), `"my orders" is not a legal topic name`},
		{NewTopic("..", succeeds), "not a legal topic name"},
		{NewTopic("bestellé", succeeds), "not a legal topic name"},
		{NewTopic(strings.Repeat("x", 250), succeeds), "up to 249"},
		{with(WithDLQ("")), "WithDLQ: the topic name is empty"},
		{with(WithRetry(InProcess(1), InProcess(0))), "retry step 1: attempts is 0"},
		{with(WithRetry(RetryStep{})), "attempts is 0"},
		{with(WithRetry(RetryTopic("r", time.Second, -1))), "attempts is -1"},
		{with(WithRetry(RetryTopic("r", -time.Second, 1))), "the delay is -1s"},
		{with(WithRetry(RetryTopic("", time.Second, 1))), "retry step 0: the topic name is empty"},
		{backoff(BackoffConfig{Initial: -1}), "must not be negative"},
		{backoff(BackoffConfig{Max: -1}), "must not be negative"},
		{backoff(BackoffConfig{Initial: time.Minute, Max: time.Second}), "Max (1s) must not be less than its Initial (1m0s)"},
		{backoff(BackoffConfig{Multiplier: 0.5}), "Multiplier is 0.5"},
		{backoff(BackoffConfig{Multiplier: math.NaN()}), "Multiplier is NaN"},
		{backoff(BackoffConfig{Multiplier: math.Inf(1)}), "Multiplier is +Inf"},
		{backoff(BackoffConfig{Jitter: 1.5}), "Jitter is 1.5"},
		{backoff(BackoffConfig{Jitter: math.NaN()}), "Jitter is NaN"},
		{with(WithTopicWorkers(0)), "WithTopicWorkers(0)"},
		{with(WithOrdering(3)), "use ByPartition, ByKey or Unordered"},
		{with(WithPrefetch(0)), "WithPrefetch(0)"},
		{with(WithHandlerTimeout(-time.Second)), "WithHandlerTimeout(-1s)"},
		{with(WithBatch(10, 0)), "use NewBatchTopic"},
		{batch(WithBatch(0, 0)), "WithBatch(0, 0s)"},
		{batch(WithBatch(1, -time.Second)), "WithBatch(1, -1s)"},
	} {
		require.Contains(t, refusalOf(t, idleRouter(t), tc.topic), tc.want)
	}
}

func chained(name, dlq string, retryTopics ...string) *Topic {
	steps := mapped(retryTopics, func(topic string) RetryStep { return RetryTopic(topic, time.Second, 1) })
	return NewTopic(name, succeeds, WithRetry(steps...), WithDLQ(dlq))
}

func TestRegisterRefusesChainsThatCross(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct {
		topics []*Topic
		want   string
	}{
		{[]*Topic{chained("a", "dlq"), chained("a", "dlq")}, `"a" is already consumed`},
		{[]*Topic{chained("a", "dlq", "r"), chained("b", "dlq", "r")}, `"r" is already consumed for topic "a"`},
		{[]*Topic{chained("a", "dlq", "b"), chained("b", "dlq")}, `"b" is already consumed for topic "a"`},
		{[]*Topic{chained("a", "dlq"), chained("b", "dlq", "a")}, `"a" is already consumed`},
		{[]*Topic{chained("a", "dlq", "r", "r")}, `"r" is used twice`},
		{[]*Topic{chained("a", "dlq", "a")}, `"a" is used twice`},
		{[]*Topic{chained("a", "dlq", "r"), chained("b", "r")}, `DLQ "r" is a retry topic of topic "a"`},
		{[]*Topic{chained("b", "r"), chained("a", "dlq", "r")}, `retry topic "r" is the DLQ of topic "b"`},
		{[]*Topic{chained("a", "a")}, "feeds back into its own chain"},
		{[]*Topic{chained("a", "r", "r")}, "feeds back into its own chain"},
		{[]*Topic{chained("a", "b"), chained("b", "c"), chained("c", "a")}, "feeds back into its own chain"},
	} {
		require.Contains(t, refusalOf(t, idleRouter(t), tc.topics...), tc.want)
	}
}

func TestTopicsMayShareADLQThatHasAHandler(t *testing.T) {
	bubble(t, func(t *testing.T) {
		dead := spyOn(succeeds)
		k := newKafka(t).Start(
			NewTopic("orders", fails, WithRetry(), WithDLQ("dlq")),
			NewTopic("refunds", fails, WithRetry(), WithDLQ("dlq")),
			NewTopic("dlq", dead.Handle),
		)
		k.Produce("orders", "order")
		k.Produce("refunds", "refund")
		require.Equal(t, []string{"order", "refund"}, dead.Values())
		require.Nil(t, dead.Messages()[0].Retry)
	})
}

func TestRunNeedsTopics(t *testing.T) {
	t.Parallel()
	r, orders := idleRouter(t), NewTopic("orders", succeeds)
	require.ErrorIs(t, r.Run(), ErrNoTopics)
	require.Same(t, r, r.Register(orders), "it is not too late to register")
	require.Equal(t, "orders", orders.Name())
}

func TestARunningRouterRefusesRunAndRegister(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", succeeds))
		require.ErrorIs(t, k.Run(), ErrAlreadyRunning)
		require.Contains(t, refusalOf(t, k.Router, NewTopic("refunds", succeeds)), "register every topic first")
	})
}

func TestShutdownBeforeRunOrAgainDoesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		k := newKafka(t)
		require.NoError(t, k.Shutdown(ended))

		k.Start(NewTopic("orders", succeeds)).Produce("orders", "a")
		require.EqualValues(t, 1, k.Marked("orders", 0))
		k.Stop()
		require.NoError(t, k.Shutdown(ended))
	})
}

func TestStatusHandlerSays503OutsideTheGroup(t *testing.T) {
	t.Parallel()
	r := idleRouter(t).Register(NewTopic("orders", succeeds))
	require.NoError(t, r.Pause("orders"))
	w := httptest.NewRecorder()
	r.StatusHandler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))

	require.Equal(t, http.StatusServiceUnavailable, w.Code)
	require.Equal(t, "application/json", w.Header().Get("Content-Type"))
	var got Status
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &got))
	require.Equal(t, Status{Group: fakeGroup, Paused: []string{"orders"}, Partitions: []PartitionStatus{}}, got)
}

func TestANilOptionChangesNothing(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t, nil).Start(NewTopic("orders", succeeds, nil))
		k.Produce("orders", "order")
		require.EqualValues(t, 1, k.Marked("orders", 0))
	})
}
