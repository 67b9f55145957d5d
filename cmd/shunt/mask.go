package main

import (
	"slices"
	"strings"
	"uuid"
)

// blank stands in an error's text for an ID or a long number.
const blank = "*"

// mask returns text with a blank for each ID, and for each number of four digits or more.
// Short numbers stay, as they tend to be codes: HTTP 500 is not HTTP 503.
func mask(text string) string {
	var out strings.Builder
	out.Grow(len(text))
	for before := ""; text != ""; {
		start := strings.IndexFunc(text, isAlphanumeric)
		if start < 0 {
			break
		}
		gap, word := text[:start], firstWord(text[start:])
		out.WriteString(gap)
		if isUUID(text[start:]) {
			word = text[start:][:len(uuidForm)]
		}
		if isID(word) || isNumbering(before, gap, word) {
			out.WriteString(blank)
		} else {
			out.WriteString(word)
		}
		before, text = word, text[start+len(word):]
	}
	out.WriteString(text)
	return out.String()
}

func isDigit(r rune) bool        { return '0' <= r && r <= '9' }
func isLower(r rune) bool        { return 'a' <= r && r <= 'z' }
func isUpper(r rune) bool        { return 'A' <= r && r <= 'Z' }
func isAlphanumeric(r rune) bool { return isDigit(r) || isLower(r) || isUpper(r) }
func isHex(r rune) bool          { return isDigit(r) || 'a' <= r|0x20 && r|0x20 <= 'f' }

func firstWord(text string) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, isAlphanumeric))]
}

func consistsOf(word string, class func(rune) bool) bool {
	return strings.TrimLeftFunc(word, class) == ""
}

const uuidForm = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

func isUUID(text string) bool {
	if len(text) < len(uuidForm) || text[8] != '-' {
		return false
	}
	_, err := uuid.Parse(text[:len(uuidForm)])
	return err == nil
}

// isID reports whether a word has a long number, or looks made by a machine.
func isID(word string) bool {
	var digits, runs, run, capitals int
	for _, r := range word {
		if run++; !isDigit(r) {
			run = 0
		}
		switch {
		case run >= 4:
			return true
		case run == 1:
			digits, runs = digits+1, runs+1
		case run > 1:
			digits++
		case isUpper(r):
			capitals++
		}
	}
	switch name := strings.TrimRightFunc(word, isDigit); { // digits only at the end make a name, as in sha256 and float64
	case len(word) < 6:
		return false
	case consistsOf(word, isHex):
		return digits > 0 || len(word) >= 8
	case len(word) >= 20 && capitals == len(word):
		return true
	default:
		return strings.ContainsFunc(name, isDigit) && (runs > 1 || digits > 2 || capitals > 2) || len(word) >= 12 && digits > 0 && (capitals > 3 || capitals == 0)
	}
}

// isNumbering reports whether the words before it make a word an ID, as in order-17, id=17, #17 and cus_NffrFeUfNV.
func isNumbering(before, gap, word string) bool {
	switch {
	case before == "id" || strings.HasSuffix(before, "Id") || strings.HasSuffix(before, "ID") && !consistsOf(before, isUpper) || before == "ID":
		return len(gap) <= 4 && strings.ContainsFunc(word, isDigit)
	case strings.HasSuffix(gap, "#"):
		return consistsOf(word, isDigit)
	case gap != "-" && gap != "_", !strings.ContainsFunc(before, isLower), slices.Contains(codeWords, strings.ToLower(before)):
		return false
	default:
		capitals := len(slices.DeleteFunc([]rune(word), func(r rune) bool { return !isUpper(r) }))
		return consistsOf(word, isDigit) || len(word) >= 10 && capitals > 2 && capitals < len(word)
	}
}

// codeWords are followed by a code, and not by an ID.
var codeWords = []string{"http", "status", "code", "error", "err", "errno", "e"}
