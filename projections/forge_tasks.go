package projections

import (
	"slices"

	"landfall/events"
)

// ForgeTasks describes what the forge should show. It is the desired state, not a list of changes: the caller
// compares it with the forge to find what is left to do.
type ForgeTasks struct {
	Pulls []PullTask
	Stops []StopNotice
	// Paused are the stories that are paused or blocked.
	Paused []events.StoryID
	// Base is the tip that the pull request to the trunk should describe.
	Base events.SHA
}

// A PullTask is a pull request to watch. If it has no number yet, it must be opened first.
type PullTask struct {
	Pull
	// Current is set while its commit is the story's candidate. Obsolete is set once it should be closed.
	Current, Obsolete bool
	// Writes are the paths that the candidate changes, while it is current.
	Writes []string
}

// A StopNotice is a story's stop, to be posted on its issue and on its pull request.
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
	tasks := ForgeTasks{Pulls: s.Forge.pullTasks(s)}
	if s.Policy.Forge.Trunk != "" {
		tasks.Base = s.Base.Commit
	}
	for _, st := range s.liveStories() {
		if st.stopFor(events.ReasonPaused) != nil || st.stopFor(events.ReasonBlocked) != nil {
			tasks.Paused = append(tasks.Paused, st.ID)
		}
		for _, stop := range st.Stops {
			call := StopNotice{
				Story: st.ID, Wait: *st.stopWait(stop), Stop: stop.Seq,
				Answerable: slices.Contains(answerable, stop.Reason), Resumable: slices.Contains(resumable, stop.Reason),
			}
			for _, pull := range tasks.Pulls {
				if pull.Story == st.ID && !pull.Obsolete {
					call.Pull = pull.Number
				}
			}
			tasks.Stops = append(tasks.Stops, call)
		}
	}
	return tasks
}

// pullTasks lists the pull requests to open, watch or close. That of a rejected candidate stays open until the next
// candidate needs one or the story is given up, because a blocked story's report is posted there.
func (f *Forge) pullTasks(s *State) (tasks []PullTask) {
	for _, pull := range f.Pulls {
		st := s.Story(pull.Story)
		wanted := s.reviewBranch(st.Work)
		goesOn := st.Landing == nil && wanted == "" && (st.Work != nil || len(st.Stops) > 0 || s.dispatchable(st))
		task := PullTask{Pull: *pull, Current: wanted == pull.Branch, Obsolete: wanted != pull.Branch && (pull.Landing != "" || !goesOn)}
		task.Stop = nil // The fold changes it in place, and tasks are read outside the state's lock.
		if s.isCurrentPull(st, pull.Branch) {
			task.Writes = st.Work.Candidate.Writes
		}
		tasks = append(tasks, task)
	}
	for _, st := range s.liveStories() {
		if branch := s.reviewBranch(st.Work); branch != "" && f.pullAt(branch) == nil && st.Work.Candidate.mayOpenPull() {
			seen := events.PullSeen{Branch: branch, Commit: st.Work.Candidate.Commit}
			tasks = append(tasks, PullTask{Current: true, Writes: st.Work.Candidate.Writes, Pull: Pull{Story: st.ID, PullSeen: seen}})
		}
	}
	return tasks
}

// PullTask returns the task for the pull request from a branch, if there still is one.
func (s *State) PullTask(branch string) (PullTask, bool) {
	for _, task := range s.Forge.pullTasks(s) {
		if task.Branch == branch {
			return task, true
		}
	}
	return PullTask{}, false
}
