// Package truncate shortens text to a limit without splitting a character.
package truncate

import (
	"fmt"
	"strings"
)

const ellipsis = "…"

// Bytes returns text if it has at most limit bytes. Otherwise it returns the start of text and an ellipsis, which
// together have at most limit bytes. The limit must leave room for the three bytes of the ellipsis.
//
// Mask secrets before truncating: half of a secret is no longer recognised.
func Bytes(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(ellipsis)], "") + ellipsis
}

// Runes returns the first limit characters of text, without surrounding space. It adds no ellipsis, because it is for
// ids, titles and file names, whose limits are stated in characters and which must not change when they are read again.
func Runes(text string, limit int) string {
	return strings.TrimSpace(fmt.Sprintf("%.*s", limit, text))
}
