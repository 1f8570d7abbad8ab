package forgetest

import (
	"fmt"
	"net/http"
	"slices"
)

// idOffset is added to an issue's number to give its id.
const idOffset = 1000

func (s *Server) listBlockers(c *Call, header http.Header, i *issue) (int, any) {
	var all []Object
	for _, blocker := range i.blockers {
		all = append(all, s.show(blocker))
	}
	return http.StatusOK, page(c, header, all)
}

// editBlockers adds or removes a "blocked by" link.
func (s *Server) editBlockers(c *Call, _ http.Header, i *issue) (int, any) {
	at := slices.IndexFunc(s.issues, func(other *issue) bool {
		id := fmt.Sprint(other.number + idOffset)
		return id == c.PathValue("issue_id") || id == fmt.Sprint(c.Sent["issue_id"])
	})
	if at < 0 {
		return problem(http.StatusNotFound, "Not Found")
	}
	blocker, event, status := s.issues[at], "blocked_by_removed", http.StatusOK
	i.blockers = slices.DeleteFunc(i.blockers, func(other *issue) bool { return other == blocker })
	if c.Method == http.MethodPost {
		i.blockers, event, status = append(i.blockers, blocker), "blocked_by_added", http.StatusCreated
	}
	i.addEvent(c, event)["blocked_by"] = Object{"number": blocker.number, "repository": Object{"full_name": s.repo}}
	return status, s.show(i)
}
