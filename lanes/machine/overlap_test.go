package machine

import (
	"testing"
	"testing/synctest"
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

func TestTheFirstRunToPassWaitsForTheSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Machine
		began := time.Now().Add(-100 * time.Second)
		waited := func() time.Duration {
			m.overlap.passed(began, time.Now())
			from := time.Now()
			m.AwaitSideBySide(t.Context())
			return time.Since(from)
		}
		assert.Equal(t, 10*time.Second, waited(), "no other run passes")
		assert.False(t, m.PassesSideBySide())

		began = time.Now().Add(-200 * time.Second)
		time.AfterFunc(time.Second, func() { m.overlap.passed(began, time.Now()) })
		assert.Equal(t, time.Second, waited())
		assert.True(t, m.PassesSideBySide())
	})
}
