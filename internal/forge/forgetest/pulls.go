package forgetest

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

type pull struct {
	head, base string
	// headSHA and baseSHA are where those branches were last seen while it was open.
	headSHA, baseSHA          string
	merged, mergeable, queued bool
	reviews                   []Object
	inlineComments            map[string][]Object
}

// branch returns the commit of a branch. It reads the loose ref, since refs are never packed in a repository that is
// only pushed to.
func (s *Server) branch(name string) string {
	sha, _ := os.ReadFile(filepath.Join(s.gitDir, "refs", "heads", name))
	return strings.TrimSpace(string(sha))
}

// refresh follows an open pull request's branches. One whose head has reached its base by a push counts as merged.
func (s *Server) refresh(i *issue) {
	head, base := cmp.Or(s.branch(i.head), i.headSHA), s.branch(i.base)
	if i.state != "open" || head == i.headSHA && base == i.baseSHA {
		return
	}
	i.headSHA, i.baseSHA = head, base
	i.mergeable = s.git("merge-tree", "--write-tree", base, head) != ""
	if s.git("merge-base", head, base) == head {
		i.state, i.merged = "closed", true
	}
}

func (s *Server) showPull(i *issue) Object {
	s.refresh(i)
	end := func(branch, sha string) Object {
		return Object{"ref": branch, "label": s.owner() + ":" + branch, "sha": sha, "repo": Object{"id": 1}}
	}
	o := Object{
		"number": i.number, "title": i.title, "body": i.body, "state": i.state, "merged_at": nil,
		"head": end(i.head, i.headSHA), "base": end(i.base, i.baseSHA), "html_url": fmt.Sprintf("%s/%s/pull/%d", s.URL, s.repo, i.number),
	}
	if i.merged {
		o["merged_at"] = "2026-01-02T03:04:05Z"
	}
	return o
}

func (s *Server) listPulls(c *Call, header http.Header) (int, any) {
	var found []Object
	for _, i := range slices.Backward(s.issues) {
		if i.pull != nil && slices.Contains([]string{"", s.owner() + ":" + i.head}, c.FormValue("head")) && cmp.Or(c.FormValue("base"), i.base) == i.base {
			o := s.showPull(i) // This also refreshes i.state.
			if state := cmp.Or(c.FormValue("state"), "open"); state == "all" || state == i.state {
				found = append(found, o)
			}
		}
	}
	return http.StatusOK, page(c, header, found)
}

func (s *Server) openPull(c *Call, _ http.Header) (int, any) {
	p := &pull{head: text(c.Sent, "head"), base: text(c.Sent, "base"), inlineComments: map[string][]Object{}}
	if head := s.branch(p.head); head == "" || s.branch(p.base) == "" || s.git("merge-base", head, s.branch(p.base)) == head {
		return problem(http.StatusUnprocessableEntity, "No commits between "+p.base+" and "+p.head)
	}
	if s.isProposed(p.head, p.base) {
		return problem(http.StatusUnprocessableEntity, "A pull request already exists for "+s.owner()+":"+p.head+".")
	}
	i := s.add(c)
	i.pull = p
	return http.StatusCreated, s.showPull(i)
}

func (s *Server) editPull(c *Call, _ http.Header, i *issue) (int, any) {
	s.refresh(i)
	base, reopens := cmp.Or(text(c.Sent, "base"), i.base), i.state == "closed" && c.Sent["state"] == "open"
	switch {
	case i.state == "closed" && base != i.base:
		return problem(http.StatusUnprocessableEntity, "Cannot change the base branch of a closed pull request.")
	case base != i.base && s.branch(base) == "":
		return problem(http.StatusUnprocessableEntity, "Proposed base branch '"+base+"' was not found")
	case reopens && s.branch(base) == "":
		return problem(http.StatusUnprocessableEntity, "state cannot be changed. The "+base+" branch has been deleted.")
	case reopens && (i.merged || s.isProposed(i.head, base) || s.git("merge-base", i.headSHA, s.branch(i.head)) != i.headSHA):
		return problem(http.StatusUnprocessableEntity, "state cannot be changed.")
	}
	i.base = base
	return http.StatusOK, s.showPull(i.edit(c))
}

// getPull also says whether a pull request can be merged, which a listing does not.
func (s *Server) getPull(_ *Call, _ http.Header, i *issue) (int, any) {
	o := s.showPull(i)
	if i.state == "open" {
		o["mergeable"] = i.mergeable
	}
	return http.StatusOK, o
}

// openPulls returns the open pull requests to a branch.
func (s *Server) openPulls(base string) (open []*issue) {
	for _, i := range s.issues {
		if i.pull != nil && i.base == base {
			if s.refresh(i); i.state == "open" {
				open = append(open, i)
			}
		}
	}
	return open
}

func (s *Server) isProposed(head, base string) bool {
	return slices.ContainsFunc(s.openPulls(base), func(i *issue) bool { return i.head == head })
}

// review numbers a pull request's reviews from 1.
func (s *Server) review(c *Call, _ http.Header, i *issue) (int, any) {
	s.refresh(i)
	state := map[string]string{"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}[text(c.Sent, "event")]
	review := Object{
		"id": len(i.reviews) + 1, "user": user(c.User), "state": state, "body": text(c.Sent, "body"), "commit_id": cmp.Or(text(c.Sent, "commit_id"), i.headSHA),
	}
	inlineComments, _ := c.Sent["comments"].([]any)
	for _, remark := range inlineComments {
		id, remark := fmt.Sprint(review["id"]), remark.(Object)
		i.inlineComments[id] = append(i.inlineComments[id], Object{"path": remark["path"], "body": remark["body"], "user": user(c.User)})
	}
	i.reviews = append(i.reviews, review)
	return http.StatusOK, review
}

func dismiss(c *Call, _ http.Header, i *issue) (int, any) {
	for _, review := range i.reviews {
		if fmt.Sprint(review["id"]) == c.PathValue("review_id") {
			review["state"] = "DISMISSED"
			return http.StatusOK, review
		}
	}
	return problem(http.StatusNotFound, "Not Found")
}

func (s *Server) listChecks(kind string) handler {
	return func(c *Call, header http.Header) (int, any) {
		all := s.checks[kind+c.PathValue("ref")+c.URL.Query().Get("head_sha")]
		return http.StatusOK, Object{"total_count": len(all), kind: page(c, header, all)}
	}
}

// addStatus replaces a commit's status of the same context.
func (s *Server) addStatus(c *Call, _ http.Header) (int, any) {
	key, status := "statuses"+c.PathValue("sha"), Object{"context": c.Sent["context"], "state": c.Sent["state"]}
	s.checks[key] = append(slices.DeleteFunc(s.checks[key], func(o Object) bool { return o["context"] == status["context"] }), status)
	return http.StatusCreated, status
}

// addCheckRun adds a run in a check suite of its own, as each run of a workflow does. So older runs of that name stay
// listed, after it. Each account is an app, and an external_id names the workflow.
func (s *Server) addCheckRun(c *Call, _ http.Header) (int, any) {
	key, suite := "check_runs"+text(c.Sent, "head_sha"), s.id()
	run := Object{
		"id": s.id(), "check_suite": Object{"id": suite}, "app": Object{"id": crc32.ChecksumIEEE([]byte(c.User))},
		"name": c.Sent["name"], "status": c.Sent["status"], "conclusion": c.Sent["conclusion"],
	}
	s.checks[key] = slices.Insert(s.checks[key], 0, run)
	if workflow := text(c.Sent, "external_id"); workflow != "" {
		key := "workflow_runs" + text(c.Sent, "head_sha")
		s.checks[key] = append(s.checks[key], Object{"check_suite_id": suite, "workflow_id": crc32.ChecksumIEEE([]byte(workflow))})
	}
	return http.StatusCreated, run
}
