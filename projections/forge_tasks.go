package projections

import (
	"slices"

	"landfall/events"
)

// ForgeTasks are what the forge should show of the state. They say what is to be
// so, and not what is left to do: the forge itself shows that.
type ForgeTasks struct {
	Pulls []PullTask
	Stops []StopNotice
	// Paused are the stories that are paused or blocked.
	Paused []events.StoryID
	// Base is the tip that the pull request to the trunk should describe.
	Base events.SHA
}

// A PullTask is a pull request to open, if it has no number, and to keep an eye on.
type PullTask struct {
	Pull
	// Current is set while its commit is the story's candidate. Spent is set once it is to be closed.
	Current, Obsolete bool
}

// A StopNotice is a story's stop, which is told on its issue and on its pull request.
type StopNotice struct {
	Story events.StoryID
	Wait
	Stop events.Seq
	// Pull is the number of the story's open pull request, if it has one.
	Pull                  int
	Answerable, Resumable bool
}

// ForgeTasks returns what the forge should show.
func (s *State) ForgeTasks() ForgeTasks {
	errands := ForgeTasks{Pulls: s.pullErrands()}
	if s.Policy.Forge.Trunk != "" {
		errands.Base = s.Base.Commit
	}
	for _, st := range s.live() {
		if st.stop(events.ReasonPaused) != nil || st.stop(events.ReasonBlocked) != nil {
			errands.Paused = append(errands.Paused, st.ID)
		}
		for _, stop := range st.Stops {
			call := StopNotice{
				Story: st.ID, Wait: *st.stopWait(stop), Stop: stop.Seq,
				Answerable: slices.Contains(answerable, stop.Reason), Resumable: slices.Contains(resumable, stop.Reason),
			}
			for _, pull := range errands.Pulls {
				if pull.Story == st.ID && !pull.Obsolete {
					call.Pull = pull.Number
				}
			}
			errands.Stops = append(errands.Stops, call)
		}
	}
	return errands
}

// pullErrands keeps a rejected candidate's pull request open until the next
// one's is due, or the story is given up: a blocked story's report goes there.
func (s *State) pullErrands() (errands []PullTask) {
	for _, pull := range s.Forge.Pulls {
		st := s.Story(pull.Story)
		wanted := s.reviewBranch(st.Work)
		goesOn := st.Landing == nil && wanted == "" && (st.Work != nil || len(st.Stops) > 0 || s.dispatchable(st))
		errands = append(errands, PullTask{Pull: *pull, Current: wanted == pull.Branch, Obsolete: wanted != pull.Branch && (pull.Landing != "" || !goesOn)})
	}
	for _, st := range s.live() {
		if branch := s.reviewBranch(st.Work); branch != "" && s.pullAt(branch) == nil && st.Work.Candidate.mayPropose() {
			errands = append(errands, PullTask{Current: true, Pull: Pull{Story: st.ID, PullSeen: events.PullSeen{Branch: branch, Commit: st.Work.Candidate.Commit}}})
		}
	}
	return errands
}

// PullTask returns the errand of the pull request from a branch, if there still is one.
func (s *State) PullTask(branch string) (PullTask, bool) {
	for _, errand := range s.pullErrands() {
		if errand.Branch == branch {
			return errand, true
		}
	}
	return PullTask{}, false
}
