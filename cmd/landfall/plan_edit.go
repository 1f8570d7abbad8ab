package main

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/term"
	"landfall/lanes/ledger"
	"landfall/projections"
	"landfall/projections/explain"
)

type planEditCmd struct {
	Target   planTarget      `embed:""`
	Document events.Document `enum:",prd,design" default:"" placeholder:"prd|design" help:"The document to edit. Default: the design if there is one, else the PRD."`
	File     string          `placeholder:"FILE" help:"Take the new text from FILE, or from stdin for -, and open no editor."`
	Wait     waitFlag        `embed:""`
}

func (c planEditCmd) Run(ctx context.Context, a *app) error {
	plan, err := a.planDetail(ctx, c.Target.Plan)
	if err != nil {
		return err
	}
	if c.Document == "" {
		c.Document = events.DocumentPRD
		if plan.DesignText != "" {
			c.Document = events.DocumentDesign
		}
	}
	old, err := documentOf(plan, c.Document)
	if err != nil {
		return err
	}
	if c.File != "" {
		return c.replace(ctx, a, plan, c.File)
	}
	if err := ledger.Read(a.openFleet.Ledger, func(s *projections.State) error {
		return s.CheckEditable(plan.ID, c.Document, c.replaces(plan), a.clock.Now())
	}); err != nil {
		return err
	}
	// An editor may stay open for hours, so close the log's store first: this process may be the one that serves it.
	a.close()
	path, err := editText(string(plan.ID)+"-"+string(c.Document), old)
	if err != nil {
		return err
	}
	if err := c.replace(ctx, a, plan, path); err != nil {
		return errors.WithHintf(err, "your text is kept in %s; pass it with --file", path)
	}
	return errors.WithStack(os.Remove(path))
}

func (c planEditCmd) replaces(plan explain.PlanDetail) events.Target {
	return projections.ExpandTarget(c.Target.Digest, plan.Version(c.Document).Digest)
}

// replace submits the file's text as the new version of the document. It is refused if the document has changed since
// plan was read.
func (c planEditCmd) replace(ctx context.Context, a *app, plan explain.PlanDetail, path string) error {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(a.path(path)); err != nil {
			return usageError(err, "")
		}
		defer func() { _ = file.Close() }()
	}
	text, err := io.ReadAll(io.LimitReader(file, projections.MaxDocument+1))
	if err != nil {
		return usageError(err, "")
	}
	return c.Wait.submitForPlan(ctx, a, plan.ID, func(projections.PlanView) events.Data {
		return events.PlanEdited{Draft: events.NewDraft(plan.ID, c.Document, string(text)), Replaces: c.replaces(plan)}
	})
}

// editText opens text in the user's editor, and returns the file that holds the result.
func editText(name, text string) (path string, err error) {
	editor := cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"))
	if editor == "" && !term.New(os.Stdin).IsTerminal() {
		return "", usageError(errors.New("there is no terminal for an editor"), "pass the new text with --file, or set EDITOR")
	}
	file, err := os.CreateTemp("", name+"-*.md")
	if err != nil {
		return "", errors.WithStack(err)
	}
	_, err = file.WriteString(text)
	if err = errors.CombineErrors(err, file.Close()); err != nil {
		return "", errors.WithStack(err)
	}
	editor = cmp.Or(editor, "vi")
	cmd := exec.Command("sh", "-c", editor+` "$1"`, "sh", file.Name())
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return "", errors.WithHintf(errors.Wrapf(err, "the editor %q failed", editor), "set EDITOR, or edit %s and pass it with --file", file.Name())
	}
	return filepath.Abs(file.Name())
}
