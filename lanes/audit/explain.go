// Package audit answers questions about the past. It explains a landing and can repeat its test runs,
// shows the state at an earlier event, and checks the whole log against git. It appends no event.
package audit

import (
	"context"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/lanes/fleet"
	"landfall/lanes/ledger"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/explain"
)

// maxOutput bounds what an audit quotes of one run's output.
const maxOutput = 16 << 10

// QueryFor returns the query for a story id or a commit. For a story that is its last landing.
// For a commit it is the landing that the commit is, or was merged by.
func QueryFor(ctx context.Context, f *fleet.Fleet, storyOrCommit string) (explain.AuditQuery, error) {
	id, commit := events.StoryID(storyOrCommit), events.SHA("")
	if ledger.Read(f.Ledger, func(s *projections.State) bool { return s.Story(id) == nil }) {
		landing, err := findLanding(ctx, f, storyOrCommit)
		if err != nil {
			return explain.AuditQuery{}, err
		}
		id, commit = landing.Story, landing.Commit
	}
	return ledger.Find(f.Ledger, func(s *projections.State) (explain.AuditQuery, error) {
		st, err := s.FindStory(id)
		if err != nil {
			return explain.AuditQuery{}, err
		}
		return explain.QueryAudit(s, st, commit, f.Clock.Now()), nil
	})
}

func findLanding(ctx context.Context, f *fleet.Fleet, rev string) (found *projections.Landing, err error) {
	var candidates []projections.Landing
	search := func(sha string) bool {
		f.Ledger.View(func(s *projections.State) { found, candidates = explain.FindLanding(s, sha) })
		return found != nil
	}
	// The log is searched first, since it also knows a landing that the repository has lost.
	if search(rev) {
		return found, nil
	}
	sha, err := f.Repo.Resolve(ctx, rev)
	if errors.Is(err, gitexec.ErrNotFound) {
		return nil, errors.WithHint(errors.Newf("%q is neither a story that the log knows nor a commit", rev), "list the stories with `landfall status`")
	} else if err != nil || search(string(sha)) {
		return found, err
	}
	commit, err := f.Repo.Commit(ctx, sha)
	if err != nil {
		return nil, err
	}
	// A commit that updates the board belongs to the landing that is its parent.
	if len(commit.Trailers(trailer.KeyLogHead)) > 0 && len(commit.Trailers(trailer.KeyStory)) == 0 && len(commit.Parents) == 1 && search(string(commit.Parents[0])) {
		return found, nil
	}
	for _, l := range candidates {
		landed, err := f.Repo.Commit(ctx, l.Commit)
		if err != nil || len(landed.Parents) == 0 {
			continue // The repository has lost this landing, so its commits cannot be listed.
		}
		if inside, err := f.Repo.Commits(ctx, landed.Parents[0], l.Candidate); err != nil || slices.Contains(inside, sha) {
			return &l, err
		}
	}
	return nil, notLandedError(ctx, f, commit)
}

// notLandedError returns the error for a commit that is part of no landing. It names the decision that made the commit, if there is one.
func notLandedError(ctx context.Context, f *fleet.Fleet, commit gitexec.Commit) error {
	sha := commit.SHA.Short()
	if decision := trailer.DecisionOf(commit); decision.Log != "" && decision.Log == f.Ledger.LogID() {
		if e, err := f.Log.Get(ctx, decision.Seq); err == nil {
			return errors.WithHint(errors.Newf("%s did not land a story: it names the decision of event %d, %s", sha, decision.Seq, explain.Headline(e)),
				"read what led to it with `landfall events`")
		}
	}
	return errors.WithHint(errors.Newf("Landfall did not land %s", sha), "`landfall audit --verify` lists the commits of the base that came another way")
}

// Explain gathers the evidence for a landing, with the output of its test runs. It reads only the events that concern the story.
func Explain(ctx context.Context, f *fleet.Fleet, q explain.AuditQuery) (explain.Audit, error) {
	history, err := f.Log.GetAll(ctx, q.History)
	if err != nil {
		return explain.Audit{}, err
	}
	sources, err := f.Log.GetAll(ctx, explain.ReusedResults(history))
	if err != nil {
		return explain.Audit{}, err
	}
	audit := explain.BuildAudit(q, history, sources)
	var runs []events.CommandRun
	handoff, gate := audit.Evidence()
	if handoff != nil {
		runs = slices.Clone(handoff.Data.Runs)
	}
	if gate != nil {
		runs = append(runs, gate.ActualRun())
	}
	outputs := make([]string, len(runs))
	group, ctx := errgroup.WithContext(ctx)
	for i, run := range runs {
		group.Go(func() (err error) {
			outputs[i], err = outputOf(ctx, f, run)
			return err
		})
	}
	err = group.Wait()
	for i, run := range runs {
		if run.Output != "" {
			audit.Outputs[run.Output] = outputs[i]
		}
	}
	return audit, err
}

// outputOf returns the end of a run's output or, if the blob is lost, the excerpt in the event.
func outputOf(ctx context.Context, f *fleet.Fleet, run events.CommandRun) (string, error) {
	output, err := f.Log.Blob(ctx, run.Output)
	if errors.Is(err, log.ErrNoBlob) {
		return "[the store no longer has this output]\n" + run.Excerpt, nil
	}
	return strings.ToValidUTF8(string(output[max(0, len(output)-maxOutput):]), ""), err
}

// StateAt folds the log, and stops before the first event for which tooLate is true. It needs no more than fleet.Connect.
func StateAt(ctx context.Context, f *fleet.Fleet, tooLate func(events.Event) bool) (*projections.State, error) {
	state, errStop := projections.New(), errors.New("stop reading")
	err := f.Log.Read(ctx, events.Head{}, func(e events.Event) error {
		if tooLate(e) {
			return errStop
		}
		state.Apply(e)
		return nil
	})
	if errors.Is(err, errStop) {
		err = nil
	}
	return state, err
}
