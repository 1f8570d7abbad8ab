package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyRunsThatPassTogetherShowThatTheyCan(t *testing.T) {
	var m Machine
	pass := func(began, ended int64) bool {
		m.overlap.passed(time.Unix(began, 0), time.Unix(ended, 0))
		return m.PassesSideBySide()
	}
	assert.False(t, pass(0, 100), "one run")
	assert.False(t, pass(100, 200), "one after the other")
	assert.False(t, pass(150, 250), "half at the same time")
	assert.True(t, pass(152, 255))
	assert.True(t, pass(900, 1000), "it stays known")
}
