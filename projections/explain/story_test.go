package explain

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"landfall/events"
	"landfall/projections/logtest"
)

func TestStoryDetailShowsTheCurrentCandidate(t *testing.T) {
	for name, c := range map[string]struct {
		then     func(l *logtest.Log)
		commit   events.SHA
		hasProof bool
	}{
		"accepted":                     {func(*logtest.Log) {}, "a", true},
		"sent back":                    {func(l *logtest.Log) { l.ByPerson(events.Rejection{}) }, "", false},
		"redone, and not yet verified": {func(l *logtest.Log) { l.ByPerson(events.Rejection{}); l.Work("b") }, "b", false},
		"landed, and its card edited since": {func(l *logtest.Log) {
			l.Land("a")
			l.Edit(func(card *events.Card) { card.Status, card.Goal = events.StatusDone, "second" })
		}, "a", true},
	} {
		l := logtest.New()
		l.Accept("a")
		c.then(l)
		refs := RefsOf(l.State, l.State.Story("S-1"))
		detail := refs.Detail(l.Get(refs.History))
		assert.Equal(t, c.commit, detail.Commit, name)
		assert.Equal(t, c.hasProof, detail.Handoff != nil, name)
		assert.Equal(t, c.hasProof, detail.Verdict != nil, name)
		assert.Equal(t, "first", detail.Contract.Goal, name)
	}
}

func TestMark(t *testing.T) {
	detail := StoryDetail{Handoff: &events.Handoff{Protected: []string{"both"}, ChangedTests: []string{"both", "a_test.go"}}}
	for path, want := range map[string]string{"both": "protected", "a_test.go": "existing test", "a.go": ""} {
		assert.Equal(t, want, detail.Mark(path))
		assert.Empty(t, StoryDetail{}.Mark(path))
	}
}
