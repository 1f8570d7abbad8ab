package graceful

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"

	"landfall/events/log/natsretry"
)

func TestJoinCancelsTheWorkAndWaitsForItsCleanUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cleanedUp := false
		join := Go(t.Context(), func(ctx context.Context) {
			<-ctx.Done()
			time.Sleep(time.Minute)
			cleanedUp = true
		})
		join()
		assert.True(t, cleanedUp)
	})
}

func TestAWriteThatOutlastsTheGracePeriodCountsAsAnUnreachableLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stopped, stop := context.WithCancel(t.Context())
		stop()
		began := time.Now()
		ctx, cancel := Context(stopped)
		defer cancel()
		<-ctx.Done()
		assert.Equal(t, Period, time.Since(began))
		assert.True(t, errors.Is(LogError(ctx.Err()), natsretry.ErrUnreachable))
		assert.Equal(t, context.Canceled, LogError(stopped.Err()))
	})
}
