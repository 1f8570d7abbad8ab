package projections

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/fleettest/longlog"
)

var diaryStart = time.Date(2026, 3, 14, 0, 0, 0, 0, time.UTC)

func diaryPolicy() events.Policy {
	return events.Policy{
		Base: "main", Board: events.Board{Path: "stories"}, Gate: events.TestGate{Command: "make test"}, Merge: events.Merge{Auto: true},
		Fleet:      events.Limits{MaxWaveSize: 1, Attempts: 3, Turns: 4, Reviews: 4},
		Resilience: events.Resilience{MaxConsecutiveFailures: 3},
	}
}

// A diary is a log written by hand, with nothing to refuse a bad event. It is about one story, S-1.
type diary struct {
	log    []events.Event
	now    time.Time
	policy events.Policy
	card   events.Card
	tip    events.Tip
	// state only supplies the ids of jobs.
	state *State
}

// newDiary returns a log in which the base is green and S-1 is dispatched.
func newDiary() *diary {
	d := &diary{now: diaryStart, policy: diaryPolicy(), tip: events.Tip{Commit: "base", Tree: "base-tree"}, state: New()}
	d.card = events.Card{Path: "stories/S-1.md", ID: "S-1", Status: events.StatusReady, Contract: events.Contract{Title: "One", Goal: "first"}}
	d.add(events.New(events.Opened{Format: events.Format, Log: "diary"}))
	d.configure(func(*events.Policy) {})
	d.observe(events.Observed{Cards: []events.Card{d.card}})
	d.start("", events.JobCheckBase)(events.GateResult{CommandRun: d.gate("base-tree", events.Green)}, events.BaseChecked{Base: d.tip, Green: true})
	d.dispatch()
	return d
}

func (d *diary) add(e events.Event) events.Seq {
	e.Seq, e.Time = events.Seq(len(d.log)+1), d.now
	if e.Actor == "" {
		e.Actor = events.ActorLandfall
	}
	d.log = append(d.log, e)
	d.state.Apply(e)
	return e.Seq
}

func (d *diary) fleet(data events.Data) { d.add(events.About("S-1", data)) }

func (d *diary) person(data events.Data) {
	d.add(events.Event{Story: "S-1", Actor: "Operator", Data: data})
}

func (d *diary) configure(change func(*events.Policy)) {
	change(&d.policy)
	d.add(events.New(events.Configured{Policy: d.policy}))
}

func (d *diary) observe(seen events.Observed) {
	seen.Base = d.tip
	d.add(events.New(seen))
}

func (d *diary) edit(change func(*events.Card)) {
	change(&d.card)
	d.observe(events.Observed{Cards: []events.Card{d.card}})
}

func (d *diary) dispatch() {
	d.add(events.Event{Story: "S-1", Wave: events.WaveID(fmt.Sprint("w", len(d.log))), Data: events.Dispatch{
		Base: d.tip.Commit, Tree: d.tip.Tree, Contract: d.card.Contract, Attempts: 3,
	}})
}

// start opens a run, and returns the function that adds its events.
func (d *diary) start(story events.StoryID, kind events.JobKind) func(...events.Data) events.Seq {
	run := events.Event{Story: story, Job: events.JobID(fmt.Sprint(kind, len(d.log))), Data: events.Started{Kind: kind, Lane: laneOf(kind)}}
	if st := d.state.Story(story); st != nil && st.Work != nil && st.Work.Phase == Phase(kind) {
		run.Job = d.state.jobOf(st).ID
	}
	run.Run = d.add(run)
	return func(all ...events.Data) (last events.Seq) {
		for _, run.Data = range all {
			last = d.add(run)
		}
		return last
	}
}

func (d *diary) gate(tree events.SHA, result events.Result) events.CommandRun {
	return events.CommandRun{Purpose: events.ForTrain, Command: d.policy.Gate.Command, Tree: tree, Key: d.policy.GateKey(tree), Result: result}
}

func (d *diary) gated(tree events.SHA, results ...events.Result) (last events.Seq) {
	for _, result := range results {
		last = d.add(events.New(events.GateResult{CommandRun: d.gate(tree, result)}))
	}
	return last
}

func finishedAt(commit events.SHA) events.Receipt {
	return events.Receipt{Turn: events.Turn{Role: events.RoleWorker, Ending: events.EndFinished}, Head: commit, Commits: []events.SHA{commit}, Changed: true}
}

func (d *diary) work(commit events.SHA) { d.start("S-1", events.JobTurn)(finishedAt(commit)) }

func (d *diary) handOff(h events.Handoff) { d.start("S-1", events.JobVerify)(h) }

func (d *diary) judge(commit events.SHA, verdict events.Judgement) {
	d.start("S-1", events.JobJudge)(events.Verdict{Commit: commit, JudgeAnswer: events.JudgeAnswer{Verdict: verdict}, Turn: events.Turn{Role: events.RoleJudge}})
}

// accept takes S-1 as far as the train, with a green tree for it to land as.
func (d *diary) accept(commit events.SHA, protected ...string) {
	d.work(commit)
	d.handOff(events.Handoff{Commit: commit, Protected: protected, Ground: events.FailingFirst})
	d.judge(commit, events.Pass)
	d.gated("tree", events.Green)
}

func (d *diary) intent(commit events.SHA) events.SwapIntent {
	done := d.card
	done.Status = events.StatusDone
	landing := "landed-" + commit
	return events.SwapIntent{Train: "t", From: d.tip.Commit, To: events.Tip{Commit: landing, Tree: "tree"},
		Cars: []events.Car{{Story: "S-1", Candidate: commit, Commit: landing, Card: &done}}}
}

func (d *diary) intend(commit events.SHA) { d.add(events.New(d.intent(commit))) }

func (d *diary) land(commit events.SHA) {
	intent := d.intent(commit)
	d.start("", events.JobIntegrate)(events.TrainBuilt{Train: "t", Base: d.tip, Cars: intent.Cars}, events.TrainGated{Train: "t", Green: 1})
	d.start("", events.JobApply)(intent, events.Swapped{Train: "t"})
	d.fleet(events.Applied{Commit: intent.To.Commit, Candidate: commit, Train: "t"})
	d.tip = intent.To
}

func (d *diary) follow(from events.SHA) {
	d.start("", events.JobFollow)(events.FollowIntent{From: from, To: events.Tip{Commit: "merge", Tree: "tree"}})
}

func (d *diary) ask() events.Seq {
	asks := finishedAt("a")
	asks.Answer.Question = "which?"
	return d.start("S-1", events.JobTurn)(asks)
}

func (d *diary) approveRelease() {
	d.decide(events.Approval{Gate: events.GateRelease, Target: events.Target(d.tip.Commit)})
}

func (d *diary) promote(then ...events.Data) {
	d.start("", events.JobPromote)(append([]events.Data{events.PromotionIntent{Commit: d.tip.Commit}}, then...)...)
}

func (d *diary) decide(data events.Data) { d.add(events.Event{Actor: "Operator", Data: data}) }

func drafted(document events.Document, text string) events.PlanDrafted {
	return events.PlanDrafted{Draft: events.NewDraft("P-1", document, text)}
}

func (d *diary) draft(document events.Document) {
	d.start("", events.JobPlan)(drafted(document, "first"))
}

func (d *diary) approvePRD() {
	d.decide(events.Approval{Gate: events.DocumentPRD.Gate(), Subject: "P-1", Target: events.Target(drafted(events.DocumentPRD, "first").Digest)})
}

func (d *diary) editPRD() {
	d.decide(events.PlanEdited{Draft: drafted(events.DocumentPRD, "second").Draft})
}

func (d *diary) askOfPlan() { d.start("", events.JobPlan)(events.PlanAsked{Plan: "P-1"}) }

func (d *diary) propose() events.Digest {
	proposal := events.Proposal{Role: events.RoleWorker, Profile: "Write a test."}
	d.start("", events.JobRetro)(events.RetroProposed{Proposals: []events.Proposal{proposal}})
	return proposal.Digest()
}

func (d *diary) overBudget() {
	d.configure(func(p *events.Policy) { p.Budget.PerStoryTokens = 100 })
	d.fleet(events.Escalate{Reason: events.ReasonBudget, Stop: 3})
}

func firstBreach(log []events.Event) error {
	promises := NewPromises()
	for _, e := range log {
		if err := promises.See(e); err != nil {
			return err
		}
	}
	return nil
}

// Each log is sound up to its last event, which breaks the promise that its name begins with.
var badLogs = map[string]func(d *diary){
	"P1 a tree that was never gated": func(d *diary) {
		d.accept("a")
		intent := d.intent("a")
		intent.To.Tree = "other"
		d.add(events.New(intent))
	},
	"P1 a red tree":                 func(d *diary) { d.accept("a"); d.gated("tree", events.Red); d.intend("a") },
	"P1 no further green after red": func(d *diary) { d.accept("a"); d.gated("tree", events.Red, events.Green); d.intend("a") },
	"P1 green under other settings": func(d *diary) {
		d.accept("a")
		d.configure(func(p *events.Policy) { p.Gate.Setup = "npm ci" })
		d.intend("a")
	},
	"P1 from a stale tip": func(d *diary) {
		d.accept("a")
		d.add(events.New(events.Observed{Base: events.Tip{Commit: "newer"}}))
		d.intend("a")
	},
	"P1 reuse of another tree's run": func(d *diary) {
		d.gated("tree", events.Green)
		d.add(events.New(events.GateResult{CommandRun: d.gate("tree", events.Green), Reused: true, From: d.gated("other", events.Green)}))
	},
	"P1 reuse of a red run": func(d *diary) {
		d.add(events.New(events.GateResult{CommandRun: d.gate("tree", events.Green), Reused: true, From: d.gated("tree", events.Green, events.Red)}))
	},
	"P1 reuse although always_rerun": func(d *diary) {
		d.configure(func(p *events.Policy) { p.Gate.AlwaysRerun = true })
		d.add(events.New(events.GateResult{CommandRun: d.gate("tree", events.Green), Reused: true, From: d.gated("tree", events.Green)}))
	},
	"P1 following to a red tree":    func(d *diary) { d.gated("tree", events.Red); d.follow(d.tip.Commit) },
	"P1 following from a stale tip": func(d *diary) { d.gated("tree", events.Green); d.follow("older") },
	"P1 an unannounced swap":        func(d *diary) { d.start("", events.JobApply)(events.Swapped{Train: "t"}) },

	"P3 twice":            func(d *diary) { d.accept("a"); d.land("a"); d.intend("a") },
	"P3 dispatched again": func(d *diary) { d.accept("a"); d.land("a"); d.dispatch() },
	"P3 recorded twice": func(d *diary) {
		d.accept("a")
		d.land("a")
		d.fleet(events.Applied{Commit: "landed-a", Candidate: "a"})
	},
	"P3 another commit": func(d *diary) { d.accept("a"); d.intend("b") },
	"P3 no verdict": func(d *diary) {
		d.work("a")
		d.handOff(events.Handoff{Commit: "a"})
		d.gated("tree", events.Green)
		d.intend("a")
	},
	"P3 no handoff":        func(d *diary) { d.work("a"); d.judge("a", events.Pass); d.gated("tree", events.Green); d.intend("a") },
	"P3 after a rejection": func(d *diary) { d.accept("a"); d.person(events.Rejection{Target: "a"}); d.intend("a") },
	"P3 cancelled":         func(d *diary) { d.accept("a"); d.person(events.Cancelled{}); d.intend("a") },
	"P3 an edited contract": func(d *diary) {
		d.accept("a")
		d.edit(func(c *events.Card) { c.Goal = "second" })
		d.intend("a")
	},
	"P3 proofs of the version before": func(d *diary) {
		d.accept("a")
		d.edit(func(c *events.Card) { c.Goal = "second" })
		d.dispatch()
		d.intend("a")
	},
	"P3 a rewound board is no reopening": func(d *diary) {
		d.accept("a")
		d.land("a")
		d.observe(events.Observed{Lost: []events.StoryID{"S-1"}, Cards: []events.Card{d.card}})
		d.dispatch()
	},
	"P3 a revert that nobody asked for": func(d *diary) {
		d.accept("a")
		d.land("a")
		intent := d.intent("landed-a")
		intent.Cars[0].Revert = true
		d.add(events.New(intent))
	},

	"P5 a turn bought again":  func(d *diary) { d.work("a"); d.start("S-1", events.JobTurn) },
	"P5 a judge bought again": func(d *diary) { d.accept("a"); d.start("S-1", events.JobJudge) },
	"P5 a job that has ended": func(d *diary) {
		d.start("", events.JobSettle)(events.BoardAdvanced{})
		d.add(d.log[len(d.log)-2])
	},

	"P6 two applies": func(d *diary) { d.start("", events.JobApply); d.start("", events.JobSettle) },
	"P6 a fifth turn": func(d *diary) {
		for range 5 {
			d.start("", events.JobPlan)
		}
	},
	"P6 one job twice": func(d *diary) { d.start("S-1", events.JobTurn); d.start("S-1", events.JobTurn) },
	"P6 a superseded run": func(d *diary) {
		d.start("S-1", events.JobTurn)(events.Interrupted{}, finishedAt("a"))
	},

	"P8 a protected path": func(d *diary) { d.accept("a", "Makefile"); d.intend("a") },
	"P8 approval turned on": func(d *diary) {
		d.accept("a")
		d.configure(func(p *events.Policy) { p.Merge.RequireHumanApproval = true })
		d.intend("a")
	},
	"P8 a stale target":    func(d *diary) { d.accept("a"); d.person(events.Approval{Gate: events.GateMerge, Target: "b"}) },
	"P8 not from a person": func(d *diary) { d.accept("a"); d.fleet(events.Approval{Gate: events.GateMerge, Target: "a"}) },
	"P8 approval of the commit before": func(d *diary) {
		d.accept("a", "Makefile")
		d.person(events.Approval{Gate: events.GateMerge, Target: "a"})
		d.fleet(events.Contest{Commit: "a"})
		d.accept("b", "Makefile")
		d.intend("b")
	},
	"P8 an unapproved promotion": func(d *diary) { d.promote() },
	"P8 a spent release":         func(d *diary) { d.approveRelease(); d.promote(events.PromotionFailed{}); d.promote() },
	"P8 a release voided for good": func(d *diary) {
		d.approveRelease()
		d.add(events.New(events.Observed{Base: events.Tip{Commit: "newer"}}))
		d.observe(events.Observed{})
		d.promote()
	},
	"P8 a deploy with no promotion":      func(d *diary) { d.start("", events.JobPromote)(events.StepIntent{Step: events.StepDeploy}) },
	"P8 a design from an unapproved PRD": func(d *diary) { d.draft(events.DocumentPRD); d.draft(events.DocumentDesign) },
	"P8 approval of the PRD before":      func(d *diary) { d.draft(events.DocumentPRD); d.editPRD(); d.approvePRD() },
	"P8 a PRD edited after its approval": func(d *diary) {
		d.draft(events.DocumentPRD)
		d.approvePRD()
		d.editPRD()
		d.draft(events.DocumentDesign)
	},
	"P8 stories from an unapproved design": func(d *diary) { d.start("", events.JobPlan)(events.PlanDecomposed{Plan: "P-1"}) },
	"P8 stories that nobody asked for":     func(d *diary) { d.add(events.New(events.StoriesCreated{Plan: "P-1"})) },
	"P8 an unapproved profile": func(d *diary) {
		d.add(events.New(events.AgentPublished{Role: events.RoleWorker, Proposal: d.propose()}))
	},
	"P8 approval of another proposal": func(d *diary) {
		d.propose()
		d.decide(events.Approval{Gate: events.GatePublish, Subject: "worker", Target: "other"})
	},

	"P9 a planner's question retried": func(d *diary) { d.askOfPlan(); d.draft(events.DocumentPRD) },
	"P9 the fleet answers a planner":  func(d *diary) { d.askOfPlan(); d.add(events.New(events.PlanAnswered{Plan: "P-1"})) },
	"P9 a question retried":           func(d *diary) { d.ask(); d.start("S-1", events.JobTurn) },
	"P9 a question resumed":           func(d *diary) { d.ask(); d.person(events.Resumed{}); d.start("S-1", events.JobTurn) },
	"P9 the fleet answers":            func(d *diary) { d.fleet(events.Answer{Stop: d.ask()}) },
	"P9 blocked, yet dispatched":      func(d *diary) { d.fleet(events.Escalate{Reason: events.ReasonBlocked}); d.dispatch() },
	"P9 paused, yet landed":           func(d *diary) { d.accept("a"); d.person(events.Paused{}); d.intend("a") },
	"P9 a budget that stays as is":    func(d *diary) { d.overBudget(); d.configure(func(*events.Policy) {}); d.start("S-1", events.JobTurn) },
}

func TestPromisesRefuseBadLogs(t *testing.T) {
	for name, write := range badLogs {
		t.Run(name, func(t *testing.T) {
			d := newDiary()
			write(d)
			var got *Breach
			require.ErrorAs(t, firstBreach(d.log), &got)
			require.Equal(t, Promise(name[:2]), got.Promise, got)
			require.EqualValues(t, len(d.log), got.Seq, got)
		})
	}
}

func TestPromisesAllowSoundLogs(t *testing.T) {
	again := func(d *diary) { d.dispatch(); d.accept("b"); d.land("b") }
	for name, write := range map[string]func(d *diary){
		"a further green": func(d *diary) { d.accept("a"); d.gated("tree", events.Red, events.Green, events.Green); d.land("a") },
		"approved": func(d *diary) {
			d.accept("a", "Makefile")
			d.person(events.Approval{Gate: events.GateMerge, Target: "a"})
			d.land("a")
		},
		"followed": func(d *diary) { d.gated("tree", events.Green); d.follow(d.tip.Commit) },
		"planned": func(d *diary) {
			d.askOfPlan()
			d.decide(events.PlanAnswered{Plan: "P-1"})
			d.draft(events.DocumentPRD)
			d.approvePRD()
			d.draft(events.DocumentDesign)
		},
		"a planner overtaken by an edit": func(d *diary) {
			d.draft(events.DocumentPRD)
			d.approvePRD()
			end := d.start("", events.JobPlan)
			d.editPRD()
			end(drafted(events.DocumentDesign, "first"))
		},
		"published": func(d *diary) {
			proposal := d.propose()
			d.decide(events.Approval{Gate: events.GatePublish, Subject: "worker", Target: events.Target(proposal)})
			d.add(events.New(events.AgentPublished{Role: events.RoleWorker, Proposal: proposal}))
		},
		"reopened": func(d *diary) { d.accept("a"); d.land("a"); d.edit(func(*events.Card) {}); again(d) },
		"resumed after a loss": func(d *diary) {
			d.accept("a")
			d.land("a")
			d.observe(events.Observed{Lost: []events.StoryID{"S-1"}, Cards: []events.Card{d.card}})
			d.person(events.Resumed{})
			again(d)
		},
		"answered": func(d *diary) { d.person(events.Answer{Stop: d.ask()}); d.work("b") },
		"answered after a replay": func(d *diary) {
			d.work("a")
			d.person(events.Answer{Stop: d.start("S-1", events.JobVerify)(events.Replayed{Base: d.tip, Commit: "b"})})
			d.work("c")
		},
		"a higher limit": func(d *diary) {
			d.overBudget()
			d.configure(func(p *events.Policy) { p.Budget.PerStoryTokens = 200 })
			d.work("a")
		},
		"released": func(d *diary) {
			d.approveRelease()
			d.promote(events.StepIntent{Step: events.StepDeploy}, events.Promoted{Commit: d.tip.Commit})
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDiary()
			write(d)
			require.NoError(t, firstBreach(d.log))
		})
	}
}

func TestGeneratedLogIsValid(t *testing.T) {
	log := slices.Collect(longlog.Generate(longlog.Options{Stories: 23, Events: 2000, Start: diaryStart, End: diaryStart.Add(day), Policy: diaryPolicy()}))
	require.InDelta(t, 2000, len(log), 20)
	require.NoError(t, firstBreach(log))
	s := New()
	for _, e := range log {
		require.NoError(t, s.Check(e), "event %d", e.Seq)
		s.Apply(e)
	}
	require.True(t, Decide(s, s.Time).Quiet)
	require.Len(t, s.Books.Landings, 23)
}
