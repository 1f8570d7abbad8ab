package waits

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"

	"landfall/events"
)

func TestOnlyTheNewestLongWaitIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reported []string
		failOnce := errors.New("the log is away")
		ctx, stop := Watch(t.Context(), func(now events.Waiting) (err error) {
			reported = append(reported, now.Message)
			err, failOnce = failOnce, nil
			return err
		})
		wait := func(end func(), d time.Duration) {
			time.Sleep(d)
			end()
		}
		time.Sleep(checkEvery / 2)
		wait(ForRemote(ctx, "origin", "answer quickly"), longWait-checkEvery)
		endOuter := ForForge(ctx)
		time.Sleep(2 * longWait)
		wait(ForRemote(ctx, "origin", "answer a fetch"), 2*longWait)
		wait(endOuter, checkEvery)
		wait(stop, checkEvery)
		const forge = "waits for the forge to answer"
		assert.Equal(t, []string{forge, forge, "waits for origin to answer a fetch", forge, ""}, reported)
	})
}
