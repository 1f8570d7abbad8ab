package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/lanes/boards"
	"landfall/lanes/rewrites"
	"landfall/lanes/trailer"
	"landfall/projections"
	"landfall/projections/wording"
)

// checkSwaps checks that the base has the landings of every swap that had taken place by the event firstRead.
func (v *verifier) checkSwaps(ctx context.Context, line []gitexec.Commit, firstRead events.Seq) error {
	onLine := make(map[events.SHA]bool, len(line))
	for _, commit := range line {
		onLine[commit.SHA] = true
	}
	var offLine []projections.LandingOnBase
	var lastTip events.SHA
	lastLanded := map[events.StoryKey]events.Seq{}
	for _, swap := range v.swaps {
		if swap.done == 0 || swap.done > firstRead || swap.policy == nil {
			continue
		}
		for _, car := range swap.Cars {
			v.Landings++
			if !onLine[car.Commit] {
				offLine = append(offLine, projections.LandingOnBase{
					Story: car.Story, Commit: car.Commit, Held: cmp.Or(v.moved[car.Commit], car.Commit), Began: lastLanded[car.Story.Key()], Landed: swap.done,
				})
			}
			lastLanded[car.Story.Key()], lastTip = swap.done, swap.To.Commit
		}
		// Commits that are gone cannot be read. Their loss is reported below.
		if err := v.checkTrain(ctx, swap); err != nil && !errors.Is(err, gitexec.ErrNotFound) {
			return err
		}
	}
	if len(line) == 0 {
		for _, l := range offLine {
			v.reportLost(l)
		}
		return nil
	}
	return v.findLandings(ctx, rewrites.Base{Repo: v.fleet.Repo, Tip: line[0].SHA, Board: boards.Scope(v.policy), Former: []events.SHA{lastTip}}, offLine)
}

// findLandings reports what has become of landings that are not on the base's first-parent line.
func (v *verifier) findLandings(ctx context.Context, base rewrites.Base, landings []projections.LandingOnBase) error {
	places, err := base.Find(ctx, landings)
	if err != nil {
		return err
	}
	var moved, cut []projections.LandingOnBase
	for _, l := range landings {
		place, searched := places[l.Commit]
		if !searched {
			place.Commit = l.Held
		}
		switch {
		case place.BeyondCut:
			cut = append(cut, l)
		case place.Commit == "":
			v.reportLost(l)
		case place.Commit == l.Commit:
			v.note(FindingLanding, l.Landed, "%s holds %s, but a merge has taken it off the first-parent line", v.Base, describeLanding(l))
		default:
			moved, v.moved[l.Commit] = append(moved, l), place.Commit
		}
	}
	if len(moved) > 0 {
		v.note(FindingLanding, moved[0].Landed, "%s has been rewritten, and holds %s in other commits, such as that of %s in %s",
			v.Base, wording.Count(len(moved), "landing"), moved[0].Story, v.moved[moved[0].Commit].Short())
	}
	if len(cut) > 0 {
		v.note(FindingLanding, cut[0].Landed, "the history of this shallow clone ends before %s; to check those too, run `git fetch --unshallow`",
			wording.Count(len(cut), "landing"))
	}
	return nil
}

func (v *verifier) reportLost(l projections.LandingOnBase) {
	if v.invariants.LandingStands(l.Story, l.Commit) {
		v.fault(FindingLanding, l.Landed, "%s no longer holds %s", v.Base, describeLanding(l))
	} else {
		v.note(FindingLanding, l.Landed, "%s no longer holds %s; a person has since dealt with that story", v.Base, describeLanding(l))
	}
}

func describeLanding(l projections.LandingOnBase) string {
	return fmt.Sprintf("%s, the landing of %s at event %d", l.Commit.Short(), l.Story, l.Landed)
}

// checkTrain compares the commits of a swap with what the log says of them.
func (v *verifier) checkTrain(ctx context.Context, swap recordedSwap) error {
	fault := func(format string, args ...any) {
		v.fault(FindingLanding, swap.seq, "event %d does not match git: %s", swap.seq, fmt.Sprintf(format, args...))
	}
	onto := swap.From
	for _, car := range swap.Cars {
		commit, err := v.fleet.Repo.Commit(ctx, car.Commit)
		if err != nil {
			return err
		}
		if !slices.Equal(commit.Parents, car.Parents(onto)) {
			fault("%s does not put %s of %s on top of %s", car.Commit.Short(), car.Candidate.Short(), car.Story, onto.Short())
		}
		if _, ours := v.logIDs[trailer.LogHeadOf(commit).Log]; !ours {
			fault("%s was not landed from this log", car.Commit.Short())
		}
		if tree, err := v.fleet.Repo.TreeWithout(ctx, commit.SHA, boards.Scope(swap.policy)); err != nil {
			return err
		} else if tree != car.Tree {
			fault("%s has other files than were recorded for %s", car.Commit.Short(), car.Story)
		}
		onto = commit.SHA
	}
	top, err := v.fleet.Repo.Commit(ctx, swap.To.Commit)
	if err != nil {
		return err
	}
	if top.SHA != onto && !slices.Equal(top.Parents, []events.SHA{onto}) {
		fault("%s is not on top of the train's last story", swap.To.Commit.Short())
	}
	for _, commit := range slices.Compact([]events.SHA{onto, top.SHA}) {
		tree, err := v.fleet.Repo.TreeWithout(ctx, commit, boards.Scope(swap.policy))
		if err != nil {
			return err
		}
		if tree != swap.To.Tree {
			fault("the files of %s are not those that passed the gate", commit.Short())
		}
	}
	return nil
}
