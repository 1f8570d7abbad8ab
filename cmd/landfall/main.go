// Landfall takes stories from a board, runs coding agents on them in parallel, and merges into the base branch only the
// work that has passed its checks. This package holds the commands: it parses flags and prints results, and leaves the
// work to the packages under lanes.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/cockroachdb/errors"

	"landfall/internal/proc"
	"landfall/internal/runner"
	"landfall/internal/term"
)

// version is set by the release build.
var version = ""

type cli struct {
	Dir     string           `short:"C" placeholder:"DIR" default:"." help:"Run as if started in DIR."`
	JSON    bool             `help:"Print the result as JSON."`
	Version kong.VersionFlag `help:"Print the version."`

	Demo   demoCmd   `cmd:"" group:"Set up:" help:"Create a sample repository, and deliver its stories with a scripted agent."`
	Init   initCmd   `cmd:"" group:"Set up:" help:"Write landfall.toml, detecting the test command, the agent program and the board."`
	Doctor doctorCmd `cmd:"" group:"Set up:" help:"Check that this machine and repository are ready to run."`
	Story  storyCmd  `cmd:"" group:"Set up:" help:"Write, queue or read a story."`

	Drive  driveCmd  `cmd:"" group:"Run:" help:"Run agents on the ready stories, and land the results."`
	Check  checkCmd  `cmd:"" group:"Run:" help:"Say whether the host would accept the work in this checkout. It changes no file, and records nothing."`
	Daemon daemonCmd `cmd:"" group:"Run:" help:"Run drive --loop in the background."`
	Worker workerCmd `cmd:"" group:"Run:" help:"Run jobs on this machine for a daemon on another."`

	Status     statusCmd     `cmd:"" group:"Inspect:" help:"Show what needs a person, the lanes and the stories."`
	Logs       logsCmd       `cmd:"" group:"Inspect:" help:"Print a story's agent transcripts and test output."`
	Events     eventsCmd     `cmd:"" group:"Inspect:" help:"Print the event log."`
	Audit      auditCmd      `cmd:"" group:"Inspect:" help:"Show the evidence for a landing, or check the whole log against git."`
	Report     reportCmd     `cmd:"" group:"Inspect:" help:"Summarise what landed, what it cost and what needs a person."`
	Web        webCmd        `cmd:"" group:"Inspect:" help:"Serve the dashboard."`
	Subscriber subscriberCmd `cmd:"" group:"Inspect:" help:"Print the address and read-only credentials with which another program can follow events."`

	Approve approveCmd `cmd:"" group:"Decide:" help:"Approve a story that is waiting to land."`
	Reject  rejectCmd  `cmd:"" group:"Decide:" help:"Send a story's work back to its worker, with a reason."`
	Answer  answerCmd  `cmd:"" group:"Decide:" help:"Answer a question or another escalation."`
	Cancel  cancelCmd  `cmd:"" group:"Decide:" help:"Stop work on a story, or give up its revert."`
	Pause   pauseCmd   `cmd:"" group:"Decide:" help:"Pause a story or a stage."`
	Resume  resumeCmd  `cmd:"" group:"Decide:" help:"Resume a paused, blocked or cancelled story, or a paused stage."`
	Revert  revertCmd  `cmd:"" group:"Decide:" help:"Undo a landing. The revert is tested before it lands."`

	Plan    planCmd    `cmd:"" group:"Plan and release:" help:"Turn an objective into stories."`
	Release releaseCmd `cmd:"" group:"Plan and release:" help:"See and approve a release."`
	Retro   retroCmd   `cmd:"" group:"Plan and release:" help:"Have an agent propose changes to the agents' profiles."`
	Agent   agentCmd   `cmd:"" group:"Plan and release:" help:"List, read and publish agent profiles."`

	Sync       syncCmd       `cmd:"" group:"Maintain:" help:"Return your checkout to the base branch after a landing collided with your edits. The edits are kept."`
	Backup     backupCmd     `cmd:"" group:"Maintain:" help:"Write the log, with its transcripts and test output, to a file."`
	Restore    restoreCmd    `cmd:"" group:"Maintain:" help:"Restore the log from a backup, or salvage a damaged one."`
	GC         gcCmd         `cmd:"" group:"Maintain:" help:"Remove working copies, caches, and the branches of landed stories."`
	Completion completionCmd `cmd:"" group:"Maintain:" help:"Print a shell's completion script."`
}

func main() {
	proc.Main()
	runner.Main()
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	ctx := signalContext()
	var flags cli
	parser := kong.Must(&flags, kong.Name("landfall"), kong.Vars{"version": "landfall " + buildVersion(), "programs": agentPrograms()},
		kong.Description("Run coding agents on stories in parallel, and merge only the work that passes tests and review."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.BindTo(ctx, (*context.Context)(nil)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	a := &app{clock: newClock(), out: term.New(os.Stdout), progress: term.New(os.Stderr)}
	command, err := parser.Parse(args)
	if err != nil {
		return a.exit(usageError(err, "see `landfall --help`, or add --help to the command"))
	}
	a.dir, a.json = flags.Dir, flags.JSON
	err = command.Run(a)
	a.close()
	return a.exit(errors.CombineErrors(err, a.out.Flush()))
}

// signalContext returns a context that is cancelled by the first signal, for a clean stop. A second signal kills the
// process at once, which is also safe.
func signalContext() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signalled, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(signalled, func() {
		// Ctrl-C also ends the other commands of a pipeline. Catch SIGPIPE, so that writing to one does not interrupt
		// the clean stop.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		release()
		cancel(context.Cause(signalled))
	})
	return ctx
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok {
		return info.Main.Version
	}
	return version
}
