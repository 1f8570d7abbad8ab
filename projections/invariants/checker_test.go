package invariants

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/fleettest/longlog"
	"landfall/projections"
	"landfall/projections/logtest"
)

func firstBreach(log []events.Event) error {
	promises := NewChecker()
	for _, e := range log {
		if err := promises.Add(e); err != nil {
			return err
		}
	}
	return nil
}

// Each log is valid up to its last event, which breaks the promise that its name begins with.
var badLogs = map[string]func(d *logtest.Log){
	"P1 a tree that was never gated": func(d *logtest.Log) {
		d.Accept("a")
		intent := d.Intent("a")
		intent.To.Tree = "other"
		d.Add(events.New(intent))
	},
	"P1 a red tree":                 func(d *logtest.Log) { d.Accept("a"); d.Gated("tree", events.Red); d.Intend("a") },
	"P1 no further green after red": func(d *logtest.Log) { d.Accept("a"); d.Gated("tree", events.Red, events.Green); d.Intend("a") },
	"P1 green under other settings": func(d *logtest.Log) {
		d.Accept("a")
		d.Configure(func(p *events.Policy) { p.Gate.Setup = "npm ci" })
		d.Intend("a")
	},
	"P1 from a stale tip": func(d *logtest.Log) {
		d.Accept("a")
		d.Add(events.New(events.Observed{Base: events.Tip{Commit: "newer"}}))
		d.Intend("a")
	},
	"P1 reuse of another tree's run": func(d *logtest.Log) {
		d.Gated("tree", events.Green)
		d.Add(events.New(events.GateResult{CommandRun: d.Gate("tree", events.Green), Reused: true, From: d.Gated("other", events.Green)}))
	},
	"P1 reuse of a red run": func(d *logtest.Log) {
		d.Add(events.New(events.GateResult{CommandRun: d.Gate("tree", events.Green), Reused: true, From: d.Gated("tree", events.Green, events.Red)}))
	},
	"P1 reuse although always_rerun": func(d *logtest.Log) {
		d.Configure(func(p *events.Policy) { p.Gate.AlwaysRerun = true })
		d.Add(events.New(events.GateResult{CommandRun: d.Gate("tree", events.Green), Reused: true, From: d.Gated("tree", events.Green)}))
	},
	"P1 following to a red tree":    func(d *logtest.Log) { d.Gated("tree", events.Red); d.Follow(d.Tip.Commit) },
	"P1 following from a stale tip": func(d *logtest.Log) { d.Gated("tree", events.Green); d.Follow("older") },
	"P1 an unannounced swap":        func(d *logtest.Log) { d.Start("", events.JobApply)(events.Swapped{Train: "t"}) },

	"P3 twice":            func(d *logtest.Log) { d.Accept("a"); d.Land("a"); d.Intend("a") },
	"P3 dispatched again": func(d *logtest.Log) { d.Accept("a"); d.Land("a"); d.Dispatch() },
	"P3 recorded twice": func(d *logtest.Log) {
		d.Accept("a")
		d.Land("a")
		d.ByFleet(events.Applied{Commit: "landed-a", Candidate: "a"})
	},
	"P3 another commit": func(d *logtest.Log) { d.Accept("a"); d.Intend("b") },
	"P3 no verdict": func(d *logtest.Log) {
		d.Work("a")
		d.HandOff(events.Handoff{Commit: "a"})
		d.Gated("tree", events.Green)
		d.Intend("a")
	},
	"P3 no handoff": func(d *logtest.Log) {
		d.Work("a")
		d.Judge("a", events.Pass)
		d.Gated("tree", events.Green)
		d.Intend("a")
	},
	"P3 after a rejection": func(d *logtest.Log) { d.Accept("a"); d.ByPerson(events.Rejection{Target: "a"}); d.Intend("a") },
	"P3 cancelled":         func(d *logtest.Log) { d.Accept("a"); d.ByPerson(events.Cancelled{}); d.Intend("a") },
	"P3 an edited contract": func(d *logtest.Log) {
		d.Accept("a")
		d.Edit(func(c *events.Card) { c.Goal = "second" })
		d.Intend("a")
	},
	"P3 proofs of the version before": func(d *logtest.Log) {
		d.Accept("a")
		d.Edit(func(c *events.Card) { c.Goal = "second" })
		d.Dispatch()
		d.Intend("a")
	},
	"P3 a rewound board is no reopening": func(d *logtest.Log) {
		d.Accept("a")
		d.Land("a")
		d.Observe(events.Observed{Lost: []events.StoryID{"S-1"}, Cards: []events.Card{d.Card}})
		d.Dispatch()
	},
	"P3 a revert that nobody asked for": func(d *logtest.Log) {
		d.Accept("a")
		d.Land("a")
		intent := d.Intent("landed-a")
		intent.Cars[0].Revert = true
		d.Add(events.New(intent))
	},

	"P5 a turn bought again":  func(d *logtest.Log) { d.Work("a"); d.Start("S-1", events.JobTurn) },
	"P5 a judge bought again": func(d *logtest.Log) { d.Accept("a"); d.Start("S-1", events.JobJudge) },
	"P5 a job that has ended": func(d *logtest.Log) {
		d.Start("", events.JobSettle)(events.BoardAdvanced{})
		d.Add(d.Events[len(d.Events)-2])
	},

	"P6 two applies": func(d *logtest.Log) { d.Start("", events.JobApply); d.Start("", events.JobSettle) },
	"P6 a fifth turn": func(d *logtest.Log) {
		for range 5 {
			d.Start("", events.JobPlan)
		}
	},
	"P6 one job twice": func(d *logtest.Log) { d.Start("S-1", events.JobTurn); d.Start("S-1", events.JobTurn) },
	"P6 a superseded run": func(d *logtest.Log) {
		d.Start("S-1", events.JobTurn)(events.Interrupted{}, logtest.FinishedAt("a"))
	},

	"P8 a protected path": func(d *logtest.Log) { d.Accept("a", "Makefile"); d.Intend("a") },
	"P8 approval turned on": func(d *logtest.Log) {
		d.Accept("a")
		d.Configure(func(p *events.Policy) { p.Merge.RequireHumanApproval = true })
		d.Intend("a")
	},
	"P8 a stale target":    func(d *logtest.Log) { d.Accept("a"); d.ByPerson(events.Approval{Gate: events.GateMerge, Target: "b"}) },
	"P8 not from a person": func(d *logtest.Log) { d.Accept("a"); d.ByFleet(events.Approval{Gate: events.GateMerge, Target: "a"}) },
	"P8 approval of the commit before": func(d *logtest.Log) {
		d.Accept("a", "Makefile")
		d.ByPerson(events.Approval{Gate: events.GateMerge, Target: "a"})
		d.ByFleet(events.Contest{Commit: "a"})
		d.Accept("b", "Makefile")
		d.Intend("b")
	},
	"P8 an unapproved promotion": func(d *logtest.Log) { d.Promote() },
	"P8 a spent release":         func(d *logtest.Log) { d.ApproveRelease(); d.Promote(events.PromotionFailed{}); d.Promote() },
	"P8 a release voided for good": func(d *logtest.Log) {
		d.ApproveRelease()
		d.Add(events.New(events.Observed{Base: events.Tip{Commit: "newer"}}))
		d.Observe(events.Observed{})
		d.Promote()
	},
	"P8 a deploy with no promotion":      func(d *logtest.Log) { d.Start("", events.JobPromote)(events.StepIntent{Step: events.StepDeploy}) },
	"P8 a design from an unapproved PRD": func(d *logtest.Log) { d.Draft(events.DocumentPRD); d.Draft(events.DocumentDesign) },
	"P8 approval of the PRD before":      func(d *logtest.Log) { d.Draft(events.DocumentPRD); d.EditPRD(); d.ApprovePRD() },
	"P8 a PRD edited after its approval": func(d *logtest.Log) {
		d.Draft(events.DocumentPRD)
		d.ApprovePRD()
		d.EditPRD()
		d.Draft(events.DocumentDesign)
	},
	"P8 stories from an unapproved design": func(d *logtest.Log) { d.Start("", events.JobPlan)(events.PlanDecomposed{Plan: "P-1"}) },
	"P8 stories that nobody asked for":     func(d *logtest.Log) { d.Add(events.New(events.StoriesCreated{Plan: "P-1"})) },
	"P8 an unapproved profile": func(d *logtest.Log) {
		d.Add(events.New(events.AgentPublished{Role: events.RoleWorker, Proposal: d.Propose()}))
	},
	"P8 approval of another proposal": func(d *logtest.Log) {
		d.Propose()
		d.ByPersonOnFleet(events.Approval{Gate: events.GatePublish, Subject: "worker", Target: "other"})
	},

	"P9 a planner's question retried": func(d *logtest.Log) { d.AskOfPlan(); d.Draft(events.DocumentPRD) },
	"P9 the fleet answers a planner":  func(d *logtest.Log) { d.AskOfPlan(); d.Add(events.New(events.PlanAnswered{Plan: "P-1"})) },
	"P9 a question retried":           func(d *logtest.Log) { d.Ask(); d.Start("S-1", events.JobTurn) },
	"P9 a question resumed":           func(d *logtest.Log) { d.Ask(); d.ByPerson(events.Resumed{}); d.Start("S-1", events.JobTurn) },
	"P9 the fleet answers":            func(d *logtest.Log) { d.ByFleet(events.Answer{Stop: d.Ask()}) },
	"P9 blocked, yet dispatched":      func(d *logtest.Log) { d.ByFleet(events.Escalate{Reason: events.ReasonBlocked}); d.Dispatch() },
	"P9 paused, yet landed":           func(d *logtest.Log) { d.Accept("a"); d.ByPerson(events.Paused{}); d.Intend("a") },
	"P9 a budget that stays as is": func(d *logtest.Log) {
		d.OverBudget()
		d.Configure(func(*events.Policy) {})
		d.Start("S-1", events.JobTurn)
	},
}

func TestPromisesRefuseBadLogs(t *testing.T) {
	for name, write := range badLogs {
		t.Run(name, func(t *testing.T) {
			d := logtest.New()
			write(d)
			var got *Violation
			require.ErrorAs(t, firstBreach(d.Events), &got)
			require.Equal(t, Promise(name[:2]), got.Promise, got)
			require.EqualValues(t, len(d.Events), got.Seq, got)
		})
	}
}

func TestPromisesAllowSoundLogs(t *testing.T) {
	again := func(d *logtest.Log) { d.Dispatch(); d.Accept("b"); d.Land("b") }
	for name, write := range map[string]func(d *logtest.Log){
		"a further green": func(d *logtest.Log) {
			d.Accept("a")
			d.Gated("tree", events.Red, events.Green, events.Green)
			d.Land("a")
		},
		"approved": func(d *logtest.Log) {
			d.Accept("a", "Makefile")
			d.ByPerson(events.Approval{Gate: events.GateMerge, Target: "a"})
			d.Land("a")
		},
		"followed": func(d *logtest.Log) { d.Gated("tree", events.Green); d.Follow(d.Tip.Commit) },
		"planned": func(d *logtest.Log) {
			d.AskOfPlan()
			d.ByPersonOnFleet(events.PlanAnswered{Plan: "P-1"})
			d.Draft(events.DocumentPRD)
			d.ApprovePRD()
			d.Draft(events.DocumentDesign)
		},
		"a planner overtaken by an edit": func(d *logtest.Log) {
			d.Draft(events.DocumentPRD)
			d.ApprovePRD()
			end := d.Start("", events.JobPlan)
			d.EditPRD()
			end(logtest.Drafted(events.DocumentDesign, "first"))
		},
		"published": func(d *logtest.Log) {
			proposal := d.Propose()
			d.ByPersonOnFleet(events.Approval{Gate: events.GatePublish, Subject: "worker", Target: events.Target(proposal)})
			d.Add(events.New(events.AgentPublished{Role: events.RoleWorker, Proposal: proposal}))
		},
		"reopened": func(d *logtest.Log) { d.Accept("a"); d.Land("a"); d.Edit(func(*events.Card) {}); again(d) },
		"resumed after a loss": func(d *logtest.Log) {
			d.Accept("a")
			d.Land("a")
			d.Observe(events.Observed{Lost: []events.StoryID{"S-1"}, Cards: []events.Card{d.Card}})
			d.ByPerson(events.Resumed{})
			again(d)
		},
		"answered": func(d *logtest.Log) { d.ByPerson(events.Answer{Stop: d.Ask()}); d.Work("b") },
		"answered after a replay": func(d *logtest.Log) {
			d.Work("a")
			d.ByPerson(events.Answer{Stop: d.Start("S-1", events.JobVerify)(events.Replayed{Base: d.Tip, Commit: "b"})})
			d.Work("c")
		},
		"a higher limit": func(d *logtest.Log) {
			d.OverBudget()
			d.Configure(func(p *events.Policy) { p.Budget.PerStoryTokens = 200 })
			d.Work("a")
		},
		"released": func(d *logtest.Log) {
			d.ApproveRelease()
			d.Promote(events.StepIntent{Step: events.StepDeploy}, events.Promoted{Commit: d.Tip.Commit})
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := logtest.New()
			write(d)
			require.NoError(t, firstBreach(d.Events))
		})
	}
}

func TestGeneratedLogIsValid(t *testing.T) {
	log := slices.Collect(longlog.Generate(longlog.Options{Stories: 23, Events: 2000, Start: logtest.Start, End: logtest.Start.Add(24 * time.Hour), Policy: logtest.Policy()}))
	require.InDelta(t, 2000, len(log), 20)
	require.NoError(t, firstBreach(log))
	s := projections.New()
	for _, e := range log {
		require.NoError(t, s.Check(e), "event %d", e.Seq)
		s.Apply(e)
	}
	require.True(t, projections.Decide(s, s.Time).Idle)
	require.Len(t, s.Totals.Landings, 23)
}
