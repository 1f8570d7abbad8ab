package projections

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/projections/invariants"
)

const wholePRD = "# Refunds\n## Objective\na\n## Users\nb\n## Scope\n### In\nc\n## 4. Success Criteria:\nd\n"

// A planBench drives the planning and retro subsystems through Check and Apply.
type planBench struct {
	*State
	t   require.TestingT
	now time.Time
	// checker must find no violation in anything that Check accepts.
	checker *invariants.Checker
}

func newPlanBench(t require.TestingT) *planBench {
	b := &planBench{State: New(), t: t, checker: invariants.NewChecker(), now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
	b.must(events.Opened{Log: "log"})
	b.must(events.Configured{Policy: events.Policy{
		Base: "main", Fleet: events.Limits{Turns: 4, Reviews: 4}, Resilience: events.Resilience{MaxConsecutiveFailures: 1000},
		Planner: events.Planner{MaxCycles: 3, Quorum: 2, Voters: []events.Agent{{Bridge: "claude"}, {Bridge: "codex"}, {Bridge: "gemini"}}},
	}})
	return b
}

func (b *planBench) append(e events.Event) error {
	b.now = b.now.Add(time.Hour)
	e.Seq, e.Time, e.Actor = b.Head.Seq+1, b.now, "someone"
	if e.Job != "" {
		e.Actor = events.ActorLandfall
	}
	err := b.Check(e)
	if err == nil {
		require.NoError(b.t, b.checker.Add(e))
		b.Apply(e)
	}
	return err
}

func (b *planBench) must(data events.Data) { require.NoError(b.t, b.append(events.New(data))) }

func (b *planBench) jobs() (jobs []Job) {
	for _, o := range b.scheduler(b.now).subsystemJobs() {
		jobs = append(jobs, o.Job)
	}
	return jobs
}

// start starts a job, and returns a function that appends its outcome.
func (b *planBench) start(job Job) func(events.Data) error {
	require.NoError(b.t, b.append(events.Event{Job: job.ID, Data: events.Started{Kind: job.Kind, Lane: job.Lane}}))
	token := b.Head.Seq
	return func(data events.Data) error { return b.append(events.Event{Job: job.ID, Run: token, Data: data}) }
}

func (b *planBench) run(data events.Data) { require.NoError(b.t, b.start(b.jobs()[0])(data)) }

func (b *planBench) plan() PlanView { return b.Plans(b.now)[0] }

func (b *planBench) approval() events.Approval {
	p := b.plan()
	return events.Approval{Gate: p.At.Gate(), Subject: "P-1", Target: events.Target(p.Version(p.At).Digest)}
}

func (b *planBench) ballot(voter int, stance events.Stance) events.Vote {
	return events.Vote{Plan: "P-1", Design: b.plan().Design.Digest, Voter: voter, VoterAnswer: events.VoterAnswer{Vote: stance, Objection: "no"}}
}

func (b *planBench) toVote() *planBench {
	b.must(events.PlanStarted{Plan: "P-1", Objective: "refunds"})
	b.run(events.PlanDrafted{Draft: events.NewDraft("P-1", events.DocumentPRD, wholePRD)})
	b.must(b.approval())
	b.run(events.PlanDrafted{Draft: events.NewDraft("P-1", events.DocumentDesign, "first")})
	return b
}

func TestAnOutcomeChangesNoOtherJobOfThePlanStage(t *testing.T) {
	b := newPlanBench(t).toVote()
	b.must(events.PlanStarted{Plan: "P-2", Objective: "more"})
	before := b.jobs()
	require.Len(t, before, 4)
	b.run(events.Interrupted{})
	assert.NotEqual(t, before[0], b.jobs()[0])
	assert.Equal(t, before[1:], b.jobs()[1:])
	b.run(b.ballot(1, events.InFavour))
	assert.Equal(t, before[1:], b.jobs())
}

func TestAUsageLimitHoldsOnlyTheVoterOnThatBridge(t *testing.T) {
	b := newPlanBench(t).toVote()
	b.run(events.Failure{Fault: events.Fault{Kind: events.FaultUsageLimit}, Turn: &events.Turn{Bridge: "claude", Ending: events.EndFault}})
	jobs := b.scheduler(b.now).subsystemJobs()
	assert.Equal(t, WaitUsageLimit, jobs[0].wait.Code)
	assert.Nil(t, jobs[1].wait)
}

func TestAVoteOnAnEditedDesignCountsOnlyAgainstTheBudget(t *testing.T) {
	b := newPlanBench(t).toVote()
	job, late := b.jobs()[0], b.ballot(1, events.InFavour)
	end := b.start(job)
	b.must(events.PlanEdited{Draft: events.NewDraft("P-1", events.DocumentDesign, "mine"), Replaces: events.Target(late.Design)})
	assert.False(t, b.StillWanted(job.ID, b.Running[job.ID].Token))
	late.Turn.Usage = events.Usage{{InputTokens: 7}}
	require.NoError(t, end(late))
	assert.EqualValues(t, 7, b.Daily.Tokens)
	require.Len(t, b.jobs(), 3)

	for voter := 1; voter <= 3; voter++ {
		b.run(b.ballot(voter, events.Against))
	}
	assert.Equal(t, WaitCode(events.ReasonNoConsensus), b.plan().Reason.Code, "a person's text is not revised unasked")
}

// In any order of actions by people and agents, a plan reaches its stories only with an approved PRD, and an approved
// design that won its vote.
func TestAPlanNeverSkipsAnApproval(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newPlanBench(t).toVote()
		approved := map[events.Target]bool{events.Target(b.plan().PRD.Digest): true}
		var ended []events.JobID
		for range rapid.IntRange(1, 80).Draw(t, "steps") {
			p := b.plan()
			fresh := func(document events.Document) events.Draft {
				return events.NewDraft("P-1", document, wholePRD+b.now.String())
			}
			switch move := rapid.IntRange(0, 15).Draw(t, "move"); {
			case move == 15:
				document := rapid.SampledFrom([]events.Document{events.DocumentPRD, events.DocumentDesign}).Draw(t, "edit")
				_ = b.append(events.New(events.PlanEdited{Draft: fresh(document), Replaces: events.Target(p.Version(document).Digest)}))
			case move == 14:
				_ = b.append(events.New(events.Rejection{Gate: p.At.Gate(), Subject: "P-1", Target: b.approval().Target, Reason: "no"}))
			case move == 13:
				_ = b.append(events.New(events.PlanAnswered{Plan: "P-1", Stop: p.Asked, Answers: []string{"so"}}))
			case move == 12 || len(b.jobs()) == 0:
				approval := b.approval()
				if err := b.append(events.New(approval)); err == nil {
					approved[approval.Target] = true
				}
			default:
				job := b.jobs()[0]
				ended = append(ended, job.ID)
				switch task, _ := b.PlanAssignment(job.ID); {
				case move == 11:
					b.run(events.Failure{})
				case task.Voter > 0:
					b.run(b.ballot(task.Voter, map[bool]events.Stance{true: events.InFavour, false: events.Against}[move < 6]))
				case move == 10:
					b.run(events.PlanAsked{Plan: "P-1", Questions: []string{"why?"}})
				case p.At == events.DocumentStories:
					stories := []events.PlannedStory{{Title: "t", Goal: "g", Criteria: []string{"c"}}}
					b.run(events.PlanDecomposed{Plan: "P-1", Breakdown: events.Breakdown{Stories: stories, Objections: p.Objections}})
				default:
					b.run(events.PlanDrafted{Draft: fresh(p.At)})
				}
			}
			p = b.plan()
			require.True(t, p.At == events.DocumentPRD || approved[events.Target(p.PRD.Digest)])
			if p.At == events.DocumentStories {
				require.True(t, approved[events.Target(p.Design.Digest)])
				require.LessOrEqual(t, len(p.Objections), 1)
			}
			require.Equal(t, len(b.jobs()) == 0, p.Reason.Command != "", "it moves, or says what to type")
			require.False(t, slices.ContainsFunc(b.jobs(), func(job Job) bool { return slices.Contains(ended, job.ID) }))
		}
		snapshot, err := b.Snapshot()
		require.NoError(t, err)
		restored, err := FromSnapshot(snapshot)
		require.NoError(t, err)
		require.Equal(t, b.Plans(b.now), restored.Plans(b.now))
	})
}

func TestAPRDNeedsItsFourSections(t *testing.T) {
	check := func(text string) error { return CheckDraft(events.NewDraft("P-1", events.DocumentPRD, text)) }
	assert.NoError(t, check(wholePRD))
	assert.ErrorContains(t, check("## Objective\na\n## Users\n\n## Scope\nc\n"), "under: Users, Success criteria")
	assert.ErrorContains(t, check(wholePRD+"[NEEDS CLARIFICATION: who?]"), "open")
	assert.ErrorContains(t, check(wholePRD+"\xff"), "not UTF-8")
}

func TestAPlannedStoryRefersOnlyToWhatExists(t *testing.T) {
	check := func(dependsOn, objections []int) error {
		story := events.PlannedStory{Title: "t", Goal: "g", Criteria: []string{"c"}}
		second := story
		second.DependsOn, second.Objections = dependsOn, objections
		return CheckBreakdown(events.Breakdown{Stories: []events.PlannedStory{story, second}, Objections: []string{"no"}})
	}
	assert.NoError(t, check([]int{1}, []int{1}))
	assert.ErrorContains(t, check([]int{2}, nil), "does not come before")
	assert.ErrorContains(t, check([]int{0}, nil), "does not come before")
	assert.ErrorContains(t, check(nil, []int{2}), "does not exist")
}

func TestARetroCitesOnlyWhatWentWrongRepeatedly(t *testing.T) {
	b := newPlanBench(t)
	trouble := func(data events.Data) events.Seq {
		b.Apply(events.Event{Seq: b.Head.Seq + 1, Data: data})
		return b.Head.Seq
	}
	first, once := trouble(events.Refusal{}), trouble(events.Reverted{})
	assert.Empty(t, b.Retro.RepeatedTroubles())
	second := trouble(events.Refusal{})
	require.Equal(t, []events.Seq{first, second}, b.Retro.RepeatedTroubles())
	assert.ErrorContains(t, b.append(events.New(events.RetroRequested{Evidence: []events.Seq{1}})), "record failures")
	b.must(events.RetroRequested{Evidence: b.Retro.RepeatedTroubles()})

	end := b.start(b.jobs()[0])
	citing := func(seq events.Seq) events.Data {
		return events.RetroProposed{Proposals: []events.Proposal{{Role: events.RoleWorker, Profile: "p", Reason: "r", Cites: []events.Seq{seq}}}}
	}
	assert.ErrorContains(t, end(citing(once)), "not among the evidence")
	require.NoError(t, end(citing(second)))
	assert.Empty(t, b.jobs())
	published := events.AgentPublished{Role: events.RoleWorker, Proposal: b.Retro.Proposals[0].Digest}
	assert.ErrorContains(t, b.append(events.New(published)), "is waiting", "nothing is published unapproved")
}

func TestACancelledRetroCountsOnlyAgainstTheBudget(t *testing.T) {
	b := newPlanBench(t)
	b.Retro.Troubles = []Trouble{{1, TroubleRefused}, {2, TroubleRefused}}
	proposing := func(profile string) events.RetroProposed {
		return events.RetroProposed{
			Proposals: []events.Proposal{{Role: events.RoleWorker, Profile: profile, Reason: "r", Cites: []events.Seq{1}}},
			Turn:      events.Turn{Usage: events.Usage{{InputTokens: 7}}},
		}
	}
	b.must(events.RetroRequested{Evidence: b.Retro.RepeatedTroubles()})
	b.run(proposing("first"))
	first := b.Retro.OpenProposals()

	b.must(events.RetroRequested{Evidence: b.Retro.RepeatedTroubles()})
	end := b.start(b.jobs()[0])
	b.must(events.RetroCancelled{})
	assert.Empty(t, b.jobs())
	require.NoError(t, end(proposing("late")))
	assert.Equal(t, first, b.Retro.OpenProposals())
	assert.EqualValues(t, 14, b.Daily.Tokens)
	b.must(events.Approval{Gate: events.PublishApproval, Subject: "worker", Target: events.Target(first[0].Digest)})
}
