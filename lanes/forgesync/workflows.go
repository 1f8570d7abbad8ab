package forgesync

import (
	"cmp"
	"context"
	"path"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/forge"
	"landfall/internal/forge/workflow"
	"landfall/projections"
)

// maxWorkflow bounds a workflow file, in bytes.
const maxWorkflow = 1 << 20

// Workflows are the workflow files of one commit.
type Workflows struct {
	All    []workflow.Workflow
	digest events.Digest
}

// ReadWorkflows reads the workflows that the forge finds in a commit.
func ReadWorkflows(ctx context.Context, repo *gitexec.Repo, client *forge.Client, commit events.SHA) (found Workflows, err error) {
	var blobs []byte
	for _, dir := range client.WorkflowSource().Dirs {
		files, err := repo.ChangesIn(ctx, "", commit, gitexec.Scope{Dir: dir, Suffixes: []string{".yml", ".yaml"}})
		if err != nil {
			return found, err
		}
		for _, file := range files {
			if path.Dir(file.Path) != dir {
				continue
			}
			text, err := repo.ReadBlob(ctx, file.New.SHA, maxWorkflow)
			if err != nil && !errors.Is(err, gitexec.ErrTooLarge) {
				return found, err
			}
			w := workflow.Parse(file.Path, text)
			w.Err = cmp.Or(err, w.Err)
			found.All, blobs = append(found.All, w), append(blobs, file.New.SHA...)
		}
		if len(found.All) > 0 {
			break
		}
	}
	found.digest = events.DigestOf(blobs)
	return found, nil
}

// StoryPull describes the pull request of any story that changes these paths.
func StoryPull(p *events.Policy, paths []string) workflow.Pull {
	return workflow.Pull{Head: projections.ReviewBranchPrefix + "w1-0000-1", Base: p.Base, Paths: paths}
}

// ForStory returns the workflows that run for a story's pull request, and of those that skip it although
// they would run if a person proposed the same change.
func (ws Workflows) ForStory(p *events.Policy, paths []string) (running, skipping []workflow.Workflow) {
	usual := workflow.Pull{Head: "topic", Base: cmp.Or(p.Forge.Trunk, p.Base), Paths: paths}
	for _, w := range ws.All {
		if w.RunsFor(StoryPull(p, paths)) {
			running = append(running, w)
		} else if w.RunsFor(usual) {
			skipping = append(skipping, w)
		}
	}
	return running, skipping
}
