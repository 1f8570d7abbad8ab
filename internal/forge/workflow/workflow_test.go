package workflow

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var review = Pull{Head: "landfall/review/w1-9", Base: "landfall/next", Paths: []string{"README.md", "src/a/b.go"}}

func TestWhichTriggersFireForAPullRequest(t *testing.T) {
	for on, want := range map[string]bool{
		"push":                 true,
		"workflow_dispatch":    false,
		"[fork, pull_request]": true,
		"\n  pull_request:\n  schedule:\n    - cron: '0 0 * * *'":                        true,
		"\n  push: &main\n    branches: [main]\n  pull_request: *main":                   false,
		"\n  push:\n    branches: &b [landfall/next]\n  pull_request:\n    branches: *b": true,
		"{workflow_call: {inputs: {a: {type: string}}}}":                                 false,
		"{pull_request_target: {}}":                                                      true,
		"{pull_request: {branches: main}}":                                               false,
		"{pull_request: {branches: [main, 1.0, landfall/next]}}":                         true,
		"{pull_request: {branches: ['*']}}":                                              false,
		"{pull_request: {branches: ['**']}}":                                             true,
		"{pull_request: {branches: ['**', '!landfall/*']}}":                              false,
		"{pull_request: {branches: ['**', '!landfall/*', '*/next']}}":                    true,
		"{pull_request: {branches: ['landfal+/[m-o]exts?']}}":                            true,
		"{pull_request: {branches: ['landfall/nex?', 'landfall/\\*', '++', '[']}}":       false,
		"{pull_request: {branches-ignore: ['landfall/**']}}":                             false,
		"{pull_request: {branches-ignore: [gh-pages]}}":                                  true,
		"{pull_request: {types: [labeled, synchronize]}}":                                false,
		"{pull_request: {types: opened}}":                                                true,
		"{pull_request: {paths: ['docs/**', '*.go']}}":                                   false,
		"{pull_request: {paths: ['**.go']}}":                                             true,
		"{pull_request: {paths: ['**/README.md']}}":                                      true,
		"{pull_request: {paths: ['src/**', '!src/a/**']}}":                               false,
		"{pull_request: {paths-ignore: ['*.md']}}":                                       true,
		"{pull_request: {paths-ignore: ['*.md', 'src/**']}}":                             false,
		"{push: {branches: [landfall/next]}}":                                            false,
		"{push: {branches: ['landfall/**'], tags: ['v*']}}":                              true,
		"{push: {tags: ['v*']}}":                                                         false,
	} {
		w := Parse("ci.yml", []byte("on: "+on))
		require.NoError(t, w.Err, on)
		assert.Equal(t, want, w.RunsFor(review), on)
	}
}

func TestAWorkflowThatCannotBeReadIsExpectedToRun(t *testing.T) {
	for _, text := range []string{"on: [push", "on: {push: {branches: {a: b}}}"} {
		w := Parse("ci.yml", []byte(text))
		assert.Error(t, w.Err, text)
		assert.True(t, w.RunsFor(review))
	}
}

func TestAFilterOnPathsCountsOnlyIfEveryTriggerHasOne(t *testing.T) {
	assert.True(t, Parse("ci.yml", []byte("on: {push: {branches: [main]}, pull_request: {paths: [a]}}")).DependsOnPaths(review))
	assert.False(t, Parse("ci.yml", []byte("on: {push: {}, pull_request: {paths: [a]}}")).DependsOnPaths(review))
}

func TestChecksAreTracedToTheirJobs(t *testing.T) {
	w := Parse("ci.yml", []byte("name: CI\njobs:\n  test: {}\n  style:\n    name: Lint\n  e2e:\n    name: Run on ${{ matrix.os }}\n  any:\n    name: ${{ matrix.name }}"))
	require.NoError(t, w.Err)
	for check, want := range map[string]bool{
		"test": true, "test (1.26, linux)": true, "test / unit": true, "CI / test (pull_request)": true, "Lint": true, "Run on linux": true,
		"tests": false, "style": false, "Other / test (push)": false,
	} {
		assert.Equal(t, want, w.Reports(check), check)
	}
}

func TestAnyCheckMayComeFromAJobWithAComputedName(t *testing.T) {
	computed, fixed := Parse("a.yml", []byte("jobs: {a: {name: '${{ matrix.os }}'}}")), Parse("a.yml", []byte("jobs: {a: {}}"))
	assert.True(t, computed.HasReported([]string{"linux"}))
	assert.False(t, computed.HasReported(nil))
	assert.False(t, fixed.HasReported([]string{"linux"}))
}
