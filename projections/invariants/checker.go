// Package invariants checks a log against the promises that Landfall makes,
// such as that the base moves only to a tree that passed the gate. It imports
// only events, and shares no state or rule with package projections, so that a
// bug there cannot hide itself from this check.
package invariants

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"landfall/events"
)

// A Promise is the number of one of Landfall's guarantees.
type Promise string

// The promises that can be checked from the events alone.
const (
	// PromiseGated is that the base moves only from its known tip, to a tree that passed the gate.
	PromiseGated Promise = "P1"
	// PromiseLandsOnce is that a story lands at most once, with a handoff and a passing verdict for that commit.
	PromiseLandsOnce Promise = "P3"
	// PromiseNoRepeat is that an agent's finished turn is never run again.
	PromiseNoRepeat Promise = "P5"
	// PromiseCeilings is that no lane runs more jobs than its ceiling, and that a job's events carry its current
	// fencing token.
	PromiseCeilings Promise = "P6"
	// PromiseApproved is that an approval names its exact target, and comes from a person.
	PromiseApproved Promise = "P8"
	// PromiseEscalation is that only a person ends an escalation.
	PromiseEscalation Promise = "P9"
)

// A Violation is an event that breaks a promise.
type Violation struct {
	Promise Promise
	Seq     events.Seq
	Message string
}

func (v *Violation) Error() string {
	return fmt.Sprintf("event %d breaks %s: %s", v.Seq, v.Promise, v.Message)
}

func violation(promise Promise, format string, args ...any) *Violation {
	return &Violation{Promise: promise, Message: fmt.Sprintf(format, args...)}
}

// A Checker checks a log, one event at a time. It keeps a small record for each story, job and gated tree, and no
// events.
type Checker struct {
	policy events.Policy
	tip    events.SHA
	trees  map[fingerprint]*gateHistory
	// intent is the swap that has been announced and has no outcome yet.
	intent *events.SwapIntent

	running map[events.JobID]runningJob
	ended   map[fingerprint]struct{}

	stories map[events.StoryKey]*storyRecord
	// files says which story each board file belongs to.
	files map[string]*storyRecord

	release   releaseApproval
	documents documents
}

// A runningJob is a job that has started and not ended. dispatch is its story's dispatch event at the time that it
// started.
type runningJob struct {
	token, dispatch events.Seq
	lane            events.Lane
}

// A fingerprint is a short hash of some strings, used as a map key to save memory.
type fingerprint [16]byte

func fingerprintOf(texts ...string) fingerprint {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return fingerprint(sum[:])
}

// NewChecker returns a Checker for an empty log.
func NewChecker() *Checker {
	return &Checker{
		trees: map[fingerprint]*gateHistory{}, running: map[events.JobID]runningJob{}, ended: map[fingerprint]struct{}{},
		stories: map[events.StoryKey]*storyRecord{}, files: map[string]*storyRecord{}, documents: newDocuments(),
	}
}

// Add checks the next event of the log, and returns a *Violation if it breaks a promise. The event is recorded either
// way, so that checking can continue.
func (c *Checker) Add(e events.Event) error {
	run := c.running[e.Job]
	// The order matters: each of these may read what the earlier ones have recorded.
	for _, v := range [...]*Violation{c.seeJob(e), c.seeFleet(e), c.seeTrain(e), c.seeStory(e, run), c.seeRelease(e), c.documents.see(e)} {
		if v != nil {
			v.Seq = e.Seq
			return v
		}
	}
	return nil
}

// LandingStands reports whether the base must still contain a story's landing: nobody has reopened or reverted the
// story, or accepted the loss of that commit.
func (c *Checker) LandingStands(id events.StoryID, landing events.SHA) bool {
	st := c.stories[id.Key()]
	return st != nil && st.landing == landing && !st.lossAccepted
}

// seeJob checks the lanes' ceilings and the fencing tokens.
func (c *Checker) seeJob(e events.Event) *Violation {
	if d, starts := e.Data.(events.Started); starts {
		return c.seeStart(e, d)
	}
	_, ends := e.Data.(events.Outcome)
	if e.Job == "" && !ends {
		return nil
	}
	if run, open := c.running[e.Job]; !open || run.token != e.Run {
		return violation(PromiseCeilings, "this %s comes from run %d of job %q, which does not hold that job", e.Type(), e.Run, e.Job)
	}
	if ends {
		delete(c.running, e.Job)
		c.ended[fingerprintOf(string(e.Job))] = struct{}{}
	}
	return nil
}

func (c *Checker) seeStart(e events.Event, d events.Started) *Violation {
	earlier, twice := c.running[e.Job]
	run := runningJob{token: e.Seq, lane: d.Lane}
	if st := c.stories[e.Story.Key()]; st != nil {
		run.dispatch = st.dispatch
	}
	c.running[e.Job] = run
	if twice {
		return violation(PromiseCeilings, "job %s starts while run %d still holds it", e.Job, earlier.token)
	}
	if _, ended := c.ended[fingerprintOf(string(e.Job))]; ended {
		return violation(PromiseNoRepeat, "job %s starts again after it has ended", e.Job)
	}
	running := 0
	for _, other := range c.running {
		if other.lane == d.Lane {
			running++
		}
	}
	if ceiling := c.policy.MaxJobs(d.Lane); running > ceiling {
		return violation(PromiseCeilings, "the %s lane runs %d jobs, and its ceiling is %d", d.Lane, running, ceiling)
	}
	return nil
}

func (c *Checker) seeFleet(e events.Event) *Violation {
	switch d := e.Data.(type) {
	case events.Configured:
		c.policy = d.Policy
		for _, st := range c.stories {
			st.seeBudget(d.Policy.Budget)
		}
	case events.Observed:
		c.tip = d.Base.Commit
		c.seeBoard(e, d)
	case events.Approval, events.StoriesIntent:
		return needsPerson(PromiseApproved, e)
	case events.Rejection, events.Answer, events.Resumed, events.RevertRequested, events.PlanAnswered, events.PlanEdited, events.ReleaseCancelled:
		return needsPerson(PromiseEscalation, e)
	}
	return nil
}

func needsPerson(promise Promise, e events.Event) *Violation {
	if e.ByPerson() {
		return nil
	}
	return violation(promise, "this %s comes from the fleet, not from a person", e.Type())
}
