// Package term writes text for a person at a terminal, or for a pipe.
//
// Text from a cluster or a file is untrusted: everything printed through a
// Printer has its control characters spelt out, and only a Span adds colour.
package term

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean returns text as one line in which nothing can act on a terminal.
func Clean(text string) string {
	var clean strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\t':
			clean.WriteByte(' ')
		case acts(r), r == utf8.RuneError && size == 1:
			clean.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		default:
			clean.WriteRune(r)
		}
		text = text[size:]
	}
	return clean.String()
}

// acts reports whether a terminal would obey r instead of showing it.
func acts(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Count returns "1 server" or "2 servers".
func Count[N ~int | ~int32 | ~int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.FormatInt(int64(n), 10) + " " + noun
}
