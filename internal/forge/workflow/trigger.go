package workflow

import (
	"regexp"
	"slices"
	"strings"
)

// triggers is a workflow's "on": one event, a list of events, or a map from events to their filters.
type triggers map[string]trigger

// The events that a new pull request causes.
const (
	push              = "push"
	pullRequest       = "pull_request"
	pullRequestTarget = "pull_request_target"
)

// UnmarshalYAML implements yaml.InterfaceUnmarshaler.
func (t *triggers) UnmarshalYAML(unmarshal func(any) error) error {
	*t = triggers{}
	var events stringList
	if unmarshal(&events) == nil {
		for _, event := range events {
			(*t)[event] = trigger{}
		}
		return nil
	}
	// Other events have filters of other shapes, such as the list of a schedule.
	var filters struct {
		Push              trigger `yaml:"push"`
		PullRequest       trigger `yaml:"pull_request"`
		PullRequestTarget trigger `yaml:"pull_request_target"`
	}
	var present map[string]any
	if err := unmarshal(&present); err != nil {
		return err
	}
	err := unmarshal(&filters)
	for event, filter := range (triggers{push: filters.Push, pullRequest: filters.PullRequest, pullRequestTarget: filters.PullRequestTarget}) {
		if _, listed := present[event]; listed {
			(*t)[event] = filter
		}
	}
	return err
}

// A stringList is a list of strings that may be written as a single one.
type stringList []string

// UnmarshalYAML implements yaml.InterfaceUnmarshaler.
func (l *stringList) UnmarshalYAML(unmarshal func(any) error) error {
	var one string
	if unmarshal(&one) == nil {
		*l = stringList{one}
		return nil
	}
	return unmarshal((*[]string)(l))
}

// A trigger holds the filters of one event.
type trigger struct {
	Types          stringList `yaml:"types"`
	Branches       stringList `yaml:"branches"`
	BranchesIgnore stringList `yaml:"branches-ignore"`
	Tags           stringList `yaml:"tags"`
	TagsIgnore     stringList `yaml:"tags-ignore"`
	Paths          stringList `yaml:"paths"`
	PathsIgnore    stringList `yaml:"paths-ignore"`
}

// fires reports whether a new pull request passes the filters of an event.
func (t trigger) fires(event string, pull Pull) bool {
	if pull.Paths != nil && !slices.ContainsFunc(pull.Paths, newFilter(t.Paths, t.PathsIgnore)) {
		return false
	}
	branchPasses := newFilter(t.Branches, t.BranchesIgnore)
	switch event {
	case push:
		onlyTags := t.Branches == nil && t.BranchesIgnore == nil && (t.Tags != nil || t.TagsIgnore != nil)
		return !onlyTags && branchPasses(pull.Head)
	case pullRequest, pullRequestTarget:
		return (t.Types == nil || slices.Contains(t.Types, "opened")) && branchPasses(pull.Base)
	default:
		return false
	}
}

// newFilter returns the test for a name that is included and not ignored. With no list to include, every name is.
func newFilter(include, ignore []string) func(name string) bool {
	included, ignored := newMatcher(include), newMatcher(ignore)
	return func(name string) bool { return (include == nil || included(name)) && !ignored(name) }
}

// newMatcher returns the test for a list of patterns. The last that matches decides, and one that starts with ! excludes.
func newMatcher(patterns []string) func(name string) bool {
	compiled := make([]*regexp.Regexp, len(patterns))
	for i, pattern := range patterns {
		compiled[i], _ = regexp.Compile(toRegexp(strings.TrimPrefix(pattern, "!"))) // One that is malformed matches nothing.
	}
	return func(name string) bool {
		for i, pattern := range slices.Backward(compiled) {
			if pattern != nil && pattern.MatchString(name) {
				return !strings.HasPrefix(patterns[i], "!")
			}
		}
		return false
	}
}

var patternToken = regexp.MustCompile(`(?s)\*\*/?|\\.|\[[^]]+\]|.`)

// toRegexp translates a filter pattern. These are not globs: ? and + repeat the character before them.
func toRegexp(pattern string) string {
	return "^" + patternToken.ReplaceAllStringFunc(pattern, func(token string) string {
		switch {
		case token == "**/":
			return "(.*/)?"
		case token == "**":
			return ".*"
		case token == "*":
			return "[^/]*"
		case token == "?", token == "+", len(token) > 1 && token[0] == '[':
			return token
		default:
			return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
		}
	}) + "$"
}
