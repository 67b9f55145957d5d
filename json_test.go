package shunt

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type jsonOrder struct {
	ID     int
	Placed time.Time
	Card   int `json:",string"`
}

// decoded returns what a JSON handler for T gives its function, and the handler's result.
func decoded[T any](value []byte) (got T, err error) {
	err = JSON(func(_ context.Context, _ *Message, v T) error { got = v; return nil })(context.Background(), &Message{Value: value})
	return got, err
}

func TestJSONDecodesTheValueAndKeepsTheFunctionsError(t *testing.T) {
	t.Parallel()
	msg := &Message{Value: []byte(`{"id": 7, "unknown": true}`)}
	err := JSON(func(_ context.Context, got *Message, order jsonOrder) error {
		require.Same(t, msg, got)
		require.Equal(t, jsonOrder{ID: 7}, order)
		return errBoom
	})(t.Context(), msg)
	require.Same(t, errBoom, err)
}

func TestJSONSendsWhatItCannotDecodeStraightToTheDLQ(t *testing.T) {
	bubble(t, func(t *testing.T) {
		handler := JSON(func(context.Context, *Message, jsonOrder) error { return nil })
		k := newKafka(t).Start(NewTopic("orders", handler, WithDLQ("dlq")))
		for i, tc := range []struct {
			value []byte
			cause string
		}{
			{[]byte(`{"id": 7`), "unexpected end"},
			{[]byte(`{"id": "seven"}`), "ID"},
			{[]byte(`{} {}`), "after top-level value"},
			{[]byte{}, "unexpected end"},
			{nil, "tombstone"},
		} {
			k.Append(Message{Topic: "orders", Value: tc.value})
			elapse(0)
			dead := k.Records("dlq", 0)[i]
			require.Equal(t, tc.value, dead.Value)
			require.Contains(t, headersOf(dead)["x-shunt-error"], tc.cause)
		}
	})
}

func TestJSONGivesATombstoneAsNilWhereItCan(t *testing.T) {
	t.Parallel()
	isNil := func(v any, err error) {
		require.NoError(t, err)
		require.Nil(t, v)
	}
	isNil(decoded[*jsonOrder](nil))
	isNil(decoded[map[string]int](nil))
	isNil(decoded[[]int](nil))
	isNil(decoded[any](nil))
}

func TestJSONErrorsQuoteNoValue(t *testing.T) {
	t.Parallel()
	for _, value := range []string{`{"id": 4111.5}`, `{"id": "4111"}`, `{"placed": "4111 1111"}`, `{"card": "x4111"}`} {
		_, err := decoded[jsonOrder]([]byte(value))
		require.Error(t, err)
		require.NotContains(t, err.Error(), "4111")
	}
}
