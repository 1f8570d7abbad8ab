package lanes

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/projections"
	"landfall/projections/explain"
)

// maxInlineDiff bounds the diff that goes into the prompt of the command bridge, whose agent may have no tool to read a file.
const maxInlineDiff = 256 << 10

// judge asks for a verdict on one handoff. An error means that the machinery failed, not the work.
func (j *job) judge(ctx context.Context) ([]events.Event, error) {
	a, err := j.assignment()
	if err != nil {
		return nil, err
	}
	told, err := j.caseFile(ctx, a)
	if err != nil {
		return nil, err
	}
	patch, err := j.Repo.Diff(ctx, a.Base.Commit, a.Candidate.Commit, maxDiff)
	if err != nil {
		return nil, errors.Wrap(err, "read the diff for the judge")
	}
	if patch.Truncated {
		return nil, &events.Fault{Kind: events.FaultNoVerdict, Message: fmt.Sprintf(
			"the diff is larger than %d MiB, so no judge can read it: split the story, or keep generated files out of it", maxDiff>>20)}
	}
	if j.policy.Judge.Bridge == events.BridgeCommand && len(patch.Text) <= maxInlineDiff {
		told.Diff = string(patch.Text)
	}
	result, err := j.consult(ctx, consultation{
		agentCall: agentCall{Turn: bridge.Turn{Role: events.RoleJudge, Agent: j.policy.Judge, Schema: bridge.JudgeSchema()}, attempt: a.Attempt},
		base:      a.Tip.Commit, candidate: a.Candidate.Commit, pinned: a.Base.Commit,
		prompt: func(turn *bridge.Turn, profile string) (string, error) {
			told.Profile, told.Dir, told.DiffFile = profile, turn.Dir, filepath.Join(turn.Temp, "change.diff")
			turn.Read, turn.Env = []string{turn.Temp}, append(turn.Env, "LANDFALL_DIFF="+told.DiffFile)
			if err := os.WriteFile(told.DiffFile, patch.Text, 0o600); err != nil {
				return "", errors.WithStack(err)
			}
			return told.Text()
		},
	})
	if err != nil {
		return nil, err
	}
	answer, err := result.Verdict(len(a.Contract.Criteria))
	if err != nil {
		return nil, &events.Fault{Kind: events.FaultNoVerdict, Message: "the judge gave no verdict: " + err.Error()}
	}
	return outcome(events.Verdict{Commit: a.Candidate.Commit, JudgeAnswer: answer, Turn: *j.turn})
}

// caseFile gathers what the judge is told: the contract, the host's evidence
// and what people have decided. Nothing that the worker said of its work is in it.
func (j *job) caseFile(ctx context.Context, a projections.Assignment) (prompt.Judge, error) {
	told := prompt.Judge{Story: a.Story, Contract: a.Contract}
	history, err := j.Log.GetAll(ctx, a.History)
	for _, e := range history {
		switch d := e.Data.(type) {
		case events.Answer:
			told.Answers = append(told.Answers, d)
		case events.Handoff:
			if e.Seq == a.Candidate.Handoff {
				told.Handoff = d
			}
		}
	}
	for _, run := range told.Handoff.Runs {
		told.Runs = append(told.Runs, explain.DescribeRun(run))
		if run.Purpose == events.ForOldTests {
			told.OldTests = &run
		}
	}
	return told, err
}
