package main

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/config"
	"landfall/internal/forge"
	"landfall/internal/message"
	"landfall/lanes/atomicfile"
	"landfall/lanes/commits"
	"landfall/lanes/forgesync"
)

type initCmd struct {
	Gate     string        `help:"The command that runs the tests. Default: detected from the project's files."`
	Bridge   events.Bridge `xor:"agent" help:"The agent program: ${programs}. Default: the first that is installed."`
	Command  string        `xor:"agent" help:"A shell command to run as the agent, in place of --bridge."`
	ForgeURL string        `placeholder:"URL" help:"The API address of origin's forge, if it is not github.com."`
}

// agentPrograms lists the agent programs as "a, b or c".
func agentPrograms() string {
	var names []string
	for _, name := range bridge.Programs() {
		names = append(names, string(name))
	}
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

type initResult struct {
	Path    string        `json:"path"`
	Project string        `json:"project"`
	Gate    string        `json:"gate"`
	Bridge  events.Bridge `json:"bridge"`
	Board   events.Board  `json:"board"`
	Missing []string      `json:"missing"`
}

func (c initCmd) Run(ctx context.Context, a *app) error {
	repo, err := a.repo(ctx)
	if err != nil {
		return err
	}
	base, err := repo.CurrentBranch(ctx)
	if err != nil {
		return usageError(err, "switch to the branch that stories should land on, and run init again")
	}
	if strings.Contains(c.Command, repo.Root+"/") {
		return usageError(errors.Newf("--command names a file in %s, which agents cannot read", repo.Root), "keep the agent's program outside the checkout")
	}
	found := config.Detect(unignoredFS{ctx, repo}, exec.LookPath, base)
	if c.Gate != "" {
		found.Gate = c.Gate
	}
	if c.Command != "" {
		found.Bridge, found.Command = events.BridgeCommand, c.Command
	} else if c.Bridge != "" {
		found.Bridge = c.Bridge
	}
	var history commits.History
	if head, err := repo.Resolve(ctx, "HEAD"); err == nil { // A new repository has no commit.
		if history, err = commits.ReadHistory(ctx, repo, head); err != nil {
			return err
		}
	}
	found.Merges = history.Merges
	c.configureForge(ctx, a, &found)
	text, missing := found.Render(), found.Missing()
	// Validate what the user gave, with placeholders for the settings that they have yet to fill in.
	filled := found
	filled.Gate, filled.Bridge = cmp.Or(strings.TrimSpace(filled.Gate), "true"), cmp.Or(filled.Bridge, bridge.Programs()[0])
	if _, err := config.Parse(filled.Render()); err != nil {
		return err
	}
	path := filepath.Join(repo.Root, config.FileName)
	if err := atomicfile.Create(path, text); errors.Is(err, os.ErrExist) {
		return usageError(errors.Newf("%s already exists", path), "edit it, and check it with `landfall doctor`; or delete it and run init again")
	} else if err != nil {
		return err
	}
	result := initResult{path, found.Project, found.Gate, found.Bridge, found.Board, append([]string{}, missing...)}
	agent := string(found.Bridge)
	if c.Command != "" {
		agent = "`" + c.Command + "`"
	}
	return printResult(a, result, func() {
		a.out.Linef("Wrote %s: stories in %s/ land on %s.", config.FileName, found.Board.Path, found.Base)
		if found.Forge.Trunk != "" {
			a.out.Linef("%s is protected, so Landfall follows it, and keeps one pull request to it.", base)
		} else if found.Remote != "" {
			a.out.Linef("That is the branch on %s: Landfall pushes to it.", found.Remote)
		}
		if len(missing) > 0 {
			a.out.Linef("Fill in %s there first.", strings.Join(missing, " and "))
		} else {
			a.out.Linef("The gate is `%s`, and the agent is %s.", found.Gate, agent)
		}
		if found.Bridge == "" {
			a.out.Linef("No agent program is on your PATH: install %s, or use a command of your own.", agentPrograms())
		}
		a.out.Linef("\nNext:\n  git add %s && git commit -m '%s'\n  landfall doctor\n"+
			"  landfall story new \"Title\" --goal \"What it should achieve\" --criterion \"How to check it\"\n"+
			"  landfall story ready ID\n  landfall drive", config.FileName,
			message.Draft{Type: message.Chore, Subject: "Add Landfall"}.In(history.Convention()))
	})
}

// An unignoredFS is the checkout without the files that git ignores. Detection uses it, because no working copy will
// have those files.
type unignoredFS struct {
	ctx  context.Context
	repo *gitexec.Repo
}

func (u unignoredFS) Open(name string) (fs.File, error) {
	root := os.DirFS(u.repo.Root)
	if info, err := fs.Stat(root, name); err == nil && !info.IsDir() && u.ignores(name) {
		return nil, fs.ErrNotExist
	}
	return root.Open(name)
}

func (u unignoredFS) ignores(name string) bool {
	if edited, err := u.repo.Uncommitted(u.ctx, name); err != nil || len(edited) > 0 {
		return false
	}
	head, err := u.repo.Resolve(u.ctx, "HEAD")
	if err == nil {
		_, err = u.repo.ReadFile(u.ctx, head, name, 1)
	}
	return errors.Is(err, gitexec.ErrNotFound)
}

// configureForge records the forge of --forge-url in found. If the forge protects the current branch, stories land on a
// branch of Landfall's own, and the protected branch becomes the trunk.
func (c initCmd) configureForge(ctx context.Context, a *app, found *config.Detected) {
	if c.ForgeURL != "" {
		found.Remote, found.Forge.URL = config.DefaultRemote, c.ForgeURL
	}
	protected, err := forgesync.IsProtected(ctx, a.openRepo, config.DefaultRemote, events.Forge{URL: c.ForgeURL, Trunk: found.Base}, found.Base)
	if protected {
		found.Base, found.Remote, found.Forge.Trunk = config.LandingBranch, config.DefaultRemote, found.Base
	} else if err != nil && (c.ForgeURL != "" || !errors.Is(err, forge.ErrNoForge)) {
		a.notef("Could not ask whether %s is protected: %v", found.Base, err)
	}
}
