package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/boards"
	"landfall/lanes/trailer"
	"landfall/projections/wording"
)

// firstParents returns the base's first-parent line, newest first. A base that is gone has none.
func (in *inspection) firstParents(ctx context.Context) ([]gitexec.Commit, error) {
	if in.policy == nil {
		return nil, nil
	}
	policy, _ := in.fleet.Relocated(*in.policy)
	in.Base = policy.Base
	tip, err := in.fleet.Refs.SharedBase(ctx, &policy)
	if errors.Is(err, config.ErrInvalid) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return in.fleet.Repo.Log(ctx, gitexec.LogOptions{To: tip, FirstParent: true})
}

// checkLine holds the log to the seals on the base, and lists the commits that the log did not land.
func (in *inspection) checkLine(ctx context.Context, line []gitexec.Commit) error {
	announced := map[events.SHA]bool{}
	for _, swap := range in.swaps {
		announced[swap.To.Commit] = true
		for _, car := range swap.Cars {
			announced[car.Commit] = true
		}
	}
	var vouched events.Seq
	broken := false
	for _, commit := range slices.Backward(line) {
		s, sha := trailer.LogHeadOf(commit), commit.SHA
		gap, ours := in.logIDs[s.Log]
		// A seal from past a gap names events that are known to be lost.
		sealed := ours && (gap == 0 || s.Head.Seq < gap)
		if sealed && !broken && (s.Head.Seq <= in.head.Seq || !in.damaged) {
			if err := in.fleet.Log.VerifyHead(ctx, s.Head); log.AsDamage(err) != nil {
				broken = true
				in.brokenSeal(sha, s.Head.Seq, vouched)
			} else if err != nil {
				return err
			}
			vouched = max(vouched, s.Head.Seq)
		}
		if announced[sha] || sealed && (in.damaged || broken || in.onlyBoard(ctx, commit)) {
			continue
		}
		in.Others = append(in.Others, Outsider{Commit: sha, Subject: wording.FirstLine(commit.Message), Gap: gap})
		// A copy of a landing, as a rebase makes, has a swap after its seal. A landing whose events were cut off has none.
		for _, story := range commit.Trailers(trailer.KeyStory) {
			if sealed && gap == 0 && in.boarded[events.StoryID(story).Key()] < s.Head.Seq {
				in.found(false, FindingLog, s.Head.Seq+1, "events after %d are missing or altered: commit %s landed %s from this log, which has no swap for it",
					s.Head.Seq, sha.Short(), story)
			}
		}
	}
	slices.Reverse(in.Others)
	return nil
}

// brokenSeal reports a seal that the log does not bear out. Each seal vouches
// for all events up to its own, so the fault lies after the last good one.
func (in *inspection) brokenSeal(commit events.SHA, sealed, vouched events.Seq) {
	if sealed > in.head.Seq {
		in.found(false, FindingLog, in.head.Seq+1, "event %d is missing: the log ends before it, but commit %s was landed after event %d",
			in.head.Seq+1, commit.Short(), sealed)
		return
	}
	first := min(vouched+1, sealed)
	in.found(false, FindingLog, first, "one of events %d to %d was altered or dropped: commit %s holds another hash for event %d",
		first, sealed, commit.Short(), sealed)
}

// onlyBoard reports whether a commit is known to change nothing but board files.
func (in *inspection) onlyBoard(ctx context.Context, commit gitexec.Commit) bool {
	if len(commit.Parents) != 1 {
		return false
	}
	board := boards.Scope(in.policy)
	own, err := in.fleet.Repo.TreeWithout(ctx, commit.SHA, board)
	parent, parentErr := in.fleet.Repo.TreeWithout(ctx, commit.Parents[0], board)
	return err == nil && parentErr == nil && own == parent
}

// checkSwaps holds the base to the swaps that had taken place by the event settled.
func (in *inspection) checkSwaps(ctx context.Context, line []gitexec.Commit, settled events.Seq) error {
	onLine := make(map[events.SHA]bool, len(line))
	for _, commit := range line {
		onLine[commit.SHA] = true
	}
	var tip events.SHA
	if len(line) > 0 {
		tip = line[0].SHA
	}
	for _, swap := range in.swaps {
		if swap.done == 0 || swap.done > settled || swap.policy == nil {
			continue
		}
		for _, car := range swap.Cars {
			in.Landings++
			if onLine[car.Commit] {
				continue
			}
			held, err := in.holds(ctx, tip, car.Commit)
			switch what := fmt.Sprintf("%s, the landing of %s at event %d", car.Commit.Short(), car.Story, swap.done); {
			case err != nil:
				return err
			case held:
				in.found(true, FindingLanding, swap.done, "%s holds %s, but a merge has taken it off the first-parent line", in.Base, what)
			case in.promises.LandingStands(car.Story, car.Commit):
				in.found(false, FindingLanding, swap.done, "%s no longer holds %s", in.Base, what)
			default:
				in.found(true, FindingLanding, swap.done, "%s no longer holds %s; a person has since dealt with that story", in.Base, what)
			}
		}
		// Commits that are gone cannot be read. Their loss has been reported above.
		if err := in.checkTrain(ctx, swap); err != nil && !errors.Is(err, gitexec.ErrNotFound) {
			return err
		}
	}
	return nil
}

// holds reports whether a commit is tip or one of its ancestors. A tip that this clone lacks, or none, holds no other commit.
func (in *inspection) holds(ctx context.Context, tip events.SHA, commit events.SHA) (bool, error) {
	if tip == commit {
		return true, nil
	}
	follows, err := in.fleet.Repo.IsKnownAncestor(ctx, commit, tip)
	if errors.Is(err, gitexec.ErrNotFound) {
		return false, nil
	}
	return follows, err
}

// checkTrain compares the commits of a swap with what the log says of them.
func (in *inspection) checkTrain(ctx context.Context, swap swapClaim) error {
	fault := func(format string, args ...any) {
		in.found(false, FindingLanding, swap.seq, "event %d does not match git: %s", swap.seq, fmt.Sprintf(format, args...))
	}
	onto := swap.From
	for _, car := range swap.Cars {
		commit, err := in.fleet.Repo.Commit(ctx, car.Commit)
		if err != nil {
			return err
		}
		parents := []events.SHA{onto}
		if car.Merged() != "" {
			parents = append(parents, car.Merged())
		}
		if !slices.Equal(commit.Parents, parents) {
			fault("%s does not put %s of %s on top of %s", car.Commit.Short(), car.Candidate.Short(), car.Story, onto.Short())
		}
		if _, ours := in.logIDs[trailer.LogHeadOf(commit).Log]; !ours {
			fault("%s was not landed from this log", car.Commit.Short())
		}
		onto = commit.SHA
	}
	top, err := in.fleet.Repo.Commit(ctx, swap.To.Commit)
	if err != nil {
		return err
	}
	if top.SHA != onto && !slices.Equal(top.Parents, []events.SHA{onto}) {
		fault("%s is not on top of the train's last story", swap.To.Commit.Short())
	}
	for _, commit := range slices.Compact([]events.SHA{onto, top.SHA}) {
		tree, err := in.fleet.Repo.TreeWithout(ctx, commit, boards.Scope(swap.policy))
		if err != nil {
			return err
		}
		if tree != swap.To.Tree {
			fault("the files of %s are not those that passed the gate", commit.Short())
		}
	}
	return nil
}

func (in *inspection) checkBranches(ctx context.Context) error {
	refs, err := in.fleet.Refs.AttemptBranches(ctx, in.policy)
	if err != nil {
		return err
	}
	twins, err := in.fleet.Refs.AttemptMirrors(ctx)
	if err != nil {
		return err
	}
	var tidied []branchClaim
	for _, claim := range in.branches {
		ref := gitexec.Branch(claim.branch)
		tip, exists := refs[ref]
		switch held, err := in.holds(ctx, tip, claim.commit); {
		case err != nil:
			return err
		case !exists && twins[ref] == claim.commit:
			tidied = append(tidied, claim)
		case !exists:
			in.found(false, FindingBranch, claim.seq, "branch %s, which held the attempt of event %d at %s, is gone", claim.branch, claim.seq, claim.commit.Short())
		case !held:
			in.found(false, FindingBranch, claim.seq, "branch %s no longer holds %s, the attempt of event %d", claim.branch, claim.commit.Short(), claim.seq)
		}
	}
	if len(tidied) > 0 {
		in.found(true, FindingBranch, tidied[0].seq, "refs/landfall/impl/ holds %s whose branch was deleted, such as %s",
			wording.Count(len(tidied), "attempt"), tidied[0].branch)
	}
	return nil
}
