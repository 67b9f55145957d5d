package escape_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/shunt/shunt/cmd/shunt/internal/escape"
)

var texts = map[string]string{
	"":                     "",
	`{"a": "b\\c"}`:        `{"a": "b\\c"}`,
	"größe 注文 \uFFFD":      "größe 注文 \uFFFD",
	"\x1b[2J\x1b]0;x\a":    `\x1b[2J\x1b]0;x\a`,
	"a\r\nb\tc\x00\x7f":    `a\r\nb\tc\x00\x7f`,
	"\u009b\u202e\u2028":   `\u009b\u202e\u2028`,
	"\U000e0041":           `\U000e0041`,
	"\x9b\xff\xed\xa0\x80": `\x9b\xff\xed\xa0\x80`,
	"cut \xe6\xb3":         `cut \xe6\xb3`,
}

func TestTextEscapesOnlyWhatIsNotPrintable(t *testing.T) {
	t.Parallel()
	for text, want := range texts {
		require.Equal(t, want, escape.Text(text))
	}
}

func FuzzOutputIsPrintableAndJSONIsExact(f *testing.F) {
	for text := range texts {
		f.Add(text)
	}
	printable := func(s string) bool {
		return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) })
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.True(t, printable(escape.Text(text)))
		encoded, ok := escape.AppendJSON(nil, []byte(text))
		require.Equal(t, utf8.ValidString(text), ok)
		if ok {
			var decoded string
			require.NoError(t, json.Unmarshal(encoded, &decoded))
			require.Equal(t, text, decoded)
			require.True(t, printable(string(encoded)))
		}
	})
}
