package authoring_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/authoring"
	"landfall/lanes/commits"
	"landfall/lanes/fleet"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

// appendUnchecked skips the ledger's checks, so that a test need not build the history that an event would require.
func appendUnchecked(t *testing.T, f *fleet.Fleet, e events.Event) {
	t.Helper()
	e.Actor, e.Time = events.ActorLandfall, f.Clock.Now()
	lanestest.Must(f.Log.Append(t.Context(), f.Ledger.Head(), e))
	require.NoError(t, f.Ledger.CatchUp(t.Context()))
}

// finishJob starts the first job of a kind that is due, and appends its outcome.
func finishJob(t *testing.T, f *fleet.Fleet, kind events.JobKind, outcome events.Data) {
	t.Helper()
	due := ledger.Read(f.Ledger, func(s *projections.State) []projections.Job { return projections.Decide(s, f.Clock.Now()).Jobs })
	job := due[slices.IndexFunc(due, func(job projections.Job) bool { return job.Kind == kind })]
	started := lanestest.Must(f.Ledger.AppendReturning(t.Context(), events.Event{Job: job.ID, Data: events.Started{Kind: kind, Lane: job.Lane}}))
	require.NoError(t, f.Ledger.Append(t.Context(), events.Event{Job: job.ID, Run: started.Seq, Data: outcome}))
}

func planOf(t *testing.T, f *fleet.Fleet) explain.PlanDetail {
	view := lanestest.Must(ledger.Find(f.Ledger, func(s *projections.State) (projections.PlanView, error) { return s.FindPlan("P-1", f.Clock.Now()) }))
	return lanestest.Must(fleet.ReadPlan(t.Context(), f.Log, view))
}

// newPlan returns a fleet that has the story S-1, and whose plan P-1 waits for its two stories to be created.
func newPlan(t *testing.T) (*fleet.Fleet, *lanestest.Repo, events.Target) {
	f, repo := lanestest.NewFleet(t, lanestest.Files{"stories/S-1.md": lanestest.Story("First")})
	approve := func(draft events.Draft) {
		lanestest.Must(f.AppendAsUser(t.Context(), events.New(events.Approval{Gate: draft.Document.Gate(), Subject: "P-1", Target: events.Target(draft.Digest)})))
	}
	lanestest.Must(f.AppendAsUser(t.Context(), events.New(events.PlanStarted{Plan: "P-1", Objective: "Accept refunds"})))
	prd := events.NewDraft("P-1", events.DocumentPRD, "## Objective\na\n## Users\nb\n## Scope\nc\n## Success criteria\nd\n")
	finishJob(t, f, events.JobPlan, events.PlanDrafted{Draft: prd})
	approve(prd)
	design := events.NewDraft("P-1", events.DocumentDesign, "A design.")
	finishJob(t, f, events.JobPlan, events.PlanDrafted{Draft: design})
	for i := range f.Ledger.Policy().Planner.Voters {
		finishJob(t, f, events.JobVote, events.Vote{Plan: "P-1", Design: design.Digest, Voter: i + 1, VoterAnswer: events.VoterAnswer{Vote: events.InFavour}})
	}
	approve(design)
	finishJob(t, f, events.JobPlan, events.PlanDecomposed{Plan: "P-1", Breakdown: events.Breakdown{Stories: []events.PlannedStory{
		{Title: "Parse", Goal: "Parse it.", Criteria: []string{"It parses"}},
		{Title: "Print", Goal: "Print it.", Criteria: []string{"It prints"}},
	}}})
	return f, repo, events.Target(planOf(t, f).Breakdown.Digest)
}

func TestAPlansStoriesAreCreatedAsPreviewed(t *testing.T) {
	f, repo, target := newPlan(t)
	assert.False(t, authoring.Previewed(f, planOf(t, f).PlanView))
	preview := lanestest.Must(authoring.PreviewStories(t.Context(), f, planOf(t, f)))
	assert.True(t, authoring.Previewed(f, planOf(t, f).PlanView))
	require.ErrorContains(t, authoring.CreateStories(t.Context(), f, nil, "P-1", "another-version"), "is not the list of stories")
	assert.Equal(t, repo.First, repo.Tip())

	require.NoError(t, authoring.CreateStories(t.Context(), f, nil, "P-1", target))
	assert.Equal(t, preview, []events.Card{lanestest.CardOf(f.Ledger, "S-2"), lanestest.CardOf(f.Ledger, "S-3")})
	assert.Equal(t, projections.PlanCreated, planOf(t, f).Phase)
	require.Error(t, authoring.CreateStories(t.Context(), f, nil, "P-1", target))
	assert.Equal(t, "Draft S-2, S-3 from plan P-1\nChange", repo.Sh("git log --format=%s"))
}

func TestAPlansCommitIsWrittenAsTheHookAsks(t *testing.T) {
	f, repo, target := newPlan(t)
	repo.CommitOnBase(lanestest.Files{".husky/commit-msg": "lint"})
	accepting := func(prefix string) commits.HookRunner {
		return func(_ context.Context, _ gitexec.CommitHook, _ events.SHA, text string) (events.CommandRun, error) {
			if strings.HasPrefix(text, prefix) {
				return events.CommandRun{Result: events.Green}, nil
			}
			return events.CommandRun{Result: events.Red}, nil
		}
	}
	before := repo.Tip()
	require.ErrorContains(t, authoring.CreateStories(t.Context(), f, accepting("nothing"), "P-1", target), "refuses the commit message")
	assert.Equal(t, before, repo.Tip())

	require.NoError(t, authoring.CreateStories(t.Context(), f, accepting("chore: "), "P-1", target))
	assert.Equal(t, "chore: draft S-2, S-3 from plan P-1", repo.Sh("git log -1 --format=%s"))
}

func TestAnInterruptedCreationTakesNewIDsIfItsOwnAreTaken(t *testing.T) {
	f, repo, target := newPlan(t)
	lanestest.Must(f.AppendAsUser(t.Context(), events.New(events.StoriesIntent{Plan: "P-1", Target: target, Stories: []events.StoryID{"S-2", "S-3"}})))
	repo.CommitOnBase(lanestest.Files{"stories/S-2.md": lanestest.Story("By hand")})

	require.NoError(t, authoring.CreateStories(t.Context(), f, nil, "P-1", target))
	assert.Equal(t, []events.StoryID{"S-3", "S-4"}, planOf(t, f).Stories)
	assert.Equal(t, "By hand", lanestest.CardOf(f.Ledger, "S-2").Title)
}

// newProposal returns a fleet in which a new profile for the worker waits to be published.
func newProposal(t *testing.T) (*fleet.Fleet, *lanestest.Repo, events.Target) {
	f, repo := lanestest.NewFleet(t, nil)
	proposal := events.Proposal{Role: events.RoleWorker, Replaces: "built-in", Profile: "Write a test.\n", Reason: "They are forgotten.", Cites: []events.Seq{1}}
	appendUnchecked(t, f, events.New(events.RetroRequested{Evidence: proposal.Cites}))
	finishJob(t, f, events.JobRetro, events.RetroProposed{Proposals: []events.Proposal{proposal}})
	return f, repo, events.Target(proposal.Digest())
}

func TestAProfileIsCommittedOnceEvenIfThePublicationWasInterrupted(t *testing.T) {
	f, repo, target := newProposal(t)
	// The command is stopped after its commit, before it can record that.
	f.Ledger.Restrict([]events.Type{events.Approval{}.Type(), events.Observed{}.Type()})
	first := lanestest.Must(authoring.Publish(t.Context(), f, nil, events.RoleWorker, target))
	f.Ledger.Restrict(nil)
	head := f.Ledger.Head()

	assert.Equal(t, first, lanestest.Must(authoring.Publish(t.Context(), f, nil, events.RoleWorker, target)))
	assert.Len(t, lanestest.OfType[events.AgentPublished](lanestest.EventsAfter(t, f, head)), 1)
	assert.Equal(t, first.Commit, repo.Tip())
	assert.Equal(t, fleet.Profile{Text: "Write a test.\n", Version: first.Version},
		lanestest.Must(fleet.ReadProfile(t.Context(), f.Repo, repo.Tip(), events.RoleWorker)))
}

func TestAProposalNeverReplacesAProfileThatHasChangedSince(t *testing.T) {
	f, repo, target := newProposal(t)
	byHand := repo.CommitOnBase(lanestest.Files{fleet.ProfilePath(events.RoleWorker): "Be brief.\n"})

	_, err := authoring.Publish(t.Context(), f, nil, events.RoleWorker, target)
	require.ErrorContains(t, err, "which has changed since")
	assert.Equal(t, byHand, repo.Tip())
}
