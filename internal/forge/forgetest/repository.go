package forgetest

import (
	"cmp"
	"net/http"
	"strings"
)

// repoByID is the path that a former name of the repository redirects to.
const repoByID = "/repositories/1"

func (s *Server) owner() string {
	owner, _, _ := strings.Cut(s.repo, "/")
	return owner
}

func (s *Server) getRepo(c *Call, _ http.Header) (int, any) {
	role := permission(c.User)
	return http.StatusOK, Object{"full_name": s.repo, "permissions": Object{"admin": role == "admin", "push": role == "admin" || role == "write", "pull": true}}
}

func (s *Server) editRepo(c *Call, header http.Header) (int, any) {
	s.keepsBranches = c.Sent["delete_branch_on_merge"] == false
	return s.getRepo(c, header)
}

// deleteRef deletes a branch as `gh pr merge -d` does. That closes the pull requests to it, in the caller's name.
func (s *Server) deleteRef(c *Call, _ http.Header) (int, any) {
	branch := strings.TrimPrefix(c.PathValue("ref"), "heads/")
	for _, i := range s.openPulls(branch) {
		i.addEvent(c, "base_ref_deleted")
		i.addEvent(c, "closed")
		i.state = "closed"
	}
	s.git("update-ref", "-d", "refs/heads/"+branch)
	return http.StatusNoContent, nil
}

func (s *Server) transfer(c *Call, _ http.Header) (int, any) {
	_, name, _ := strings.Cut(s.repo, "/")
	s.repo = text(c.Sent, "new_owner") + "/" + cmp.Or(text(c.Sent, "new_name"), name)
	return http.StatusAccepted, Object{"full_name": s.repo}
}

// redirect answers a call that uses a former name of the repository. For any other, the status is 0.
func (s *Server) redirect(c *Call, header http.Header) (int, any) {
	name := c.PathValue("owner") + "/" + c.PathValue("repo")
	if name == "/" || strings.EqualFold(name, s.repo) {
		return 0, nil
	}
	header.Set("Location", s.URL+repoByID+strings.TrimPrefix(c.URL.RequestURI(), "/repos/"+name))
	if c.Method == http.MethodGet {
		return problem(http.StatusMovedPermanently, "Moved Permanently")
	}
	return problem(http.StatusTemporaryRedirect, "Moved Permanently")
}
