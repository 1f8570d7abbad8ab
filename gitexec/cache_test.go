package gitexec

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACacheKeepsWhatIsUsedAndDoesNotGrowWithTime(t *testing.T) {
	t.Parallel()
	const size = 1 << 10
	var c cache[int, int]
	for n := range 100_000 {
		c.put(n, n, size)
		if _, kept := c.get(0); !kept {
			t.Fatalf("the value in use was dropped after %d others", n)
		}
	}
	assert.LessOrEqual(t, len(c.young)+len(c.old), 2*minCapacity/size)

	const many = 10 * minCapacity / size
	c.reserve(many * (size + entryCost))
	for n := range many {
		c.put(-n, n, size)
	}
	_, kept := c.get(-1)
	assert.True(t, kept, "the first of the values that room was made for")
}
