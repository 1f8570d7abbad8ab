package forgetest

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// An issue is an issue or, if pull is set, a pull request.
type issue struct {
	number                     int
	author, title, body, state string
	reason                     string
	labels, events, comments   []Object
	blockers                   []*issue
	*pull
}

// permission returns an account's legacy role, in which triage counts as read.
func permission(login string) string {
	return cmp.Or(map[string]string{"bot": "write", "alice": "admin", "bob": "write", "triager": "read"}[login], "none")
}

func (s *Server) routes() map[string]handler {
	const one, onePull = "/issues/{issue_number}", "/pulls/{pull_number}"
	return map[string]handler{
		"GET /user":      func(c *Call, _ http.Header) (int, any) { return http.StatusOK, user(c.User) },
		"GET ":           s.getRepo,
		"POST /transfer": s.transfer,
		"GET /collaborators/{username}/permission": func(c *Call, _ http.Header) (int, any) {
			return http.StatusOK, Object{"permission": permission(c.PathValue("username"))}
		},
		"PATCH ":                 s.editRepo,
		"DELETE /git/refs/{ref}": s.deleteRef,
		"GET /branches/{branch}": s.getBranch,
		"GET /labels":            func(c *Call, h http.Header) (int, any) { return http.StatusOK, page(c, h, s.labels) },
		"POST /labels":           func(c *Call, _ http.Header) (int, any) { return http.StatusCreated, s.label(text(c.Sent, "name")) },

		"GET /issues":                      s.listIssues,
		"POST /issues":                     func(c *Call, _ http.Header) (int, any) { return http.StatusCreated, s.show(s.add(c)) },
		"GET " + one:                       s.on(func(_ *Call, _ http.Header, i *issue) (int, any) { return http.StatusOK, s.show(i) }),
		"PATCH " + one:                     s.on(func(c *Call, _ http.Header, i *issue) (int, any) { return http.StatusOK, s.show(i.edit(c)) }),
		"GET " + one + "/events":           s.on(func(c *Call, h http.Header, i *issue) (int, any) { return http.StatusOK, page(c, h, i.events) }),
		"GET " + one + "/comments":         s.on(func(c *Call, h http.Header, i *issue) (int, any) { return http.StatusOK, page(c, h, i.comments) }),
		"POST " + one + "/comments":        s.on(s.comment),
		"POST " + one + "/labels":          s.on(s.addLabels),
		"DELETE " + one + "/labels/{name}": s.on(removeLabel),

		"GET " + one + "/dependencies/blocked_by":               s.on(s.listBlockers),
		"POST " + one + "/dependencies/blocked_by":              s.on(s.editBlockers),
		"DELETE " + one + "/dependencies/blocked_by/{issue_id}": s.on(s.editBlockers),

		"GET /pulls":                                         s.listPulls,
		"POST /pulls":                                        s.openPull,
		"GET " + onePull:                                     s.on(s.getPull),
		"PATCH " + onePull:                                   s.on(s.editPull),
		"PUT " + onePull + "/merge":                          s.on(s.merge),
		"GET " + onePull + "/commits":                        s.on(s.listCommits),
		"GET " + onePull + "/reviews":                        s.on(func(c *Call, h http.Header, i *issue) (int, any) { return http.StatusOK, page(c, h, i.reviews) }),
		"POST " + onePull + "/reviews":                       s.on(s.review),
		"GET /commits/{ref}/status":                          s.listChecks("statuses"),
		"GET /actions/runs":                                  s.listChecks("workflow_runs"),
		"GET /commits/{ref}/check-runs":                      s.listChecks("check_runs"),
		"POST /statuses/{sha}":                               s.addStatus,
		"POST /check-runs":                                   s.addCheckRun,
		"PUT " + onePull + "/reviews/{review_id}/dismissals": s.on(dismiss),
		"GET " + onePull + "/reviews/{review_id}/comments": s.on(func(c *Call, h http.Header, i *issue) (int, any) {
			return http.StatusOK, page(c, h, i.inlineComments[c.PathValue("review_id")])
		}),
	}
}

func text(o Object, key string) string {
	value, _ := o[key].(string)
	return value
}

// on makes a handler for the issue or the pull request that a path names.
func (s *Server) on(handle func(*Call, http.Header, *issue) (int, any)) handler {
	return func(c *Call, header http.Header) (int, any) {
		number, _ := strconv.Atoi(c.PathValue("issue_number") + c.PathValue("pull_number"))
		if number < 1 || number > len(s.issues) {
			return problem(http.StatusNotFound, "Not Found")
		}
		return handle(c, header, s.issues[number-1])
	}
}

// getBranch reports main as protected if the repository has an update hook.
func (s *Server) getBranch(c *Call, _ http.Header) (int, any) {
	_, err := os.Stat(filepath.Join(s.gitDir, "hooks", "update"))
	protected := err == nil && c.PathValue("branch") == "main"
	return http.StatusOK, Object{"name": c.PathValue("branch"), "protected": protected, "protection": Object{"enabled": protected}}
}

func (s *Server) label(name string) Object {
	if !named(s.labels, name) {
		s.labels = append(s.labels, Object{"id": s.id(), "name": name, "color": "ededed"})
	}
	return s.labels[slices.IndexFunc(s.labels, func(o Object) bool { return o["name"] == name })]
}

func named(labels []Object, name string) bool {
	return slices.ContainsFunc(labels, func(o Object) bool { return o["name"] == name })
}

func (s *Server) add(c *Call) *issue {
	i := &issue{number: len(s.issues) + 1, author: c.User, title: text(c.Sent, "title"), body: text(c.Sent, "body"), state: "open", labels: []Object{}}
	s.issues = append(s.issues, i)
	s.addLabels(c, nil, i)
	return i
}

func (s *Server) show(i *issue) Object {
	o := Object{
		"id": i.number + idOffset, "number": i.number, "title": i.title, "body": i.body, "state": i.state, "user": user(i.author), "labels": i.labels,
		"html_url": fmt.Sprintf("%s/%s/issues/%d", s.URL, s.repo, i.number), "issue_dependencies_summary": Object{"total_blocked_by": len(i.blockers)},
	}
	if i.reason != "" {
		o["state_reason"] = i.reason
	}
	if i.pull != nil {
		o["pull_request"] = Object{"html_url": o["html_url"]}
	}
	return o
}

func (s *Server) listIssues(c *Call, header http.Header) (int, any) {
	state, label := cmp.Or(c.FormValue("state"), "open"), c.FormValue("labels")
	var found []Object
	for _, i := range slices.Backward(s.issues) {
		if (state == "all" || state == i.state) && (label == "" || named(i.labels, label)) {
			found = append(found, s.show(i))
		}
	}
	return http.StatusOK, page(c, header, found)
}

func (i *issue) addEvent(c *Call, event string) Object {
	i.events = append(i.events, Object{"event": event, "actor": user(c.User)})
	return i.events[len(i.events)-1]
}

func (i *issue) edit(c *Call) *issue {
	if title := text(c.Sent, "title"); title != "" && title != i.title {
		i.addEvent(c, "renamed")["rename"] = Object{"from": i.title, "to": title}
		i.title = title
	}
	if state := text(c.Sent, "state"); state != "" && state != i.state {
		i.addEvent(c, map[string]string{"open": "reopened", "closed": "closed"}[state])
		i.state, i.reason = state, text(c.Sent, "state_reason")
	}
	i.body = cmp.Or(text(c.Sent, "body"), i.body)
	return i
}

func (s *Server) comment(c *Call, _ http.Header, i *issue) (int, any) {
	i.comments = append(i.comments, Object{"id": s.id(), "body": c.Sent["body"], "user": user(c.User)})
	return http.StatusCreated, i.comments[len(i.comments)-1]
}

func (s *Server) addLabels(c *Call, _ http.Header, i *issue) (int, any) {
	names, _ := c.Sent["labels"].([]any)
	for _, name := range names {
		if name := fmt.Sprint(name); !named(i.labels, name) {
			i.labels = append(i.labels, s.label(name))
			i.addEvent(c, "labeled")["label"] = Object{"name": name, "color": "ededed"}
		}
	}
	return http.StatusOK, i.labels
}

func removeLabel(c *Call, _ http.Header, i *issue) (int, any) {
	name := c.PathValue("name")
	if !named(i.labels, name) {
		return problem(http.StatusNotFound, "Label does not exist")
	}
	i.labels = slices.DeleteFunc(i.labels, func(o Object) bool { return o["name"] == name })
	i.addEvent(c, "unlabeled")["label"] = Object{"name": name, "color": "ededed"}
	return http.StatusOK, i.labels
}
