package projections

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/projections/wording"
)

const (
	// MaxDocument bounds a PRD or a design, in bytes.
	MaxDocument = 256 << 10
	// maxShortText bounds an objective, a question, an answer, an objection or a reason, in bytes.
	maxShortText = 32 << 10
	// maxQuestions bounds what a planner asks in one turn.
	maxQuestions = 20
	// maxPlannedStories bounds the stories of one plan.
	maxPlannedStories = 200
)

func checkShortText(name, text string) error { return checkText(name, text, maxShortText) }

func checkText(name, text string, most int) error {
	switch {
	case blank(text):
		return refusef("%s is empty", name)
	case len(text) > most:
		return refusef("%s is longer than %d KiB", name, most>>10)
	case !utf8.ValidString(text):
		return refusef("%s is not UTF-8 text", name)
	default:
		return nil
	}
}

// CheckQuestions returns an error if a planner's questions are too few, too many, empty or too long.
func CheckQuestions(questions []string) (err error) {
	if len(questions) == 0 || len(questions) > maxQuestions {
		return refusef("there must be from 1 to %d questions", maxQuestions)
	}
	for _, question := range questions {
		err = errors.CombineErrors(err, checkShortText("a question", question))
	}
	return err
}

// CheckDraft returns an error if a draft is not fit for a person to review. The same rules apply to the planner's
// drafts and to people's edits.
func CheckDraft(d events.Draft) error {
	if d.Document != events.DocumentPRD && d.Document != events.DocumentDesign {
		return refusef("only a PRD or a design has a text")
	}
	if err := checkText("the "+DocumentName(d.Document), d.Text, MaxDocument); err != nil {
		return err
	}
	if d != events.NewDraft(d.Plan, d.Document, d.Text) {
		return refusef("%s is not the digest of the text", d.Digest.Short())
	}
	if d.Document == events.DocumentDesign {
		return nil
	}
	if strings.Contains(d.Text, "[NEEDS CLARIFICATION") {
		return errors.WithHint(refusef("the PRD has an open [NEEDS CLARIFICATION] question"), "put its answer in its place")
	}
	filled := filledSections(d.Text)
	missing := slices.DeleteFunc([]string{"Objective", "Users", "Scope", "Success criteria"},
		func(name string) bool { return filled[strings.ToLower(name)] })
	if len(missing) > 0 {
		return errors.WithHintf(refusef("the PRD says nothing under: %s", wording.List(missing)), "give it a heading such as `## %s`, with text below", missing[0])
	}
	return nil
}

// filledSections returns, in lower case, the headings of a Markdown text that have text somewhere below them.
func filledSections(text string) map[string]bool {
	filled := map[string]bool{}
	// open holds the heading in force at each level.
	var open [6]string
	for line := range strings.Lines(text) {
		title := strings.TrimLeft(line, "#")
		if level := len(line) - len(title); 0 < level && level <= len(open) && strings.HasPrefix(title, " ") {
			clear(open[level-1:])
			open[level-1] = strings.ToLower(strings.Trim(title, " \t\r\n#*:.0123456789"))
		} else if !blank(line) {
			for _, heading := range open {
				filled[heading] = true
			}
		}
	}
	return filled
}

// CheckVote returns an error unless the answer is a vote for, or a vote against with an objection.
func CheckVote(answer events.VoterAnswer) error {
	switch answer.Vote {
	case events.Against:
		return checkShortText("the objection of a vote against", answer.Objection)
	case events.InFavour:
		return nil
	default:
		return refusef(`the vote is %q, not "for" or "against"`, wording.FirstLine(string(answer.Vote)))
	}
}

// CheckBreakdown returns an error if the planned stories are incomplete or refer to something that does not exist. A
// story may depend only on earlier ones, which rules out cycles.
func CheckBreakdown(b events.Breakdown) error {
	if len(b.Stories) == 0 || len(b.Stories) > maxPlannedStories {
		return refusef("there must be from 1 to %d stories", maxPlannedStories)
	}
	outside := func(numbers []int, most int) bool {
		return slices.ContainsFunc(numbers, func(n int) bool { return n < 1 || n > most })
	}
	for i, story := range b.Stories {
		switch {
		case blank(story.Title) || blank(story.Goal) || len(story.Criteria) == 0 || slices.ContainsFunc(story.Criteria, blank):
			return refusef("story %d needs a title, a goal and acceptance criteria", i+1)
		case outside(story.DependsOn, i):
			return refusef("story %d depends on a story that does not come before it", i+1)
		case outside(story.Objections, len(b.Objections)):
			return refusef("story %d names an objection that does not exist", i+1)
		}
	}
	return nil
}
