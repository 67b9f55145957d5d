package shunt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func userHeaders(msg *Message) []Header {
	return slices.DeleteFunc(slices.Clone(msg.Headers), func(h Header) bool { return strings.HasPrefix(h.Key, "x-shunt-") })
}

func TestHeadersTellARecordsHistory(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls, start := spyOn(fails), time.Now()
		born, after := start.Add(-time.Hour), func(s time.Duration) time.Time { return start.Add(s * time.Second) }
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithDLQ("dlq"), WithRetry(steady(1, time.Second), RetryTopic("retry", time.Minute, 2))))
		k.Append(Message{Topic: "orders", Partition: 2, Offset: 41, Timestamp: born})
		synctest.Sleep(time.Hour)

		common := []string{
			"x-shunt-original-topic", "orders", "x-shunt-original-partition", "2", "x-shunt-original-offset", "41",
			"x-shunt-original-timestamp", stamp(born), "x-shunt-group", fakeGroup, "x-shunt-last-error", "boom", "x-shunt-step", "1",
		}
		hop, dead := k.Records("retry", 0)[1], k.Records("dlq", 0)[0]
		require.ElementsMatch(t, headerList(slices.Concat(common,
			[]string{"x-shunt-attempts", "3", "x-shunt-step-attempt", "2", "x-shunt-not-before", stamp(after(121))})...), hop.Headers)
		require.ElementsMatch(t, headerList(slices.Concat(common,
			[]string{"x-shunt-attempts", "4", "x-shunt-step-attempt", "2", "x-shunt-error", "boom", "x-shunt-failed-at", stamp(after(121))})...), dead.Headers)
		require.WithinDuration(t, after(61), hop.Timestamp, 0)
		require.WithinDuration(t, after(121), dead.Timestamp, 0)

		require.Nil(t, calls.Messages()[1].Retry)
		require.Equal(t, &RetryMeta{
			OriginalTopic: "orders", OriginalPartition: 2, OriginalOffset: 41, OriginalTimestamp: born.UTC(),
			Attempts: 3, Step: 1, StepAttempt: 2, NotBefore: after(121).UTC(), LastError: "boom",
		}, calls.Messages()[3].Retry)
	})
}

func TestForwardingKeepsEveryByte(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		sent := []Message{
			{Topic: "orders"},
			{Topic: "orders", Key: []byte{}, Value: []byte{}},
			{Topic: "orders", Key: []byte{0, 0xff}, Value: []byte("\xfe\x00"), Headers: []Header{
				{"tag", []byte("2")}, {"null", nil}, {"empty", []byte{}}, {"", []byte("\xff")}, {"tag", []byte("1")},
			}},
		}
		k := newKafka(t).Start(m.Topic("orders", fails, WithDLQ("dlq"), WithRetry(steady(1, 5*time.Second), RetryTopic("retry", time.Minute, 1))))
		for i, want := range sent {
			k.Append(want)
			synctest.Sleep(time.Hour)
			for _, got := range []*Message{k.Records("retry", 0)[i], k.Records("dlq", 0)[i]} {
				require.Equal(t, want.Key, got.Key)
				require.Equal(t, want.Value, got.Value)
				require.Equal(t, append([]Header{}, want.Headers...), userHeaders(got))
			}
		}
	})
}

func TestErrorTextIsCutToAKiBOfValidUTF8(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKafka(t).Start(NewTopic("orders", returns(errors.New("\xff "+strings.Repeat("€!", 1000))), WithRetry(), WithDLQ("dlq")))
		k.Produce("orders", "order")
		for _, name := range []string{"x-shunt-error", "x-shunt-last-error"} {
			text := headersOf(k.Records("dlq", 0)[0])[name]
			require.True(t, utf8.ValidString(text))
			require.LessOrEqual(t, len(text), 1024)
			require.Greater(t, len(text), 1020)
		}
	})
}

func TestShuntHeadersMeanNothingOnAMainTopic(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithDLQ("dlq"), WithRetry(steady(1, time.Second))))
		k.Append(Message{Topic: "orders", Headers: headerList(
			"x-shunt-original-topic", "other", "x-shunt-attempts", "7", "x-shunt-step", "5", "x-shunt-step-attempt", "3",
			"x-shunt-not-before", stamp(time.Now().Add(time.Minute)), "x-shunt-unknown", "x")})
		synctest.Sleep(time.Hour)

		require.Equal(t, seconds(0, 1), calls.Times(""))
		require.Nil(t, calls.Messages()[0].Retry)
		dead := headersOf(k.Records("dlq", 0)[0])
		require.Equal(t, "orders", dead["x-shunt-original-topic"])
		require.Equal(t, "2", dead["x-shunt-attempts"])
		for _, name := range []string{"x-shunt-step", "x-shunt-step-attempt", "x-shunt-not-before", "x-shunt-unknown"} {
			require.NotContains(t, dead, name)
		}
	})
}

func TestEachHeaderOfAHopIsReadByItself(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(succeeds)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithRetry(InProcess(1), RetryTopic("retry", time.Minute, 2))))
		k.Append(Message{Topic: "retry", Headers: headerList(
			"x-shunt-original-offset", "41", "x-shunt-original-partition", "two", "x-shunt-attempts", "-3", "x-shunt-not-before", "tomorrow")})
		synctest.Sleep(0)
		require.Len(t, calls.All(), 1, "without a valid not-before it runs at once")
		require.Equal(t, &RetryMeta{
			OriginalTopic: "orders", OriginalPartition: -1, OriginalOffset: 41, OriginalTimestamp: time.Now(), Attempts: 1, Step: 1, StepAttempt: 1,
		}, calls.Messages()[0].Retry)
	})
}

// A step or an attempt that the chain does not have is also what a record shows after a deployment changed the chain.
func TestNoHeaderValueMakesARecordLoopOrVanish(t *testing.T) {
	bubble(t, func(t *testing.T) {
		calls := spyOn(fails)
		k := newKafka(t).Start(NewTopic("orders", calls.Handle, WithDLQ("dlq"),
			WithRetry(RetryTopic("a", time.Second, 1), RetryTopic("b", time.Second, 2), RetryTopic("c", time.Second, 1))))
		for i, tc := range []struct {
			value string
			want  []string
		}{
			{"", []string{"b", "b", "c"}},
			{"0", []string{"b", "b", "c"}},
			{"-1", []string{"b", "b", "c"}},
			{"\xff", []string{"b", "b", "c"}},
			{"99999999999999999999", []string{"b", "b", "c"}},
			{"99", []string{"b", "c"}},
			{"9223372036854775807", []string{"b", "c"}},
		} {
			before := len(calls.All())
			k.Append(Message{Topic: "b", Headers: headerList("x-shunt-step", tc.value, "x-shunt-step-attempt", tc.value,
				"x-shunt-attempts", tc.value, "x-shunt-not-before", tc.value, "x-shunt-original-topic", tc.value, "x-shunt-original-offset", tc.value)})
			synctest.Sleep(time.Minute)
			require.Equal(t, tc.want, calls.Topics()[before:], "with %q", tc.value)
			require.Len(t, k.Records("dlq", 0), i+1)
			require.Regexp(t, `^[1-9]\d*$`, headersOf(k.Records("dlq", 0)[i])["x-shunt-attempts"])
		}
	})
}

func TestAnotherGroupsHopIsLeftToItWithAWarning(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls, metrics := spyOn(takes(time.Second)), newMetricBook()
		k := newKafka(t, metrics.Option()).Start(m.Topic("orders", calls.Handle, WithRetry(RetryTopic("retry", time.Hour, 1))))
		theirs := Message{Topic: "retry", Headers: headerList("x-shunt-group", "shipping", "x-shunt-not-before", stamp(time.Now().Add(time.Hour)))}
		k.Append(Message{Topic: "retry"}, theirs, Message{Topic: "retry", Headers: headerList("x-shunt-group", fakeGroup)}, theirs)
		synctest.Sleep(500 * ms)
		require.Zero(t, k.Marked("retry", 0))
		synctest.Sleep(2 * time.Second)
		require.ElementsMatch(t, []int64{0, 2}, mapped(calls.Messages(), func(m *Message) int64 { return m.Offset }))
		require.EqualValues(t, 4, k.Marked("retry", 0))

		k.Append(theirs)
		synctest.Sleep(time.Second)
		require.EqualValues(t, 5, k.Marked("retry", 0))
		require.Empty(t, k.Drops("retry", 0))
		require.Equal(t, []string{"WARN 1", "WARN 3", "WARN 4"}, mapped(k.Log.Lines("shipping"), func(l logLine) string { return fmt.Sprint(l.Level, " ", l.Offset) }))
		require.EqualValues(t, 3, metrics.Sums(t, "shunt.messages.processed")[ofOrders+",shunt.outcome=other_group"])
	})
}

func TestAHandlerMayAppendToAndReassignItsMessage(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		var seen journal[string]
		vandal := func(_ context.Context, msg *Message) error {
			seen.Add(string(msg.Key) + string(msg.Value) + msg.Headers[0].Key + string(msg.Headers[0].Value))
			msg.Key, msg.Value = append(msg.Key, "XXXX"...), append(msg.Value, "XXXX"...)
			msg.Headers[0] = Header{"X", append(msg.Headers[0].Value, "XXXX"...)}
			msg.Headers = append(msg.Headers, Header{Key: "X"})
			msg.Topic, msg.Offset = "X", 99
			if msg.Retry != nil {
				*msg.Retry = RetryMeta{}
			}
			return errBoom
		}
		k := newKafka(t).Start(m.Topic("orders", vandal, WithDLQ("dlq"), WithRetry(steady(1, time.Second), RetryTopic("retry", time.Second, 1))))
		sent := Message{Topic: "orders", Key: []byte("k"), Value: []byte("v"), Headers: headerList("h", "1")}
		k.Append(sent, sent, sent)
		synctest.Sleep(time.Minute)

		require.Equal(t, slices.Repeat([]string{"kvh1"}, 9), seen.All())
		require.Equal(t, []string{"v", "v", "v"}, k.Values("dlq"))
		dead := k.Records("dlq", 0)[2]
		require.Equal(t, sent.Headers, userHeaders(dead))
		require.Subset(t, dead.Headers, headerList("x-shunt-original-topic", "orders", "x-shunt-attempts", "3"))
		require.EqualValues(t, 3, k.Marked("orders", 0))
	})
}

func TestAHandlerMayKeepItsMessage(t *testing.T) {
	inEachMode(t, func(t *testing.T, m mode) {
		calls := spyOn(succeeds)
		k := newKafka(t).Start(m.Topic("orders", calls.Handle))
		for _, value := range numbered(300, 7) {
			k.Append(Message{Topic: "orders", Key: []byte(value[:2]), Value: []byte(value), Headers: headerList(value, value)})
		}
		synctest.Sleep(time.Minute)
		require.Equal(t, k.Records("orders", 0), slices.SortedFunc(slices.Values(calls.Messages()), func(a, b *Message) int {
			return int(a.Offset - b.Offset)
		}))
	})
}
