package lanes

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"landfall/events"
	"landfall/lanes/ledger"
	"landfall/projections"
)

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
		if st, err = s.FindStory(id); err == nil {
			seqs = slices.Clone(st.Events[skip:])
		}
	})
	if err != nil {
		return nil, err
	}
	return f.Log.GetAll(ctx, seqs)
}
