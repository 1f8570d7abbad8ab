package projections

import (
	"testing"
	"time"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
)

const (
	firstHead  events.SHA = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	secondHead events.SHA = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
)

// A releaseRig is a log whose first head is approved for release. Its state passes through a snapshot after each event.
type releaseRig struct {
	t *testing.T
	*State
	run events.Event
}

func newReleaseRig(t *testing.T) *releaseRig {
	r := &releaseRig{t: t, State: New()}
	r.add(events.Opened{Log: "log"}, events.Configured{Policy: events.Policy{Base: "main", Release: events.Release{Branch: "production"}}})
	r.commit(firstHead)
	r.add(r.ReleaseApproval(""))
	return r
}

func (r *releaseRig) event(data events.Data) events.Event {
	return events.Event{Seq: r.Head.Seq + 1, Time: time.Unix(1e9, 0), Actor: "operator", Job: r.run.Job, Run: r.run.Run, Data: data}
}

func (r *releaseRig) add(all ...events.Data) {
	for _, data := range all {
		e := r.event(data)
		require.NoError(r.t, r.Check(e))
		r.Apply(e)
		snapshot, err := r.Snapshot()
		require.NoError(r.t, err)
		r.State, err = FromSnapshot(snapshot)
		require.NoError(r.t, err)
	}
	if r.Running[r.run.Job] == nil {
		r.run = events.Event{}
	}
}

func (r *releaseRig) commit(sha events.SHA) {
	r.add(events.Observed{Since: r.Base.Seen, Base: events.Tip{Commit: sha, Tree: "tree"}})
}

func (r *releaseRig) start() {
	r.add(events.GateResult{CommandRun: events.CommandRun{Key: r.Policy.GateKey("tree"), Result: events.Green}})
	r.run = events.Event{Job: r.fleetJob(events.JobPromote).ID, Run: r.Head.Seq + 1}
	r.add(events.Started{Kind: events.JobPromote, Lane: events.Applies})
}

func (r *releaseRig) promotes() bool {
	_, startable := r.Startable(r.fleetJob(events.JobPromote).ID, r.Time)
	return startable
}

func promotionOf(sha events.SHA) events.PromotionIntent {
	return events.PromotionIntent{Commit: sha, Branch: "production"}
}

func TestAHeadThatIsNotKnownGreenIsNotPromoted(t *testing.T) {
	r := newReleaseRig(t)
	assert.False(t, r.promotes())
	assert.Equal(t, WaitBaseUnknown, r.ReleaseView(r.Time).Reason.Code)
	r.start()
}

func TestACommitVoidsAReleaseApprovalEvenAfterTheJobHasStarted(t *testing.T) {
	r := newReleaseRig(t)
	r.start()
	r.commit(secondHead)
	assert.False(t, r.StillWanted(r.run.Job, r.run.Run))
	assert.Equal(t, []string{"see what is new with `landfall release status`, then approve bbbbbbb"},
		errors.GetAllHints(r.Check(r.event(r.ReleaseApproval("aaaaaaa")))))
	assert.Error(t, r.Check(r.event(promotionOf(secondHead))))
	r.commit(firstHead)
	assert.Error(t, r.Check(r.event(promotionOf(firstHead))), "the base came back, and the approval with it")
	r.add(events.Interrupted{})
	assert.False(t, r.promotes())
	assert.Empty(t, r.Status(r.Time).Attention)
}

func TestAGapVoidsAReleaseApproval(t *testing.T) {
	r := newReleaseRig(t)
	r.add(events.Gap{Log: "another"})
	assert.Equal(t, Unreleased, r.ReleaseView(r.Time).State)
}

func TestOnlyAPromotionThatHasDoneNothingIsTriedAgain(t *testing.T) {
	for _, end := range []events.Data{events.Interrupted{}, events.Failure{}} {
		r := newReleaseRig(t)
		r.start()
		r.add(events.Interrupted{})
		r.start()
		r.add(promotionOf(firstHead))
		r.commit(secondHead)
		assert.True(t, r.StillWanted(r.run.Job, r.run.Run), "a commit does not stop a deploy")
		r.add(end)
		r.commit(firstHead)
		assert.Empty(t, r.Release.neededJobs(r.State, r.Time.Add(time.Hour)))
		assert.Equal(t, WaitCode(events.ReasonPromotionInterrupted), r.ReleaseView(r.Time).Reason.Code)
	}
}
