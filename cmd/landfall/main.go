// Landfall takes stories from a board, runs coding agents on them side by side,
// and lands on the base branch only what the host has proved.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/cockroachdb/errors"

	"landfall/internal/heap"
	"landfall/internal/proc"
	"landfall/internal/term"
)

// version is set by the release build.
var version = ""

type cli struct {
	Dir     string           `short:"C" placeholder:"DIR" default:"." help:"Run as if started in DIR."`
	JSON    bool             `help:"Report as JSON."`
	Version kong.VersionFlag `help:"Print the version."`

	Demo   demoCmd   `cmd:"" group:"Set up:" help:"Deliver a small real repository's stories with a scripted agent."`
	Init   initCmd   `cmd:"" group:"Set up:" help:"Write landfall.toml from what the repository shows."`
	Doctor doctorCmd `cmd:"" group:"Set up:" help:"Check everything that a run needs."`
	Story  storyCmd  `cmd:"" group:"Set up:" help:"Write, queue or read a story."`

	Drive  driveCmd  `cmd:"" group:"Run:" help:"Deliver the ready stories."`
	Daemon daemonCmd `cmd:"" group:"Run:" help:"Run drive --loop in the background."`
	Worker workerCmd `cmd:"" group:"Run:" help:"Serve lanes from another machine."`

	Status     statusCmd     `cmd:"" group:"Look:" help:"Show what needs a person, the lanes and the stories."`
	Logs       logsCmd       `cmd:"" group:"Look:" help:"Read a story's transcript or gate output."`
	Events     eventsCmd     `cmd:"" group:"Look:" help:"Read the log."`
	Audit      auditCmd      `cmd:"" group:"Look:" help:"Explain one landing, or check the whole log against git."`
	Report     reportCmd     `cmd:"" group:"Look:" help:"Print the morning's digest."`
	Web        webCmd        `cmd:"" group:"Look:" help:"Serve the dashboard."`
	Subscriber subscriberCmd `cmd:"" group:"Look:" help:"Print the address and read-only credentials for an outside consumer."`

	Approve approveCmd `cmd:"" group:"Decide:" help:"Let a story's candidate land."`
	Reject  rejectCmd  `cmd:"" group:"Decide:" help:"Send a story's candidate back to its worker."`
	Answer  answerCmd  `cmd:"" group:"Decide:" help:"Answer an escalation."`
	Cancel  cancelCmd  `cmd:"" group:"Decide:" help:"Withdraw a story."`
	Pause   pauseCmd   `cmd:"" group:"Decide:" help:"Hold a story or a stage."`
	Resume  resumeCmd  `cmd:"" group:"Decide:" help:"Let a paused, blocked or cancelled story, or a paused stage, go on."`
	Revert  revertCmd  `cmd:"" group:"Decide:" help:"Undo a landing, through the gate."`

	Plan    planCmd    `cmd:"" group:"Plan and release:" help:"Go from an objective to stories."`
	Release releaseCmd `cmd:"" group:"Plan and release:" help:"See and approve a release."`
	Retro   retroCmd   `cmd:"" group:"Plan and release:" help:"Have an agent propose changes to the agents' profiles."`
	Agent   agentCmd   `cmd:"" group:"Plan and release:" help:"List, read and publish agent profiles."`

	Sync       syncCmd       `cmd:"" group:"Look after:" help:"Bring a checkout that was left behind back to the base branch, keeping its edits."`
	Backup     backupCmd     `cmd:"" group:"Look after:" help:"Copy the log to a file."`
	Restore    restoreCmd    `cmd:"" group:"Look after:" help:"Bring the log back from a backup, or salvage a damaged one."`
	GC         gcCmd         `cmd:"" group:"Look after:" help:"Free disk, keeping the evidence of landings."`
	Completion completionCmd `cmd:"" group:"Look after:" help:"Print a shell's completion script."`
}

func main() {
	proc.Main()
	heap.MakeRoom()
	os.Exit(run(os.Args[1:]))
}

func run(args []string) int {
	ctx := untilSignalled()
	var flags cli
	parser := kong.Must(&flags, kong.Name("landfall"), kong.Vars{"version": "landfall " + buildVersion()},
		kong.Description("Run coding agents side by side, and land only what the host has proved."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.BindTo(ctx, (*context.Context)(nil)))
	if len(args) == 0 {
		args = []string{"--help"}
	}
	a := &app{out: term.New(os.Stdout), progress: term.New(os.Stderr)}
	command, err := parser.Parse(args)
	if err != nil {
		return a.exit(usage(err, "see `landfall --help`, or add --help to the command"))
	}
	a.dir, a.json = flags.Dir, flags.JSON
	err = command.Run(a)
	a.close()
	return a.exit(errors.CombineErrors(err, a.out.Flush()))
}

// untilSignalled returns a context that the first signal ends, for a clean stop. A second one ends the process at once, which is safe too.
func untilSignalled() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signalled, release := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(signalled, func() {
		// Ctrl-C also ends the rest of a pipeline, and a write to it must not cut the stop short.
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
