package tagname_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/internal/tagname"
)

func TestNames(t *testing.T) {
	for _, name := range []string{"v1.2.0", "1.0.0-rc.1+b5", "api/v2.0.0", "web@1.0.0"} {
		assert.NoError(t, tagname.Check(name))
	}
	for _, name := range []string{"", "-f", "a b", "v1\n", "$(id)", "a..b", "a.", "a.lock", "a.lock/b", "a//b", "a/.b", "a/", "HEAD", "refs/heads/a", strings.Repeat("a", 201)} {
		assert.Error(t, tagname.Check(name), name)
	}
}

func TestBadPatterns(t *testing.T) {
	for text, says := range map[string]string{
		"latest": "no placeholder", "v{semver}": `"{semver}"`, "{n}.{n}": "{n} twice", "v {n}": `"v 1"`, "{n}{": `"1{"`, "-{n}": "invalid name",
	} {
		_, err := tagname.Parse(text)
		assert.ErrorContains(t, err, says, text)
	}
}

func TestNumbersCountWithinADate(t *testing.T) {
	tags := []string{"r9", "r10", "r11-rc", "2026.03.2", "2026.02.7", "2026x03x9", "2026-03-14.4-abcdef0", "2026-03-13.8-abcdef0"}
	for text, want := range map[string]string{
		"r{n}": "r11", "new-{n}": "new-1", "{year}.{month}.{n}": "2026.03.3", "{date}.{n}-{sha}": "2026-03-14.5-0123456", "d{day}": "d14",
	} {
		pattern, err := tagname.Parse(text)
		require.NoError(t, err)
		values := tagname.Values{Time: time.Date(2026, 3, 15, 1, 0, 0, 0, time.FixedZone("east", 7200)), Commit: "0123456789"}
		values.Number = pattern.NextNumber(tags, values)
		assert.Equal(t, want, pattern.Fill(values))
		assert.True(t, pattern.Matches(want), want)
	}
}

func TestVersions(t *testing.T) {
	pattern, err := tagname.Parse("v{version}")
	require.NoError(t, err)
	for _, other := range []string{"1.2.3", "v1.2", "v1.2.3-rc.1", "api/v1.2.3", "v1.2.99999999999999999999"} {
		_, ok := pattern.VersionOf(other)
		assert.False(t, ok, other)
	}
	for _, row := range []struct{ last, message, want string }{
		{"v1.2.3", "fix: a", "1.2.4"},
		{"v1.2.3", "Add a feature\n\nfeat: not the subject", "1.2.4"},
		{"v1.9.3", "feat(parser): read refunds", "1.10.0"},
		{"v1.2.3", "refactor(api)!: drop a flag", "2.0.0"},
		{"v1.2.3", "fix: a\n\nBREAKING CHANGE: b", "2.0.0"},
		{"v1.2.3", "docs: explain BREAKING CHANGE: footers", "1.2.4"},
		{"v0.2.3", "feat!: a", "0.3.0"},
	} {
		last, ok := pattern.VersionOf(row.last)
		require.True(t, ok)
		assert.Equal(t, row.want, last.Next([]string{"chore: before", row.message, "fix: after"}).String(), row.message)
	}
}
