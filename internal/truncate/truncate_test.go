package truncate

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestBytesCountsTheEllipsisAndSplitsNoCharacter(t *testing.T) {
	for text, want := range map[string]string{
		"": "", "abcdefg": "abcdefg", "abcdefgh": "abcd…", "語語a": "語語a", "語語語": "語…", "ab語語": "ab…",
	} {
		assert.Equal(t, want, Bytes(text, 7), text)
	}
}

func TestRunesCountsCharactersAndLeavesNoTrailingSpace(t *testing.T) {
	for text, want := range map[string]string{"": "", "abc": "abc", "abcd": "abc", "語語語語": "語語語", "ab cd": "ab"} {
		assert.Equal(t, want, Runes(text, 3), text)
	}
}
