package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/graceful"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

// fetchTimeout is how long a person waits for commits that only the remote has.
const fetchTimeout = 10 * time.Second

// StoryDetail gathers a story's history from the log, and its candidate's changes from git.
func (f *Fleet) StoryDetail(ctx context.Context, story explain.StoryRefs) (explain.StoryDetail, error) {
	history, err := f.Log.GetAll(ctx, story.History)
	if err != nil {
		return explain.StoryDetail{}, err
	}
	detail := story.Detail(history)
	for i, attempt := range detail.Tries {
		if ref := f.Refs.AttemptRef(ctx, attempt.Branch); ref != gitexec.Branch(attempt.Branch) {
			detail.Tries[i].KeptAs = string(ref)
		}
	}
	if detail.Commit == "" {
		return detail, nil
	}
	if story.Remote != "" {
		fetching, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		_ = f.Repo.Remote(story.Remote).FetchCommits(fetching, detail.Base, detail.Commit)
	}
	patch, err := f.Repo.Diff(ctx, detail.Base, detail.Commit, 0)
	if errors.Is(err, gitexec.ErrNotFound) {
		return detail, nil // The commit is only in another clone, or its branch was deleted. The log still has the rest.
	}
	for _, file := range patch.Files {
		detail.Files = append(detail.Files, explain.FileChange{Path: file.Path, Added: len(file.Added), Deleted: file.Deleted, Mark: detail.Mark(file.Path)})
	}
	return detail, err
}

// FetchStoryDetail is StoryDetail for a caller that needs the changes, and so fails if the candidate cannot be fetched.
func (f *Fleet) FetchStoryDetail(ctx context.Context, p *events.Policy, id events.StoryID) (explain.StoryDetail, error) {
	story := ledger.Read(f.Ledger, func(s *projections.State) (refs explain.StoryRefs) {
		if st := s.Story(id); st != nil {
			refs = explain.RefsOf(s, st)
		}
		return refs
	})
	if err := f.Refs.On(p.Remote).Fetch(ctx, story.Candidate); err != nil {
		return explain.StoryDetail{}, err
	}
	return f.StoryDetail(ctx, story)
}

// FollowStory gives see the events that concern a story. With follow, it goes
// on to give it the new ones each time the state changes, for as long as see asks for more.
func (f *Fleet) FollowStory(ctx context.Context, id events.StoryID, follow bool, see func([]events.Event) (more bool, err error)) error {
	if ledger.Read(f.Ledger, func(s *projections.State) bool { return s.Story(id) == nil }) {
		// The story may have been committed since the board was last observed.
		if err := f.Refresh(ctx); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	following, stop := context.WithCancel(ctx)
	if follow {
		group.Go(func() error { return graceful.IgnoreIfStopped(following, f.Ledger.Follow(following)) })
	}
	group.Go(func() error {
		defer stop()
		for seen := 0; ; {
			changed := f.Ledger.Changed()
			fresh, err := f.storyEvents(ctx, id, seen)
			if err != nil {
				return err
			}
			seen += len(fresh)
			if more, err := see(fresh); err != nil || !more || !follow {
				return err
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

// storyEvents returns the events that concern a story, without the first skip.
func (f *Fleet) storyEvents(ctx context.Context, id events.StoryID, skip int) ([]events.Event, error) {
	seqs, err := ledger.Find(f.Ledger, func(s *projections.State) ([]events.Seq, error) {
		st, err := s.FindStory(id)
		if err != nil {
			return nil, err
		}
		return slices.Clone(st.Events[skip:]), nil
	})
	if err != nil {
		return nil, err
	}
	return f.Log.GetAll(ctx, seqs)
}

// An EventReader reads events by their sequence numbers.
type EventReader interface {
	GetAll(ctx context.Context, seqs []events.Seq) ([]events.Event, error)
}

// ReadPlan returns a plan with its documents.
func ReadPlan(ctx context.Context, lg EventReader, plan projections.PlanView) (explain.PlanDetail, error) {
	history, err := lg.GetAll(ctx, plan.Events)
	return explain.DetailOfPlan(plan, history), err
}
