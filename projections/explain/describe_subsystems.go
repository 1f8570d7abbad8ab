package explain

import (
	"cmp"
	"fmt"
	"strings"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/wording"
)

func describePlan(e events.Event) string {
	switch d := e.Data.(type) {
	case events.PlanStarted:
		return fmt.Sprintf("%s started by %s: %s", d.Plan, e.Actor, d.Objective)
	case events.PlanAsked:
		return fmt.Sprintf("%s: the planner has %s", d.Plan, wording.Count(len(d.Questions), "question"))
	case events.PlanAnswered:
		return fmt.Sprintf("%s answered by %s: %s", d.Plan, e.Actor, strings.Join(d.Answers, "; "))
	case events.PlanDrafted:
		return fmt.Sprintf("%s: the planner wrote %s %s", d.Plan, projections.DocumentName(d.Document), d.Digest.Short())
	case events.PlanEdited:
		return fmt.Sprintf("%s: %s edited by %s, and is now %s", d.Plan, projections.DocumentName(d.Document), e.Actor, d.Digest.Short())
	case events.Vote:
		return strings.TrimSuffix(fmt.Sprintf("%s: voter %d is %s design %s: %s", d.Plan, d.Voter, d.Vote, d.Design.Short(), d.Objection), ": ")
	case events.PlanDecomposed:
		return fmt.Sprintf("%s: the planner split the design into %s", d.Plan, wording.Count(len(d.Stories), "story"))
	case events.StoriesIntent:
		return fmt.Sprintf("%s: %s is to create %s", d.Plan, e.Actor, wording.List(d.Stories))
	case events.StoriesCreated:
		return fmt.Sprintf("%s: created %s as drafts", d.Plan, wording.List(d.Stories))
	case events.StoriesFound:
		return fmt.Sprintf("%s: found %s, created by events that were lost", d.Plan, wording.List(d.Stories))
	case events.PlanCancelled:
		return fmt.Sprintf("%s cancelled by %s", d.Plan, e.Actor)
	default:
		return ""
	}
}

func describeRetro(e events.Event) string {
	switch d := e.Data.(type) {
	case events.RetroRequested:
		return fmt.Sprintf("retro on %s requested by %s", wording.Count(len(d.Evidence), "event"), e.Actor)
	case events.RetroCancelled:
		return "retro cancelled by " + string(e.Actor)
	case events.RetroProposed:
		return "the retro made " + wording.Count(len(d.Proposals), "proposal")
	case events.AgentPublished:
		return fmt.Sprintf("profile %s of the %s published as %s", d.Version, d.Role, d.Commit.Short())
	case events.ProposalLapsed:
		return fmt.Sprintf("proposal %s lapsed, because the profile of the %s has changed", d.Proposal.Short(), d.Role)
	default:
		return ""
	}
}

func describeRelease(e events.Event) string {
	switch d := e.Data.(type) {
	case events.PromotionIntent:
		return fmt.Sprintf("promoting %s to %s", d.Commit.Short(), d.Branch)
	case events.StepIntent:
		return fmt.Sprintf("%s begins: %s", d.Step, d.Command)
	case events.StepResult:
		return fmt.Sprintf("%s in %s", DescribeStep(d), wording.Millis(d.WallMS))
	case events.Promoted:
		return fmt.Sprintf("released %s on %s", d.Commit.Short(), d.Branch)
	case events.PromotionFailed:
		return fmt.Sprintf("%s was not released: %s", d.Commit.Short(), d.Message)
	case events.TagRequested:
		return fmt.Sprintf("the tag %s for %s requested by %s", d.Tag, d.Commit.Short(), e.Actor)
	case events.Tagged:
		return strings.TrimSuffix(fmt.Sprintf("tagged %s as %s on %s", d.Commit.Short(), d.Tag, d.Remote), " on ")
	case events.TagFailed:
		return fmt.Sprintf("the tag %s for %s failed: %s", d.Tag, d.Commit.Short(), d.Message)
	case events.ReleaseVoided:
		return projections.VoidedMessage(d)
	case events.ReleaseCancelled:
		if d.Tag != "" {
			return fmt.Sprintf("the tag %s for %s was given up by %s", d.Tag, d.Commit.Short(), e.Actor)
		}
		return fmt.Sprintf("the release of %s was cancelled by %s", d.Commit.Short(), e.Actor)
	default:
		return ""
	}
}

func describeChannel(e events.Event) string {
	switch d := e.Data.(type) {
	case events.Subscribed:
		if len(d.Channels) == 0 {
			return "notifications are off"
		}
		return "notifications go to " + wording.List(d.Channels)
	case events.ChannelFailed:
		return fmt.Sprintf("the %s channel fails: %s", d.Channel, d.Message)
	case events.ChannelRecovered:
		return fmt.Sprintf("the %s channel works again", d.Channel)
	case events.ChannelSkipped:
		return fmt.Sprintf("the %s channel will not take event %d: %s", d.Channel, d.Event, d.Message)
	default:
		return ""
	}
}

func describeForge(e events.Event) string {
	switch d := e.Data.(type) {
	case events.Outage:
		return describeOutage(d)
	case events.PullSeen:
		return describePull(d)
	default:
		return describeTrunk(e)
	}
}

// DescribeStep says whether one of a release's commands passed, and if not, why.
func DescribeStep(d events.StepResult) string {
	if d.Result == events.Green {
		return string(d.Step) + " passed"
	}
	return fmt.Sprintf("%s failed (%s)", d.Step, cmp.Or(string(d.Cause), fmt.Sprint("exit ", d.Exit)))
}

func describeOutage(d events.Outage) string {
	if d.Fault == nil {
		return "the outage (" + string(d.Service) + ") is over"
	}
	return "outage (" + string(d.Service) + ", " + string(d.Fault.Kind) + "): " + d.Fault.Message
}

func describePull(d events.PullSeen) string {
	text := fmt.Sprintf("pull request %d for %s is %s", d.Number, d.Commit.Short(), d.State)
	for _, part := range []struct {
		words string
		names []string
	}{{"approved by", d.Approvers}, {"changes requested by", d.Objectors}, {"failed", d.Failed}, {"pending", d.Pending}, {"missing", d.Missing}} {
		if len(part.names) > 0 {
			text += "; " + part.words + " " + wording.List(part.names)
		}
	}
	if d.Restarting {
		text += "; it is to be reopened, so that the changed workflows run"
	}
	return text
}

func describeTrunk(e events.Event) string {
	switch d := e.Data.(type) {
	case events.TrunkSeen:
		if d.URL != "" {
			return "trunk seen at " + d.Commit.Short() + ", and " + d.URL + " is the pull request to it"
		}
		return "trunk seen at " + d.Commit.Short()
	case events.FollowIntent:
		return fmt.Sprintf("the base is to follow the trunk from %s to %s", d.From.Short(), d.To.Commit.Short())
	case events.Followed:
		if d.Problem != "" {
			return d.Problem
		}
		return "the base contains the trunk's commit " + d.Trunk.Short()
	default:
		return ""
	}
}
