package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections/explain"
)

func TestADiffIsNumberedAndHidesNothing(t *testing.T) {
	text := "diff --git a/a b/a\nindex 1..2 100644\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ func +1\n same\n--- gone\n+\x1b[8mx\ry\u202e\n\\ No newline at end of file\n" +
		"diff --git a/b b/b\nold mode 100644\nnew mode 100755\n"
	detail := explain.StoryDetail{Handoff: &events.Handoff{Protected: []string{"b"}}}
	d := layOutDiff(gitexec.Patch{Text: []byte(text), Files: []gitexec.FileDiff{{Path: "a"}, {Path: "b"}}}, detail.Mark)
	assert.Equal(t, []diffFile{
		{Path: "a", Lines: []diffLine{
			{lineNote, 0, 0, "@@ -7,2 +9,2 @@ func +1"}, {lineSame, 7, 9, " same"}, {lineDeleted, 8, 0, "--- gone"},
			{lineAdded, 0, 10, "+\ufffd[8mx␍y\ufffd"}, {lineNote, 0, 0, `\ No newline at end of file`},
		}},
		{Path: "b", Mark: "protected", Lines: []diffLine{{lineNote, 0, 0, "old mode 100644"}, {lineNote, 0, 0, "new mode 100755"}}},
	}, d.Files)
	assert.False(t, d.Cut)
}

func TestALongDiffSaysThatItIsCut(t *testing.T) {
	text := "diff --git a/a b/a\n@@ -0,0 +1 @@\n" + strings.Repeat("+x\n", maxDiffLines)
	d := layOutDiff(gitexec.Patch{Text: []byte(text), Files: []gitexec.FileDiff{{Path: "a"}}}, explain.StoryDetail{}.Mark)
	assert.True(t, d.Cut)
	assert.Len(t, d.Files[0].Lines, maxDiffLines)
}

func TestPagesKeepTheQueryAndStayInRange(t *testing.T) {
	at := func(query string) pager[int] {
		return paginate(httptest.NewRequest(http.MethodGet, "/?"+query, nil), []int{1, 2, 3, 4, 5}, 2)
	}
	assert.Equal(t, pager[int]{[]int{3, 4}, 3, 4, 5, "?page=1&q=a", "?page=3&q=a"}, at("page=2&q=a"))
	assert.Equal(t, []int{5}, at("page=99999999999999999999").Items)
	assert.Equal(t, []int{1, 2}, at("page=-1").Items)
}

func TestALongWaitIsDrawnShort(t *testing.T) {
	start := time.Unix(1e9, 0)
	a := newAxis([]explain.Span{
		{Kind: explain.SpanTurn, From: start, To: start.Add(time.Minute)},
		{Kind: explain.SpanPerson, From: start.Add(time.Minute)},
	}, start.Add(9*time.Hour))
	assert.Greater(t, a.position(start.Add(time.Minute)), 0.9)
}

func TestAxisPositionsKeepOrderAndConvertBackToTimes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		moment := rapid.Map(rapid.Int64Range(0, 1000), func(n int64) time.Time { return time.Unix(1e9+n, 0) })
		spans := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) explain.Span {
			from := moment.Draw(t, "from")
			return explain.Span{Kind: explain.SpanTurn, From: from, To: from.Add(time.Duration(rapid.IntRange(1, 50).Draw(t, "length")) * time.Second)}
		}), 1, 10).Draw(t, "spans")
		a := newAxis(spans, time.Unix(2e9, 0))
		for _, span := range spans {
			from, to := a.position(span.From), a.position(span.To)
			require.True(t, 0 <= from && from < to && to <= 1, "%v to %v", from, to)
			require.WithinDuration(t, span.To, a.timeAt(to), time.Millisecond)
		}
	})
}
