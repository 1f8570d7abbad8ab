package jobs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/prompt"
	"landfall/lanes/candidate"
	"landfall/projections"
	"landfall/projections/evidence"
	"landfall/projections/explain"
)

// maxInlineDiff bounds the diff that goes into the prompt of the command bridge, whose agent may have no tool to read a file.
const maxInlineDiff = 256 << 10

// judge asks an agent for a verdict on one handoff.
func judge(ctx context.Context, j *job) ([]events.Event, error) {
	a, err := j.assignment()
	if err != nil {
		return nil, err
	}
	input, err := judgeInput(ctx, j.env.log, a)
	if err != nil {
		return nil, err
	}
	patch, err := j.env.repo.Diff(ctx, a.Base.Commit, a.Candidate.Commit, candidate.MaxDiff)
	if err != nil {
		return nil, errors.Wrap(err, "read the diff for the judge")
	}
	if patch.Truncated {
		return nil, &events.Fault{Kind: events.FaultNoVerdict, Message: fmt.Sprintf(
			"the diff is larger than %d MiB, so no judge can read it: split the story, or keep generated files out of it", candidate.MaxDiff>>20)}
	}
	agent := j.env.policy.Judge
	if agent.Bridge == events.BridgeCommand && len(patch.Text) <= maxInlineDiff {
		input.Diff = string(patch.Text)
	}
	result, err := readOnlyTurn{
		turn: bridge.Turn{Role: events.RoleJudge, Agent: agent, Schema: bridge.JudgeSchema()}, attempt: a.Attempt,
		tip: a.Tip.Commit, candidate: a.Candidate.Commit, pinnedBase: a.Base.Commit,
		prompt: func(turn *bridge.Turn, profile string) (string, error) {
			input.Profile, input.Dir, input.DiffFile = profile, turn.Dir, filepath.Join(turn.Temp, "change.diff")
			turn.Read, turn.Env = []string{turn.Temp}, append(turn.Env, "LANDFALL_DIFF="+input.DiffFile)
			if err := os.WriteFile(input.DiffFile, patch.Text, 0o600); err != nil {
				return "", errors.WithStack(err)
			}
			return input.Text()
		},
	}.run(ctx, j)
	if err != nil {
		return nil, err
	}
	answer, err := result.Verdict(len(a.Contract.Criteria))
	if err != nil {
		return nil, &events.Fault{Kind: events.FaultNoVerdict, Message: "the judge gave no verdict: " + err.Error()}
	}
	return outcome(events.Verdict{Commit: a.Candidate.Commit, JudgeAnswer: answer, Turn: *j.turn})
}

// judgeInput gathers what the judge is told: the contract, the host's evidence and
// people's answers. Of what the worker said about its work, it includes only the commit message.
func judgeInput(ctx context.Context, lg archive, a projections.Assignment) (prompt.Judge, error) {
	input := prompt.Judge{Story: a.Story, Contract: a.Contract}
	history, err := lg.GetAll(ctx, a.History)
	for _, e := range history {
		switch d := e.Data.(type) {
		case events.Answer:
			input.Answers = append(input.Answers, d)
		case events.Handoff:
			if e.Seq == a.Candidate.Handoff {
				input.Handoff = d
			}
		}
	}
	for _, run := range input.Handoff.Runs {
		input.Runs = append(input.Runs, explain.DescribeRun(run))
	}
	for _, point := range evidence.Points(input.Handoff) {
		input.Points = append(input.Points, prompt.Point{Text: point.Text, Detail: point.Detail})
	}
	return input, err
}
