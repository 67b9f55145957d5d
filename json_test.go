package shunt

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

type jsonOrder struct {
	ID     int
	Placed time.Time
	Card   int                     `json:",string"`
	Parts  []map[string]*jsonOrder `json:"parts_by_name"`
	Counts map[int]int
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
			synctest.Sleep(0)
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
	for value, cause := range map[string]string{
		`{"id": 4111.5}`:          "jsonOrder.ID of type int",
		`{"id": "4111"}`:          "jsonOrder.ID of type int",
		`{"placed": "4111 1111"}`: "a time is not of the form",
		`{"card": "x4111"}`:       "jsonOrder.Card of type int",
		// The keys of a map are data too.
		`{"counts": {"4111": "x"}}`:                     "jsonOrder.Counts.* of type int",
		`{"counts": {"x4111": 1}}`:                      "jsonOrder.Counts.* of type int",
		`{"parts_by_name": [{"a4111": {"id": "one"}}]}`: "jsonOrder.parts_by_name.*.*.ID of type int",
	} {
		_, err := decoded[jsonOrder]([]byte(value))
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), "4111")
	}
	_, err := decoded[map[string]int]([]byte(`{"4111": "x"}`))
	require.ErrorContains(t, err, "of type int")
	require.NotContains(t, err.Error(), "4111")
}
