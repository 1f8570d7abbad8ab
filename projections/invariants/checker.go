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

// A Promise is one of the guarantees that a log can be held to.
type Promise string

// The promises that show in the events alone.
const (
	// PromiseGated: the base moves only from its known tip, to a tree that passed the gate.
	PromiseGated Promise = "P1"
	// PromiseLandsOnce: a story lands at most once, with a handoff and a passing verdict for that commit.
	PromiseLandsOnce Promise = "P3"
	// PromiseNoRepeat: no finished turn is paid for twice.
	PromiseNoRepeat Promise = "P5"
	// PromiseCeilings: no lane runs more than its ceiling, and only the run that holds a job speaks for it.
	PromiseCeilings Promise = "P6"
	// PromiseApproved: an approval names its target, and a person gave it.
	PromiseApproved Promise = "P8"
	// PromiseEscalation: only a person ends an escalation.
	PromiseEscalation Promise = "P9"
)

// A Violation is an event that breaks a promise.
type Violation struct {
	Promise Promise
	Seq     events.Seq
	Message string
}

func (b *Violation) Error() string {
	return fmt.Sprintf("event %d breaks %s: %s", b.Seq, b.Promise, b.Message)
}

func breach(promise Promise, format string, args ...any) *Violation {
	return &Violation{Promise: promise, Message: fmt.Sprintf(format, args...)}
}

// Checker holds a log to the promises. It is a second witness: it shares no
// state and no rule with the fold, so a fault there cannot hide itself here.
// It keeps a few words for each story, job and gated tree, and no event.
type Checker struct {
	policy events.Policy
	tip    events.SHA
	trees  map[fingerprint]*answers
	// intent is the swap that has been announced and has no outcome yet.
	intent *events.SwapIntent

	open  map[events.JobID]openRun
	ended map[fingerprint]struct{}

	stories map[events.StoryKey]*account
	// files says which story each board file belongs to.
	files map[string]*account

	release consent
	papers  papers
}

// An openRun is a job that has started. Dispatch is the one that its story was under then.
type openRun struct {
	token, dispatch events.Seq
	lane            events.Lane
}

// A fingerprint stands for some texts in a set, at a fraction of their size.
type fingerprint [16]byte

func fingerprintOf(texts ...string) fingerprint {
	sum := sha256.Sum256([]byte(strings.Join(texts, "\x00")))
	return fingerprint(sum[:])
}

// NewChecker returns the witness of an empty log.
func NewChecker() *Checker {
	return &Checker{
		trees: map[fingerprint]*answers{}, open: map[events.JobID]openRun{}, ended: map[fingerprint]struct{}{},
		stories: map[events.StoryKey]*account{}, files: map[string]*account{}, papers: newPapers(),
	}
}

// Add takes the next event of the log. If that breaks a promise it returns a
// *Breach, and takes the event as having happened all the same.
func (p *Checker) Add(e events.Event) error {
	run := p.open[e.Job]
	// The order matters: each of these may read what the ones before it have noted.
	for _, b := range [...]*Violation{p.seeRun(e), p.seeFleet(e), p.seeTrain(e), p.seeStory(e, run), p.seeRelease(e), p.papers.see(e)} {
		if b != nil {
			b.Seq = e.Seq
			return b
		}
	}
	return nil
}

// LandingStands reports whether the base must still hold a story's landing: nobody
// has reopened or reverted the story, or dealt with the loss of that commit.
func (p *Checker) LandingStands(id events.StoryID, landing events.SHA) bool {
	a := p.stories[id.Key()]
	return a != nil && a.landing == landing && !a.excused
}

// seeRun keeps the ceilings and the fence.
func (p *Checker) seeRun(e events.Event) *Violation {
	if d, starts := e.Data.(events.Started); starts {
		return p.seeStart(e, d)
	}
	_, ends := e.Data.(events.Outcome)
	if e.Job == "" && !ends {
		return nil
	}
	if run, open := p.open[e.Job]; !open || run.token != e.Run {
		return breach(PromiseCeilings, "this %s comes from run %d of job %q, which does not hold that job", e.Type(), e.Run, e.Job)
	}
	if ends {
		delete(p.open, e.Job)
		p.ended[fingerprintOf(string(e.Job))] = struct{}{}
	}
	return nil
}

func (p *Checker) seeStart(e events.Event, d events.Started) *Violation {
	earlier, twice := p.open[e.Job]
	run := openRun{token: e.Seq, lane: d.Lane}
	if a := p.stories[e.Story.Key()]; a != nil {
		run.dispatch = a.dispatch
	}
	p.open[e.Job] = run
	if twice {
		return breach(PromiseCeilings, "job %s starts while run %d still holds it", e.Job, earlier.token)
	}
	if _, ended := p.ended[fingerprintOf(string(e.Job))]; ended {
		return breach(PromiseNoRepeat, "job %s starts again after it has ended", e.Job)
	}
	running := 0
	for _, other := range p.open {
		if other.lane == d.Lane {
			running++
		}
	}
	if ceiling := p.policy.MaxJobs(d.Lane); running > ceiling {
		return breach(PromiseCeilings, "the %s lane runs %d jobs, and its ceiling is %d", d.Lane, running, ceiling)
	}
	return nil
}

func (p *Checker) seeFleet(e events.Event) *Violation {
	switch d := e.Data.(type) {
	case events.Configured:
		p.policy = d.Policy
		for _, a := range p.stories {
			a.seeBudget(d.Policy.Budget)
		}
	case events.Observed:
		p.tip = d.Base.Commit
		p.seeBoard(e, d)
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
	return breach(promise, "this %s comes from the fleet, not from a person", e.Type())
}
