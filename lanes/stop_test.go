package lanes

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestJoiningBackgroundWorkStopsItAndWaitsForItsCleanUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cleanedUp := false
		join := background(t.Context(), func(ctx context.Context) {
			<-ctx.Done()
			time.Sleep(time.Minute)
			cleanedUp = true
		})
		join()
		assert.True(t, cleanedUp)
	})
}
