package lanes

import (
	"context"
	"slices"

	"github.com/cockroachdb/errors"
	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections"
)

// A Case is what a person needs in order to decide about a story.
type Case struct {
	Contract events.Contract       `json:"contract"`
	Tries    []projections.Attempt `json:"tries"`
	// Commit is the candidate that waits, or that landed. The next four fields are about it.
	Commit  events.SHA      `json:"candidate,omitempty"`
	Base    events.SHA      `json:"base,omitempty"`
	Files   []FileChange    `json:"files,omitempty"`
	Handoff *events.Handoff `json:"handoff,omitempty"`
	Verdict *events.Verdict `json:"verdict,omitempty"`
	History []events.Event  `json:"history"`
}

// A FileChange is one line of a diff's summary.
type FileChange struct {
	Path    string `json:"path"`
	Added   int    `json:"added"`
	Deleted int    `json:"deleted"`
	// Mark says why the file deserves a closer look, if it does.
	Mark string `json:"mark,omitempty"`
}

// Case gathers a story's case from the log and from git.
func (f *Fleet) Case(ctx context.Context, d projections.Dossier) (Case, error) {
	history, err := f.Log.GetAll(ctx, d.History)
	if err != nil {
		return Case{}, err
	}
	c := Case{Contract: d.Contract, Tries: projections.Attempts(d.Story, history), Commit: d.Candidate, Base: d.Base, History: history}
	for _, e := range history {
		switch data := e.Data.(type) {
		case events.Dispatch:
			if d.Landed {
				c.Contract = data.Contract
			}
		case events.Handoff:
			if d.Landed || data.Commit == c.Commit {
				c.Handoff, c.Commit, c.Base = &data, data.Commit, data.Base
			}
		case events.Verdict:
			if data.Commit == c.Commit {
				c.Verdict = &data
			}
		}
	}
	if c.Commit == "" {
		return c, nil
	}
	patch, err := f.Repo.Diff(ctx, gitexec.SHA(c.Base), gitexec.SHA(c.Commit), 0)
	if errors.Is(err, gitexec.ErrNotFound) {
		return c, nil // Another clone made the commit, or its branch was deleted. The log still tells the rest.
	}
	for _, file := range patch.Files {
		change := FileChange{Path: file.Path, Added: len(file.Added), Deleted: file.Deleted}
		if h := c.Handoff; h != nil && slices.Contains(h.Protected, file.Path) {
			change.Mark = "protected"
		} else if h != nil && slices.Contains(h.ChangedTests, file.Path) {
			change.Mark = "existing test"
		}
		c.Files = append(c.Files, change)
	}
	return c, err
}

// FollowStory gives see the events that concern a story. With follow, it goes
// on to give it the new ones each time the state changes, for as long as see asks for more.
func (f *Fleet) FollowStory(ctx context.Context, id events.StoryID, follow bool, see func([]events.Event) (more bool, err error)) error {
	if Read(f.Ledger, func(s *projections.State) bool { return s.Story(id) == nil }) {
		// The story may have been committed since the board was last observed.
		if err := f.Refresh(ctx); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	following, stop := context.WithCancel(ctx)
	if follow {
		group.Go(func() error {
			if err := f.Follow(following); following.Err() == nil {
				return err
			}
			return nil
		})
	}
	group.Go(func() error {
		defer stop()
		for seen := 0; ; {
			changed := f.Changed()
			news, err := f.history(ctx, id, seen)
			if err != nil {
				return err
			}
			seen += len(news)
			if more, err := see(news); err != nil || !more || !follow {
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

// history returns the events that concern a story, but for the first skip.
func (f *Fleet) history(ctx context.Context, id events.StoryID, skip int) ([]events.Event, error) {
	var seqs []events.Seq
	var err error
	f.View(func(s *projections.State) {
		var st *projections.Story
		if st, err = s.Find(id); err == nil {
			seqs = slices.Clone(st.Events[skip:])
		}
	})
	if err != nil {
		return nil, err
	}
	return f.Log.GetAll(ctx, seqs)
}
