package jobs

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/clock"
	"landfall/internal/config"
	"landfall/internal/proc"
	"landfall/lanes/fleet"
	"landfall/lanes/forgesync"
	"landfall/lanes/lanestest"
	"landfall/lanes/ledger"
	"landfall/lanes/machine"
	"landfall/lanes/refstore"
	"landfall/projections"
	"landfall/projections/logtest"
)

func TestMain(m *testing.M) { lanestest.Main(m) }

type files = lanestest.Files

// secret is a value that every fixture's masker hides.
const secret = "hunter2-hunter2-hunter2"

// newRepo returns a repository that many fixtures can share, since each has a base branch of its own.
func newRepo(t *testing.T) *lanestest.Repo {
	return lanestest.NewRepo(t, files{
		config.FileName: "# first\n", "src/lib.go": "package lib\n", "src/shared.txt": "first\n", "tests/old_test.sh": "old\n",
	})
}

// A fixture runs jobs on a real repository, with scripted trials. Its log is in
// memory, but every event is checked and folded by the same code as in a real one.
type fixture struct {
	t      *testing.T
	repo   *lanestest.Repo
	runner *Runner
	env    *environment
	trials *scriptedTrials
	// first is the commit at which the base branch began.
	first events.SHA

	// ledger holds the state. Its lock also guards log while a job runs.
	ledger *ledger.Ledger
	log    []events.Event
	now    time.Time
	// beforeAppend, if set, is given each event of a job. If it returns an error, the append fails with that.
	beforeAppend func(events.Event) error
}

// fixtures counts the fixtures, to give each its own refs.
var fixtures atomic.Int32

// newFixture returns a fixture whose log has a policy with these settings, and has observed a base with these further files.
func newFixture(t *testing.T, repo *lanestest.Repo, more files, settings ...string) *fixture {
	id := fmt.Sprintf("%04d", fixtures.Add(1))
	file, err := config.Parse([]byte(lanestest.Config(slices.Concat(settings, []string{"base = 'base-" + id + "'", "gate.command = 'make test'"})...)))
	require.NoError(t, err)
	f := &fixture{t: t, repo: repo, ledger: ledger.Detached(projections.New()), now: logtest.Start, first: repo.CommitOn(repo.First, more)}
	f.trials = &scriptedTrials{fixture: f, names: map[events.Digest]events.TestReport{}}

	offline := fleet.WithoutLog(repo.Repo, file, clock.Clock{})
	offline.Ledger, offline.Refs = f.ledger, refstore.New(repo.Repo, f.ledger, false)
	m := &machine.Machine{Policy: &file.Policy, Masker: proc.NewMasker([]string{secret}), Parallel: 2}
	f.runner = NewRunner(offline, m, forgesync.New(offline, m.Policy), "test")
	f.env = f.runner.env
	f.env.observe = f.observe

	f.add(events.New(events.Opened{Format: events.Format, Log: id}))
	f.add(events.New(events.Configured{Policy: file.Policy}))
	f.setBase(f.first)
	f.mustObserve()
	return f
}

// Append is what a job's recorder appends through.
func (f *fixture) Append(_ context.Context, e events.Event) error {
	if f.beforeAppend != nil {
		if err := f.beforeAppend(e); err != nil {
			return err
		}
	}
	return f.tryAdd(e)
}

func (f *fixture) tryAdd(e events.Event) (err error) {
	f.ledger.View(func(s *projections.State) {
		e.Seq, e.Time = s.Head.Seq+1, f.now
		e.Hash = events.DigestOf(fmt.Append(nil, e.Seq))
		if e.Actor == "" {
			e.Actor = events.ActorLandfall
		}
		if err = s.Check(e); err == nil {
			s.Apply(e)
			f.log = append(f.log, e)
		}
	})
	return err
}

// add appends an event that the log must accept.
func (f *fixture) add(e events.Event) {
	f.t.Helper()
	require.NoError(f.t, f.tryAdd(e), "%s", e.Type())
}

// observe stands in for fleet.Observe.
func (f *fixture) observe(ctx context.Context) (changed bool, err error) {
	last, tip := ledger.Read(f.ledger, (*projections.State).LastObserved), f.tip()
	if tip == last.Tip.Commit {
		return false, nil
	}
	seen := events.Observed{Since: last.Seen, Base: lanestest.Must(f.env.tipOf(ctx, tip))}
	if seen.Cards, seen.Removed, err = f.env.board.Changes(ctx, last.Tip.Commit, tip); err != nil {
		return false, err
	}
	return true, f.tryAdd(events.New(seen))
}

func (f *fixture) mustObserve() { lanestest.Must(f.observe(f.t.Context())) }

// tip returns the commit that the base branch is at.
func (f *fixture) tip() events.SHA {
	return lanestest.Must(f.env.refs.Tip(f.t.Context(), f.env.policy.Base))
}

func (f *fixture) setBase(commit events.SHA) {
	require.NoError(f.t, f.repo.SetRefs(f.t.Context(), map[gitexec.Ref]events.SHA{gitexec.Branch(f.env.policy.Base): commit}))
}

// commitOnBase is a person's commit, which the log has yet to observe.
func (f *fixture) commitOnBase(change files) { f.setBase(f.repo.CommitOn(f.tip(), change)) }

// phase returns how far a story has come, or "" if it has no work in progress.
func (f *fixture) phase(id events.StoryID) projections.Phase {
	return ledger.Read(f.ledger, func(s *projections.State) projections.Phase {
		if work := s.Story(id).Work; work != nil {
			return work.Phase
		}
		return ""
	})
}

// decide lets any back-off pass, appends the events that are due, and returns the jobs that may start.
func (f *fixture) decide() []projections.Job {
	f.now = f.now.Add(10 * time.Minute)
	for {
		actions := ledger.Read(f.ledger, func(s *projections.State) projections.Actions { return projections.Decide(s, f.now) })
		if len(actions.Events) == 0 {
			return actions.Jobs
		}
		f.add(actions.Events[0])
	}
}

// start starts the job of a kind that the state calls for, and returns it with the fixture's recorder and trials.
func (f *fixture) start(kind events.JobKind, story events.StoryID) *job {
	f.t.Helper()
	var due []projections.Job
	if kind == events.JobCheckBase { // This does not append the dispatches that are due, so that a test can move the base first.
		due = ledger.Read(f.ledger, func(s *projections.State) []projections.Job { return projections.Decide(s, f.now).Jobs })
	} else {
		due = f.decide()
	}
	i := slices.IndexFunc(due, func(job projections.Job) bool { return job.Kind == kind && job.Story == story })
	require.GreaterOrEqual(f.t, i, 0, "no %s job may start, only %v", kind, due)
	next := due[i]
	f.add(events.Event{Story: next.Story, Wave: next.Wave, Job: next.ID, Data: events.Started{Kind: next.Kind, Lane: next.Lane}})
	j := f.runner.newJob(ledger.Read(f.ledger, func(s *projections.State) projections.RunningJob { return *s.Running[next.ID] }))
	j.recorder, j.trials = fencedRecorder{f, j.running}, f.trials
	return j
}

// end ends a job with an outcome of the test's own.
func (f *fixture) end(j *job, outcome events.Data) {
	f.t.Helper()
	require.NoError(f.t, j.record(f.t.Context(), outcome))
}

// A jobResult is what one job did.
type jobResult struct {
	events []events.Event
	// trials are the names of its trials, sorted, since those of one round run in parallel.
	trials []string
	// err is the error with which it was left open.
	err error
}

// run runs a started job to its end, as Runner.Run does.
func (f *fixture) run(j *job, s script) jobResult {
	ctx, before := f.t.Context(), len(f.log)
	f.trials.load(s)
	results, failure := j.do(ctx)
	err := j.finish(ctx, results, failure)
	return jobResult{events: slices.Clone(f.log[before:]), trials: slices.Sorted(slices.Values(f.trials.ran)), err: err}
}

// checkBase runs a check of the base.
func (f *fixture) checkBase(s script) jobResult { return f.run(f.start(events.JobCheckBase, ""), s) }

// work records a turn that makes one commit for each change on the story's base, and returns its head. If edit is not nil, it may change the receipt.
func (f *fixture) work(id events.StoryID, edit func(*events.Receipt), changes ...files) events.SHA {
	j := f.start(events.JobTurn, id)
	base := ledger.Read(f.ledger, func(s *projections.State) events.SHA { return s.Story(id).Work.Base.Commit })
	receipt := logtest.FinishedAt(f.repo.CommitOn(base, changes...))
	receipt.Base, receipt.Branch, receipt.Filtered = base, j.running.Branch, true
	if edit != nil {
		edit(&receipt)
	}
	f.end(j, receipt)
	return receipt.Head
}

// judge records a verdict on a story's candidate.
func (f *fixture) judge(id events.StoryID, commit events.SHA, verdict events.Judgement) {
	f.end(f.start(events.JobJudge, id), events.Verdict{
		Commit: commit, JudgeAnswer: events.JudgeAnswer{Verdict: verdict}, Turn: events.Turn{Role: events.RoleJudge},
	})
}

// storyID returns the id of the story at an index of a test's list.
func storyID(i int) events.StoryID { return events.StoryID(fmt.Sprint("S-", i+1)) }

// storyFiles returns the files of n ready stories, with these lines of front matter.
func storyFiles(n int, fields ...string) files {
	stories := files{}
	for i := range n {
		stories["stories/"+string(storyID(i))+".md"] = lanestest.Story(fmt.Sprint("Story ", i+1), fields...)
	}
	return stories
}

// union returns the files of all the sets. A later set overrides an earlier one.
func union(sets ...files) files {
	all := files{}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	return all
}

// eventOf returns a job's first T, which must exist.
func eventOf[T events.Data](t *testing.T, r jobResult) (data T) {
	t.Helper()
	var others []string
	for _, e := range r.events {
		if data, ok := e.Data.(T); ok {
			return data
		}
		others = append(others, summary(e))
	}
	require.Failf(t, "an event is missing", "no %s among %q", data.Type(), others)
	return data
}

// assertJob checks a job's trials, given as names separated by spaces, and its events other than the results of those trials.
// Each wanted event is the start of its summary.
func assertJob(t *testing.T, r jobResult, trials string, want ...string) {
	t.Helper()
	require.NoError(t, r.err)
	var got []string
	for _, e := range r.events {
		if result, ok := e.Data.(events.GateResult); ok && !result.Reused {
			continue
		}
		line := summary(e)
		if i := len(got); i < len(want) && strings.HasPrefix(line, want[i]) {
			line = want[i]
		}
		got = append(got, line)
	}
	assert.Equal(t, want, got, "events")
	assert.Equal(t, slices.Sorted(slices.Values(strings.Fields(trials))), r.trials, "trials")
}

// summary returns an event's type, followed by what the tables say about it.
func summary(e events.Event) string {
	var detail string
	switch d := e.Data.(type) {
	case events.Handoff:
		detail = string(d.Ground)
	case events.Refusal:
		detail = strings.Join(d.Defects, "; ")
	case events.Interrupted:
		detail = d.Reason
	case events.Failure:
		detail = fmt.Sprintf("%s: %s", d.Kind, d.Message)
	case events.Contest:
		detail = fmt.Sprintf("%s in %v, rewritten=%t", e.Story, d.Paths, d.Rewritten)
	case events.GateResult:
		detail = "reused for " + string(d.Purpose)
	case events.BaseChecked:
		detail = fmt.Sprintf("green=%t cause=%q %s", d.Green, d.Cause, d.Excerpt)
	case events.TrainBuilt:
		for _, car := range d.Cars {
			detail += string(car.Story) + " "
		}
		detail = "[" + strings.TrimSpace(detail) + "]"
	case events.TrainGated:
		detail = fmt.Sprintf("%d green, none blamed", d.Green)
		if d.Hold != nil {
			detail = fmt.Sprintf("%d green, %s held for %v", d.Green, d.Hold.Story, d.Hold.Accounted)
		}
		if d.Blame != nil {
			detail = fmt.Sprintf("%d green, %s blamed, race=%t: %s", d.Green, d.Blame.Story, d.Blame.Race, d.Blame.Excerpt)
		}
	case events.TrainReturned:
		detail = d.Reason
	case events.SwapLost:
		detail = fmt.Sprintf("moved=%t fault=%t: %s", d.Moved, d.Fault != nil, d.Reason)
	}
	return strings.TrimSuffix(string(e.Type())+": "+detail, ": ")
}
