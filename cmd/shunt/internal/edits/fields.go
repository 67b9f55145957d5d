package edits

import (
	"bytes"
	"encoding/base64"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shunt/shunt"
)

// fields are those that a listing has. Any other is refused, as a misspelled "value" would leave the old one to be published.
type fields struct {
	Topic     string `json:"topic"`
	Partition *whole `json:"partition"`
	Offset    *whole `json:"offset"`
	pair
	Headers jsontext.Value `json:"headers"`

	Group             string        `json:"group"`
	Origin            *shunt.Origin `json:"origin"`
	OriginalPartition *whole        `json:"original_partition"`
	OriginalOffset    *whole        `json:"original_offset"`

	Timestamp         ignored `json:"timestamp"`
	Error             ignored `json:"error"`
	Attempts          ignored `json:"attempts"`
	OriginalTopic     ignored `json:"original_topic"`
	OriginalTimestamp ignored `json:"original_timestamp"`
}

// A pair is the key and value of a record or a header.
type pair struct {
	Key         text `json:"key"`
	KeyBase64   text `json:"key_base64"`
	Value       text `json:"value"`
	ValueBase64 text `json:"value_base64"`
}

type ignored struct{}

func (*ignored) UnmarshalJSONFrom(in *jsontext.Decoder) error { return in.SkipValue() }

// A whole is a number such as 41, which some tools write as 41.0 or "41".
type whole int64

func (w *whole) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	raw, err := in.ReadValue()
	if err != nil {
		return err
	}
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.Trim(string(raw), `" `), ".0"), 10, 64)
	if *w = whole(n); err != nil {
		return errors.New("it must be a whole number")
	}
	return nil
}

// A text is a string, null or missing.
type text struct {
	given bool
	bytes []byte // nil for null
}

func (t *text) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	raw, err := in.ReadValue()
	if t.given = true; err != nil || raw.Kind() == 'n' {
		return err
	}
	if raw.Kind() != '"' {
		return errors.New("it must be a string or null; JSON inside it has to be quoted, as jq's tojson does")
	}
	t.bytes, err = jsontext.AppendUnquote([]byte{}, raw)
	return err
}

// or returns the bytes that one of a field and its twin in base64 gives, and whether either is there.
func (t text) or(encoded text, name string) (_ []byte, given bool, _ error) {
	switch {
	case encoded.bytes == nil:
		return t.bytes, t.given || encoded.given, nil
	case t.bytes != nil:
		return nil, false, fmt.Errorf("it has both %s and %[1]s_base64; keep one", name)
	}
	decoded, err := base64.RawStdEncoding.AppendDecode([]byte{}, bytes.TrimRight(encoded.bytes, "=\r\n"))
	if err != nil {
		return nil, false, fmt.Errorf("%s_base64: %w", name, err)
	}
	return decoded, true, nil
}
