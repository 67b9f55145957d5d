// Package escape writes bytes from Kafka in forms that cannot drive a terminal.
// What is not printable, by [strconv.IsPrint], never reaches the output as it is.
package escape

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Text returns s on one line, with Go's escapes for what is not printable or not UTF-8.
func Text(s string) string {
	if plainASCII(s) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if invalid(r, size) || !strconv.IsPrint(r) {
			quoted := strconv.Quote(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(s[:size])
		}
		s = s[size:]
	}
	return out.String()
}

func plainASCII(s string) bool {
	for i := range len(s) {
		if s[i] < ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}

func invalid(r rune, size int) bool { return r == utf8.RuneError && size == 1 }

// verbatim marks the bytes that stand for themselves in a JSON string.
var verbatim = func() (table [256]bool) {
	for b := ' '; b <= '~'; b++ {
		table[b] = b != '"' && b != '\\'
	}
	return table
}()

// AppendJSON appends s as a JSON string. It reports false if s is not UTF-8, which JSON cannot
// hold; what it has appended is then of no use.
//
// encoding/json cannot serve: it passes DEL, the C1 controls and bidirectional overrides through.
func AppendJSON[T string | []byte](dst []byte, s T) ([]byte, bool) {
	dst = append(dst, '"')
	for {
		n := 0
		for n < len(s) && verbatim[s[n]] {
			n++
		}
		if dst, s = append(dst, s[:n]...), s[n:]; len(s) == 0 {
			return append(dst, '"'), true
		}
		if s[0] == '"' || s[0] == '\\' {
			dst, s = append(dst, '\\', s[0]), s[1:]
			continue
		}
		r, size := utf8.DecodeRuneInString(string(s[:min(len(s), utf8.UTFMax)]))
		if invalid(r, size) {
			return dst, false
		}
		dst, s = appendRune(dst, r), s[size:]
	}
}

func appendRune(dst []byte, r rune) []byte {
	const hex = "0123456789abcdef"
	switch {
	case r == '\n':
		return append(dst, `\n`...)
	case strconv.IsPrint(r):
		return utf8.AppendRune(dst, r)
	}
	var units [2]uint16
	for _, u := range utf16.AppendRune(units[:0], r) {
		dst = append(dst, '\\', 'u', hex[u>>12], hex[u>>8&15], hex[u>>4&15], hex[u&15])
	}
	return dst
}
