package clock

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAClockIsShiftedAndItsTimeoutsShortened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var system Clock
		assert.Equal(t, time.Now(), system.Now())
		assert.Equal(t, time.Minute, system.Timeout(time.Minute))

		shifted := Clock{Offset: time.Hour, TimeoutDivisor: 6}
		began := shifted.Now()
		assert.Equal(t, time.Now().Add(time.Hour), began)
		time.Sleep(time.Second)
		assert.Equal(t, time.Second, shifted.Since(began))
		assert.Equal(t, -time.Second, shifted.Until(began))
		assert.Equal(t, 10*time.Second, shifted.Timeout(time.Minute))
	})
}
