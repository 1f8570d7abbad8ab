package lintignore

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWrappedTextEndsItsBlocksAndComesBackWhole(t *testing.T) {
	for _, markdown := range []string{"Plain.\n", "```go\nopen\n", "~~~~\nopen\n", "<script> is open\n", "<!-- open\n", "<?php\n", "- a\n  ```\n", "a\n" + closers()[1]} {
		wrapped := Wrap(markdown)
		assert.True(t, endsOnItsOwn(wrapped), markdown)
		assert.LessOrEqual(t, len(wrapped), len(markdown)+MaxOverhead)
		assert.Equal(t, markdown, Unwrap(wrapped))
		assert.Equal(t, markdown, Unwrap(markdown))
	}
}
