package projections_test

// This file stands in for the jobs and the commands of the real daemon. It says what each job appends when all
// goes well, and what each event holds where a scenario does not say otherwise.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections"
)

// defaultPolicy has the defaults of landfall.toml, as far as the core reads them.
func defaultPolicy() events.Policy {
	agent := events.Agent{Bridge: events.BridgeCommand}
	return events.Policy{
		Base:       "main",
		Gate:       events.TestGate{Command: "make test", OnlyLabels: []string{"refactor"}},
		Fleet:      events.Limits{MaxWaveSize: 1, Attempts: 3, Turns: 7, Reviews: 7},
		Worker:     agent,
		Judge:      agent,
		Planner:    events.Planner{Agent: agent, MaxCycles: 3, Quorum: 2, Voters: []events.Agent{agent, agent, agent}},
		Merge:      events.Merge{Auto: true},
		Resilience: events.Resilience{MaxConsecutiveFailures: 3},
		Release:    events.Release{Branch: "production"},
	}
}

func readyCard(id events.StoryID) events.Card {
	return events.Card{
		ID: id, Path: "stories/" + string(id) + ".md", Status: events.StatusReady, Contract: events.Contract{Title: "Story " + string(id)},
	}
}

// newName returns the next of prefix-01, prefix-02 and so on. With four letters, that is as long as an abbreviated sha.
func (sc *scenario) newName(prefix string) events.SHA {
	sc.names[prefix]++
	return events.SHA(fmt.Sprintf("%s-%02d", prefix, sc.names[prefix]))
}

// boardCommit observes a new commit on the base that changes only the board.
func (sc *scenario) boardCommit(cards ...events.Card) events.Observed {
	tip := events.Tip{Commit: sc.newName("base"), Tree: cmp.Or(sc.state.Base.Tree, "tree-00")}
	return events.Observed{Since: sc.state.Base.Seen, Base: tip, Cards: cards}
}

// fromRun returns an event under the fencing token of a run. The zero run gives an event of no job.
func fromRun(run projections.RunningJob, data events.Data) events.Event {
	return events.Event{Story: run.Story, Wave: run.Wave, Job: run.ID, Run: run.Token, Data: data}
}

// runFor returns the oldest running job that would append such an event, or the zero run.
func (sc *scenario) runFor(data events.Data, who string) projections.RunningJob {
	var kinds []events.JobKind
	switch data.(type) {
	case events.GateResult, events.Flake:
		kinds = []events.JobKind{events.JobCheckBase, events.JobIntegrate, events.JobApply, events.JobFollow}
	case events.BaseChecked:
		kinds = []events.JobKind{events.JobCheckBase}
	case events.TrainBuilt, events.Contest, events.TrainGated:
		kinds = []events.JobKind{events.JobIntegrate}
	case events.SwapIntent, events.Swapped, events.SwapLost, events.TrainReturned:
		kinds = []events.JobKind{events.JobApply}
	case events.BoardAdvanced:
		kinds = []events.JobKind{events.JobUpdateBoard}
	case events.FollowIntent, events.Followed:
		kinds = []events.JobKind{events.JobFollow}
	case events.PlanAsked, events.PlanDrafted, events.PlanDecomposed:
		kinds = []events.JobKind{events.JobPlan}
	case events.Vote:
		kinds = []events.JobKind{events.JobVote}
	case events.RetroProposed:
		kinds = []events.JobKind{events.JobRetro}
	case events.PromotionIntent, events.StepIntent, events.StepResult, events.Promoted, events.PromotionFailed:
		kinds = []events.JobKind{events.JobPromote}
	case events.Tagged, events.TagFailed:
		kinds = []events.JobKind{events.JobTag}
	case events.Outcome, events.Waiting, events.Spawned:
		kinds = []events.JobKind{events.JobKind(who)} // Any job can append these, so WHO names its kind or its story.
	}
	for _, run := range sc.running() {
		if slices.Contains(kinds, run.Kind) || run.Story != "" && slices.Contains(kinds, events.JobKind(run.Story)) {
			return run
		}
	}
	return projections.RunningJob{}
}

// finish ends a running job with its usual success.
func (sc *scenario) finish(run projections.RunningJob) {
	emit := func(steps ...events.Data) {
		for _, zero := range steps {
			sc.mustAppend(fromRun(run, sc.withDigests(sc.usual(zero, string(run.Story), run))))
		}
	}
	switch run.Kind {
	case events.JobTurn:
		emit(events.Receipt{})
	case events.JobVerify:
		emit(events.Handoff{})
	case events.JobJudge:
		emit(events.Verdict{})
	case events.JobCheckBase:
		sc.passGate(run, sc.state.Base.Tip)
		emit(events.BaseChecked{})
	case events.JobIntegrate:
		if sc.state.Train == nil {
			emit(events.TrainBuilt{})
		}
		sc.passGate(run, sc.trainTip())
		emit(events.TrainGated{})
	case events.JobApply:
		if sc.state.Train.Intent == nil {
			if _, unfit := sc.state.GatedTrain(); unfit != nil {
				sc.tryAppend(fromRun(run, events.TrainReturned{Train: sc.state.Train.ID, Reason: unfit.Error()}))
				return
			}
			sc.passGate(run, sc.trainTip())
			emit(events.SwapIntent{})
		}
		emit(events.Swapped{})
	case events.JobUpdateBoard:
		advanced := sc.usual(events.BoardAdvanced{}, "", run)
		sc.writeBoard()
		sc.mustAppend(fromRun(run, advanced))
	case events.JobPlan:
		if task, _ := sc.state.PlanAssignment(run.ID); task.At == events.DocumentStories {
			emit(events.PlanDecomposed{})
		} else {
			emit(events.PlanDrafted{})
		}
	case events.JobVote:
		emit(events.Vote{})
	case events.JobRetro:
		emit(events.RetroProposed{})
	case events.JobPromote:
		if sc.state.ReleaseView(sc.now).State != projections.ReleasePromoting {
			emit(events.PromotionIntent{})
		}
		emit(events.Promoted{})
	case events.JobTag:
		emit(events.Tagged{})
	default:
		require.Equal(sc.t, events.JobFollow, run.Kind, "%s: finish does not know this kind of job", sc.line)
		emit(events.Followed{})
	}
	sc.finished = addJob(sc.finished, run)
}

// isNeedless reports whether a job's outcome no longer matters, or it is an integration with no story left to merge.
func (sc *scenario) isNeedless(run projections.RunningJob) bool {
	return !sc.state.StillWanted(run.ID, run.Token) || run.Kind == events.JobIntegrate && sc.state.Train == nil && len(sc.nextTrain().Cars) == 0
}

// stop interrupts a job. A worker's turn keeps its work so far.
func (sc *scenario) stop(run projections.RunningJob, reason string) {
	var outcome events.Data = events.Interrupted{Reason: reason}
	if run.Kind == events.JobTurn {
		outcome = override(sc, sc.usual(events.Receipt{}, "", run), "{ending: interrupted}")
	}
	sc.mustAppend(fromRun(run, outcome))
	sc.printf("stopped: %s", addJob(nil, run)[0])
}

// passGate records green runs of a tree, as many as it needs in order to land.
func (sc *scenario) passGate(run projections.RunningJob, tip events.Tip) {
	for !sc.state.Tally(tip.Tree).Green() {
		sc.mustAppend(fromRun(run, sc.withDigests(sc.greenRun(run, tip))))
	}
}

func (sc *scenario) greenRun(run projections.RunningJob, tip events.Tip) events.GateResult {
	result := events.GateResult{CommandRun: events.CommandRun{
		Purpose: events.ForBase, Command: sc.state.Policy.Gate.Command, Commit: tip.Commit, Tree: tip.Tree, Result: events.Green,
	}}
	if run.Kind != events.JobCheckBase && sc.state.Train != nil {
		result.Purpose, result.Train = events.ForTrain, sc.state.Train.ID
	}
	return result
}

// writeBoard observes a commit that gives the board every status that is still due.
func (sc *scenario) writeBoard() {
	var cards []events.Card
	for _, due := range sc.state.PendingUpdates() {
		card := *sc.state.Story(due.Story).Card()
		card.Status = due.Status
		cards = append(cards, card)
	}
	sc.mustAppend(events.New(sc.boardCommit(cards...)))
}

// nextTrain returns a train of the stories that may land and that fit, without commits.
func (sc *scenario) nextTrain() events.TrainBuilt {
	input := sc.state.NextTrain(events.Seq(sc.names["train"] + 1))
	built := events.TrainBuilt{Train: input.Train, Base: input.Tip}
	for _, entry := range input.Entries {
		if input.Admits(entry, built.Cars) {
			built.Cars = append(built.Cars, entry.Car())
		}
	}
	return built
}

// trainTip returns the last commit of the train or, if there is no train, the base.
func (sc *scenario) trainTip() events.Tip {
	if train := sc.state.Train; train != nil {
		last := train.Cars[len(train.Cars)-1]
		return events.Tip{Commit: last.Commit, Tree: last.Tree}
	}
	return sc.state.Base.Tip
}

// withDigests fills in the digests that follow from an event's other fields.
func (sc *scenario) withDigests(data events.Data) events.Data {
	switch d := data.(type) {
	case events.GateResult:
		d.Key = sc.state.Policy.GateKey(d.Tree)
		return d
	case events.PlanDrafted:
		d.Draft = events.NewDraft(d.Plan, d.Document, d.Text)
		return d
	case events.PlanEdited:
		d.Draft = events.NewDraft(d.Plan, d.Document, d.Text)
		d.Replaces = cmp.Or(d.Replaces, events.Target(sc.plan(string(d.Plan)).Version(d.Document).Digest))
		return d
	default:
		return data
	}
}

// withCulprit files an event that blames a story under that story. As in a real apply, a push that the remote
// forbids blames the story that the core suspects, if there is one.
func (sc *scenario) withCulprit(e events.Event) events.Event {
	switch d := e.Data.(type) {
	case events.TrainGated:
		if d.Blame != nil {
			e.Story = d.Blame.Story
		}
	case events.SwapLost:
		if suspect := sc.state.PushRefusalSuspect(); suspect != "" && d.Fault != nil && d.Fault.Kind == events.FaultForbidden {
			e.Story, e.Data = suspect, events.SwapLost{Train: d.Train, Reason: d.Reason, Blamed: true}
		}
	}
	return e
}

// usual returns the payload of that type that a job or a command would write now. Run is the job, if it is a job's.
func (sc *scenario) usual(zero events.Data, who string, run projections.RunningJob) events.Data {
	st := cmp.Or(sc.state.Story(cmp.Or(run.Story, events.StoryID(who))), &projections.Story{})
	return cmp.Or(
		sc.usualOfStory(zero, st, run), sc.usualOfBase(zero, run), sc.usualDecision(zero, who, st),
		sc.usualOfPlan(zero, who, run), sc.usualOfRetro(zero, who), sc.usualOfRelease(zero), zero)
}

// usualTurn is an agent's turn that finishes and reports 100 tokens.
func usualTurn(role events.Role) events.Turn {
	return events.Turn{Role: role, Bridge: events.BridgeCommand, Ending: events.EndFinished, Usage: events.Usage{{InputTokens: 100}}}
}

func (sc *scenario) usualOfStory(zero events.Data, st *projections.Story, run projections.RunningJob) events.Data {
	work := cmp.Or(st.Work, &projections.Work{})
	candidate := work.Candidate.Commit
	switch zero.(type) {
	case events.Dispatch:
		return events.Dispatch{Base: sc.state.Base.Commit, Tree: sc.state.Base.Tree, Contract: st.Card().Contract}
	case events.Receipt:
		head := sc.newName("work")
		return events.Receipt{
			Turn: usualTurn(events.RoleWorker), Base: work.Base.Commit, Head: head, Commits: []events.SHA{head}, Changed: true, Branch: run.Branch,
		}
	case events.Handoff:
		return events.Handoff{
			Commit: candidate, Base: work.Base.Commit, Ground: events.FailingFirst, Writes: []string{"src/" + string(st.ID)},
		}
	case events.Refusal:
		return events.Refusal{Commit: candidate, Defects: []string{"the change has no test"}}
	case events.Replayed:
		return events.Replayed{Base: sc.state.Base.Tip, Commit: sc.newName("work")}
	case events.Verdict:
		return events.Verdict{
			Commit: candidate, JudgeAnswer: events.JudgeAnswer{Verdict: events.Pass, Reason: "it does"}, Turn: usualTurn(events.RoleJudge),
		}
	case events.Contest:
		return events.Contest{Commit: candidate, Base: sc.state.Base.Commit}
	case events.PullSeen:
		for _, pull := range slices.Backward(sc.state.ForgeTasks().Pulls) {
			if pull.Story == st.ID {
				if pull.Number == 0 {
					sc.names["pull"]++
					pull.Number, pull.Head, pull.State = sc.names["pull"], pull.Commit, events.PullOpen
					pull.URL = fmt.Sprint("example.com/pull/", pull.Number)
				}
				return pull.PullSeen
			}
		}
	}
	return nil
}

func (sc *scenario) usualOfBase(zero events.Data, run projections.RunningJob) events.Data {
	base, train := sc.state.Base, cmp.Or(sc.state.Train, &projections.Train{})
	switch zero.(type) {
	case events.Observed:
		return events.Observed{Since: base.Seen, Base: events.Tip{Commit: sc.newName("base"), Tree: sc.newName("tree")}}
	case events.GateResult:
		if run.Kind == events.JobCheckBase {
			return sc.greenRun(run, base.Tip)
		}
		return sc.greenRun(run, sc.trainTip())
	case events.Flake:
		return events.Flake{Commit: sc.trainTip().Commit, Tree: sc.trainTip().Tree}
	case events.BaseChecked:
		return events.BaseChecked{Base: base.Tip, Green: true}
	case events.TrainBuilt:
		built := sc.nextTrain()
		sc.names["train"]++
		for i := range built.Cars {
			built.Cars[i].Commit, built.Cars[i].Tree = sc.newName("land"), sc.newName("tree")
		}
		return built
	case events.TrainGated:
		return events.TrainGated{Train: train.ID, Green: len(train.Cars)}
	case events.TrainReturned:
		return events.TrainReturned{Train: train.ID}
	case events.SwapIntent:
		intent := events.SwapIntent{Train: train.ID, From: base.Commit, To: sc.trainTip(), Cars: slices.Clone(train.Cars)}
		input, _ := sc.state.GatedTrain()
		for i, entry := range input.Entries {
			intent.Cars[i].Card = new(*sc.state.Story(entry.Story).Card())
			intent.Cars[i].Card.Status = entry.Status
		}
		return intent
	case events.Swapped:
		return events.Swapped{Train: train.ID}
	case events.SwapLost:
		return events.SwapLost{Train: train.ID}
	case events.BoardAdvanced:
		var advanced events.BoardAdvanced
		for _, due := range sc.state.PendingUpdates() {
			advanced.Stories = append(advanced.Stories, due.Story)
		}
		return advanced
	case events.FollowIntent:
		return events.FollowIntent{From: base.Commit, To: base.Tip, Trunk: sc.state.Forge.Trunk.Commit}
	case events.Followed:
		return events.Followed{Trunk: sc.state.Forge.Trunk.Commit, Base: base.Tip}
	default:
		return nil
	}
}

func (sc *scenario) usualDecision(zero events.Data, who string, st *projections.Story) events.Data {
	switch zero.(type) {
	case events.Approval:
		return sc.waitingAtGate(who, st)
	case events.ApprovalRequested:
		waiting := sc.waitingAtGate(who, st)
		return events.ApprovalRequested{Gate: waiting.Gate, Subject: waiting.Subject, Target: waiting.Target}
	case events.Rejection:
		if st.ID != "" {
			return sc.state.RejectionOf(st, "", "")
		}
		waiting := sc.waitingAtGate(who, st)
		return events.Rejection{Gate: waiting.Gate, Subject: waiting.Subject, Target: waiting.Target}
	case events.Answer:
		return st.Answer("")
	case events.RevertRequested:
		return st.RevertRequest()
	default:
		return nil
	}
}

// waitingAtGate returns the approval of what waits for a story, a plan, a role or the release.
func (sc *scenario) waitingAtGate(who string, st *projections.Story) events.Approval {
	switch {
	case strings.HasPrefix(who, "S-"):
		return sc.state.ApprovalOf(st, "")
	case strings.HasPrefix(who, "P-"):
		plan := sc.plan(who)
		return events.Approval{
			Gate: cmp.Or(plan.At, events.DocumentPRD).Gate(), Subject: who, Target: events.Target(plan.Version(plan.At).Digest),
		}
	case who == "release":
		return sc.state.ReleaseApproval("")
	default:
		proposal, _ := sc.state.Retro.OpenProposal(events.Role(who))
		return events.Approval{Gate: events.PublishApproval, Subject: who, Target: events.Target(proposal.Digest)}
	}
}

// plan returns the plan with that id, or a zero view.
func (sc *scenario) plan(id string) projections.PlanView {
	plan, _ := sc.state.FindPlan(events.PlanID(id), sc.now)
	return plan
}

// newDocument returns a text that is valid as a PRD and as a design, and that differs from every earlier one.
func (sc *scenario) newDocument() string {
	return "# Objective\nRefunds.\n# Users\nClerks.\n# Scope\nThe parser.\n# Success criteria\n" + string(sc.newName("text"))
}

func (sc *scenario) usualOfPlan(zero events.Data, who string, run projections.RunningJob) events.Data {
	id, plan := events.PlanID(who), sc.plan(who)
	task, _ := sc.state.PlanAssignment(run.ID)
	if task.ID != "" {
		id, plan = task.ID, task.PlanView
	}
	turn := usualTurn(events.RolePlanner)
	switch zero.(type) {
	case events.PlanStarted:
		return events.PlanStarted{Plan: sc.state.Planning.NextID(), Objective: "Accept refunds"}
	case events.PlanAsked:
		return events.PlanAsked{Plan: id, Turn: turn}
	case events.PlanAnswered:
		return events.PlanAnswered{Plan: id, Stop: plan.Asked}
	case events.PlanDrafted:
		return events.PlanDrafted{Draft: events.Draft{Plan: id, Document: plan.At, Text: sc.newDocument()}, Turn: turn}
	case events.PlanEdited:
		return events.PlanEdited{Draft: events.Draft{Plan: id, Document: plan.At, Text: sc.newDocument()}}
	case events.Vote:
		return events.Vote{
			Plan: id, Design: plan.Design.Digest, Voter: task.Voter, VoterAnswer: events.VoterAnswer{Vote: events.InFavour}, Turn: usualTurn(events.RoleVoter),
		}
	case events.PlanDecomposed:
		story := events.PlannedStory{Title: "Parse a sign", Goal: string(sc.newName("text")), Criteria: []string{"-4.50 is read"}}
		return events.PlanDecomposed{
			Plan: id, Breakdown: events.Breakdown{Stories: []events.PlannedStory{story}, Objections: plan.Objections}, Turn: turn,
		}
	case events.StoriesIntent:
		return events.StoriesIntent{Plan: id, Target: events.Target(plan.Breakdown.Digest), Replaces: plan.Intent}
	case events.StoriesCreated:
		return events.StoriesCreated{Plan: id, Stories: plan.Stories}
	case events.StoriesFound:
		return events.StoriesFound{Plan: id}
	case events.PlanCancelled:
		return events.PlanCancelled{Plan: id}
	default:
		return nil
	}
}

func (sc *scenario) usualOfRetro(zero events.Data, who string) events.Data {
	open, _ := sc.state.Retro.OpenProposal(events.Role(who))
	switch zero.(type) {
	case events.RetroRequested:
		return events.RetroRequested{Evidence: sc.state.Retro.RepeatedTroubles()}
	case events.RetroProposed:
		return events.RetroProposed{Turn: usualTurn(events.RoleRetro), Proposals: []events.Proposal{{
			Role: events.RoleWorker, Replaces: "built-in", Profile: string(sc.newName("text")), Reason: "Tests are forgotten.", Cites: sc.state.Retro.RepeatedTroubles(),
		}}}
	case events.AgentPublished:
		return events.AgentPublished{Role: events.Role(who), Proposal: open.Digest, Version: "v2", Commit: sc.state.Base.Commit}
	case events.ProposalLapsed:
		return events.ProposalLapsed{Role: events.Role(who), Proposal: open.Digest}
	default:
		return nil
	}
}

func (sc *scenario) usualOfRelease(zero events.Data) events.Data {
	head, branch, tag := sc.state.Base.Commit, sc.state.Policy.Release.Branch, sc.state.Release.TagRequest("")
	switch zero.(type) {
	case events.PromotionIntent:
		return events.PromotionIntent{Commit: head, Branch: branch, Tag: cmp.Or(sc.state.Release.Approval, &projections.ReleaseApproval{}).Tag}
	case events.TagRequested:
		return tag
	case events.Tagged:
		return events.Tagged{Commit: tag.Commit, Tag: tag.Tag}
	case events.TagFailed:
		return events.TagFailed{Commit: tag.Commit, Tag: tag.Tag}
	case events.Promoted:
		return events.Promoted{Commit: head, Branch: branch}
	case events.PromotionFailed:
		return events.PromotionFailed{Commit: head}
	case events.ReleaseCancelled:
		return sc.state.Release.Cancellation()
	default:
		return nil
	}
}
