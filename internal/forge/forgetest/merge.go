package forgetest

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"
)

// GitHub rebases a pull request of at most maxRebased commits, and lists at most maxListed.
const (
	maxRebased = 100
	maxListed  = 250
)

// commits returns the commits of a pull request's head that its base lacks, oldest first.
func (s *Server) commits(i *issue, options ...string) []string {
	return strings.Fields(s.git(append(append([]string{"rev-list", "--reverse", "--topo-order"}, options...), i.baseSHA+".."+i.headSHA)...))
}

func (s *Server) message(commit string) string { return s.git("log", "-1", "--format=%B", commit) }

func (s *Server) listCommits(c *Call, header http.Header, i *issue) (int, any) {
	s.refresh(i)
	var all []Object
	for _, commit := range s.commits(i) {
		all = append(all, Object{"sha": commit})
	}
	listed := page(c, header, all[:min(len(all), maxListed)])
	for _, o := range listed {
		parents := []Object{}
		for parent := range strings.FieldsSeq(s.git("rev-parse", text(o, "sha")+"^@")) {
			parents = append(parents, Object{"sha": parent})
		}
		o["parents"], o["commit"] = parents, Object{"message": s.message(text(o, "sha"))}
	}
	return http.StatusOK, listed
}

// queueLock is a pre-receive hook that refuses pushes to one branch in GitHub's words.
const queueLock = `#!/bin/sh
grep -q ' refs/heads/%[1]s$' || exit 0
echo 'error: GH006: Protected branch update failed for refs/heads/%[1]s.
error: A pull request for this branch has been added to a merge queue. Branches that
are queued for merging cannot be updated. To modify this branch, dequeue the
associated pull request.' >&2
exit 1
`

func (s *Server) queueHook() string { return filepath.Join(s.gitDir, "hooks", "pre-receive") }

// Enqueue puts a pull request in the merge queue, which locks its head branch until it is merged. GitHub's REST API
// has no request for that.
func (s *Server) Enqueue(number int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := s.issues[number-1]
	i.queued = true
	return errors.Join(os.MkdirAll(filepath.Dir(s.queueHook()), 0o700), os.WriteFile(s.queueHook(), fmt.Appendf(nil, queueLock, i.head), 0o700))
}

// merge merges, squashes or rebases. It then deletes the head branch as the web does, which retargets the pull requests to it.
func (s *Server) merge(c *Call, _ http.Header, i *issue) (int, any) {
	s.refresh(i)
	tree := s.git("merge-tree", "--write-tree", i.baseSHA, i.headSHA)
	if i.state != "open" || tree == "" {
		return problem(http.StatusMethodNotAllowed, "Pull Request is not mergeable")
	}
	message := func(title, body string) string {
		return strings.TrimSpace(cmp.Or(text(c.Sent, "commit_title"), title) + "\n\n" + cmp.Or(text(c.Sent, "commit_message"), body))
	}
	var commit string
	switch text(c.Sent, "merge_method") {
	case "squash":
		commit = s.git("commit-tree", "-m", message(s.squashMessage(i)), "-p", i.baseSHA, tree)
	case "rebase":
		if commit = s.rebase(i); commit == "" {
			return problem(http.StatusMethodNotAllowed, "This branch can't be rebased")
		}
	default:
		title := fmt.Sprintf("Merge pull request #%d from %s/%s", i.number, s.owner(), i.head)
		commit = s.git("commit-tree", "-m", message(title, i.title), "-p", i.baseSHA, "-p", i.headSHA, tree)
	}
	s.git("update-ref", "refs/heads/"+i.base, commit, i.baseSHA)
	s.git("update-ref", "refs/pull/"+fmt.Sprint(i.number)+"/head", i.headSHA)
	i.state, i.merged = "closed", true
	if !s.keepsBranches {
		for _, dependent := range s.openPulls(i.head) {
			dependent.base = i.base
		}
		s.git("update-ref", "-d", "refs/heads/"+i.head, i.headSHA)
	}
	if i.queued {
		_ = os.Remove(s.queueHook())
	}
	return http.StatusOK, Object{"sha": commit, "merged": true, "message": "Pull Request successfully merged"}
}

// squashMessage returns GitHub's default message for a squash: that of the only commit, or else the pull request's
// title and a list of its commits' messages. Merge commits do not count.
func (s *Server) squashMessage(i *issue) (title, body string) {
	commits := s.commits(i, "--no-merges")
	if len(commits) == 1 {
		title, body, _ = strings.Cut(s.message(commits[0]), "\n")
	} else {
		title = i.title
		for _, commit := range commits {
			body += "* " + s.message(commit) + "\n\n"
		}
	}
	return fmt.Sprintf("%s (#%d)", title, i.number), strings.TrimSpace(body)
}

// rebase copies a pull request's commits onto its base, and returns the last copy, or "" if it cannot. Like GitHub, it
// makes new commits even where it could fast-forward, and drops merge commits and those that change nothing.
func (s *Server) rebase(i *issue) string {
	if len(s.commits(i)) > maxRebased {
		return ""
	}
	tip := i.baseSHA
	for _, commit := range s.commits(i, "--no-merges") {
		// This has the tip's tree and the commit's parent, so merging the two is a cherry-pick.
		ours := s.git("commit-tree", "-m", "ours", "-p", commit+"^", tip+"^{tree}")
		tree := s.git("merge-tree", "--write-tree", ours, commit)
		if tree == "" {
			return ""
		}
		if tree != s.git("rev-parse", tip+"^{tree}") {
			author := s.git("log", "-1", "--format=GIT_AUTHOR_NAME=%an%nGIT_AUTHOR_EMAIL=%ae%nGIT_AUTHOR_DATE=%aI", commit)
			tip = s.gitWith(strings.Split(author, "\n"), "commit-tree", "-m", s.message(commit), "-p", tip, tree)
		}
	}
	return tip
}
