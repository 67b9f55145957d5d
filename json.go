package shunt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

// JSON returns a handler that decodes each message's value into a T for fn. A value that cannot be
// decoded is a Permanent failure. A tombstone (a null value) reaches fn as nil if T is a pointer,
// map, slice or interface, and is a Permanent failure otherwise. The text "null" is no tombstone,
// and reaches fn as a zero T.
func JSON[T any](fn func(ctx context.Context, msg *Message, v T) error) HandlerFunc {
	if fn == nil {
		return nil // for Register to refuse
	}
	typ := reflect.TypeFor[T]()
	nilable := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface}, typ.Kind())
	return func(ctx context.Context, msg *Message) error {
		var v T
		if msg.Value != nil {
			if err := json.Unmarshal(msg.Value, &v); err != nil {
				return Permanent(fmt.Errorf("decode JSON into %s: %w", typ, withoutValue(err)))
			}
		} else if !nilable {
			return Permanent(fmt.Errorf("decode JSON into %s: the value is null (a tombstone); take a pointer to accept those", typ))
		}
		return fn(ctx, msg, v)
	}
}

// withoutValue removes the piece of the value that err may quote, as errors go to logs and spans.
func withoutValue(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		mismatch.Value, _, _ = strings.Cut(mismatch.Value, " ")
	}
	if bad, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("a time is not of the form %s", bad.Layout)
	}
	if cause, _, quotes := strings.Cut(err.Error(), ", trying to unmarshal "); quotes {
		return errors.New(cause) // a field with the "string" option
	}
	return err
}
