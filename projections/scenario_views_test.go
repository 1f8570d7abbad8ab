package projections_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/projections"
	"landfall/projections/explain"
)

// views are the commands of a scenario that only print.
var views = map[string]func(sc *scenario, args []string){
	"stories":   (*scenario).printStories,
	"attention": (*scenario).printAttention,
	"lanes":     (*scenario).printLanes,
	"waves":     (*scenario).printWaves,
	"plans":     (*scenario).printPlans,
	"release":   (*scenario).printRelease,
	"proposals": (*scenario).printProposals,
	"pulls":     (*scenario).printPulls,
	"input":     (*scenario).printInput,
	"brief":     (*scenario).printBrief,
}

// seen returns the state as a command shows it, which knows whether the daemon is alive.
func (sc *scenario) seen() *projections.State {
	return sc.state.WithoutDeadJobs(func(*projections.RunningJob) bool { return sc.crashed })
}

func reasonOf(wait *projections.Wait) string {
	if wait == nil {
		return ""
	}
	return fmt.Sprintf(" reason=%s: %s", wait.Code, wait.Message)
}

func (sc *scenario) printStories(ids []string) {
	for _, st := range sc.seen().Status(sc.now).Stories {
		if len(ids) == 0 || slices.Contains(ids, string(st.ID)) {
			sc.printf("%s %s attempts=%d%s", st.ID, st.State, st.Attempts, reasonOf(st.Reason))
		}
	}
}

// printAttention prints what needs a person: its reason, the command to type, and the dashboard's buttons.
func (sc *scenario) printAttention([]string) {
	all := sc.seen().Status(sc.now).Attention
	for _, a := range all {
		choices := sc.state.Choices(a)
		sc.printf("%s %s: %s\n$ %s%s", cmp.Or(string(a.Story), string(a.Stage), a.Subject, "fleet"), a.Code, a.Message, a.Command, buttons(choices))
		sc.offered = append(choices, sc.offered...)
	}
	if len(all) == 0 {
		sc.printf("nothing needs a person")
	}
}

func buttons(choices []projections.Choice) (text string) {
	for _, choice := range choices {
		text += fmt.Sprintf(" [%s]", choice.Verb)
	}
	return text
}

func (sc *scenario) printLanes([]string) {
	for _, lane := range sc.seen().Lanes(sc.now) {
		sc.printf("%s %d/%d peak=%d %s", lane.Name, lane.Running, lane.Ceiling, lane.Peak, lane.Idle)
	}
}

func (sc *scenario) printWaves([]string) {
	for _, wave := range sc.seen().Status(sc.now).Waves {
		sc.printf("%s %s %s", wave.ID, wave.State, wave.Stories)
	}
}

func (sc *scenario) printPlans([]string) {
	for _, plan := range sc.seen().Plans(sc.now) {
		sc.printf("%s at=%s phase=%s%s", plan.ID, plan.At, plan.Phase, reasonOf(plan.Reason))
	}
}

func (sc *scenario) printRelease([]string) {
	view := sc.seen().ReleaseView(sc.now)
	choices := sc.state.ReleaseChoices()
	sc.offered = append(choices, sc.offered...)
	sc.printf("%s %s%s%s", view.Head, view.State, reasonOf(view.Reason), buttons(choices))
}

func (sc *scenario) printProposals([]string) {
	if progress := sc.state.RetroProgress(sc.now); progress != nil {
		sc.printf("retro%s", reasonOf(progress))
	}
	for _, proposal := range sc.state.Retro.Proposals {
		sc.printf("%s %s %s", proposal.Role, proposal.Digest.Short(), proposal.State)
	}
}

// printPulls prints what is to be done with each pull request on the forge.
func (sc *scenario) printPulls([]string) {
	for _, pull := range sc.state.ForgeTasks().Pulls {
		task := "keep open"
		if pull.Obsolete {
			task = "close"
		} else if pull.Number == 0 {
			task = "open"
		}
		sc.printf("%s %s: %s", pull.Story, pull.Commit, task)
	}
}

// printInput prints the base that a story's running job is pinned to, and the earlier work that it goes on from.
func (sc *scenario) printInput(ids []string) {
	input, wanted := sc.state.Assignment(sc.runFor(events.Receipt{}, ids[0]))
	require.True(sc.t, wanted, sc.line)
	work := cmp.Or(string(input.Saved.Head), "none")
	if input.Saved.Rejected {
		work += ", which was rejected and must change"
	}
	sc.printf("%s: attempt %d on %s, earlier work: %s", input.Contract.Title, input.Attempt, input.Base.Commit, work)
}

// printBrief prints what the story's next worker is told about the earlier attempts.
func (sc *scenario) printBrief(ids []string) {
	brief := explain.RetryBrief(explain.Attempts(events.StoryID(ids[0]), sc.log), explain.MaxBrief)
	for attempt := range strings.SplitSeq(brief, "\n\n") {
		sc.printf("%s", attempt)
	}
}
