package jobs

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"landfall/events"
	"landfall/events/log"
	"landfall/lanes/lanestest"
	"landfall/lanes/machine"
	"landfall/projections/evidence"
)

// The results that a trial can be given.
var (
	green       = events.CommandRun{Result: events.Green, WallMS: 1}
	red         = events.CommandRun{Result: events.Red, Exit: 1}
	unbuilt     = events.CommandRun{Result: events.Red, Exit: 1, Unbuilt: true}
	notFound    = events.CommandRun{Result: events.Red, Exit: 127}
	hang        = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseTimeout}
	crash       = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseCrash}
	killed      = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseKilled}
	setupFails  = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseSetup}
	gateMissing = events.CommandRun{Result: events.CouldNotRun, Cause: events.CauseMissing, Exit: 127}
	// oldTestFails needs a tree whose runner names its tests.
	oldTestFails = events.CommandRun{Result: events.Red, Exit: 1, Tests: &events.TestCounts{Failed: 1}}
	// alternating never gives the same result twice in a row, for longer than any job asks.
	alternating = slices.Repeat([]events.CommandRun{red, green}, 8)
)

// Files that decide the result of a trial for which a script has none.
var (
	// broken turns a tree red.
	broken = files{"src/broken": "x"}
	// left and right each pass, and turn a tree red together.
	left, right = files{"src/left": "x"}, files{"src/right": "x"}
)

// runnerFile makes a tree's trials name their tests.
const runnerFile = "runner"

var withRunner = files{runnerFile: "x"}

// hiding returns the file that keeps a test from running.
func hiding(test string) files { return files{"src/hides-" + path.Base(test): "x"} }

// A script gives the results of the trials with a name, in order. The last result repeats.
//
// A trial's name is its purpose, with these additions:
//
//	done@base, done@tip, base@tip   it runs at the first commit of the base, or at a later one
//	candidate/validate              it runs gate.validate
//	base/no-hooks                   it runs without the runners' hooks
//	train(1,2)                      its tree has the work of S-1 and S-2, as newTrain makes that
//
// A trial that is not in the script is green, unless its tree has broken, or left and right. Tests on the base are red.
type script map[string][]events.CommandRun

// scriptedTrials is a trialRunner that runs no command.
type scriptedTrials struct {
	fixture *fixture

	mu     sync.Mutex
	script script
	// ran holds the names of the trials since the script was loaded, and asked the trials themselves.
	ran   []string
	asked []machine.Trial
	// names holds the reports so far.
	names map[events.Digest]events.TestReport
}

func (s *scriptedTrials) load(next script) { s.script, s.ran, s.asked = maps.Clone(next), nil, nil }

func (s *scriptedTrials) RunTrial(ctx context.Context, t machine.Trial) (machine.TrialResult, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// As on a real machine, a trial that has started is not lost because another of its round has ended the job.
	ctx, env := context.WithoutCancel(ctx), s.fixture.env
	tip := lanestest.Must(env.tipOf(ctx, cmp.Or(t.Tree, t.Commit)))
	tree := s.fixture.repo.FilesAt(cmp.Or(t.Tree, t.Commit))
	name := s.name(t, tree)
	s.ran, s.asked = append(s.ran, name), append(s.asked, t)

	run := green
	switch results := s.script[name]; {
	case len(results) > 0:
		run, s.script[name] = results[0], results[min(1, len(results)-1):]
	case t.Purpose == events.ForTestsOnBase, contains(tree, broken), contains(tree, left) && contains(tree, right):
		run = red
	}
	var report events.TestReport
	if tree[runnerFile] != "" && !t.NoHooks && t.Purpose != events.ForDone {
		if report = reportOf(tree, t, run); report.Counts().Failed > 0 && t.Purpose != events.ForTestsOnBase {
			run.Result = events.Red
		}
		run.Tests = new(report.Counts())
		run.Tests.Names = events.DigestOf(machine.EncodeNames(report))
		s.names[run.Tests.Names] = report
	}
	run.Selection, run.NoHooks = t.Select, t.NoHooks
	run.Purpose, run.Command, run.Commit, run.Tree = t.Purpose, cmp.Or(t.Command, env.policy.Gate.Command), t.Commit, tip.Tree
	if t.IsGate() {
		run.Key = env.policy.KeyFor(t.Purpose, tip.Tree)
	}
	if run.Result != events.Green {
		run.Excerpt = "output of " + name
	}
	return machine.TrialResult{Run: evidence.Run{CommandRun: run, Report: report}}, nil
}

// reportOf returns one result for each selected test file of a tree. A test that the base lacks fails there, unless the run is green.
func reportOf(tree files, t machine.Trial, run events.CommandRun) events.TestReport {
	report := events.TestReport{Runners: []events.Runner{events.RunnerPytest}}
	for _, file := range slices.Sorted(maps.Keys(tree)) {
		if !strings.HasPrefix(file, "tests/") || len(t.Select) > 0 && !slices.Contains(t.Select, file) || contains(tree, hiding(file)) {
			continue
		}
		result := events.TestResult{Test: events.Test{Suite: file, File: file, Name: "test"}, Outcome: events.TestPassed}
		isNew := t.Purpose == events.ForTestsOnBase && tree[file] == newTest["tests/new_test.sh"]
		if isNew && run.Result != events.Green || contains(tree, breaking(file)) || file == oldTest && run.Tests != nil {
			result.Outcome, result.Output = events.TestFailed, "output of "+file
		}
		report.Results = append(report.Results, result)
	}
	return report
}

// RunMutants kills every mutant if the set-up runs for each or there is no set-up, and otherwise none.
func (s *scriptedTrials) RunMutants(_ context.Context, _ machine.Trial, plan events.Mutation) (events.Mutation, error) {
	s.ran = append(s.ran, "mutants")
	mutants := slices.Clone(plan.Mutants)
	for i := range mutants {
		if mutants[i].Result = events.MutantSurvived; plan.SetUpEach || s.fixture.env.policy.Gate.Setup == "" {
			mutants[i].Result = events.MutantKilled
		}
	}
	plan.Mutants = mutants
	return plan, nil
}

func (s *scriptedTrials) Names(_ context.Context, blob events.Digest) (events.TestReport, error) {
	report, stored := s.names[blob]
	if !stored && blob != "" {
		return report, log.ErrNoBlob
	}
	return report, nil
}

func (s *scriptedTrials) name(t machine.Trial, tree files) string {
	f, name := s.fixture, string(t.Purpose)
	switch {
	case t.NoHooks && t.Purpose == events.ForBase:
		return name + "/no-hooks"
	case t.Purpose == events.ForDone && t.Commit == f.first:
		return name + "@base"
	case (t.Purpose == events.ForDone || t.Purpose == events.ForBase) && t.Commit != f.first && t.Commit == f.tip():
		return name + "@tip"
	case t.Purpose == events.ForCandidate && !t.IsGate():
		return name + "/validate"
	}
	var stories []string
	for _, path := range slices.Sorted(maps.Keys(tree)) {
		if number, ok := strings.CutPrefix(path, workPrefix); ok {
			stories = append(stories, number)
		}
	}
	if len(stories) == 0 {
		return name
	}
	return name + "(" + strings.Join(stories, ",") + ")"
}

func contains(tree, wanted files) bool {
	for path := range wanted {
		if tree[path] == "" {
			return false
		}
	}
	return true
}
