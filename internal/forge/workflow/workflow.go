// Package workflow reads the workflow files of GitHub Actions and Gitea Actions, to tell which of them run for a pull
// request and which checks they report. It only takes bytes.
package workflow

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"
	"github.com/goccy/go-yaml"
)

// A Workflow is one workflow file.
type Workflow struct {
	Path string
	// Err is set if the file could not be read. Such a workflow is taken to run for every pull request.
	Err error

	file file
}

type file struct {
	Name string   `yaml:"name"`
	On   triggers `yaml:"on"`
	Jobs map[string]struct {
		Name string `yaml:"name"`
	} `yaml:"jobs"`
}

// Parse reads the workflow at a path.
func Parse(path string, text []byte) Workflow {
	w := Workflow{Path: path}
	if err := yaml.Unmarshal(text, &w.file); err != nil {
		w.Err = errors.Newf("%s", yaml.FormatError(err, false, false))
	}
	return w
}

// A Pull is a pull request that is about to be opened, from a branch that has just been pushed.
type Pull struct {
	Head, Base string
	// Paths are the files that it changes. If it is nil, filters on paths are taken to match.
	Paths []string
}

// RunsFor reports whether the workflow runs on the head commit of a pull request.
func (w Workflow) RunsFor(pull Pull) bool { return w.Err != nil || len(w.triggersFor(pull)) > 0 }

// DependsOnPaths reports whether the workflow runs for a pull request only if that changes certain files.
func (w Workflow) DependsOnPaths(pull Pull) bool {
	matching := w.triggersFor(Pull{Head: pull.Head, Base: pull.Base})
	return len(matching) > 0 && !slices.ContainsFunc(matching, func(t trigger) bool { return t.Paths == nil && t.PathsIgnore == nil })
}

func (w Workflow) triggersFor(pull Pull) (matching []trigger) {
	for event, t := range w.file.On {
		if t.fires(event, pull) {
			matching = append(matching, t)
		}
	}
	return matching
}

// HasReported reports whether any of the checks may come from the workflow. If the names of its jobs are not known, any may.
func (w Workflow) HasReported(checks []string) bool {
	unknown := len(w.file.Jobs) == 0
	for _, job := range w.file.Jobs {
		unknown = unknown || strings.HasPrefix(job.Name, "${{")
	}
	return unknown && len(checks) > 0 || slices.ContainsFunc(checks, w.Reports)
}

// Reports reports whether a check of that name comes from one of the workflow's jobs. GitHub names a check after its
// job, and adds the values of a matrix or the job of a reusable workflow. Gitea names it "WORKFLOW / JOB (EVENT)".
func (w Workflow) Reports(check string) bool {
	prefix := regexp.QuoteMeta(cmp.Or(w.file.Name, path.Base(w.Path)) + " / ")
	for id, job := range w.file.Jobs {
		name := cmp.Or(job.Name, id)
		fixed, _, computed := strings.Cut(name, "${{")
		rest := `( \(.*| / .*)?`
		if computed {
			rest = ".*"
		}
		if matched, _ := regexp.MatchString(`^(`+prefix+`)?`+regexp.QuoteMeta(fixed)+rest+`$`, check); matched && fixed != "" {
			return true
		}
	}
	return false
}

// Paths returns the path of each workflow.
func Paths(workflows []Workflow) (paths []string) {
	for _, w := range workflows {
		paths = append(paths, w.Path)
	}
	return paths
}
