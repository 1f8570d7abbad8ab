// Package rewrites finds landings again on a base whose history has been rewritten: rebased, squashed, or cut short in
// a shallow clone.
package rewrites

import (
	"context"
	"maps"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/trailer"
	"landfall/projections"
)

// maxCommits bounds the commits of the base that are searched.
const maxCommits = 10_000

// A Base is a branch to search.
type Base struct {
	Repo *gitexec.Repo
	Tip  events.SHA
	// Board is the board's files, which are no part of a story's change.
	Board gitexec.Scope
	// Former are commits that the base has been at, at which its landings may have been squashed together.
	Former []events.SHA
}

// A Place is where a landing is now. The zero value says that its change is gone.
type Place struct {
	// Commit is the one with which the base has all of its change.
	Commit events.SHA
	// BeyondCut is set instead if it is older than the history that a shallow clone has, and its change is not seen to be gone.
	BeyondCut bool
}

// Find returns the places of those landings that are no longer where they were last seen, by their own commits. The
// landings are in the order in which they landed.
func (b Base) Find(ctx context.Context, landings []projections.LandingOnBase) (map[events.SHA]Place, error) {
	var named []events.SHA
	for _, l := range landings {
		named = append(named, l.Commit, l.Held)
	}
	unreachable, err := b.Repo.Unreachable(ctx, b.Tip, slices.Compact(named))
	if err != nil {
		return nil, err
	}
	places := map[events.SHA]Place{}
	var s *search
	for _, l := range landings {
		switch {
		case !unreachable[l.Held]:
			continue
		case !unreachable[l.Commit]:
			places[l.Commit] = Place{Commit: l.Commit}
			continue
		case s == nil:
			if s, err = b.beginSearch(ctx, l.Held, slices.Collect(maps.Keys(unreachable))); err != nil {
				return nil, err
			}
		}
		if places[l.Commit], err = s.find(ctx, l); err != nil {
			return nil, err
		}
	}
	return places, nil
}

// A search holds the commits that may be new versions of landings.
type search struct {
	Base
	// commits are oldest first.
	commits []gitexec.Commit
	// named has, for each story, the landings of it that their messages name.
	named map[events.StoryKey][]namedLanding
	// writers has, for each path, the indexes of the commits that change it. It is filled when it is first needed.
	writers map[string][]int
	// lacks has, for each of Former, the commits of landings that are not in its history.
	lacks map[events.SHA]map[events.SHA]bool
}

type namedLanding struct {
	trailer.Landing
	commit events.SHA
}

// beginSearch reads the commits of the base that are not older than the first of the landings that it is missing.
func (b Base) beginSearch(ctx context.Context, oldest events.SHA, missing []events.SHA) (*search, error) {
	var from events.SHA
	if landing, err := b.Repo.Commit(ctx, oldest); err == nil && len(landing.Parents) > 0 {
		from, _ = b.Repo.Resolve(ctx, string(landing.Parents[0])) // Without it, the whole history is read.
	}
	commits, err := b.Repo.Log(ctx, gitexec.LogOptions{From: from, To: b.Tip, Limit: maxCommits})
	if err != nil {
		return nil, err
	}
	slices.Reverse(commits)
	s := &search{Base: b, commits: commits, named: map[events.StoryKey][]namedLanding{}, lacks: map[events.SHA]map[events.SHA]bool{}}
	for _, former := range b.Former {
		if s.lacks[former], err = b.Repo.Unreachable(ctx, former, missing); err != nil {
			return nil, err
		}
	}
	for _, commit := range commits {
		for _, landing := range trailer.Landings(commit) {
			s.named[landing.Story.Key()] = append(s.named[landing.Story.Key()], namedLanding{landing, commit.SHA})
		}
	}
	return s, nil
}

func (s *search) find(ctx context.Context, l projections.LandingOnBase) (place Place, err error) {
	// If this clone lacks the landing, it has no change to compare.
	change, err := s.changeOf(ctx, l.Commit)
	if err != nil && !errors.Is(err, gitexec.ErrNotFound) {
		return place, err
	}
	cut, err := s.isBeyondCut(ctx, l.Held)
	if err != nil {
		return place, err
	}
	// Beyond a cut, git cannot tell which of the former tips had the landing.
	former := slices.DeleteFunc(slices.Clone(s.Former), func(tip events.SHA) bool { return s.lacks[tip][l.Held] && (!cut || l.Lost) })
	for _, named := range s.named[l.Story.Key()] {
		if !l.IsNamedBy(named.After) {
			continue
		}
		if undone, err := s.isUndone(ctx, change, named.commit, former); !undone || err != nil {
			return Place{Commit: named.commit}, err
		}
	}
	if cut {
		undone, err := s.isUndone(ctx, change, s.Tip, former)
		return Place{BeyondCut: !undone}, err
	}
	place.Commit, err = s.findChange(ctx, change, former)
	return place, err
}

// isBeyondCut reports whether the base's history ends, in a shallow clone, before it meets that of a commit.
func (s *search) isBeyondCut(ctx context.Context, commit events.SHA) (bool, error) {
	if !s.Repo.IsShallow() {
		return false, nil
	}
	_, err := s.Repo.Commit(ctx, commit)
	if err == nil {
		_, err = s.Repo.MergeBase(ctx, commit, s.Tip)
	}
	if errors.Is(err, gitexec.ErrNotFound) {
		return true, nil
	}
	return false, err
}
