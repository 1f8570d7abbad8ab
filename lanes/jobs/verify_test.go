package jobs

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/lanestest"
	"landfall/projections"
	"landfall/projections/evidence"
)

// The changes that candidates are made of.
var (
	code       = files{"src/feature.go": "feature\n"}
	stub       = files{"src/feature.go": "stub\n"}
	newTest    = files{"tests/new_test.sh": "new\n"}
	editedTest = files{"tests/old_test.sh": "edited\n"}
	// Changes to the base after the story was dispatched.
	unrelated = files{"src/other.go": "other\n"}
	newConfig = files{config.FileName: "# second\n"}
)

// Settings of the policy.
const (
	withBuild    = "gate.build = 'make build'"
	withValidate = "gate.validate = 'make some'"
	withLint     = "done = [{command = 'make lint'}]"
)

// A verifyCase is a story whose base has passed the gate, one turn, and what the verification of that turn does.
type verifyCase struct {
	settings []string
	// base holds further files of the base.
	base files
	// story holds lines of the story's front matter.
	story []string
	// commits are the turn's. By default there is one, with code and a new test.
	commits []files
	receipt func(*events.Receipt)
	// tip is committed on the base after the turn.
	tip files
	// beforeDispatch and beforeVerify prepare anything else.
	beforeDispatch func(f *fixture)
	beforeVerify   func(f *fixture, candidate events.SHA)
	script         script

	// trials and want are as in assertJob.
	trials string
	want   []string
	check  func(t *testing.T, f *fixture, r jobResult)
}

func (c verifyCase) run(t *testing.T, repo *lanestest.Repo) (*fixture, jobResult) {
	f := newFixture(t, repo, union(storyFiles(1, c.story...), c.base), c.settings...)
	f.checkBase(nil)
	if c.beforeDispatch != nil {
		c.beforeDispatch(f)
	}
	if c.commits == nil {
		c.commits = []files{union(code, newTest)}
	}
	candidate := f.work("S-1", c.receipt, c.commits...)
	if c.tip != nil {
		f.commitOnBase(c.tip)
		f.mustObserve()
	}
	if c.beforeVerify != nil {
		c.beforeVerify(f, candidate)
	}
	return f, f.run(f.start(events.JobVerify, "S-1"), c.script)
}

func runVerifyCases(t *testing.T, cases map[string]verifyCase) {
	t.Parallel()
	repo := newRepo(t)
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f, r := c.run(t, repo)
			assertJob(t, r, c.trials, c.want...)
			if c.check != nil {
				c.check(t, f, r)
			}
		})
	}
}

// wantCaveats returns a check that the handoff has exactly the caveats that start so.
func wantCaveats(starts ...string) func(*testing.T, *fixture, jobResult) {
	return func(t *testing.T, _ *fixture, r jobResult) {
		caveats := eventOf[events.Handoff](t, r).Caveats
		require.Len(t, caveats, len(starts))
		for i, start := range starts {
			assert.True(t, strings.HasPrefix(caveats[i], start), "caveat %q", caveats[i])
		}
	}
}

// noRunner starts the caveat of a handoff that has only exit codes.
const noRunner = "no test runner reported"

// pointsOf returns what a handoff shows, as one text.
func pointsOf(h events.Handoff) string {
	var lines []string
	for _, point := range evidence.Points(h) {
		lines = append(lines, point.Text, point.Detail)
	}
	return strings.Join(lines, "\n")
}

// recordFlake makes the gate count as recently flaky.
func recordFlake(f *fixture) { f.add(events.New(events.Flake{Commit: "other", Tree: "other"})) }

func TestVerifyAcceptsOnEachGround(t *testing.T) {
	runVerifyCases(t, map[string]verifyCase{
		"a new test fails on the base": {
			settings: []string{withBuild},
			trials:   "candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, f *fixture, r jobResult) {
				h := eventOf[events.Handoff](t, r)
				assert.Equal(t, f.first, h.Base)
				assert.Equal(t, []string{"src/feature.go", "tests/new_test.sh"}, h.Writes)
				assert.Equal(t, []string{"tests/new_test.sh"}, h.Tests)
				assert.Empty(t, slices.Concat(h.Protected, h.ChangedTests))
				assert.Len(t, h.Runs, 3)
				assert.Len(t, r.events, 1, "a candidate's runs are only in its handoff")
				assert.False(t, f.trials.asked[0].Priority)
				assert.Equal(t, projections.PhaseJudge, f.phase("S-1"))
			},
		},
		"gate.validate runs in place of the gate": {
			settings: []string{withValidate},
			trials:   "candidate/validate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"new tests do not build on the base, and garbling them fails the candidate": {
			settings: []string{withBuild},
			script:   script{"tests-on-base": {unbuilt}, "garbled-candidate": {red}},
			trials:   "candidate tests-on-base build garbled-candidate", want: []string{"handoff: no-base-opinion"},
		},
		"the base never runs the new tests, and the candidate does": {
			script: script{"tests-on-base": {green}, "garbled-candidate": {red}},
			trials: "candidate tests-on-base garbled-on-base garbled-candidate", want: []string{"handoff: no-base-opinion"},
			check: wantCaveats(noRunner),
		},
		"a label waives the test": {
			story: []string{"labels: [refactor]"}, commits: []files{code},
			trials: "candidate", want: []string{"handoff: gate-only"},
		},
		"only untested files change": {
			commits: []files{{"README.md": "words\n"}},
			trials:  "candidate", want: []string{"handoff: gate-only"},
		},
		"only tests are added": {
			commits: []files{newTest},
			trials:  "candidate", want: []string{"handoff: gate-only"},
		},
		"a story that fixes the base needs no test, and no green base": {
			story: []string{"labels: [fixes-base]"}, commits: []files{{"src/broken": ""}},
			beforeDispatch: func(f *fixture) {
				f.commitOnBase(broken)
				f.mustObserve()
				f.checkBase(nil)
			},
			trials: "candidate", want: []string{"handoff: gate-only"},
		},
		"a tip that has moved costs no trial": {
			tip:    unrelated,
			trials: "candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
	})
}

func TestVerifyTellsTheJudgeAndThePersonWhatToLookAt(t *testing.T) {
	runVerifyCases(t, map[string]verifyCase{
		"gate.build is not set": {
			trials: "candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
			check: wantCaveats("gate.build is not set", noRunner),
		},
		"gate.build fails on the base itself": {
			settings: []string{withBuild},
			script:   script{"tests-on-base": {unbuilt}, "build": {red}},
			trials:   "candidate tests-on-base tests-on-base build", want: []string{"handoff: failing-first"},
			check: wantCaveats("gate.build fails even on the base", noRunner),
		},
		"a changed test also passes as it was": {
			settings: []string{withBuild}, commits: []files{union(code, editedTest)},
			trials: "candidate tests-on-base tests-on-base old-tests", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, _ *fixture, r jobResult) {
				h := eventOf[events.Handoff](t, r)
				assert.Equal(t, []string{"tests/old_test.sh"}, h.ChangedTests)
				assert.Contains(t, pointsOf(h), "it changes existing tests, which still pass as they were")
			},
		},
		"a deleted test fails against the change": {
			story: []string{"labels: [refactor]"}, commits: []files{union(code, files{"tests/old_test.sh": ""})},
			script: script{"old-tests": {red}},
			trials: "candidate old-tests", want: []string{"handoff: gate-only"},
			check: func(t *testing.T, _ *fixture, r jobResult) {
				assert.Contains(t, pointsOf(eventOf[events.Handoff](t, r)), "the old tests FAIL with it\noutput of old-tests")
			},
		},
		"the worker resolved a conflict by dropping its change": {
			settings: []string{withBuild},
			receipt:  func(r *events.Receipt) { r.Conflicts = []string{".", "src/feature.go", "src/shared.txt"} },
			trials:   "candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
			check: wantCaveats(noRunner, "its change to src/shared.txt conflicted"),
		},
		"a person waived the test": {
			commits: []files{code},
			receipt: func(r *events.Receipt) { r.Answer.Untestable = "it only logs" },
			beforeVerify: func(f *fixture, candidate events.SHA) {
				f.add(events.Event{Story: "S-1", Actor: "Operator", Data: events.Approval{Gate: events.UnverifiableApproval, Target: events.Target(candidate)}})
			},
			trials: "candidate", want: []string{"handoff: gate-only"},
			check: wantCaveats(noRunner, "the worker found that no test could fail"),
		},
		"protected files change": {
			settings: []string{"gate.protected = ['deploy/**']"}, commits: []files{union(code, newTest, newConfig, files{"deploy/run": "x"})},
			trials: "candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, _ *fixture, r jobResult) {
				assert.Equal(t, []string{"deploy/run", config.FileName}, eventOf[events.Handoff](t, r).Protected)
			},
		},
	})
}

func TestVerifyRefusesWithoutRunningAnything(t *testing.T) {
	runVerifyCases(t, map[string]verifyCase{
		"no change": {
			commits: []files{code, {"src/feature.go": ""}},
			want:    []string{"refusal: no commit changes anything: the story needs"},
		},
		"no test": {
			commits: []files{code},
			want:    []string{"refusal: the change has no test"},
			check: func(t *testing.T, f *fixture, _ jobResult) {
				assert.Equal(t, projections.PhaseTurn, f.phase("S-1"))
			},
		},
		"a deleted test is no test": {
			commits: []files{union(code, files{"tests/old_test.sh": ""})},
			want:    []string{"refusal: the change has no test"},
		},
		"a secret was committed": {
			receipt: func(r *events.Receipt) { r.Leaks = []string{"the value of KEY in .env"} },
			want:    []string{"refusal: the work commits secrets: the value of KEY in .env"},
		},
		"the turn was left unfinished": {
			receipt: func(r *events.Receipt) { r.Defects = []string{"in the middle of a rebase"} },
			want:    []string{"refusal: in the middle of a rebase"},
		},
		"the work has left its base": {
			beforeDispatch: func(f *fixture) {
				f.commitOnBase(unrelated)
				f.mustObserve()
				f.checkBase(nil)
			},
			beforeVerify: func(f *fixture, _ events.SHA) {
				f.end(f.start(events.JobVerify, "S-1"), events.Refusal{})
				f.work("S-1", func(r *events.Receipt) { r.Head = f.repo.CommitOn(f.first, union(code, newTest)) })
			},
			want: []string{"refusal: the work does not descend from its base"},
		},
		"nothing has changed since the judge rejected it": {
			beforeVerify: func(f *fixture, candidate events.SHA) {
				f.end(f.start(events.JobVerify, "S-1"), events.Handoff{Commit: candidate})
				f.judge("S-1", candidate, events.Reject)
				f.work("S-1", func(r *events.Receipt) { r.Head, r.Changed = candidate, false })
			},
			want: []string{"refusal: no commit changes anything since this work was rejected"},
		},
		"conflict markers are left in": {
			commits: []files{union(newTest, files{"src/shared.txt": "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"})},
			receipt: func(r *events.Receipt) { r.Conflicts = []string{"src/shared.txt"} },
			want:    []string{"refusal: src/shared.txt still has conflict markers"},
		},
		"the definition of done asks for a changelog": {
			settings: []string{"done = [{changed = 'CHANGELOG.md'}]"},
			want:     []string{"refusal: the definition of done needs a change to a file that matches CHANGELOG.md"},
		},
	})
}

func TestVerifyRefusesTestsThatProveNothing(t *testing.T) {
	runVerifyCases(t, map[string]verifyCase{
		"a new test passes on the base": {
			script: script{"tests-on-base": {green}, "garbled-on-base": {red}},
			trials: "candidate tests-on-base garbled-on-base", want: []string{"refusal: the tests (tests/new_test.sh) pass without the change"},
			check: func(t *testing.T, _ *fixture, r jobResult) { assert.Len(t, eventOf[events.Refusal](t, r).Runs, 3) },
		},
		"a changed test passes on the base": {
			commits: []files{union(code, editedTest)},
			script:  script{"tests-on-base": {green}},
			trials:  "candidate tests-on-base old-tests", want: []string{"refusal: the tests (tests/old_test.sh) pass without the change"},
		},
		"nothing runs the new test": {
			script: script{"tests-on-base": {green}},
			trials: "candidate tests-on-base garbled-on-base garbled-candidate", want: []string{"refusal: the tests (tests/new_test.sh) are never run"},
		},
		"the tests hang twice on the base": {
			script: script{"tests-on-base": {hang}},
			trials: "candidate tests-on-base tests-on-base", want: []string{"refusal: without the change, the tests (tests/new_test.sh) end in a timeout"},
		},
		"a red on the base that does not repeat": {
			script: script{"tests-on-base": {red, green}},
			trials: "candidate tests-on-base tests-on-base", want: []string{"refusal: the tests (tests/new_test.sh) fail without the change on one run"},
		},
	})
}

func TestVerifyBlamesTheWorkOnlyForAFailureThatRepeatsWhileTheBasePasses(t *testing.T) {
	runVerifyCases(t, map[string]verifyCase{
		"the gate fails": {
			script: script{"candidate": {red}},
			trials: "candidate candidate base tests-on-base", want: []string{"refusal: `make test` fails with your change\noutput of candidate"},
		},
		"the gate hangs": {
			script: script{"candidate": {hang}},
			trials: "candidate candidate base tests-on-base", want: []string{"refusal: `make test` ends in a timeout with your change"},
		},
		"the set-up fails": {
			script: script{"candidate": {setupFails}},
			trials: "candidate candidate base tests-on-base", want: []string{"refusal: the project's set-up fails with your change"},
		},
		"after a flake, it must fail four times": {
			beforeDispatch: recordFlake,
			script:         script{"candidate": {red}},
			trials:         "candidate candidate candidate candidate base tests-on-base", want: []string{"refusal: `make test` fails"},
		},
		"one failure is outweighed by two passes": {
			script: script{"candidate": {red, green}},
			trials: "candidate candidate candidate base tests-on-base tests-on-base", want: []string{"flake", "handoff: failing-first"},
		},
		"a tree that failed in an earlier attempt must pass twice": {
			beforeVerify: func(f *fixture, _ events.SHA) {
				f.run(f.start(events.JobVerify, "S-1"), script{"candidate": {red}})
				f.work("S-1", nil, union(code, newTest))
			},
			trials: "candidate candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"results that never agree are a fault": {
			script: script{"candidate": alternating},
			trials: strings.Repeat("candidate ", 6) + "base tests-on-base", want: []string{"flake", "failure: flake"},
		},
		"tests that crash once on the base are run again": {
			script: script{"tests-on-base": {crash, red}},
			trials: "candidate tests-on-base tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
			check: func(t *testing.T, _ *fixture, r jobResult) { assert.Len(t, eventOf[events.Handoff](t, r).Runs, 4) },
		},
		"a command that was killed from outside is a fault": {
			story:  []string{"labels: [refactor]"},
			script: script{"candidate": {killed}},
			trials: "candidate", want: []string{"failure: gate-could-not-run: `make test` could not run (killed)"},
			check: func(t *testing.T, f *fixture, r jobResult) {
				assert.IsType(t, events.GateResult{}, r.events[0].Data)
				assert.Equal(t, projections.PhaseVerify, f.phase("S-1"))
			},
		},
		"gate.validate lacks a program, and the gate passes": {
			settings: []string{withValidate},
			script:   script{"candidate/validate": {notFound}},
			trials:   "candidate/validate candidate/validate base candidate tests-on-base",
			want:     []string{"failure: missing-binary: `make some` needs a program that cannot be run here"},
		},
		"gate.validate lacks a program, and the gate fails too": {
			settings: []string{withValidate},
			script:   script{"candidate/validate": {notFound}, "candidate": {red}},
			trials:   "candidate/validate candidate/validate base candidate tests-on-base", want: []string{"refusal: `make some` fails"},
		},
		"the gate lacks a program only with the change": {
			script: script{"candidate": {notFound}},
			trials: "candidate candidate base tests-on-base", want: []string{"refusal: `make test` fails"},
		},
		"the base now fails too, so the story waits": {
			script: script{"candidate": {red}, "base": {red}},
			trials: "candidate candidate candidate base base tests-on-base", want: []string{"interrupted: the base is not green by itself"},
		},
		"the base and its new tip both fail": {
			tip:    unrelated,
			script: script{"candidate": {red}, "base": {red}, "base@tip": {red}},
			trials: "candidate candidate candidate base base base@tip base@tip tests-on-base", want: []string{"interrupted: the base is not green by itself"},
		},
	})
}

func TestVerifyRunsTheDefinitionOfDone(t *testing.T) {
	lint := []string{withLint}
	runVerifyCases(t, map[string]verifyCase{
		"it is met": {
			settings: lint,
			trials:   "candidate done tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"it is not met": {
			settings: lint, script: script{"done": {red}},
			trials: "candidate done done base done@base tests-on-base",
			want:   []string{"refusal: the definition of done is not met: `make lint` fails with your change"},
			check: func(t *testing.T, _ *fixture, r jobResult) {
				assert.NotContains(t, eventOf[events.Refusal](t, r).Defects[0], "base too")
			},
		},
		"the base and its tip do not meet it either": {
			settings: lint, tip: unrelated, script: script{"done": {red}, "done@base": {red}, "done@tip": {red}},
			trials: "candidate done done base done@base done@tip tests-on-base",
			want:   []string{"refusal: the definition of done is not met: `make lint` fails with your change\noutput of done\nIt fails on the base too."},
		},
		"the tip has been fixed since": {
			settings: lint, tip: unrelated, script: script{"done": {red}, "done@base": {red}},
			trials: "candidate done done base done@base done@tip tests-on-base", want: []string{"replayed"},
		},
		"its program is missing on the base too": {
			settings: lint, script: script{"done": {notFound}, "done@base": {notFound}},
			trials: "candidate done done base done@base tests-on-base", want: []string{"failure: missing-binary: `make lint` needs a program"},
		},
		"the change removed its program": {
			settings: lint, script: script{"done": {notFound}},
			trials: "candidate done done base done@base tests-on-base", want: []string{"refusal: the definition of done is not met"},
		},
	})
}

func TestVerifyMovesWorkToTheTipIfItCannotStayOnItsBase(t *testing.T) {
	// onUncheckedBase has the story dispatched at a commit that the gate has not run on.
	onUncheckedBase := func(change files) func(*fixture) {
		return func(f *fixture) {
			f.commitOnBase(change)
			f.mustObserve()
		}
	}
	runVerifyCases(t, map[string]verifyCase{
		"a base that was never checked is run, and passes": {
			beforeDispatch: onUncheckedBase(files{"src/lib.go": "changed\n"}), tip: unrelated,
			trials: "base candidate tests-on-base tests-on-base", want: []string{"handoff: failing-first"},
		},
		"its base is red, and the tip is green": {
			beforeDispatch: onUncheckedBase(broken), tip: files{"src/broken": "", "src/fix": "x"},
			trials: "base base base@tip", want: []string{"replayed"},
			check: func(t *testing.T, f *fixture, r jobResult) {
				replayed := eventOf[events.Replayed](t, r)
				assert.Equal(t, f.tip(), replayed.Base.Commit)
				assert.Equal(t, union(f.repo.FilesAt(f.tip()), code, newTest), f.repo.FilesAt(replayed.Commit))
				assert.Equal(t, replayed.Commit, lanestest.Must(f.repo.Resolve(t.Context(), string(gitexec.Branch(replayed.Branch)))))
				assertJob(t, f.run(f.start(events.JobVerify, "S-1"), nil), "candidate tests-on-base tests-on-base", "handoff: failing-first")
			},
		},
		"its base is red, and it conflicts with the tip": {
			beforeDispatch: onUncheckedBase(broken), tip: union(stub, files{"src/broken": ""}),
			trials: "base base base@tip",
			want:   []string{"contest: S-1 in [src/feature.go]", "interrupted: it must leave its pinned base"},
			check: func(t *testing.T, f *fixture, _ jobResult) {
				assert.Equal(t, projections.PhaseTurn, f.phase("S-1"))
			},
		},
		"its base was dropped from the branch": {
			beforeDispatch: onUncheckedBase(unrelated),
			beforeVerify: func(f *fixture, _ events.SHA) {
				f.setBase(f.first)
				f.mustObserve()
			},
			want: []string{"replayed"},
			check: func(t *testing.T, f *fixture, r jobResult) {
				assert.Equal(t, union(f.repo.FilesAt(f.first), code, newTest), f.repo.FilesAt(eventOf[events.Replayed](t, r).Commit))
			},
		},
		"a command fails that may have come with the tip's config": {
			settings: []string{withLint}, tip: newConfig, script: script{"done": {red}},
			trials: "candidate done done base tests-on-base", want: []string{"replayed"},
		},
		"the tests do not build with a command that may have come with the tip's config": {
			settings: []string{withBuild}, tip: newConfig, script: script{"tests-on-base": {unbuilt}},
			trials: "candidate tests-on-base build garbled-candidate", want: []string{"replayed"},
		},
		"a new config does not excuse a red gate": {
			tip: newConfig, script: script{"candidate": {red}},
			trials: "candidate candidate base tests-on-base", want: []string{"refusal: `make test` fails"},
		},
	})
}

func TestVerifyRunsNothingForAStoryThatWasWithdrawn(t *testing.T) {
	t.Parallel()
	f := newFixture(t, newRepo(t), storyFiles(1))
	f.checkBase(nil)
	f.work("S-1", nil, union(code, newTest))
	j := f.start(events.JobVerify, "S-1")
	f.commitOnBase(storyFiles(1, "status: draft"))
	f.mustObserve()

	assertJob(t, f.run(j, nil), "", "interrupted: "+ErrUnwanted.Error())
}
