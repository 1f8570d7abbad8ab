package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/internal/demo"
	"landfall/internal/proc"
	"landfall/internal/term"
	"landfall/lanes"
	"landfall/lanes/machine"
	"landfall/projections"
	"landfall/projections/wording"
)

type demoCmd struct {
	Path string `arg:"" optional:"" name:"dir" help:"An empty or new folder for the repository. Default: a temporary one."`
}

type demoResult struct {
	Path     string `json:"path"`
	Confined bool   `json:"confined"`
	projections.Status
}

func (c demoCmd) Run(ctx context.Context, a *app) error {
	began := time.Now()
	dir, err := c.folder(a)
	if err != nil {
		return err
	}
	probe := proc.NewRunner()
	support, sandboxErr := probe.ProbeConfinement(ctx)
	probe.Close()
	var settings string
	if sandboxErr != nil {
		settings = `mode = "off"`
	} else if support.NoNamespaces != nil {
		settings = `network = "open"`
	}
	if err := demo.Create(ctx, dir, settings); err != nil {
		return usageError(err, "")
	}
	a.notef("Made %s: tally, a small expense tool, with a board of stories.", dir)
	a.notef("The agent is a script, not a model. Everything else is real: git, the tests, the log.")
	if sandboxErr != nil {
		a.notef("The script runs without the sandbox, because %v.", sandboxErr)
	} else if support.NoNamespaces != nil {
		a.notef("The script's files are confined, but its network is open, because %v.", support.NoNamespaces)
	}
	a.notef("")

	a.dir = dir
	status, err := a.drive(ctx, lanes.DriveOptions{})
	if err != nil {
		return err
	}
	// Free the working copies now. They are outside the repository, and would stay on disk after the user deletes it.
	if _, err := machine.CollectGarbage(ctx, a.openFleet, machine.GCOptions{}); err != nil && ctx.Err() == nil {
		return err
	}
	unfinished := slices.ContainsFunc(status.Stories, func(st projections.StoryView) bool {
		return st.Reason != nil && st.Reason.Code != projections.WaitNotReady
	})
	err = printResult(a, demoResult{dir, sandboxErr == nil, status}, func() {
		a.out.Linef("")
		a.out.Table(storyRows(status.Stories, time.Time{}))
		a.out.Linef("")
		a.printSummary(status)
		if !unfinished {
			a.printTour(dir, time.Since(began), status.Lanes[0].Peak)
		}
	})
	if err == nil && unfinished {
		return errors.WithHintf(errors.New("the demo ended before its stories had landed"), "carry on with `landfall -C %s drive`", wording.ShellQuote(dir))
	}
	return err
}

func (c demoCmd) folder(a *app) (dir string, err error) {
	dir = c.Path
	switch {
	case dir == "":
		if dir, err = os.MkdirTemp("", "landfall-demo-"); err != nil {
			return "", usageError(err, "name a folder for the demo")
		}
	case !filepath.IsAbs(dir):
		dir = filepath.Join(a.dir, dir)
	}
	dir, err = filepath.Abs(dir)
	return dir, errors.WithStack(err)
}

func (a *app) printTour(dir string, took time.Duration, turns int) {
	a.out.Linef(`
In %s, with up to %d turns side by side:
  S-2 and S-3 passed alone and failed together. The one at fault was sent back, and the rest landed without it.
  S-5's first test passed without its change, so it was refused.
  S-6 was rejected by the judge, and its retry was told why.
  S-8 and S-9 waited for the stories that they depend on.
`, took.Round(100*time.Millisecond), turns)
	a.out.Line(term.Strong, "Try next")
	a.out.Linef("  cd %s", wording.ShellQuote(dir))
	var rows [][]term.Cell
	for _, step := range [][2]string{
		{"git log --first-parent --oneline", "one commit for each story"},
		{"landfall story show S-5", "the refusal, and the retry"},
		{"landfall audit S-6", "why this landing can be trusted"},
		{"landfall report", "what landed, and what it cost"},
		{"landfall story ready S-10 && landfall drive", "deliver one more"},
	} {
		rows = append(rows, []term.Cell{{Text: step[0]}, {Text: "# " + step[1], Tone: term.Faint}})
	}
	a.out.Table(rows)
	a.out.Linef("\nIn a repository of your own, begin with `landfall init`.")
}
