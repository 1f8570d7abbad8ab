package invariants

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/fleettest/longlog"
	"landfall/projections"
	"landfall/projections/logtest"
)

func firstViolation(log []events.Event) error {
	checker := NewChecker()
	for _, e := range log {
		if err := checker.Add(e); err != nil {
			return err
		}
	}
	return nil
}

// Each log is valid up to its last event, which breaks the promise that its name begins with.
var badLogs = map[string]func(l *logtest.Log){
	"P1 a tree that was never gated": func(l *logtest.Log) {
		l.Accept("a")
		intent := l.SwapIntent("a")
		intent.To.Tree = "other"
		l.Add(events.New(intent))
	},
	"P1 a red tree": func(l *logtest.Log) { l.Accept("a"); l.RecordGate("tree", events.Red); l.AnnounceSwap("a") },
	"P1 no further green after red": func(l *logtest.Log) {
		l.Accept("a")
		l.RecordGate("tree", events.Red, events.Green)
		l.AnnounceSwap("a")
	},
	"P1 green under other settings": func(l *logtest.Log) {
		l.Accept("a")
		l.Configure(func(p *events.Policy) { p.Gate.Setup = "npm ci" })
		l.AnnounceSwap("a")
	},
	"P1 from a stale tip": func(l *logtest.Log) {
		l.Accept("a")
		l.Add(events.New(events.Observed{Base: events.Tip{Commit: "newer"}}))
		l.AnnounceSwap("a")
	},
	"P1 reuse of another tree's run": func(l *logtest.Log) {
		l.RecordGate("tree", events.Green)
		l.Add(events.New(events.GateResult{CommandRun: l.GateRun("tree", events.Green), Reused: true, From: l.RecordGate("other", events.Green)}))
	},
	"P1 reuse of a red run": func(l *logtest.Log) {
		l.Add(events.New(events.GateResult{CommandRun: l.GateRun("tree", events.Green), Reused: true, From: l.RecordGate("tree", events.Green, events.Red)}))
	},
	"P1 reuse although always_rerun": func(l *logtest.Log) {
		l.Configure(func(p *events.Policy) { p.Gate.AlwaysRerun = true })
		l.Add(events.New(events.GateResult{CommandRun: l.GateRun("tree", events.Green), Reused: true, From: l.RecordGate("tree", events.Green)}))
	},
	"P1 following to a red tree":    func(l *logtest.Log) { l.RecordGate("tree", events.Red); l.FollowTrunk(l.Tip.Commit) },
	"P1 following from a stale tip": func(l *logtest.Log) { l.RecordGate("tree", events.Green); l.FollowTrunk("older") },
	"P1 an unannounced swap":        func(l *logtest.Log) { l.Start("", events.JobApply)(events.Swapped{Train: "t"}) },

	"P3 twice":            func(l *logtest.Log) { l.Accept("a"); l.Land("a"); l.AnnounceSwap("a") },
	"P3 dispatched again": func(l *logtest.Log) { l.Accept("a"); l.Land("a"); l.Dispatch() },
	"P3 recorded twice": func(l *logtest.Log) {
		l.Accept("a")
		l.Land("a")
		l.ByFleet(events.Applied{Commit: "landed-a", Candidate: "a"})
	},
	"P3 another commit": func(l *logtest.Log) { l.Accept("a"); l.AnnounceSwap("b") },
	"P3 no verdict": func(l *logtest.Log) {
		l.Work("a")
		l.HandOff(events.Handoff{Commit: "a"})
		l.RecordGate("tree", events.Green)
		l.AnnounceSwap("a")
	},
	"P3 no handoff": func(l *logtest.Log) {
		l.Work("a")
		l.Judge("a", events.Pass)
		l.RecordGate("tree", events.Green)
		l.AnnounceSwap("a")
	},
	"P3 after a rejection": func(l *logtest.Log) { l.Accept("a"); l.ByPerson(events.Rejection{Target: "a"}); l.AnnounceSwap("a") },
	"P3 cancelled":         func(l *logtest.Log) { l.Accept("a"); l.ByPerson(events.Cancelled{}); l.AnnounceSwap("a") },
	"P3 an edited contract": func(l *logtest.Log) {
		l.Accept("a")
		l.Edit(func(c *events.Card) { c.Goal = "second" })
		l.AnnounceSwap("a")
	},
	"P3 proofs of the version before": func(l *logtest.Log) {
		l.Accept("a")
		l.Edit(func(c *events.Card) { c.Goal = "second" })
		l.Dispatch()
		l.AnnounceSwap("a")
	},
	"P3 a rewound board is no reopening": func(l *logtest.Log) {
		l.Accept("a")
		l.Land("a")
		l.Observe(events.Observed{Lost: []events.StoryID{"S-1"}, Cards: []events.Card{l.Card}})
		l.Dispatch()
	},
	"P3 a revert that nobody asked for": func(l *logtest.Log) {
		l.Accept("a")
		l.Land("a")
		intent := l.SwapIntent("landed-a")
		intent.Cars[0].Revert = true
		l.Add(events.New(intent))
	},

	"P8 tests are lost at the handoff": func(l *logtest.Log) {
		l.Work("a")
		l.HandOff(events.Handoff{Commit: "a", Lost: events.LostTests{TestList: events.TestList{Count: 1}}})
		l.Judge("a", events.Pass)
		l.RecordGate("tree", events.Green)
		l.AnnounceSwap("a")
	},
	"P8 tests are lost in a train, after the approval": func(l *logtest.Log) {
		l.Accept("a")
		l.ByPerson(events.Approval{Gate: events.MergeApproval, Target: "a"})
		l.Start("", events.JobIntegrate)(events.TrainGated{Hold: &events.Hold{Story: "S-1", Commit: "a"}})
		l.AnnounceSwap("a")
	},

	"P5 a turn run again":  func(l *logtest.Log) { l.Work("a"); l.Start("S-1", events.JobTurn) },
	"P5 a judge run again": func(l *logtest.Log) { l.Accept("a"); l.Start("S-1", events.JobJudge) },
	"P5 a job that has ended": func(l *logtest.Log) {
		l.Start("", events.JobUpdateBoard)(events.BoardAdvanced{})
		l.Add(l.Events[len(l.Events)-2])
	},

	"P6 two applies": func(l *logtest.Log) { l.Start("", events.JobApply); l.Start("", events.JobUpdateBoard) },
	"P6 a fifth turn": func(l *logtest.Log) {
		for range 5 {
			l.Start("", events.JobPlan)
		}
	},
	"P6 one job twice": func(l *logtest.Log) { l.Start("S-1", events.JobTurn); l.Start("S-1", events.JobTurn) },
	"P6 a superseded run": func(l *logtest.Log) {
		l.Start("S-1", events.JobTurn)(events.Interrupted{}, logtest.FinishedAt("a"))
	},

	"P8 a protected path": func(l *logtest.Log) { l.Accept("a", "Makefile"); l.AnnounceSwap("a") },
	"P8 approval turned on": func(l *logtest.Log) {
		l.Accept("a")
		l.Configure(func(p *events.Policy) { p.Merge.RequireHumanApproval = true })
		l.AnnounceSwap("a")
	},
	"P8 a stale target": func(l *logtest.Log) {
		l.Accept("a")
		l.ByPerson(events.Approval{Gate: events.MergeApproval, Target: "b"})
	},
	"P8 not from a person": func(l *logtest.Log) {
		l.Accept("a")
		l.ByFleet(events.Approval{Gate: events.MergeApproval, Target: "a"})
	},
	"P8 approval of the commit before": func(l *logtest.Log) {
		l.Accept("a", "Makefile")
		l.ByPerson(events.Approval{Gate: events.MergeApproval, Target: "a"})
		l.ByFleet(events.Contest{Commit: "a"})
		l.Accept("b", "Makefile")
		l.AnnounceSwap("b")
	},
	"P8 an unapproved promotion": func(l *logtest.Log) { l.Promote() },
	"P8 a spent release":         func(l *logtest.Log) { l.ApproveRelease(); l.Promote(events.PromotionFailed{}); l.Promote() },
	"P8 a release voided for good": func(l *logtest.Log) {
		l.ApproveRelease()
		l.Add(events.New(events.Observed{Base: events.Tip{Commit: "newer"}}))
		l.Observe(events.Observed{})
		l.Promote()
	},
	"P8 a tag with no release":           func(l *logtest.Log) { l.Start("", events.JobTag)(events.Tagged{Commit: l.Tip.Commit}) },
	"P8 a deploy with no promotion":      func(l *logtest.Log) { l.Start("", events.JobPromote)(events.StepIntent{Step: events.StepDeploy}) },
	"P8 a design from an unapproved PRD": func(l *logtest.Log) { l.Draft(events.DocumentPRD); l.Draft(events.DocumentDesign) },
	"P8 approval of the PRD before":      func(l *logtest.Log) { l.Draft(events.DocumentPRD); l.EditPRD(); l.ApprovePRD() },
	"P8 a PRD edited after its approval": func(l *logtest.Log) {
		l.Draft(events.DocumentPRD)
		l.ApprovePRD()
		l.EditPRD()
		l.Draft(events.DocumentDesign)
	},
	"P8 stories from an unapproved design": func(l *logtest.Log) { l.Start("", events.JobPlan)(events.PlanDecomposed{Plan: "P-1"}) },
	"P8 stories that nobody asked for":     func(l *logtest.Log) { l.Add(events.New(events.StoriesCreated{Plan: "P-1"})) },
	"P8 an unapproved profile": func(l *logtest.Log) {
		l.Add(events.New(events.AgentPublished{Role: events.RoleWorker, Proposal: l.Propose()}))
	},
	"P8 approval of another proposal": func(l *logtest.Log) {
		l.Propose()
		l.ByPersonOnFleet(events.Approval{Gate: events.PublishApproval, Subject: "worker", Target: "other"})
	},

	"P9 a planner's question retried": func(l *logtest.Log) { l.PlannerAsks(); l.Draft(events.DocumentPRD) },
	"P9 the fleet answers a planner":  func(l *logtest.Log) { l.PlannerAsks(); l.Add(events.New(events.PlanAnswered{Plan: "P-1"})) },
	"P9 a question retried":           func(l *logtest.Log) { l.Ask(); l.Start("S-1", events.JobTurn) },
	"P9 a question resumed":           func(l *logtest.Log) { l.Ask(); l.ByPerson(events.Resumed{}); l.Start("S-1", events.JobTurn) },
	"P9 the fleet answers":            func(l *logtest.Log) { l.ByFleet(events.Answer{Stop: l.Ask()}) },
	"P9 blocked, yet dispatched":      func(l *logtest.Log) { l.ByFleet(events.Escalate{Reason: events.ReasonBlocked}); l.Dispatch() },
	"P9 paused, yet landed":           func(l *logtest.Log) { l.Accept("a"); l.ByPerson(events.Paused{}); l.AnnounceSwap("a") },
	"P9 a budget that stays as is": func(l *logtest.Log) {
		l.OverBudget()
		l.Configure(func(*events.Policy) {})
		l.Start("S-1", events.JobTurn)
	},
}

func TestPromisesRefuseBadLogs(t *testing.T) {
	for name, write := range badLogs {
		t.Run(name, func(t *testing.T) {
			l := logtest.New()
			write(l)
			var got *Violation
			require.ErrorAs(t, firstViolation(l.Events), &got)
			require.Equal(t, Promise(name[:2]), got.Promise, got)
			require.EqualValues(t, len(l.Events), got.Seq, got)
		})
	}
}

func TestPromisesAllowValidLogs(t *testing.T) {
	again := func(l *logtest.Log) { l.Dispatch(); l.Accept("b"); l.Land("b") }
	for name, write := range map[string]func(l *logtest.Log){
		"a further green": func(l *logtest.Log) {
			l.Accept("a")
			l.RecordGate("tree", events.Red, events.Green, events.Green)
			l.Land("a")
		},
		"approved": func(l *logtest.Log) {
			l.Accept("a", "Makefile")
			l.ByPerson(events.Approval{Gate: events.MergeApproval, Target: "a"})
			l.Land("a")
		},
		"followed": func(l *logtest.Log) { l.RecordGate("tree", events.Green); l.FollowTrunk(l.Tip.Commit) },
		"planned": func(l *logtest.Log) {
			l.PlannerAsks()
			l.ByPersonOnFleet(events.PlanAnswered{Plan: "P-1"})
			l.Draft(events.DocumentPRD)
			l.ApprovePRD()
			l.Draft(events.DocumentDesign)
		},
		"a planner overtaken by an edit": func(l *logtest.Log) {
			l.Draft(events.DocumentPRD)
			l.ApprovePRD()
			end := l.Start("", events.JobPlan)
			l.EditPRD()
			end(logtest.Drafted(events.DocumentDesign, "first"))
		},
		"published": func(l *logtest.Log) {
			proposal := l.Propose()
			l.ByPersonOnFleet(events.Approval{Gate: events.PublishApproval, Subject: "worker", Target: events.Target(proposal)})
			l.Add(events.New(events.AgentPublished{Role: events.RoleWorker, Proposal: proposal}))
		},
		"reopened": func(l *logtest.Log) { l.Accept("a"); l.Land("a"); l.Edit(func(*events.Card) {}); again(l) },
		"resumed after a loss": func(l *logtest.Log) {
			l.Accept("a")
			l.Land("a")
			l.Observe(events.Observed{Lost: []events.StoryID{"S-1"}, Cards: []events.Card{l.Card}})
			l.ByPerson(events.Resumed{})
			again(l)
		},
		"answered": func(l *logtest.Log) { l.ByPerson(events.Answer{Stop: l.Ask()}); l.Work("b") },
		"answered after a replay": func(l *logtest.Log) {
			l.Work("a")
			l.ByPerson(events.Answer{Stop: l.Start("S-1", events.JobVerify)(events.Replayed{Base: l.Tip, Commit: "b"})})
			l.Work("c")
		},
		"a higher limit": func(l *logtest.Log) {
			l.OverBudget()
			l.Configure(func(p *events.Policy) { p.Budget.PerStoryTokens = 200 })
			l.Work("a")
		},
		"released": func(l *logtest.Log) {
			l.ApproveRelease()
			l.Promote(events.StepIntent{Step: events.StepDeploy}, events.Promoted{Commit: l.Tip.Commit})
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := logtest.New()
			write(l)
			require.NoError(t, firstViolation(l.Events))
		})
	}
}

func TestGeneratedLogIsValid(t *testing.T) {
	log := slices.Collect(longlog.Generate(longlog.Options{
		Stories: 23, Events: 2000, Start: logtest.Start, End: logtest.Start.Add(24 * time.Hour), Policy: logtest.Policy(),
	}))
	require.InDelta(t, 2000, len(log), 20)
	require.NoError(t, firstViolation(log))
	s := projections.New()
	for _, e := range log {
		require.NoError(t, s.Check(e), "event %d", e.Seq)
		s.Apply(e)
	}
	require.True(t, projections.Decide(s, s.Time).Idle)
	require.Len(t, s.Totals.Landings, 23)
}

// The checker has its own copy of the size of the fleet's gate cache. If it were the larger, it would
// report a landing that the fleet rightly allows; if the smaller, it would miss one that it should report.
func TestCheckerAndFleetForgetAFailureTogether(t *testing.T) {
	for trees, forgotten := range map[int]bool{rememberedTrees - 1: false, rememberedTrees: true} {
		l := logtest.New()
		l.RecordGate("tree", events.Red)
		for i := range trees {
			l.RecordGate(events.SHA(fmt.Sprint("other", i)), events.Green)
		}
		l.RecordGate("tree", events.Green)
		l.FollowTrunk(l.Tip.Commit)
		require.Equal(t, forgotten, l.State.Tally("tree").Green())
		require.Equal(t, forgotten, firstViolation(l.Events) == nil)
	}
}

func TestLandingStands(t *testing.T) {
	lose := func(l *logtest.Log) events.Seq {
		l.Observe(events.Observed{Lost: []events.StoryID{"S-1"}})
		return l.State.Head.Seq
	}
	for name, c := range map[string]struct {
		then   func(l *logtest.Log)
		stands bool
	}{
		"untouched":                        {func(*logtest.Log) {}, true},
		"lost":                             {func(l *logtest.Log) { lose(l) }, true},
		"lost, and a person accepted that": {func(l *logtest.Log) { l.ByPerson(events.Answer{Stop: lose(l)}) }, false},
		"reopened":                         {func(l *logtest.Log) { l.Edit(func(*events.Card) {}) }, false},
		"reverted": {func(l *logtest.Log) {
			l.ByPerson(events.RevertRequested{Landing: "landed-a"})
			l.LandRevert("landed-a")
		}, false},
	} {
		l := logtest.New()
		l.Accept("a")
		l.Land("a")
		c.then(l)
		checker := NewChecker()
		for _, e := range l.Events {
			require.NoError(t, checker.Add(e), name)
		}
		require.Equal(t, c.stands, checker.LandingStands("S-1", "landed-a"), name)
	}
}
