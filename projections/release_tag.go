package projections

import (
	"cmp"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// TagState says how far the tag of a successful promotion has come. The tag is a job of its own, because it can be
// tried again after a crash or an outage, and a deploy cannot.
type TagState string

// The states of a tag.
const (
	TagDue    TagState = "due"
	TagMade   TagState = "made"
	TagFailed TagState = "failed"
)

func (r *Release) tagIs(state TagState) bool { return r.Last != nil && r.Last.TagState == state }

func (r *Release) applyToTag(e events.Event) {
	p := r.Last
	if p == nil || !p.Promoted {
		return
	}
	switch d := e.Data.(type) {
	case events.TagRequested:
		p.Tag, p.TagState, r.Stop = d.Tag, TagDue, nil
	case events.Tagged:
		p.TagState = TagMade
	case events.TagFailed:
		p.TagState = TagFailed
		r.Stop = newStop(e, events.ReasonTagFailed, p.Commit.Short()+" is released, but its tag "+p.Tag+" failed: "+d.Message)
	}
}

// checkTagOutcome refuses the outcome of any tag but the one that is due.
func (r *Release) checkTagOutcome(s *State, e events.Event, commit events.SHA, tag string) error {
	if job := s.Running[e.Job]; job == nil || job.Kind != events.JobTag || !r.tagIs(TagDue) || r.Last.Commit != commit || r.Last.Tag != tag {
		return refusef("no such tag is being made")
	}
	return nil
}

func (r *Release) checkTagRequest(d events.TagRequested) error {
	switch {
	case r.promoting():
		return r.errPromoting()
	case r.Last == nil || !r.Last.Promoted || r.Last.Commit != d.Commit:
		return errors.WithHint(refusef("only the last promotion can be tagged, once it has succeeded"), "name the tag of the next one with `landfall release approve --tag NAME`")
	case r.tagIs(TagDue):
		return r.errTagDue()
	case r.Approval != nil:
		return errors.WithHint(refusef("%s is approved as the next release", r.Approval.Commit.Short()), "withdraw that first, with `landfall release cancel`")
	case d.Tag == "":
		return errors.WithHint(refusef("the release of %s has no tag to try again", d.Commit.Short()), "name one, as in `landfall release tag v1.2.0`")
	default:
		return nil
	}
}

func (r *Release) errTagDue() error {
	return errors.WithHint(refusef("%s has yet to be tagged %s", r.Last.Commit.Short(), r.Last.Tag),
		"`landfall drive` does that; see how it stands with `landfall release status`")
}

// TagRequest returns the decision to tag the last release. Without a name, it is to try that release's tag again.
func (r *Release) TagRequest(name string) events.TagRequested {
	if r.Last == nil {
		return events.TagRequested{Tag: name}
	}
	return events.TagRequested{Commit: r.Last.Commit, Tag: cmp.Or(name, r.Last.Tag)}
}
